# An idle pod through which `kubectl cp` reaches the volume.
apiVersion: v1
kind: Pod
metadata:
  name: protolens-files
spec:
  automountServiceAccountToken: false
  enableServiceLinks: false
  terminationGracePeriodSeconds: 1
  securityContext:
    runAsNonRoot: true
    runAsUser: 10001
    runAsGroup: 10001
    fsGroup: 10001
    fsGroupChangePolicy: OnRootMismatch
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: files
      image: debian:bookworm-slim
      command: [sleep, infinity]
      resources:
        requests: {cpu: 10m, memory: 32Mi}
        limits: {memory: 256Mi}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: work, mountPath: /volume}
  volumes:
    - name: work
      persistentVolumeClaim: {claimName: protolens-work}
