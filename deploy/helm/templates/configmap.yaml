apiVersion: v1
kind: ConfigMap
{{ include "meris-agent.metadata" (list . (include "meris-agent.name" .)) }}
data:
  agent.toml: |
    {{- include "meris-agent.configFile" . | nindent 4 }}
