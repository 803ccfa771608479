# torch's ranks trust whoever connects to them, so only the Job's own pods may.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: protolens-train
spec:
  podSelector:
    matchLabels: {batch.kubernetes.io/job-name: protolens-train}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {batch.kubernetes.io/job-name: protolens-train}
