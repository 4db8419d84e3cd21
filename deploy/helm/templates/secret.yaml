{{- $tokensSecret := include "meris-agent.tokensSecret" . }}
{{- if and $tokensSecret .Values.tokens.sheet }}
---
apiVersion: v1
kind: Secret
{{ include "meris-agent.metadata" (list . $tokensSecret) }}
data:
  tokens: {{ b64enc .Values.tokens.sheet | quote }}
{{- end }}
{{- if .Values.codes.sheet }}
---
apiVersion: v1
kind: Secret
{{ include "meris-agent.metadata" (list . .Values.codes.secretName) }}
data:
  codes: {{ b64enc .Values.codes.sheet | quote }}
{{- end }}
