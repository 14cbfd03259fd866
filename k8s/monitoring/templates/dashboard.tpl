{{- if .Values.dashboard.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-dashboard
  labels: {{ toJson .Values.dashboard.labels }}
data:
  otp-sidecar.json: {{ .Files.Get "dashboard.json" | toJson }}
{{- end }}
