{{- if .Values.prometheusRule.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "meris-agent.metadata" (list . (include "meris-agent.name" .) .Values.prometheusRule.labels) }}
spec:
  {{- .Files.Get "files/rules.yml" | nindent 2 }}
{{- end }}
