apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: protolens
resources:
  - job.yaml
  - network-policy.yaml
configMapGenerator:
  - name: protolens-train
    literals:
      - DATA=/work/data
      - MODEL=tesnet
      - RECIPE=fast
      - NAME=classifier
      - RUN=/work/runs/v1
      - BUNDLE=/work/bundles/v1
      - PROTOLENS_CACHE=/work/cache
      - HF_HOME=/work/cache/huggingface
