{{/* The second container. It has the kubelet's socket and the API token, and none of the agent's codes or tokens. */}}
{{- define "meris-agent.watcherContainer" -}}
- name: watcher
  image: {{ include "meris-agent.image" . | quote }}
  imagePullPolicy: {{ .Values.image.pullPolicy }}
  command: [/usr/bin/meris-agent-kubernetes]
  args:
    - --agent-socket=/run/meris-agent/kubernetes.sock
    - --own-pod=$(POD_NAMESPACE)/$(POD_NAME)
    - --health-address=$(POD_IP)
    {{- if .Values.yieldToPods }}
    - --kubelet-socket=/run/pod-resources/kubelet.sock
    {{- range .Values.watcher.ignoreClaimsIn }}
    - {{ printf "--ignore-claims-in=%s" . | quote }}
    {{- end }}
    {{- end }}
    {{- if .Values.watchNode }}
    - --node=$(NODE_NAME)
    {{- end }}
    {{- if include "meris-agent.poolPrefix" . }}
    - --pool-prefix={{ .Values.tokens.pool.prefix }}
    - --pool-size={{ int .Values.tokens.pool.size }}
    {{- end }}
    {{- if include "meris-agent.recordsEvents" . }}
    - --events-for=$(POD_UID)
    {{- end }}
  env:
    - name: POD_NAMESPACE
      valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
    - name: POD_NAME
      valueFrom: {fieldRef: {fieldPath: metadata.name}}
    - name: POD_UID
      valueFrom: {fieldRef: {fieldPath: metadata.uid}}
    - name: POD_IP
      valueFrom: {fieldRef: {fieldPath: status.podIP}}
    - name: NODE_NAME
      valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
  # The agent lends nothing while the watcher is frozen. This ends that.
  livenessProbe:
    httpGet: {path: /healthz, port: 9478}
    timeoutSeconds: 5
    # A frozen program ignores SIGTERM, and this one has nothing to finish.
    terminationGracePeriodSeconds: 1
  securityContext:
    {{- if .Values.yieldToPods }}
    # Only root can connect to the kubelet's socket.
    runAsNonRoot: false
    runAsUser: 0
    {{- end }}
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities:
      drop: [ALL]
  {{- $defaultResources := dict "requests" (dict "cpu" "5m" "memory" "16Mi") "limits" (dict "memory" "64Mi") }}
  resources:
    {{- .Values.watcher.resources | default $defaultResources | toYaml | nindent 4 }}
  terminationMessagePolicy: FallbackToLogsOnError
  volumeMounts:
    - name: agent-socket
      mountPath: /run/meris-agent
      readOnly: true
    {{- if .Values.yieldToPods }}
    # The whole folder, since the kubelet makes a new socket when it restarts.
    - name: pod-resources
      mountPath: /run/pod-resources
      readOnly: true
    {{- end }}
    {{- if include "meris-agent.usesApiServer" . }}
    - name: api-token
      mountPath: /var/run/secrets/kubernetes.io/serviceaccount
      readOnly: true
    {{- end }}
{{- end }}

{{- define "meris-agent.watcherVolumes" -}}
- name: agent-socket
  emptyDir: {}
{{- if .Values.yieldToPods }}
- name: pod-resources
  hostPath:
    path: {{ printf "%s/pod-resources" (.Values.watcher.kubeletRootDir | default "/var/lib/kubelet") | clean | quote }}
    type: Directory
{{- end }}
{{- if include "meris-agent.usesApiServer" . }}
# What automountServiceAccountToken would give to both containers.
- name: api-token
  projected:
    sources:
      - serviceAccountToken:
          path: token
      - configMap:
          name: kube-root-ca.crt
          items: [{key: ca.crt, path: ca.crt}]
      - downwardAPI:
          items: [{path: namespace, fieldRef: {fieldPath: metadata.namespace}}]
{{- end }}
{{- end }}
