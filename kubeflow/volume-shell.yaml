# A pod that mounts the volume for an hour, so that `kubectl cp` can put data on it.
apiVersion: v1
kind: Pod
metadata:
  name: tfx-boost-shell
  annotations: {sidecar.istio.io/inject: "false"}
spec:
  restartPolicy: Never
  # Where the storage class heeds fsGroup, this also opens the volume to the steps' user.
  securityContext:
    runAsNonRoot: true
    runAsUser: 1000
    fsGroup: 1000
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: shell
      image: debian:trixie-slim
      command: [sleep, "3600"]
      securityContext:
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: shared, mountPath: /mnt/tfx-boost}
  volumes:
    - name: shared
      persistentVolumeClaim: {claimName: tfx-boost}
