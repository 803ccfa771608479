apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: protolens
resources:
  - serving-runtime.yaml
  - inference-service.yaml
