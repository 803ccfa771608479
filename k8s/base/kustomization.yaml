apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: protolens
labels:
  - pairs:
      app.kubernetes.io/name: protolens
      app.kubernetes.io/component: server
    includeSelectors: true
resources:
  - deployment.yaml
  - service.yaml
  - autoscaler.yaml
  - disruption-budget.yaml
  - network-policy.yaml
