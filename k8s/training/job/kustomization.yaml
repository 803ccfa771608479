apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: protolens
resources:
  - job.yaml
  - network-policy.yaml
configMapGenerator:
  - name: protolens-train
    literals:
      - DATA=/volume/data
      - MODEL=tesnet
      - RECIPE=fast
      - NAME=classifier
      - RUN=/volume/runs/v1
      - BUNDLE=/volume/bundles/v1
      - PROTOLENS_CACHE=/volume/cache
      - HF_HOME=/volume/cache/huggingface
