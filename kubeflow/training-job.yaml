# Trains on four hosts under Kubeflow's training operator 1, which sets TF_CONFIG in each pod.
# Kubeflow Trainer 2, the default since Kubeflow 1.11, has no TFJob.
#   kubectl apply --namespace YOURS -f kubeflow/volume.yaml -f kubeflow/training-job.yaml
# Set `image` to the one that `make image` built. The data and the output are on the volume.
apiVersion: kubeflow.org/v1
kind: TFJob
metadata:
  name: tfx-boost
spec:
  successPolicy: AllWorkers
  tfReplicaSpecs:
    Worker:
      replicas: 4
      # A restart would only repeat a refusal. After a lost host, delete the job and apply it
      # again: it resumes from the last checkpoint.
      restartPolicy: Never
      template:
        metadata:
          annotations: {sidecar.istio.io/inject: "false"}
        spec:
          securityContext: {runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000}
          containers:
            - name: tensorflow # The operator requires this name.
              image: tfx-boost:dev
              command: [tfx-boost, run, /app/census-kubeflow.yaml]
              resources:
                requests: {cpu: "4", memory: 8Gi}
                limits: {cpu: "4", memory: 8Gi}
              volumeMounts:
                - {name: shared, mountPath: /mnt/tfx-boost}
          volumes:
            - name: shared
              persistentVolumeClaim: {claimName: tfx-boost}
---
# TensorFlow's server has no authentication, so only the job's own pods may reach it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: tfx-boost-training
spec:
  podSelector:
    matchLabels: {training.kubeflow.org/job-name: tfx-boost}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {training.kubeflow.org/job-name: tfx-boost}
