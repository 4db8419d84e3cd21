# The defaults of chart 0.2.0, which `helm upgrade --reuse-values` passes to later charts. Never change them.
image:
  repository: localhost/meris-agent
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []
config: {}
codes:
  sheet: ""
  secretName: meris-agent-codes
tokens:
  sheet: ""
  secretName: ""
stateHostPath: /var/lib/meris-agent-k8s
forgetTokens: false
yieldToPods: true
watchNode: false
watcher:
  kubeletRootDir: ""
  ignoreClaimsIn: []
  resources: {}
nvidia:
  enabled: true
  nodeLabel: nvidia.com/gpu.deploy.client
  runtimeClassName: nvidia
  draClaim: false
  nodeSelector: {}
amd:
  enabled: true
  nodeSelector: {}
resources:
  requests:
    cpu: 5m
    memory: 48Mi
  limits:
    memory: 128Mi
readinessPath: /healthz
maxUnavailable: 10%
tolerations:
  - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
  - {key: amd.com/gpu, operator: Exists, effect: NoSchedule}
affinity: {}
priorityClassName: ""
podAnnotations: {}
podLabels: {}
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
extraInitContainers: []
networkPolicy:
  enabled: false
  from: []
  egress: []
podMonitor:
  enabled: false
  labels: {}
  interval: ""
prometheusRule:
  enabled: false
  labels: {}
  runbookUrl: ""
  disabledAlerts: []
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"
