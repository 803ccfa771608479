# The volume for the multi-node Job. Its storage class must offer ReadWriteMany.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../volume
patches:
  - target: {kind: PersistentVolumeClaim}
    patch: |-
      - {op: replace, path: /spec/accessModes, value: [ReadWriteMany]}
