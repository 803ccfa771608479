apiVersion: serving.kserve.io/v1alpha1
kind: ServingRuntime
metadata:
  name: protolens
spec:
  annotations:
    prometheus.kserve.io/port: "3000"
    prometheus.kserve.io/path: /metrics
  supportedModelFormats:
    - {name: protolens, autoSelect: true}
  protocolVersions: [v1, v2]
  containers:
    - name: kserve-container
      image: protolens:cpu
      # KServe's storage initializer has put the bundle there.
      command: [protolens, serve, /mnt/models, --host, 0.0.0.0, --port, "3000"]
      env:
        - name: PROTOLENS_API_KEY
          valueFrom:
            secretKeyRef: {name: protolens, key: api-key}
      ports:
        - {containerPort: 3000, protocol: TCP}
      resources:
        requests: {cpu: "2", memory: 1Gi, ephemeral-storage: 1Gi}
        limits: {cpu: "2", memory: 2Gi}
      # The port opens before the model loads, so KServe's own TCP probe would pass too soon.
      startupProbe:
        httpGet: {path: /readyz, port: 3000}
        periodSeconds: 2
        timeoutSeconds: 2
        failureThreshold: 90
      readinessProbe:
        httpGet: {path: /readyz, port: 3000}
        periodSeconds: 5
        timeoutSeconds: 3
        failureThreshold: 2
      livenessProbe:
        httpGet: {path: /livez, port: 3000}
        periodSeconds: 10
        timeoutSeconds: 5
        failureThreshold: 4
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: tmp, mountPath: /tmp}
  volumes:
    - name: tmp
      emptyDir: {sizeLimit: 8Gi}
