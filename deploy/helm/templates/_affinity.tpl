{{/* The user's `affinity`, with the chart's own rules added. Takes the root context and the vendor. */}}
{{- define "meris-agent.affinity" -}}
{{- $values := (first .).Values }}
{{- $required := "requiredDuringSchedulingIgnoredDuringExecution" }}
{{- $affinity := deepCopy ($values.affinity | default dict) }}

{{- /* When a node's labels move it between DaemonSets, the new pod waits until the old one is gone. */}}
{{- $agents := dict "matchLabels" (dict "app.kubernetes.io/name" "meris-agent") }}
{{- $oneAgent := dict "topologyKey" "kubernetes.io/hostname" "labelSelector" $agents }}
{{- $antiAffinity := $affinity.podAntiAffinity | default dict }}
{{- $_ := set $antiAffinity $required (append (get $antiAffinity $required | default list) $oneAgent) }}
{{- $_ := set $affinity "podAntiAffinity" $antiAffinity }}

{{- if eq (last .) "amd" }}
{{- /* Any value keeps this pod away, so it never moves in while a driver upgrade has the other one paused. */}}
{{- $notNvidia := dict "key" $values.nvidia.nodeLabel "operator" "DoesNotExist" }}
{{- $nodeAffinity := $affinity.nodeAffinity | default dict }}
{{- /* A node needs to match only one of the terms, so each of them gets the rule. */}}
{{- $terms := dig $required "nodeSelectorTerms" list $nodeAffinity | default (list dict) }}
{{- range $term := $terms }}
{{- $_ := set $term "matchExpressions" (append ($term.matchExpressions | default list) $notNvidia) }}
{{- end }}
{{- $_ := set $nodeAffinity $required (dict "nodeSelectorTerms" $terms) }}
{{- $_ := set $affinity "nodeAffinity" $nodeAffinity }}
{{- end }}

{{- toYaml $affinity }}
{{- end }}
