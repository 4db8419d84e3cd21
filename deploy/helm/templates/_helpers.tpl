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

{{- define "meris-agent.config" -}}
{{- $fixed := dict "on_fatal" "hold" "state_dir" "/var/lib/meris-agent" }}
{{- $_ := set $fixed "pairing" (dict "codes_file" "/etc/meris-agent-codes/codes") }}
{{- $_ := set $fixed "metrics" (dict "listen" "[::]:9477") }}
{{- /* Helm reads every number in a values file as a float, and the agent takes no 40.0 for 40. */}}
{{- regexReplaceAll "(?m)^( *\\w+ = \\d+)\\.0$" (merge $fixed (default dict .Values.config) | toToml) "${1}" | trim }}
{{- end }}
