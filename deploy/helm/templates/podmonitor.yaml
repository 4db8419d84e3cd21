{{- if .Values.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
{{ include "meris-agent.metadata" (list . (include "meris-agent.name" .) .Values.podMonitor.labels) }}
spec:
  selector:
    matchLabels:
      {{- include "meris-agent.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      {{- with .Values.podMonitor.interval }}
      interval: {{ quote . }}
      {{- end }}
      {{- with (.Values.metrics).tokenSecretName }}
      authorization:
        credentials: {name: {{ quote . }}, key: token}
      {{- end }}
      {{- with (.Values.metrics).tlsSecretName }}
      scheme: https
      tlsConfig:
        ca:
          secret: {name: {{ quote . }}, key: ca.crt}
        serverName: {{ $.Values.metrics.tlsServerName | default "meris-agent" | quote }}
      {{- end }}
      # The rules and the dashboard expect this job. A node's series go on unbroken when its pod is replaced.
      relabelings:
        - {action: replace, targetLabel: job, replacement: meris-agent}
        - {action: replace, targetLabel: instance, sourceLabels: [__meta_kubernetes_pod_node_name]}
        - {action: labeldrop, regex: pod}
{{- end }}
