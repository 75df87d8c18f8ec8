# TF Serving on a serving folder in s3:// or gs://, which a mirror keeps on the pod's disk.
# Set the mirror's image to the one that `make image` built, and its first argument to your folder.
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
            - --model_base_path=/mnt/models
            - --rest_api_port=8501
          ports:
            - containerPort: 8501
          readinessProbe:
            httpGet: {path: /v1/models/census, port: 8501}
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 2Gi}
          volumeMounts:
            - {name: models, mountPath: /mnt/models, readOnly: true}
          securityContext:
            runAsNonRoot: true
            runAsUser: 1000
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
        - name: mirror
          image: tfx-boost:dev
          command: [tfx-boost, kubeflow, mirror, --every, "30"]
          args: ["s3://mlpipeline/private/YOURS/census/serving", /mnt/models]
          # For gs://, drop `env` and give the pod a service account that may read the bucket.
          env:
            - {name: AWS_ENDPOINT_URL, value: "http://seaweedfs.kubeflow:8333"}
            - name: AWS_ACCESS_KEY_ID
              valueFrom:
                secretKeyRef: {name: mlpipeline-minio-artifact, key: accesskey}
            - name: AWS_SECRET_ACCESS_KEY
              valueFrom:
                secretKeyRef: {name: mlpipeline-minio-artifact, key: secretkey}
          resources:
            requests: {cpu: 50m, memory: 256Mi}
            limits: {memory: 1Gi}
          volumeMounts:
            - {name: models, mountPath: /mnt/models}
          securityContext:
            runAsNonRoot: true
            runAsUser: 1000
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
      volumes:
        - name: models
          emptyDir: {}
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
