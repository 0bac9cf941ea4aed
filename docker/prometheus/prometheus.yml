global:
  scrape_interval: 5s # Keep timeInterval in Grafana's data source the same.
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: penstock
    static_configs:
      - targets: ["penstock:9464"]
