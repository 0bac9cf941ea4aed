# Required: the text of the configuration, as from --set-file config=penstock.toml. The chart adds
# `shards` to [service], and `device` and `state_dir` unless they are set.
config: ""

# Pods, each with its share of the sources. Change it with `helm upgrade`, never `kubectl scale`.
shards: 1
# For each pod. With 0 it runs on the CPU.
gpus: 1

image:
  repository: penstock # Where you pushed the image of docker/Dockerfile.
  tag: "" # By default the chart's appVersion.
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Names of existing Secrets. Their keys appear as files, /run/secrets/NAME/KEY.
secrets: []
# As in a container, for ${NAME} in the configuration.
env: []
envFrom: []

# Each pod's volume at /var/lib/penstock. It outlives the pod and the release.
state:
  size: 10Gi
  storageClass: "" # By default the cluster's.
# For models, plugins or recordings.
volumes: []
volumeMounts: []

# "[::]" in a cluster with IPv6 only.
listenHost: 0.0.0.0

resources:
  requests: {cpu: "2", memory: 2Gi}
runtimeClassName: "" # "nvidia" where that is not the default runtime.
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
podAnnotations: {}

# For the Prometheus Operator.
monitoring:
  serviceMonitor: false
  interval: 15s
  # The Secret with the service's token, as {name: yard, key: token}. The chart finds it by itself
  # for a token_file among `secrets`, and for a token that is a variable of `env` with a secretKeyRef.
  tokenSecret: {}
  # The text of a rule file, as from --set-file monitoring.rules=docker/prometheus/alerts.yml.
  rules: ""
  # Those by which your Prometheus selects ServiceMonitors and PrometheusRules.
  labels: {}
