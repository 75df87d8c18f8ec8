# KServe on the volume of pipeline/census-kubeflow.yaml. It mounts the folder, so it sees each push.
# That is so from KServe 0.12; earlier ones need enableDirectPvcVolumeMount.
# Apply it after the first push: Kubernetes would make a missing folder as root, closed to the steps.
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: census
spec:
  predictor:
    model:
      modelFormat: {name: tensorflow}
      runtimeVersion: 2.19.0
      storageUri: pvc://tfx-boost/census/serving
