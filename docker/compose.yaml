# Penstock on the CPU, with Prometheus and Grafana. compose.gpu.yaml adds the GPU.
# Set PENSTOCK_TOKEN and GRAFANA_PASSWORD, in the environment or in .env beside this file.
name: penstock

x-common: &common
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: {driver: local} # The default driver never rotates.

services:
  penstock:
    <<: *common
    image: penstock:cpu
    pull_policy: build
    build:
      context: ..
      dockerfile: docker/Dockerfile
      args: {VARIANT: cpu}
    environment:
      PENSTOCK_TOKEN: ${PENSTOCK_TOKEN:?choose a token for the status page and the API}
    ports: ["127.0.0.1:9464:9464"] # Add the port of each UDP sensor.
    read_only: true
    tmpfs: [/tmp]
    volumes:
      # The folder, since a mounted file would stay as it was when an editor replaces it.
      - ${PENSTOCK_CONFIG_DIR:-./config}:/etc/penstock:ro
      - penstock:/var/lib/penstock

  prometheus:
    <<: *common
    image: prom/prometheus:v3.5.0
    environment:
      PENSTOCK_TOKEN: ${PENSTOCK_TOKEN:?choose a token for the status page and the API}
    # Prometheus takes the token from a file only, and Compose cannot put a secret from the
    # environment into a read-only container.
    entrypoint:
      - /bin/sh
      - -ec
      - umask 077; printf %s "$$PENSTOCK_TOKEN" >/tmp/penstock-token; exec prometheus "$$@"
      - prometheus
    command: [--config.file=/etc/prometheus/prometheus.yml, --storage.tsdb.path=/prometheus]
    ports: ["127.0.0.1:9090:9090"]
    read_only: true
    tmpfs: [/tmp]
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus

  grafana:
    <<: *common
    image: grafana/grafana:11.6.5
    environment:
      # Grafana reads it at its first start only.
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?choose a password for the user admin}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/overview.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana

volumes:
  penstock:
  prometheus:
  grafana:
