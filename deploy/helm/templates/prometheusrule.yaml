{{- if .Values.prometheusRule.enabled }}
{{- $settings := .Values.prometheusRule }}
{{- $disabled := $settings.disabledAlerts | default list }}
{{- $alertNames := list }}
{{- $groups := list }}
{{- range $group := (.Files.Get "files/rules.yml" | fromYaml).groups }}
  {{- $rules := list }}
  {{- range $rule := $group.rules }}
    {{- if $rule.alert }}
      {{- $alertNames = append $alertNames $rule.alert }}
    {{- end }}
    {{- if and $rule.alert $settings.runbookUrl }}
      {{- $_ := set $rule.annotations "runbook_url" (printf "%s#%s" $settings.runbookUrl (lower $rule.alert)) }}
    {{- end }}
    {{- /* This record silences the hosts' own alerts, which is right only if the fleet's alert fires instead. */}}
    {{- $silencesForNothing := and (eq ($rule.record | default "") "meris:hosts_in_outage") (has "MerisFleetOutage" $disabled) }}
    {{- if not (or (has $rule.alert $disabled) $silencesForNothing) }}
      {{- $rules = append $rules $rule }}
    {{- end }}
  {{- end }}
  {{- if $rules }}
    {{- $groups = append $groups (set $group "rules" $rules) }}
  {{- end }}
{{- end }}
{{- range $name := $disabled }}
  {{- if not (has $name $alertNames) }}
    {{- fail (printf "prometheusRule.disabledAlerts names %s, which is no alert; choose from %s" $name (join ", " (uniq $alertNames))) }}
  {{- end }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "meris-agent.metadata" (list . (include "meris-agent.name" .) $settings.labels) }}
spec:
  groups:
    {{- toYaml $groups | nindent 4 }}
{{- end }}
