# KServe on a serving folder in s3:// or gs://. With `storageUri` it would never see a later push.
# Set the mirror's image to the one that `make image` built, and its first argument to your folder.
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: census
spec:
  predictor:
    containers:
      - name: kserve-container # KServe requires this name.
        image: tensorflow/serving:2.19.0
        command: [tensorflow_model_server]
        args:
          - --model_name=census
          - --model_base_path=/mnt/models
          - --rest_api_port=8080
        ports:
          - containerPort: 8080
        readinessProbe:
          httpGet: {path: /v1/models/census, port: 8080}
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
