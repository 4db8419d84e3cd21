# Rendered from deploy/helm by deploy/kubernetes/render. Edit the chart, not this file.
apiVersion: v1
kind: Namespace
metadata:
  name: meris-agent
  labels:
    # Only this level of Pod Security admits a hostPath.
    pod-security.kubernetes.io/enforce: privileged
---
# Source: meris-agent/templates/configmap.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: "meris-agent"
  namespace: "meris-agent"
  labels:
    app.kubernetes.io/instance: meris-agent
    app.kubernetes.io/name: meris-agent
    app.kubernetes.io/version: 0.1.0
data:
  agent.toml: |
    on_fatal = "hold"
    state_dir = "/var/lib/meris-agent"
    [metrics]
      listen = "[::]:9477"
    [pairing]
      codes_file = "/etc/meris-agent-codes/codes"
---
# Source: meris-agent/templates/daemonset.yaml
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: "meris-agent-nvidia"
  namespace: "meris-agent"
  labels:
    app.kubernetes.io/instance: meris-agent
    app.kubernetes.io/name: meris-agent
    app.kubernetes.io/version: 0.1.0
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: meris-agent
      app.kubernetes.io/instance: "meris-agent"
      app.kubernetes.io/component: nvidia
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      # Two pods on a node would share its token, and evict each other at the server.
      maxSurge: 0
      maxUnavailable: 10%
  template:
    metadata:
      labels:
        app.kubernetes.io/name: meris-agent
        app.kubernetes.io/instance: "meris-agent"
        app.kubernetes.io/version: "0.1.0"
        app.kubernetes.io/component: nvidia
      annotations:
        checksum/config: 033f1d17ec22fac5e5d1ead2d5a515bf2e4367f4d2749d255a03a98fa4097fa2
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 10
      runtimeClassName: "nvidia"
      tolerations:
        - effect: NoSchedule
          key: nvidia.com/gpu
          operator: Exists
        - effect: NoSchedule
          key: amd.com/gpu
          operator: Exists
      nodeSelector:
        kubernetes.io/os: linux
        nvidia.com/gpu.deploy.client: "true"
      affinity:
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
          image: "localhost/meris-agent:0.1.0"
          imagePullPolicy: IfNotPresent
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
            limits:
              memory: 96Mi
            requests:
              cpu: 5m
              memory: 16Mi
          volumeMounts:
            - name: state
              mountPath: /var/lib/meris-agent
      containers:
        - name: agent
          image: "localhost/meris-agent:0.1.0"
          imagePullPolicy: IfNotPresent
          env:
            - name: MERIS_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            # Shows every card without requesting one, which would take it from its owner's pods.
            - name: NVIDIA_VISIBLE_DEVICES
              value: all
            - name: NVIDIA_DRIVER_CAPABILITIES
              value: utility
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
            limits:
              memory: 96Mi
            requests:
              cpu: 5m
              memory: 16Mi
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
      volumes:
        - name: state
          hostPath:
            path: "/var/lib/meris-agent-k8s"
            type: DirectoryOrCreate
        - name: config
          configMap:
            name: meris-agent
        - name: codes
          secret:
            secretName: "meris-agent-codes"
            optional: true
            defaultMode: 0440
---
# Source: meris-agent/templates/daemonset.yaml
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: "meris-agent-amd"
  namespace: "meris-agent"
  labels:
    app.kubernetes.io/instance: meris-agent
    app.kubernetes.io/name: meris-agent
    app.kubernetes.io/version: 0.1.0
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: meris-agent
      app.kubernetes.io/instance: "meris-agent"
      app.kubernetes.io/component: amd
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      # Two pods on a node would share its token, and evict each other at the server.
      maxSurge: 0
      maxUnavailable: 10%
  template:
    metadata:
      labels:
        app.kubernetes.io/name: meris-agent
        app.kubernetes.io/instance: "meris-agent"
        app.kubernetes.io/version: "0.1.0"
        app.kubernetes.io/component: amd
      annotations:
        checksum/config: 033f1d17ec22fac5e5d1ead2d5a515bf2e4367f4d2749d255a03a98fa4097fa2
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 10
      tolerations:
        - effect: NoSchedule
          key: nvidia.com/gpu
          operator: Exists
        - effect: NoSchedule
          key: amd.com/gpu
          operator: Exists
      nodeSelector:
        kubernetes.io/os: linux
      affinity:
        # Any value keeps this pod away, so it never moves in while a driver upgrade has the other one paused.
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - key: "nvidia.com/gpu.deploy.client"
                    operator: DoesNotExist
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
          image: "localhost/meris-agent:0.1.0"
          imagePullPolicy: IfNotPresent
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
            limits:
              memory: 96Mi
            requests:
              cpu: 5m
              memory: 16Mi
          volumeMounts:
            - name: state
              mountPath: /var/lib/meris-agent
      containers:
        - name: agent
          image: "localhost/meris-agent:0.1.0"
          imagePullPolicy: IfNotPresent
          env:
            - name: MERIS_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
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
            limits:
              memory: 96Mi
            requests:
              cpu: 5m
              memory: 16Mi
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
      volumes:
        - name: state
          hostPath:
            path: "/var/lib/meris-agent-k8s"
            type: DirectoryOrCreate
        - name: config
          configMap:
            name: meris-agent
        - name: codes
          secret:
            secretName: "meris-agent-codes"
            optional: true
            defaultMode: 0440
