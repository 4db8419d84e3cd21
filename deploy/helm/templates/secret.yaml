{{- if .Values.codes.sheet }}
apiVersion: v1
kind: Secret
{{ include "meris-agent.metadata" (list . .Values.codes.secretName) }}
data:
  codes: {{ b64enc .Values.codes.sheet | quote }}
{{- end }}
