{{- $image := printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) }}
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
        {{- include "meris-agent.labels" $ | nindent 8 }}
        app.kubernetes.io/component: {{ $vendor }}
      annotations:
        checksum/config: {{ include "meris-agent.config" $ | sha256sum }}
        {{- with $.Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 10
      {{- with $nodes.runtimeClassName }}
      runtimeClassName: {{ quote . }}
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
        {{- if not $isNvidia }}
        # Any value keeps this pod away, so it never moves in while a driver upgrade has the other one paused.
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - key: {{ quote $.Values.nvidia.nodeLabel }}
                    operator: DoesNotExist
        {{- end }}
        # When a node's labels move it between DaemonSets, the new pod waits until the old one is gone.
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  app.kubernetes.io/name: meris-agent
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      initContainers:
        # The kubelet creates the hostPath for root, and fsGroup doesn't apply to it.
        - name: own-state
          image: {{ quote $image }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          command: [chown, "65532:65532", /var/lib/meris-agent]
          securityContext:
            runAsNonRoot: false
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [CHOWN]
          resources:
            {{- toYaml $.Values.resources | nindent 12 }}
          volumeMounts:
            - name: state
              mountPath: /var/lib/meris-agent
      containers:
        - name: agent
          image: {{ quote $image }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          env:
            - name: MERIS_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            {{- if $isNvidia }}
            # Shows every card without requesting one, which would take it from its owner's pods.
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
          # Not /readyz: an unpaired node or a server outage must neither restart pods nor stall a rollout.
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 20
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          resources:
            {{- toYaml $.Values.resources | nindent 12 }}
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
            {{- with $.Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: state
          hostPath:
            path: {{ quote $.Values.stateHostPath }}
            type: DirectoryOrCreate
        - name: config
          configMap:
            name: {{ include "meris-agent.name" $ }}
        - name: codes
          secret:
            secretName: {{ quote $.Values.codes.secretName }}
            optional: true
            defaultMode: 0440
        {{- with $.Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- end }}
{{- end }}
