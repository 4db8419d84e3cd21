{{/* The agent's settings as YAML: `config`, with the keys that the chart sets. */}}
{{- define "meris-agent.settings" -}}
{{- $fixed := dict "on_fatal" "hold" "state_dir" "/var/lib/meris-agent" "reload_on_change" true }}

{{- $pairing := dict "codes_file" "/etc/meris-agent-codes/codes" }}
{{- if include "meris-agent.tokensSecret" . }}
{{- $_ := set $pairing "tokens_file" "/etc/meris-agent-tokens/tokens" }}
{{- end }}
{{- if not .Values.forgetTokens }}
{{- $_ := set $fixed "pairing" $pairing }}
{{- end }}

{{- $metrics := dict "listen" "[::]:9477" }}
{{- if (.Values.metrics).tokenSecretName }}
{{- $_ := set $metrics "token_file" "/etc/meris-agent-metrics/token" }}
{{- end }}
{{- if (.Values.metrics).tlsSecretName }}
{{- $_ := set $metrics "tls_cert" "/etc/meris-agent-tls/tls.crt" }}
{{- $_ := set $metrics "tls_key" "/etc/meris-agent-tls/tls.key" }}
{{- end }}
{{- $_ := set $fixed "metrics" $metrics }}

{{- if include "meris-agent.hasWatcher" . }}
{{- $_ := set $fixed "kubernetes" (dict "socket" "/run/meris-agent/kubernetes.sock") }}
{{- end }}
{{- with include "meris-agent.poolPrefix" . }}
{{- $_ := merge $fixed (dict "kubernetes" (dict "token_pool" .)) }}
{{- end }}

{{- merge $fixed (default dict .Values.config) | toYaml }}
{{- end }}

{{- define "meris-agent.configFile" -}}
{{- $toml := include "meris-agent.settings" . | fromYaml | toToml }}
{{- /* Helm reads every number in YAML as a float, and the agent takes no 40.0 for 40. */}}
{{- regexReplaceAll "(?m)^( *\\w+ = \\d+)\\.0$" $toml "${1}" | trim }}
{{- end }}

{{/* Changes with the keys that need a restart, and so replaces the pods. The agent reloads the others by itself. */}}
{{- define "meris-agent.restartChecksum" -}}
{{- $settings := include "meris-agent.settings" . | fromYaml }}
{{- $values := dict }}
{{- range $key := .Files.Get "files/restart-keys.json" | fromJsonArray }}
  {{- $value := $settings }}
  {{- range $part := splitList "." $key }}
    {{- $value = get (default dict $value) $part }}
  {{- end }}
  {{- $_ := set $values $key $value }}
{{- end }}
{{- toJson $values | sha256sum }}
{{- end }}

{{/* Prints "true", or nothing. The agent takes any of these words. */}}
{{- define "meris-agent.isDryRun" -}}
{{- $setting := ((.Values.config).lend).dry_run | toString | trim | lower }}
{{- if has $setting (list "true" "yes" "on" "1") }}true{{ end }}
{{- end }}
