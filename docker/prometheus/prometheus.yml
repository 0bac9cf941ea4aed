global:
  scrape_interval: 5s # Keep timeInterval in Grafana's data source the same.
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: penstock
    authorization:
      credentials_file: /tmp/penstock-token # compose.yaml writes it.
    static_configs:
      - targets: ["penstock:9464"]
