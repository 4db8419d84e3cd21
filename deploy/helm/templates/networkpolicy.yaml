{{- if (.Values.networkPolicy).enabled }}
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
  ingress:
    - ports:
        - {protocol: TCP, port: 9477}
      from:
        {{- $anyPod := list (dict "namespaceSelector" dict) }}
        {{- $policy.from | default $anyPod | toYaml | nindent 8 }}
  {{- with $policy.egress }}
  egress:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
