{{- /* Combinations of values that can't work. Single values are checked by values.schema.json. */}}
{{- $hasTokens := or (.Values.tokens).sheet (.Values.tokens).secretName }}
{{- if and (not .Values.stateHostPath) (not $hasTokens) }}
{{- fail "with an empty stateHostPath, each new pod would lose its token; set tokens.sheet or tokens.secretName (see `meris-agent enroll`)" }}
{{- end }}
{{- if and (include "meris-agent.imageIsOld" .) (or $hasTokens .Values.watchNode .Values.forgetTokens) }}
{{- fail (printf "image %s is too old for tokens, watchNode and forgetTokens; set image.tag to %s" .Values.image.tag .Chart.AppVersion) }}
{{- end }}
