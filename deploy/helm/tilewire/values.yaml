image:
  # Build the Dockerfile, push it to your registry, and name it here.
  repository: tilewire
  # The chart's appVersion if empty.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Used when autoscaling is off.
replicas: 2

# The size of one replica. These are the container's requests and limits, and the server's
# --threads, --memory-limit and --store-limit follow from them.
cpus: 4
memoryMiB: 8192
# --memory-limit as a share of memoryMiB. The rest is for code, stacks and the allocator.
memoryLimitPercent: 75
# --store-limit as a share of --memory-limit.
storeLimitPercent: 50

models:
  # The source of a volume that holds the model folder, which is mounted read-only. For example
  # {persistentVolumeClaim: {claimName: models}} or {configMap: {name: models}}.
  volume: {}
  # The folder within that volume, if it is not the root.
  subPath: ""
  # The source of a volume that keeps converted ONNX models. If empty, each pod has its own.
  cacheVolume: {}
  # For converting one model. If 0, what memoryLimitPercent leaves of memoryMiB.
  convertMemoryMiB: 0

http:
  # The Open Inference Protocol over HTTP, and the status page.
  enabled: false

# How long a stopping replica still takes calls, while its address leaves the Services.
shutdownDelaySeconds: 5
# How long its accepted calls then have to finish.
shutdownGraceSeconds: 25
# Clients look the name up again when a connection closes, and so find new replicas.
maxConnectionAge: 5m

logFormat: json
logLevel: info
# Further server flags, such as ["--max-queue=512"].
extraArgs: []

tls:
  # A Secret with tls.crt and tls.key. Turns TLS on.
  secretName: ""
  # A Secret with ca.crt. Clients must then show a certificate that it has signed.
  clientCaSecretName: ""

tokens:
  # A Secret that holds the token file. Turns authentication on.
  secretName: ""
  key: tokens

service:
  type: ClusterIP
  port: 50051
  httpPort: 8000
  annotations: {}

autoscaling:
  enabled: true
  minReplicas: 2
  maxReplicas: 8
  targetCpuPercent: 70

disruptionBudget:
  enabled: true
  maxUnavailable: 1

serviceMonitor:
  # Needs the Prometheus Operator.
  enabled: false
  interval: 15s
  labels: {}

podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
