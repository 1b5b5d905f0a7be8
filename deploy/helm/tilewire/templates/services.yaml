# One address, for clients that do not balance by themselves.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "tilewire.name" . }}
  labels: {{- include "tilewire.labels" . | nindent 4 }}
  annotations: {{- toYaml .Values.service.annotations | nindent 4 }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "tilewire.selector" . | nindent 4 }}
  ports:
    - {name: grpc, port: {{ .Values.service.port }}, targetPort: grpc, appProtocol: grpc}
    {{- if (.Values.http).enabled }}
    - name: http
      port: {{ .Values.service.httpPort | default 8000 }}
      targetPort: http
      appProtocol: {{ empty .Values.tls.secretName | ternary "http" "https" }}
    {{- end }}
---
# One address for each ready replica, for round-robin clients and for Prometheus.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "tilewire.name" . }}-headless
  labels: {{- include "tilewire.labels" . | nindent 4 }}
    app.kubernetes.io/component: replicas
spec:
  clusterIP: None
  selector: {{- include "tilewire.selector" . | nindent 4 }}
  ports:
    - {name: grpc, port: 50051, targetPort: grpc, appProtocol: grpc}
    - {name: metrics, port: 9464, targetPort: metrics}
