apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "penstock.name" . }}
  labels: {{- include "penstock.labels" . | nindent 4 }}
data:
  penstock.toml: {{ include "penstock.config" . | toJson }}
