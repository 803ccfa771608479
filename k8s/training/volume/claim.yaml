# Photos, runs, bundles, and the caches from which a stopped Job resumes.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: protolens-work
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 50Gi}
