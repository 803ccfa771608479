apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: protolens
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: protolens}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector: {}
        - namespaceSelector:
            matchLabels: {protolens-client: "true"}
      ports:
        - {port: http}
  # The server calls nothing but a trace collector, and the DNS to find it.
  egress:
    - ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
    - to:
        - namespaceSelector: {}
      ports:
        - {port: 4318}
