{{/* The user's `affinity`, with the chart's own rules added. Takes the root context and the vendor. */}}
{{- define "meris-agent.affinity" -}}
{{- $values := (first .).Values }}
{{- $required := "requiredDuringSchedulingIgnoredDuringExecution" }}
{{- $affinity := deepCopy ($values.affinity | default dict) }}

{{- /* One agent on a node, from any release in any namespace. A new pod waits until the old one is gone. */}}
{{- $agents := dict "matchLabels" (dict "app.kubernetes.io/name" "meris-agent") }}
{{- $oneAgent := dict "topologyKey" "kubernetes.io/hostname" "labelSelector" $agents "namespaceSelector" dict }}
{{- $antiAffinity := $affinity.podAntiAffinity | default dict }}
{{- $_ := set $antiAffinity $required (append (get $antiAffinity $required | default list) $oneAgent) }}
{{- $_ := set $affinity "podAntiAffinity" $antiAffinity }}

{{- $rules := list }}
{{- if eq (last .) "amd" }}
{{- /* Any value keeps this pod away, so it never moves in while a driver upgrade has the other one paused. */}}
{{- $rules = append $rules (dict "key" $values.nvidia.nodeLabel "operator" "DoesNotExist") }}
{{- else }}
{{- /* The GPU Operator's nodes for virtual machines have no NVIDIA runtime, so the pod couldn't start there. */}}
{{- $workloads := list "vm-passthrough" "vm-vgpu" }}
{{- $rules = append $rules (dict "key" "nvidia.com/gpu.workload.config" "operator" "NotIn" "values" $workloads) }}
{{- /* Where such a workload is the cluster's default, only the operator's own labels show it. */}}
{{- $rules = append $rules (dict "key" "nvidia.com/gpu.deploy.sandbox-validator" "operator" "DoesNotExist") }}
{{- end }}
{{- $nodeAffinity := $affinity.nodeAffinity | default dict }}
{{- /* A node needs to match only one of the terms, so each of them gets the rules. */}}
{{- $terms := dig $required "nodeSelectorTerms" list $nodeAffinity | default (list dict) }}
{{- range $term := $terms }}
{{- $_ := set $term "matchExpressions" (concat ($term.matchExpressions | default list) $rules) }}
{{- end }}
{{- $_ := set $nodeAffinity $required (dict "nodeSelectorTerms" $terms) }}
{{- $_ := set $affinity "nodeAffinity" $nodeAffinity }}

{{- toYaml $affinity }}
{{- end }}
