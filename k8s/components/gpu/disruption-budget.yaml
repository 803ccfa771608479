apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: protolens
spec:
  maxUnavailable: null
  # It rounds up, so a lone pod is never evicted.
  minAvailable: 50%
