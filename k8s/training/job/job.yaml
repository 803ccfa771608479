apiVersion: batch/v1
kind: Job
metadata:
  name: protolens-train
spec:
  backoffLimit: 4
  template:
    metadata:
      labels:
        app.kubernetes.io/name: protolens
        app.kubernetes.io/component: training
    spec:
      # Training resumes from its checkpoint, and is skipped once the run is written.
      restartPolicy: OnFailure
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: train
          image: protolens:train
          command:
            - sh
            - -c
            - >-
              test -f "$RUN/run.json" ||
              exec protolens train "$DATA" --model "$MODEL" --recipe "$RECIPE" --out "$RUN"
          envFrom:
            - configMapRef: {name: protolens-train}
          resources:
            requests: {cpu: "4", memory: 6Gi}
            limits: {cpu: "4", memory: 8Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: work, mountPath: /volume}
            - {name: tmp, mountPath: /tmp}
            - {name: shared-memory, mountPath: /dev/shm}
      containers:
        - name: export
          image: protolens:train
          # In the multi-node form, only the first pod exports.
          command:
            - sh
            - -c
            - >-
              test "${JOB_COMPLETION_INDEX:-0}" != 0 ||
              exec protolens export "$RUN" --name "$NAME" --out "$BUNDLE"
          envFrom:
            - configMapRef: {name: protolens-train}
          resources:
            requests: {cpu: "4", memory: 6Gi}
            limits: {cpu: "4", memory: 8Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: work, mountPath: /volume}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: work
          persistentVolumeClaim: {claimName: protolens-work}
        - name: tmp
          emptyDir: {}
        - name: shared-memory
          emptyDir: {medium: Memory, sizeLimit: 1Gi}
