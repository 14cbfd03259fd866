apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "otp-sidecar.configMapName" . }}
data:
  config.yaml: {{ required "Give the sidecar's config with --set-file config=FILE." .Values.config | toJson }}
