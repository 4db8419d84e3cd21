image:
  # No image is published: build one, push it to your registry, and name it here.
  repository: localhost/meris-agent
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The agent's settings, as in its TOML file, such as {mode: per-card, busy: {util_percent: 30}}.
# The chart sets name, state_dir, on_fatal, pairing and metrics itself.
config: {}

codes:
  # The sheet of pairing codes: --set-file codes.sheet=codes.csv. With it, the chart creates the Secret.
  sheet: ""
  # The Secret whose key `codes` holds the sheet. It may be created later, or never.
  secretName: meris-agent-codes

# The folder on each node that holds its tokens. It outlives the release.
stateHostPath: /var/lib/meris-agent-k8s

nvidia:
  enabled: true
  # Pods run where this label is "true". GPU Operator 26.7 and later changes the value while it upgrades a driver.
  nodeLabel: nvidia.com/gpu.deploy.client
  # Empty where NVIDIA's runtime is the node's default.
  runtimeClassName: nvidia
  nodeSelector: {}

# Pods for every node without nvidia.nodeLabel. They read /sys, and need no runtime class or device.
amd:
  enabled: true
  nodeSelector: {}

# The limit leaves room for NVIDIA's library, whose memory use has not been measured.
resources:
  requests:
    cpu: 5m
    memory: 16Mi
  limits:
    memory: 96Mi

# How many nodes, or what share, an upgrade takes offline at once.
maxUnavailable: 10%
tolerations:
  - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
  - {key: amd.com/gpu, operator: Exists, effect: NoSchedule}
priorityClassName: ""
podAnnotations: {}
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

# These two need the Prometheus Operator's CRDs. `labels` are those that your Prometheus selects by.
podMonitor:
  enabled: false
  labels: {}
prometheusRule:
  enabled: false
  labels: {}

# A ConfigMap for Grafana's dashboard sidecar.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"
