# Apart from the base, so that deleting the service leaves the Secret and the training volume.
apiVersion: v1
kind: Namespace
metadata:
  name: protolens
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
