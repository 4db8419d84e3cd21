{{- $hasWatcher := include "meris-agent.hasWatcher" . }}
{{- $tokensSecret := include "meris-agent.tokensSecret" . }}
{{- $metrics := .Values.metrics | default dict }}
{{- $scheme := ternary "HTTP" "HTTPS" (empty $metrics.tlsSecretName) }}
{{- range $vendor := list "nvidia" "amd" }}
{{- $nodes := get $.Values $vendor }}
{{- $isNvidia := eq $vendor "nvidia" }}
{{- if $nodes.enabled }}
---
apiVersion: apps/v1
kind: DaemonSet
{{ include "meris-agent.metadata" (list $ (printf "%s-%s" (include "meris-agent.name" $) $vendor)) }}
spec:
  selector:
    matchLabels:
      {{- include "meris-agent.selector" $ | nindent 6 }}
      app.kubernetes.io/component: {{ $vendor }}
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      # Two pods on a node would share its token, and evict each other at the server.
      maxSurge: 0
      maxUnavailable: {{ $.Values.maxUnavailable }}
  template:
    metadata:
      labels:
        {{- $labels := include "meris-agent.labels" $ | fromYaml }}
        {{- $_ := set $labels "app.kubernetes.io/component" $vendor }}
        {{- merge $labels (default dict $.Values.podLabels) | toYaml | nindent 8 }}
      annotations:
        {{- $annotations := dict "checksum/config" (include "meris-agent.restartChecksum" $) }}
        {{- $_ := set $annotations "kubectl.kubernetes.io/default-container" "agent" }}
        {{- merge $annotations (default dict $.Values.podAnnotations) | toYaml | nindent 8 }}
    spec:
      {{- if include "meris-agent.usesApiServer" $ }}
      serviceAccountName: {{ include "meris-agent.name" $ }}
      # The API server fills in this older name of the field. Unless Helm has set it too, it outlives the account.
      serviceAccount: {{ include "meris-agent.name" $ }}
      {{- end }}
      automountServiceAccountToken: false
      {{- if $.Values.hostPID }}
      hostPID: true
      {{- end }}
      enableServiceLinks: false
      # The agent waits up to 25 s for the reply to a code that it has sent.
      terminationGracePeriodSeconds: 30
      {{- with $nodes.runtimeClassName }}
      runtimeClassName: {{ quote . }}
      {{- end }}
      {{- if $nodes.draClaim }}
      resourceClaims:
        - name: gpus
          resourceClaimTemplateName: {{ include "meris-agent.name" $ }}
      {{- end }}
      {{- with $.Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- with $.Values.imagePullSecrets }}
      imagePullSecrets:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with $.Values.tolerations }}
      tolerations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- /* The GPU Operator waits only for pods that have its label in a nodeSelector; an affinity won't do. */}}
      {{- $selector := dict "kubernetes.io/os" "linux" }}
      {{- if $isNvidia }}{{ $_ := set $selector $.Values.nvidia.nodeLabel "true" }}{{ end }}
      nodeSelector:
        {{- merge $selector (default dict $nodes.nodeSelector) | toYaml | nindent 8 }}
      affinity:
        {{- include "meris-agent.affinity" (list $ $vendor) | nindent 8 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      {{- if or $.Values.stateHostPath $.Values.extraInitContainers }}
      initContainers:
        {{- if $.Values.stateHostPath }}
        {{- include "meris-agent.stateInitContainers" $ | nindent 8 }}
        {{- end }}
        {{- with $.Values.extraInitContainers }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- end }}
      containers:
        - name: agent
          image: {{ include "meris-agent.image" $ | quote }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          env:
            - name: MERIS_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            {{- if and $isNvidia (not $nodes.draClaim) }}
            # Shows every GPU without requesting one, which would take it from its owner's pods.
            - name: NVIDIA_VISIBLE_DEVICES
              value: all
            - name: NVIDIA_DRIVER_CAPABILITIES
              value: utility
            {{- end }}
            {{- with $.Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - name: metrics
              containerPort: 9477
          # Not /readyz: a restart helps neither an unpaired node nor an outage of the server.
          livenessProbe:
            httpGet: {path: /healthz, port: metrics, scheme: {{ $scheme }}}
            periodSeconds: 20
            timeoutSeconds: 5
          readinessProbe:
            {{- /* A pod that has forgotten its tokens never connects, and must not halt the rollout. */}}
            {{- $readinessPath := $.Values.readinessPath }}
            {{- if $.Values.forgetTokens }}{{ $readinessPath = "/healthz" }}{{ end }}
            httpGet: {path: {{ $readinessPath }}, port: metrics, scheme: {{ $scheme }}}
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          {{- $resources := deepCopy (default dict $.Values.resources) }}
          {{- if $nodes.draClaim }}{{ $_ := set $resources "claims" (list (dict "name" "gpus")) }}{{ end }}
          resources:
            {{- toYaml $resources | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: state
              mountPath: /var/lib/meris-agent
            - name: config
              mountPath: /etc/meris-agent
              readOnly: true
            # A whole folder, since a subPath mount never sees new codes.
            - name: codes
              mountPath: /etc/meris-agent-codes
              readOnly: true
            {{- if $tokensSecret }}
            - name: tokens
              mountPath: /etc/meris-agent-tokens
              readOnly: true
            {{- end }}
            {{- if $metrics.tokenSecretName }}
            - name: metrics-token
              mountPath: /etc/meris-agent-metrics
              readOnly: true
            {{- end }}
            {{- if $metrics.tlsSecretName }}
            - name: metrics-tls
              mountPath: /etc/meris-agent-tls
              readOnly: true
            {{- end }}
            {{- if $hasWatcher }}
            - name: agent-socket
              mountPath: /run/meris-agent
            {{- end }}
            {{- with $.Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
        {{- if $hasWatcher }}
        {{- include "meris-agent.watcherContainer" $ | nindent 8 }}
        {{- end }}
      volumes:
        - name: state
          {{- if $.Values.stateHostPath }}
          hostPath:
            path: {{ quote $.Values.stateHostPath }}
            type: DirectoryOrCreate
          {{- else }}
          # In memory, so that no token reaches the node's disk.
          emptyDir: {medium: Memory, sizeLimit: 16Mi}
          {{- end }}
        - name: config
          configMap:
            name: {{ include "meris-agent.name" $ }}
        - name: codes
          secret:
            secretName: {{ quote $.Values.codes.secretName }}
            optional: true
            defaultMode: 0440
        {{- if $tokensSecret }}
        - name: tokens
          secret:
            secretName: {{ quote $tokensSecret }}
            items: [{key: tokens, path: tokens}]
            defaultMode: 0440
        {{- end }}
        {{- with $metrics.tokenSecretName }}
        - name: metrics-token
          secret:
            secretName: {{ quote . }}
            items: [{key: token, path: token}]
            defaultMode: 0440
        {{- end }}
        {{- with $metrics.tlsSecretName }}
        - name: metrics-tls
          secret:
            secretName: {{ quote . }}
            defaultMode: 0440
        {{- end }}
        {{- if $hasWatcher }}
        {{- include "meris-agent.watcherVolumes" $ | nindent 8 }}
        {{- end }}
        {{- with $.Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- end }}
{{- end }}
