# TF Serving on the volume of pipeline/census-kubeflow.yaml. It is ready after the first push.
# It mounts the whole volume: Kubernetes would make a missing subPath as root, closed to the steps.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: census
spec:
  replicas: 2
  selector:
    matchLabels: {app: census}
  template:
    metadata:
      labels: {app: census}
    spec:
      containers:
        - name: server
          image: tensorflow/serving:2.19.0
          command: [tensorflow_model_server]
          args:
            - --model_name=census
            - --model_base_path=/mnt/tfx-boost/census/serving
            - --rest_api_port=8501
          ports:
            - containerPort: 8501
          readinessProbe:
            httpGet: {path: /v1/models/census, port: 8501}
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 2Gi}
          volumeMounts:
            - {name: models, mountPath: /mnt/tfx-boost, readOnly: true}
          securityContext:
            runAsNonRoot: true
            runAsUser: 1000
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
      volumes:
        - name: models
          persistentVolumeClaim: {claimName: tfx-boost}
---
apiVersion: v1
kind: Service
metadata:
  name: census
spec:
  selector: {app: census}
  ports:
    - {name: http, port: 8501}
    - {name: grpc, port: 8500}
