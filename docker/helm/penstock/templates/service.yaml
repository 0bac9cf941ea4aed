# Headless, since each pod has sources of its own: a request is for one pod, POD.SERVICE:9464.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "penstock.name" . }}
  labels: {{- include "penstock.labels" . | nindent 4 }}
spec:
  clusterIP: None
  selector: {{- include "penstock.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 9464, targetPort: http}
