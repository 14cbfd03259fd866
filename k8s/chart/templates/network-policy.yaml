{{- if and .Values.app.enabled .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name }}
spec:
  podSelector:
    matchLabels: {{- include "otp-sidecar.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from: {{ toJson .Values.networkPolicy.trafficFrom }}
      ports:
        - port: 8080
    {{- with .Values.networkPolicy.adminFrom }}
    - from: {{ toJson . }}
      ports:
        - port: 9090
    {{- end }}
{{- end }}
