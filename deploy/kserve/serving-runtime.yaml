# Lets an InferenceService name Tilewire as its runtime. KServe fetches the models into /mnt/models.
apiVersion: serving.kserve.io/v1alpha1
kind: ServingRuntime
metadata:
  name: tilewire
spec:
  annotations:
    prometheus.kserve.io/port: "9464"
    prometheus.kserve.io/path: /metrics
  # Without autoSelect, so that installing this moves no service from the runtime that it has.
  supportedModelFormats:
    - {name: onnx, version: "1"}
    - {name: tilewire, version: "1"}
  protocolVersions: [v2, grpc-v2]
  containers:
    - name: kserve-container
      # Build the Dockerfile, push it to your registry, and name it here.
      image: tilewire:0.1.0
      args:
        - --model-dir=/mnt/models
        # A cache would last no longer than the pod, and without one the server writes no file.
        - --model-cache=off
        # What the default --memory-limit leaves of the container's memory.
        - --convert-memory-limit=2GiB
        # KServe sends calls to 8080, unless the InferenceService names another port.
        - --http-listen=:8080
        - --listen=:9000
        - --log-format=json
      readinessProbe:
        httpGet: {path: /v2/health/ready, port: 8080}
        periodSeconds: 2
        timeoutSeconds: 2
      livenessProbe:
        httpGet: {path: /v2/health/live, port: 8080}
        timeoutSeconds: 5
      # The server takes its threads and its memory limit from these.
      resources:
        requests: {cpu: "4", memory: 8Gi}
        limits: {cpu: "4", memory: 8Gi}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
        seccompProfile: {type: RuntimeDefault}
