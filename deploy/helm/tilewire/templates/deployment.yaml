{{- if and .Values.tls.clientCaSecretName (not .Values.tls.secretName) }}
{{- fail "tls.clientCaSecretName needs tls.secretName" }}
{{- end }}
{{- $memoryLimit := div (mul .Values.memoryMiB .Values.memoryLimitPercent) 100 }}
{{- $secrets := dict "tls" .Values.tls.secretName "client-ca" .Values.tls.clientCaSecretName "tokens" .Values.tokens.secretName }}
{{- /* After `helm upgrade --reuse-values`, a release lacks the values that are newer than it. */}}
{{- $models := .Values.models | default dict }}
{{- $http := (.Values.http).enabled }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "tilewire.name" . }}
  labels: {{- include "tilewire.labels" . | nindent 4 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  selector:
    matchLabels: {{- include "tilewire.selector" . | nindent 6 }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      labels: {{- include "tilewire.labels" . | nindent 8 }}
      annotations: {{- toYaml .Values.podAnnotations | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      # Service links would set TILEWIRE_* variables, which is where the server looks for flags.
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ add .Values.shutdownDelaySeconds .Values.shutdownGraceSeconds 5 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: tilewire
          image: {{ printf "%s:%v" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - --threads={{ .Values.cpus }}
            - --memory-limit={{ $memoryLimit }}MiB
            - --store-limit={{ div (mul $memoryLimit .Values.storeLimitPercent) 100 }}MiB
            - --shutdown-delay={{ .Values.shutdownDelaySeconds }}s
            - --shutdown-grace={{ .Values.shutdownGraceSeconds }}s
            - --max-connection-age={{ .Values.maxConnectionAge }}
            - --log-format={{ .Values.logFormat }}
            - --log-level={{ .Values.logLevel }}
            {{- if $models.volume }}
            - --model-dir=/models
            - --model-cache=/var/cache/tilewire
            - --convert-memory-limit={{ int $models.convertMemoryMiB | default (sub .Values.memoryMiB $memoryLimit) }}MiB
            {{- end }}
            {{- if $http }}
            - --http-listen=:8000
            {{- end }}
            {{- if .Values.tls.secretName }}
            - --tls-cert=/etc/tilewire/tls/tls.crt
            - --tls-key=/etc/tilewire/tls/tls.key
            {{- end }}
            {{- if .Values.tls.clientCaSecretName }}
            - --tls-client-ca=/etc/tilewire/client-ca/ca.crt
            {{- end }}
            {{- if .Values.tokens.secretName }}
            - --token-file=/etc/tilewire/tokens/{{ .Values.tokens.key }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: health, containerPort: 50052}
            - {name: metrics, containerPort: 9464}
            {{- if $http }}
            - {name: http, containerPort: 8000}
            {{- end }}
          livenessProbe:
            grpc: {port: 50052, service: liveness}
            timeoutSeconds: 5
          readinessProbe:
            grpc: {port: 50052, service: readiness}
            periodSeconds: 2
            timeoutSeconds: 2
          resources:
            {{- range list "requests" "limits" }}
            {{ . }}: {cpu: {{ $.Values.cpus }}, memory: {{ int $.Values.memoryMiB }}Mi}
            {{- end }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            {{- range $name, $secret := $secrets }}
            {{- if $secret }}
            - {name: {{ $name }}, mountPath: /etc/tilewire/{{ $name }}, readOnly: true}
            {{- end }}
            {{- end }}
            {{- if $models.volume }}
            - {name: models, mountPath: /models, subPath: {{ $models.subPath | default "" | quote }}, readOnly: true}
            - {name: model-cache, mountPath: /var/cache/tilewire}
            {{- end }}
      volumes:
        {{- range $name, $secret := $secrets }}
        {{- if $secret }}
        - name: {{ $name }}
          secret: {secretName: {{ quote $secret }}, defaultMode: 0440}
        {{- end }}
        {{- end }}
        {{- with deepCopy ($models.volume | default dict) }}
        {{- /* Otherwise fsGroup would have the kubelet change the group of the files. */}}
        {{- with .persistentVolumeClaim }}{{ $_ := set . "readOnly" true }}{{ end }}
        - name: models
          {{- toYaml . | nindent 10 }}
        - name: model-cache
          {{- toYaml ($models.cacheVolume | default (dict "emptyDir" dict)) | nindent 10 }}
        {{- end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "tilewire.selector" . | nindent 14 }}
      imagePullSecrets: {{- toYaml .Values.image.pullSecrets | nindent 8 }}
      nodeSelector: {{- toYaml .Values.nodeSelector | nindent 8 }}
      tolerations: {{- toYaml .Values.tolerations | nindent 8 }}
      affinity: {{- toYaml .Values.affinity | nindent 8 }}
