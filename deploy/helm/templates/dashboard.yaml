{{- if .Values.dashboard.enabled }}
apiVersion: v1
kind: ConfigMap
{{ include "meris-agent.metadata" (list . (printf "%s-dashboard" (include "meris-agent.name" .)) .Values.dashboard.labels) }}
data:
  meris-agent.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
