{{- if .Values.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ .Release.Name }}
  labels: {{ toJson .Values.labels }}
spec:
  jobLabel: {{ quote .Values.podMonitor.jobLabel }}
  namespaceSelector: { any: true }
  selector:
    matchLabels: { otp-sidecar: enabled }
  podMetricsEndpoints:
    - port: otp-admin
{{- end }}
