{{- if .Values.networkPolicy.enabled }}
{{- $policy := .Values.networkPolicy }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "meris-agent.metadata" (list . (include "meris-agent.name" .)) }}
spec:
  podSelector:
    matchLabels:
      {{- include "meris-agent.selector" . | nindent 6 }}
  policyTypes:
    - Ingress
    {{- if $policy.egress }}
    - Egress
    {{- end }}
  {{- /* A rule with no `from` would admit everyone. No policy keeps out the node itself, so the probes still come. */}}
  {{- with $policy.from }}
  ingress:
    - ports:
        - {protocol: TCP, port: 9477}
      from:
        {{- toYaml . | nindent 8 }}
  {{- end }}
  {{- with $policy.egress }}
  egress:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
