apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
images:
  - {name: protolens, newTag: cuda}
patches:
  - path: deployment.yaml
  - path: autoscaler.yaml
  - path: disruption-budget.yaml
