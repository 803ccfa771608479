apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: protolens
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: protolens
      app.kubernetes.io/component: server
  podTargetLabels: [accelerator]
  endpoints:
    - {port: http, path: /metrics, interval: 15s}
