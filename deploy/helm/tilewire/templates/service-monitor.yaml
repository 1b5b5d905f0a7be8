{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "tilewire.name" . }}
  labels: {{- include "tilewire.labels" . | nindent 4 }}
    {{- with .Values.serviceMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  # Makes the job "tilewire", as the alerts expect.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {{- include "tilewire.selector" . | nindent 6 }}
      app.kubernetes.io/component: replicas
  endpoints:
    - port: metrics
      interval: {{ .Values.serviceMonitor.interval }}
{{- end }}
