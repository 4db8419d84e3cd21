{{/* The init containers that prepare stateHostPath. */}}
{{- define "meris-agent.stateInitContainers" -}}
# The kubelet creates the hostPath for root, and fsGroup doesn't apply to it.
- name: own-state
  image: {{ include "meris-agent.image" . | quote }}
  imagePullPolicy: {{ .Values.image.pullPolicy }}
  command: [chown, "65532:65532", /var/lib/meris-agent]
  securityContext:
    runAsNonRoot: false
    runAsUser: 0
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities:
      drop: [ALL]
      add: [CHOWN]
  resources:
    {{- toYaml .Values.resources | nindent 4 }}
  volumeMounts:
    - name: state
      mountPath: /var/lib/meris-agent
{{- if .Values.forgetTokens }}
- name: forget-tokens
  image: {{ include "meris-agent.image" . | quote }}
  imagePullPolicy: {{ .Values.image.pullPolicy }}
  command: [find, /var/lib/meris-agent, -mindepth, "1", -delete]
  securityContext:
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities:
      drop: [ALL]
  resources:
    {{- toYaml .Values.resources | nindent 4 }}
  volumeMounts:
    - name: state
      mountPath: /var/lib/meris-agent
{{- end }}
{{- end }}
