{{- if .Values.app.enabled }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .Release.Name }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "otp-sidecar.selector" . | nindent 6 }}
{{- end }}
