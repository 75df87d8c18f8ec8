# The volume of pipeline/census-kubeflow.yaml: kubectl apply --namespace YOURS -f kubeflow/volume.yaml
# Steps may run on different nodes and TF Serving reads it too, so it needs a class with
# ReadWriteMany. User 1000 must be able to write to it.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: tfx-boost
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 10Gi
