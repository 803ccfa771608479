apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: protolens
spec:
  minReplicas: 1
  maxReplicas: 4
