{{- if and .Values.nvidia.enabled .Values.nvidia.draClaim }}
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
{{ include "meris-agent.metadata" (list . (include "meris-agent.name" .)) }}
spec:
  spec:
    devices:
      requests:
        - name: gpus
          exactly:
            deviceClassName: gpu.nvidia.com
            allocationMode: All
            # Shows every GPU, and leaves each free for other pods.
            adminAccess: true
{{- end }}
