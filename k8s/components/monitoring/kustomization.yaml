apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - service-monitor.yaml
  - alerts.yaml
configMapGenerator:
  - name: protolens-dashboard
    files: [protolens.json=dashboard.json]
    options:
      disableNameSuffixHash: true
      # Grafana's sidecar loads the ConfigMaps that have this label.
      labels: {grafana_dashboard: "1"}
patches:
  # A Prometheus that honoured both the annotation and the ServiceMonitor would count twice.
  - target: {kind: Deployment, name: protolens}
    patch: |-
      - {op: replace, path: /spec/template/metadata/annotations/prometheus.io~1scrape, value: "false"}
  - target: {kind: NetworkPolicy, name: protolens}
    patch: |-
      - op: add
        path: /spec/ingress/0/from/-
        value:
          namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
