{{- /* Combinations of values that can't work. Single values are checked by values.schema.json. */}}
{{- $hasTokens := or .Values.tokens.sheet .Values.tokens.secretName }}
{{- if not (or .Values.stateHostPath $hasTokens (include "meris-agent.isDryRun" .)) }}
{{- fail "with an empty stateHostPath, each new pod would lose its token; set tokens.sheet or tokens.secretName (see `meris-agent enroll`)" }}
{{- end }}

{{- /* Listing the pods' devices while one is being allocated can crash an older kubelet: kubernetes#119560. */}}
{{- if and .Values.yieldToPods (semverCompare "<1.30.0-0" .Capabilities.KubeVersion.Version) }}
{{- fail "yieldToPods needs Kubernetes 1.30, as its questions can crash an older kubelet; upgrade the cluster, or set yieldToPods=false" }}
{{- end }}

{{- $pool := .Values.tokens.pool | default dict }}
{{- if or $pool.prefix $pool.size }}
  {{- if not (and $pool.prefix $pool.size) }}
    {{- fail "a pool needs both tokens.pool.prefix and tokens.pool.size" }}
  {{- else if not $hasTokens }}
    {{- fail "tokens.pool needs the pool's tokens; set tokens.sheet or tokens.secretName" }}
  {{- else if not .Values.watchNode }}
    {{- fail "tokens.pool needs to read the Node that is to own a Lease; set watchNode=true" }}
  {{- end }}
{{- end }}

{{- range $kind := list "codes" "tokens" }}
  {{- if gt (len (default "" (get $.Values $kind).sheet)) 1048576 }}
    {{- fail (printf "%s.sheet is over the 1 MiB that a Secret holds; make one release for each node pool" $kind) }}
  {{- end }}
{{- end }}

{{- if and .Values.networkPolicy.enabled .Values.podMonitor.enabled (not .Values.networkPolicy.from) }}
{{- fail "the network policy would keep Prometheus out; name it in networkPolicy.from" }}
{{- end }}
