# The chart's optional values that need no CRD, for the tests.
image:
  digest: sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef
tokens:
  sheet: testbed,mw_example
  pool: {prefix: gpu-pool, size: 40}
metrics:
  tokenSecretName: my-token
  tlsSecretName: my-tls
watchNode: true
hostPID: true
watcher:
  kubeletRootDir: /var/lib/k0s/kubelet
  ignoreClaimsIn: [gpu-operator]
nvidia:
  nodeLabel: nvidia.com/gpu.deploy.dcgm-exporter-dra
  runtimeClassName: ""
  draClaim: true
readinessPath: /readyz
podLabels:
  team: research
  app.kubernetes.io/name: would-break-the-selector
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions: [{key: pool, operator: In, values: [gpu]}]
        - matchExpressions: [{key: lab, operator: Exists}]
  podAntiAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: database}}}
extraInitContainers:
  - {name: wait-for-driver, image: localhost/pause:1}
networkPolicy:
  enabled: true
  from:
    - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}
  egress:
    - ports: [{protocol: TCP, port: 443}, {protocol: UDP, port: 53}]
