# Rendered from deploy/helm by deploy/kubernetes/render. Edit the chart, then run deploy/kubernetes/refresh.
apiVersion: v1
kind: Namespace
metadata:
  name: meris-agent
  labels:
    # Only this level of Pod Security admits a hostPath.
    pod-security.kubernetes.io/enforce: privileged
---
# Source: meris-agent/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "meris-agent"
  namespace: "meris-agent"
  labels:
    app.kubernetes.io/instance: meris-agent
    app.kubernetes.io/name: meris-agent
    app.kubernetes.io/version: 0.3.0
automountServiceAccountToken: false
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
    app.kubernetes.io/version: 0.3.0
data:
  agent.toml: |
    on_fatal = "hold"
    reload_on_change = true
    state_dir = "/var/lib/meris-agent"
    [kubernetes]
      socket = "/run/meris-agent/kubernetes.sock"
    [metrics]
      listen = "[::]:9477"
    [pairing]
      codes_file = "/etc/meris-agent-codes/codes"
---
# Source: meris-agent/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "meris-agent.meris-agent"
  labels:
    app.kubernetes.io/name: meris-agent
    app.kubernetes.io/instance: "meris-agent"
    app.kubernetes.io/version: "0.3.0"
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
---
# Source: meris-agent/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "meris-agent.meris-agent"
  labels:
    app.kubernetes.io/name: meris-agent
    app.kubernetes.io/instance: "meris-agent"
    app.kubernetes.io/version: "0.3.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: "meris-agent.meris-agent"
subjects:
  - kind: ServiceAccount
    name: "meris-agent"
    namespace: "meris-agent"
---
# Source: meris-agent/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "meris-agent"
  namespace: "meris-agent"
  labels:
    app.kubernetes.io/instance: meris-agent
    app.kubernetes.io/name: meris-agent
    app.kubernetes.io/version: 0.3.0
rules:
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
# Source: meris-agent/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "meris-agent"
  namespace: "meris-agent"
  labels:
    app.kubernetes.io/instance: meris-agent
    app.kubernetes.io/name: meris-agent
    app.kubernetes.io/version: 0.3.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: "meris-agent"
subjects:
  - kind: ServiceAccount
    name: "meris-agent"
    namespace: "meris-agent"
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
    app.kubernetes.io/version: 0.3.0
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
        app.kubernetes.io/component: nvidia
        app.kubernetes.io/instance: meris-agent
        app.kubernetes.io/name: meris-agent
        app.kubernetes.io/version: 0.3.0
      annotations:
        checksum/config: 658cad7bc73e19d2b6caa7918c5c0375bc49e7cfa453568f8ece57939c6da357
        kubectl.kubernetes.io/default-container: agent
    spec:
      serviceAccountName: meris-agent
      # The API server fills in this older name of the field. Unless Helm has set it too, it outlives the account.
      serviceAccount: meris-agent
      automountServiceAccountToken: false
      enableServiceLinks: false
      # The agent waits up to 25 s for the reply to a code that it has sent.
      terminationGracePeriodSeconds: 30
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
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - key: nvidia.com/gpu.workload.config
                operator: NotIn
                values:
                - vm-passthrough
                - vm-vgpu
              - key: nvidia.com/gpu.deploy.sandbox-validator
                operator: DoesNotExist
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
          - labelSelector:
              matchLabels:
                app.kubernetes.io/name: meris-agent
            namespaceSelector: {}
            topologyKey: kubernetes.io/hostname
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
          image: "localhost/meris-agent:0.3.0"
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
              memory: 128Mi
            requests:
              cpu: 5m
              memory: 48Mi
          volumeMounts:
            - name: state
              mountPath: /var/lib/meris-agent
      containers:
        - name: agent
          image: "localhost/meris-agent:0.3.0"
          imagePullPolicy: IfNotPresent
          env:
            - name: MERIS_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            # Shows every GPU without requesting one, which would take it from its owner's pods.
            - name: NVIDIA_VISIBLE_DEVICES
              value: all
            - name: NVIDIA_DRIVER_CAPABILITIES
              value: utility
          ports:
            - name: metrics
              containerPort: 9477
          # Not /readyz: a restart helps neither an unpaired node nor an outage of the server.
          livenessProbe:
            httpGet: {path: /healthz, port: metrics, scheme: HTTP}
            periodSeconds: 20
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /healthz, port: metrics, scheme: HTTP}
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          resources:
            limits:
              memory: 128Mi
            requests:
              cpu: 5m
              memory: 48Mi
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
            - name: agent-socket
              mountPath: /run/meris-agent
        - name: watcher
          image: "localhost/meris-agent:0.3.0"
          imagePullPolicy: IfNotPresent
          command: [/usr/bin/meris-agent-kubernetes]
          args:
            - --agent-socket=/run/meris-agent/kubernetes.sock
            - --own-pod=$(POD_NAMESPACE)/$(POD_NAME)
            - --health-address=$(POD_IP)
            - --kubelet-socket=/run/pod-resources/kubelet.sock
            - --node=$(NODE_NAME)
            - --events-for=$(POD_UID)
          env:
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: POD_UID
              valueFrom: {fieldRef: {fieldPath: metadata.uid}}
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
          # The agent lends nothing while the watcher is frozen. This ends that.
          livenessProbe:
            httpGet: {path: /healthz, port: 9478}
            timeoutSeconds: 5
            # A frozen program ignores SIGTERM, and this one has nothing to finish.
            terminationGracePeriodSeconds: 1
          securityContext:
            # Only root can connect to the kubelet's socket.
            runAsNonRoot: false
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          resources:
            limits:
              memory: 64Mi
            requests:
              cpu: 5m
              memory: 16Mi
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: agent-socket
              mountPath: /run/meris-agent
              readOnly: true
            # The whole folder, since the kubelet makes a new socket when it restarts.
            - name: pod-resources
              mountPath: /run/pod-resources
              readOnly: true
            - name: api-token
              mountPath: /var/run/secrets/kubernetes.io/serviceaccount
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
        - name: agent-socket
          emptyDir: {}
        - name: pod-resources
          hostPath:
            path: "/var/lib/kubelet/pod-resources"
            type: Directory
        # What automountServiceAccountToken would give to both containers.
        - name: api-token
          projected:
            sources:
              - serviceAccountToken:
                  path: token
              - configMap:
                  name: kube-root-ca.crt
                  items: [{key: ca.crt, path: ca.crt}]
              - downwardAPI:
                  items: [{path: namespace, fieldRef: {fieldPath: metadata.namespace}}]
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
    app.kubernetes.io/version: 0.3.0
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
        app.kubernetes.io/component: amd
        app.kubernetes.io/instance: meris-agent
        app.kubernetes.io/name: meris-agent
        app.kubernetes.io/version: 0.3.0
      annotations:
        checksum/config: 658cad7bc73e19d2b6caa7918c5c0375bc49e7cfa453568f8ece57939c6da357
        kubectl.kubernetes.io/default-container: agent
    spec:
      serviceAccountName: meris-agent
      # The API server fills in this older name of the field. Unless Helm has set it too, it outlives the account.
      serviceAccount: meris-agent
      automountServiceAccountToken: false
      enableServiceLinks: false
      # The agent waits up to 25 s for the reply to a code that it has sent.
      terminationGracePeriodSeconds: 30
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
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - key: nvidia.com/gpu.deploy.client
                operator: DoesNotExist
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
          - labelSelector:
              matchLabels:
                app.kubernetes.io/name: meris-agent
            namespaceSelector: {}
            topologyKey: kubernetes.io/hostname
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
          image: "localhost/meris-agent:0.3.0"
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
              memory: 128Mi
            requests:
              cpu: 5m
              memory: 48Mi
          volumeMounts:
            - name: state
              mountPath: /var/lib/meris-agent
      containers:
        - name: agent
          image: "localhost/meris-agent:0.3.0"
          imagePullPolicy: IfNotPresent
          env:
            - name: MERIS_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          ports:
            - name: metrics
              containerPort: 9477
          # Not /readyz: a restart helps neither an unpaired node nor an outage of the server.
          livenessProbe:
            httpGet: {path: /healthz, port: metrics, scheme: HTTP}
            periodSeconds: 20
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /healthz, port: metrics, scheme: HTTP}
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          resources:
            limits:
              memory: 128Mi
            requests:
              cpu: 5m
              memory: 48Mi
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
            - name: agent-socket
              mountPath: /run/meris-agent
        - name: watcher
          image: "localhost/meris-agent:0.3.0"
          imagePullPolicy: IfNotPresent
          command: [/usr/bin/meris-agent-kubernetes]
          args:
            - --agent-socket=/run/meris-agent/kubernetes.sock
            - --own-pod=$(POD_NAMESPACE)/$(POD_NAME)
            - --health-address=$(POD_IP)
            - --kubelet-socket=/run/pod-resources/kubelet.sock
            - --node=$(NODE_NAME)
            - --events-for=$(POD_UID)
          env:
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: POD_UID
              valueFrom: {fieldRef: {fieldPath: metadata.uid}}
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
          # The agent lends nothing while the watcher is frozen. This ends that.
          livenessProbe:
            httpGet: {path: /healthz, port: 9478}
            timeoutSeconds: 5
            # A frozen program ignores SIGTERM, and this one has nothing to finish.
            terminationGracePeriodSeconds: 1
          securityContext:
            # Only root can connect to the kubelet's socket.
            runAsNonRoot: false
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          resources:
            limits:
              memory: 64Mi
            requests:
              cpu: 5m
              memory: 16Mi
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: agent-socket
              mountPath: /run/meris-agent
              readOnly: true
            # The whole folder, since the kubelet makes a new socket when it restarts.
            - name: pod-resources
              mountPath: /run/pod-resources
              readOnly: true
            - name: api-token
              mountPath: /var/run/secrets/kubernetes.io/serviceaccount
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
        - name: agent-socket
          emptyDir: {}
        - name: pod-resources
          hostPath:
            path: "/var/lib/kubelet/pod-resources"
            type: Directory
        # What automountServiceAccountToken would give to both containers.
        - name: api-token
          projected:
            sources:
              - serviceAccountToken:
                  path: token
              - configMap:
                  name: kube-root-ca.crt
                  items: [{key: ca.crt, path: ca.crt}]
              - downwardAPI:
                  items: [{path: namespace, fieldRef: {fieldPath: metadata.namespace}}]
