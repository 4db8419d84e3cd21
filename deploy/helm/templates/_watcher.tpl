{{/* The second container. It has the kubelet's socket and the API token, and none of the agent's codes or tokens. */}}
{{- define "meris-agent.watcherContainer" -}}
{{- $yields := include "meris-agent.yieldsToPods" . -}}
- name: watcher
  image: {{ include "meris-agent.image" . | quote }}
  imagePullPolicy: {{ .Values.image.pullPolicy }}
  command: [/usr/bin/meris-agent-kubernetes]
  args:
    - --agent-socket=/run/meris-agent/kubernetes.sock
    {{- if $yields }}
    - --kubelet-socket=/run/pod-resources/kubelet.sock
    - --own-pod=$(POD_NAMESPACE)/$(POD_NAME)
    {{- range (.Values.watcher).ignoreClaimsIn }}
    - {{ printf "--ignore-claims-in=%s" . | quote }}
    {{- end }}
    {{- end }}
    {{- if .Values.watchNode }}
    - --node=$(NODE_NAME)
    {{- end }}
  env:
    - name: POD_NAMESPACE
      valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
    - name: POD_NAME
      valueFrom: {fieldRef: {fieldPath: metadata.name}}
    - name: NODE_NAME
      valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
  securityContext:
    {{- if $yields }}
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
    {{- (.Values.watcher).resources | default $defaultResources | toYaml | nindent 4 }}
  terminationMessagePolicy: FallbackToLogsOnError
  volumeMounts:
    - name: agent-socket
      mountPath: /run/meris-agent
      readOnly: true
    {{- if $yields }}
    # The whole folder, since the kubelet makes a new socket when it restarts.
    - name: pod-resources
      mountPath: /run/pod-resources
      readOnly: true
    {{- end }}
    {{- if .Values.watchNode }}
    - name: api-token
      mountPath: /var/run/secrets/kubernetes.io/serviceaccount
      readOnly: true
    {{- end }}
{{- end }}

{{- define "meris-agent.watcherVolumes" -}}
- name: agent-socket
  emptyDir: {}
{{- if include "meris-agent.yieldsToPods" . }}
- name: pod-resources
  hostPath:
    path: {{ printf "%s/pod-resources" ((.Values.watcher).kubeletRootDir | default "/var/lib/kubelet") | clean | quote }}
    type: Directory
{{- end }}
{{- if .Values.watchNode }}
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
