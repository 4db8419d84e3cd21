{{- $name := include "meris-agent.name" . }}
{{- $clusterName := include "meris-agent.clusterName" . }}
{{- $recordsEvents := include "meris-agent.recordsEvents" . }}
{{- $hasPool := include "meris-agent.poolPrefix" . }}
{{- if include "meris-agent.usesApiServer" . }}
apiVersion: v1
kind: ServiceAccount
{{ include "meris-agent.metadata" (list . $name) }}
automountServiceAccountToken: false
{{- end }}
{{- if or $recordsEvents $hasPool }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "meris-agent.metadata" (list . $name) }}
rules:
  {{- if $recordsEvents }}
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  {{- end }}
  {{- if $hasPool }}
  # With no update or delete, a node can't take another's name away.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create, list, watch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "meris-agent.metadata" (list . $name) }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ quote $name }}
subjects:
  - kind: ServiceAccount
    name: {{ quote $name }}
    namespace: {{ quote .Release.Namespace }}
{{- end }}
{{- if .Values.watchNode }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ quote $clusterName }}
  labels:
    {{- include "meris-agent.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ quote $clusterName }}
  labels:
    {{- include "meris-agent.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ quote $clusterName }}
subjects:
  - kind: ServiceAccount
    name: {{ quote $name }}
    namespace: {{ quote .Release.Namespace }}
{{- end }}
