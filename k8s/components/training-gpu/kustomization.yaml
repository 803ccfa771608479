apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - patch: |-
      apiVersion: batch/v1
      kind: Job
      metadata:
        name: protolens-train
      spec:
        template:
          spec:
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            initContainers:
              - name: train
                resources:
                  limits: {memory: 16Gi, nvidia.com/gpu: 1}
