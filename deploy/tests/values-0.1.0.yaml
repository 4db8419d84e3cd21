# The defaults of chart 0.1.0, which `helm upgrade --reuse-values` passes to later charts. Never change them.
image:
  repository: localhost/meris-agent
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []
config: {}
codes:
  sheet: ""
  secretName: meris-agent-codes
stateHostPath: /var/lib/meris-agent-k8s
nvidia:
  enabled: true
  nodeLabel: nvidia.com/gpu.deploy.client
  runtimeClassName: nvidia
  nodeSelector: {}
amd:
  enabled: true
  nodeSelector: {}
resources:
  requests:
    cpu: 5m
    memory: 16Mi
  limits:
    memory: 96Mi
maxUnavailable: 10%
tolerations:
  - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
  - {key: amd.com/gpu, operator: Exists, effect: NoSchedule}
priorityClassName: ""
podAnnotations: {}
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
podMonitor:
  enabled: false
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"
