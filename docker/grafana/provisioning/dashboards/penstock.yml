apiVersion: 1
providers:
  - name: Penstock
    folder: Penstock
    type: file
    options: {path: /etc/grafana/dashboards}
