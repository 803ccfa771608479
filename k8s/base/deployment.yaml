apiVersion: apps/v1
kind: Deployment
metadata:
  name: protolens
spec:
  # No `replicas`: the autoscaler owns the count, and an apply must not reset it.
  strategy:
    # An old pod stops only once a new one has loaded its bundle and passed its self-check.
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  minReadySeconds: 5
  template:
    metadata:
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "3000"
        prometheus.io/path: /metrics
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: protolens
              app.kubernetes.io/component: server
      containers:
        - name: server
          image: protolens:cpu
          command: [protolens, serve, /bundle, --host, 0.0.0.0, --port, "3000"]
          env:
            - name: PROTOLENS_API_KEY
              valueFrom:
                secretKeyRef: {name: protolens, key: api-key}
          ports:
            - {name: http, containerPort: 3000}
          # The server runs one inference thread for each core of its CPU limit.
          resources:
            requests: {cpu: "2", memory: 1Gi, ephemeral-storage: 1Gi}
            limits: {cpu: "2", memory: 2Gi}
          # The port opens before the model loads, so only an HTTP answer means that it started.
          startupProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 90
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
            failureThreshold: 2
          # Patient enough for the server to replace a dead worker by itself.
          livenessProbe:
            httpGet: {path: /livez, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 4
          lifecycle:
            # Requests keep coming until every proxy has learnt that the pod is going.
            preStop:
              sleep: {seconds: 10}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        # On disk, not in memory: the server's copy of its bundle, and large uploads.
        - name: tmp
          emptyDir: {sizeLimit: 8Gi}
