{{/*
`helm upgrade --reuse-values` passes the old chart's defaults in place of ours. So a value that is newer than
chart 0.1.0 may be missing: read it as `(.Values.tokens).sheet`, and give its default in the template.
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

{{/* These print "true", or nothing. */}}

{{/* Image 0.1 has no watcher, and refuses the settings that came with it. */}}
{{- define "meris-agent.imageIsOld" -}}
{{- $tag := .Values.image.tag | default "" }}
{{- if and (regexMatch "^v?0\\.1\\." $tag) (ne $tag .Chart.AppVersion) }}true{{ end }}
{{- end }}

{{- define "meris-agent.yieldsToPods" -}}
{{- if and (ne (toString .Values.yieldToPods) "false") (not (include "meris-agent.imageIsOld" .)) }}true{{ end }}
{{- end }}

{{- define "meris-agent.hasWatcher" -}}
{{- if or (include "meris-agent.yieldsToPods" .) .Values.watchNode }}true{{ end }}
{{- end }}

{{/* The name of the Secret with the tokens, or nothing. */}}
{{- define "meris-agent.tokensSecret" -}}
{{- if .Values.forgetTokens }}
{{- else if (.Values.tokens).secretName }}{{ .Values.tokens.secretName }}
{{- else if (.Values.tokens).sheet }}{{ include "meris-agent.name" . }}-tokens
{{- end }}
{{- end }}

{{/* A cluster-wide name must differ between namespaces. */}}
{{- define "meris-agent.clusterName" -}}
{{ include "meris-agent.name" . }}.{{ .Release.Namespace }}
{{- end }}

{{- define "meris-agent.config" -}}
{{- $pairing := dict "codes_file" "/etc/meris-agent-codes/codes" }}
{{- if include "meris-agent.tokensSecret" . }}
{{- $_ := set $pairing "tokens_file" "/etc/meris-agent-tokens/tokens" }}
{{- end }}
{{- $fixed := dict "on_fatal" "hold" "state_dir" "/var/lib/meris-agent" }}
{{- if not .Values.forgetTokens }}
{{- $_ := set $fixed "pairing" $pairing }}
{{- end }}
{{- $_ := set $fixed "metrics" (dict "listen" "[::]:9477") }}
{{- if include "meris-agent.hasWatcher" . }}
{{- $_ := set $fixed "kubernetes" (dict "socket" "/run/meris-agent/kubernetes.sock") }}
{{- end }}
{{- /* Helm reads every number in a values file as a float, and the agent takes no 40.0 for 40. */}}
{{- regexReplaceAll "(?m)^( *\\w+ = \\d+)\\.0$" (merge $fixed (default dict .Values.config) | toToml) "${1}" | trim }}
{{- end }}
