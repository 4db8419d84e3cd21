image:
  # No image is published: build one, push it to your registry, and name it here.
  repository: localhost/meris-agent
  # Default: the chart's appVersion.
  tag: ""
  # Such as sha256:3f1c... It pins the image, whatever the tag points to.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The agent's settings, as in its TOML file, such as {mode: per-card, lend: {schedule: "Mon-Fri 19:00-07:00"}}.
# Only a change to a key that can't be reloaded restarts the pods. With {lend: {dry_run: true}}, no code or token is needed.
# The chart sets name, state_dir, on_fatal, reload_on_change, pairing, metrics and all of kubernetes but gpu_resources.
config: {}

codes:
  # The sheet of pairing codes: --set-file codes.sheet=codes.csv. With it, the chart creates the Secret.
  sheet: ""
  # The Secret whose key `codes` holds the sheet. It may be created later, or never.
  secretName: meris-agent-codes

# Tokens from `meris-agent enroll` or `meris-agent export`. A node takes its token from here before it spends a code.
tokens:
  # --set-file tokens.sheet=tokens.csv. With it, the chart creates the Secret.
  sheet: ""
  # The Secret whose key `tokens` holds the sheet. Pods wait until it exists.
  secretName: ""
  # For nodes whose names change. One with no line of its own takes a free name from PREFIX-1 to PREFIX-SIZE.
  pool:
    prefix: ""
    size: 0

# The folder on each node that holds its tokens. It outlives the release.
# "" keeps nothing on the nodes, and needs `tokens`.
stateHostPath: /var/lib/meris-agent-k8s
# The last upgrade before an uninstall: each pod empties stateHostPath, and gets no codes or tokens.
forgetTokens: false

# Never lend a GPU that the kubelet has given to a pod. The watcher container then runs as root, with no capabilities.
yieldToPods: true
# Lend nothing from a node that is cordoned, or annotated meris-agent/lend=false. Creates a ClusterRole to read nodes.
watchNode: true
# The watcher records Events when the agent needs an operator. Creates a Role to do so.
events: true
# Lets the agent see the node's processes, to name a job and to match busy.programs. Jobs count without it.
hostPID: false

# The second container, which does the work of yieldToPods and watchNode. With both off, there is none.
watcher:
  # The kubelet's --root-dir. Default: /var/lib/kubelet.
  kubeletRootDir: ""
  # Namespaces whose DRA claims only monitor GPUs, such as [gpu-operator].
  ignoreClaimsIn: []
  # Default: requests 5m of CPU and 16Mi of memory, with a limit of 64Mi.
  resources: {}

nvidia:
  enabled: true
  # Pods run where this label is "true". GPU Operator 26.7 and later changes the value while it upgrades a driver.
  nodeLabel: nvidia.com/gpu.deploy.client
  # Empty where NVIDIA's runtime is the node's default, and in the GPU Operator's NRI and DRA modes.
  runtimeClassName: nvidia
  # Reach the GPUs through a DRA claim with admin access, which takes none from other pods. Needs Kubernetes 1.34.
  draClaim: false
  nodeSelector: {}

# Pods for every node without nvidia.nodeLabel. They read /sys, and need no runtime class or device.
amd:
  enabled: true
  nodeSelector: {}

# For the agent's container. The agent takes about 3 MiB, and each process that loads NVML 15 MiB more.
# The request covers 3 such processes. The limit covers 5, and a 16 MiB message from the server.
resources:
  requests:
    cpu: 5m
    memory: 48Mi
  limits:
    memory: 128Mi

# /healthz: a pod is Ready once it runs. /readyz: only while it is connected, so a bad rollout halts.
readinessPath: /healthz
# How many nodes, or what share, an upgrade takes offline at once.
maxUnavailable: 10%
tolerations:
  - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
  - {key: amd.com/gpu, operator: Exists, effect: NoSchedule}
# Added to the chart's own rules, which keep one agent on each node.
affinity: {}
priorityClassName: ""
podAnnotations: {}
podLabels: {}
# extraEnv and extraVolumeMounts are for the agent's container.
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
extraInitContainers: []

# Closes the metrics port. Both Secrets are yours to create, and may be renewed with no restart.
metrics:
  # The Secret whose key `token` holds the bearer token.
  tokenSecretName: ""
  # The Secret with tls.crt and tls.key, and for the PodMonitor ca.crt.
  tlsSecretName: ""
  # The name in that certificate, which the PodMonitor expects in place of the pod's address. Default: meris-agent.
  tlsServerName: ""

networkPolicy:
  enabled: false
  # Who may reach the metrics port, as in a NetworkPolicy's `from`. Default: only the pod's own node.
  from: []
  # A NetworkPolicy's `egress` rules. Default: egress is not limited.
  egress: []

# These two need the Prometheus Operator's CRDs. `labels` are those that your Prometheus selects by.
podMonitor:
  enabled: false
  labels: {}
  # Such as 30s. Default: your Prometheus's own.
  interval: ""
prometheusRule:
  enabled: false
  labels: {}
  # Where you publish docs/monitoring.md. Each alert's runbook_url is this, with the alert's own #anchor.
  runbookUrl: ""
  # Such as [MerisSessionUnpaired].
  disabledAlerts: []

# A ConfigMap for Grafana's dashboard sidecar.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"
