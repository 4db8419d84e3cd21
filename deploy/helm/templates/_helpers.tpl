{{/*
`helm upgrade --reuse-values` passes the installed chart's defaults in place of ours. So a value that the last release
lacked may be missing: read it as `(.Values.metrics).tlsSecretName`, and give its default in the template.
*/}}

{{- define "meris-agent.name" -}}
{{ ternary .Release.Name (printf "%s-meris-agent" .Release.Name) (contains "meris-agent" .Release.Name) }}
{{- end }}

{{- define "meris-agent.selector" -}}
app.kubernetes.io/name: meris-agent
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "meris-agent.labels" -}}
{{ include "meris-agent.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{/* Takes the root context, the object's name, and any further labels. */}}
{{- define "meris-agent.metadata" -}}
{{- $root := first . -}}
metadata:
  name: {{ index . 1 | quote }}
  namespace: {{ $root.Release.Namespace | quote }}
  labels:
    {{- $labels := include "meris-agent.labels" $root | fromYaml }}
    {{- range slice . 2 }}{{ $labels = merge $labels (default dict .) }}{{ end }}
    {{- toYaml $labels | nindent 4 }}
{{- end }}

{{- define "meris-agent.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}{{ with .Values.image.digest }}@{{ . }}{{ end }}
{{- end }}

{{/* These three print "true", or nothing. */}}

{{- define "meris-agent.hasWatcher" -}}
{{- if or .Values.yieldToPods .Values.watchNode }}true{{ end }}
{{- end }}

{{- define "meris-agent.recordsEvents" -}}
{{- if and (include "meris-agent.hasWatcher" .) (ne (toString .Values.events) "false") }}true{{ end }}
{{- end }}

{{- define "meris-agent.usesApiServer" -}}
{{- if or .Values.watchNode (include "meris-agent.recordsEvents" .) }}true{{ end }}
{{- end }}

{{/* The name of the Secret with the tokens, or nothing. */}}
{{- define "meris-agent.tokensSecret" -}}
{{- if .Values.forgetTokens }}
{{- else if .Values.tokens.secretName }}{{ .Values.tokens.secretName }}
{{- else if .Values.tokens.sheet }}{{ include "meris-agent.name" . }}-tokens
{{- end }}
{{- end }}

{{/* The prefix of the pool's names, or nothing. */}}
{{- define "meris-agent.poolPrefix" -}}
{{- if include "meris-agent.tokensSecret" . }}{{ (.Values.tokens.pool).prefix }}{{ end }}
{{- end }}

{{/* A cluster-wide name must differ between namespaces. */}}
{{- define "meris-agent.clusterName" -}}
{{ include "meris-agent.name" . }}.{{ .Release.Namespace }}
{{- end }}
