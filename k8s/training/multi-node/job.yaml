apiVersion: batch/v1
kind: Job
metadata:
  name: protolens-train
spec:
  completionMode: Indexed
  # For more nodes, change these two and --nnodes together.
  completions: 2
  parallelism: 2
  # When one rank fails all do, and each restart counts.
  backoffLimit: 12
  template:
    spec:
      subdomain: protolens-train
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {batch.kubernetes.io/job-name: protolens-train}
      initContainers:
        - name: train
          command:
            - sh
            - -c
            - >-
              test -f "$RUN/run.json" ||
              exec torchrun --nnodes 2 --nproc-per-node 1 --node-rank "$JOB_COMPLETION_INDEX"
              --master-addr protolens-train-0.protolens-train --master-port 29500 --no-python
              protolens train "$DATA" --model "$MODEL" --recipe "$RECIPE" --out "$RUN"
