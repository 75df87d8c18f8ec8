# One run on four hosts, without Kubeflow Pipelines. It needs no operator.
#   kubectl apply --namespace YOURS -f kubeflow/volume.yaml -f kubeflow/training-job.yaml
# Set `image` to the one that `make image` built. The data and the output are on the volume.
apiVersion: batch/v1
kind: Job
metadata:
  name: tfx-boost
spec:
  completionMode: Indexed
  # For another number of hosts, change both of these and TF_CONFIG.
  completions: 4
  parallelism: 4
  # A restart would only repeat a refusal. After a lost host, delete the job and apply it again: it
  # resumes from the last checkpoint.
  backoffLimit: 0
  template:
    metadata:
      labels: {app.kubernetes.io/name: tfx-boost-host, sidecar.istio.io/inject: "false"}
      annotations: {sidecar.istio.io/inject: "false"}
    spec:
      subdomain: tfx-boost-hosts
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000}
      containers:
        - name: main
          image: tfx-boost:dev
          command: [tfx-boost, run, /app/census-kubeflow.yaml]
          env:
            - name: INDEX
              valueFrom:
                fieldRef:
                  fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
            - name: TF_CONFIG
              value: >-
                {"task": {"type": "worker", "index": $(INDEX)}, "cluster": {"worker": [
                "tfx-boost-0.tfx-boost-hosts:2222", "tfx-boost-1.tfx-boost-hosts:2222",
                "tfx-boost-2.tfx-boost-hosts:2222", "tfx-boost-3.tfx-boost-hosts:2222"]}}
          resources:
            requests: {cpu: "4", memory: 8Gi}
            limits: {cpu: "4", memory: 8Gi}
          volumeMounts:
            - {name: shared, mountPath: /mnt/tfx-boost}
      volumes:
        - name: shared
          persistentVolumeClaim: {claimName: tfx-boost}
---
# It gives the pods their names.
apiVersion: v1
kind: Service
metadata:
  name: tfx-boost-hosts
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {job-name: tfx-boost}
