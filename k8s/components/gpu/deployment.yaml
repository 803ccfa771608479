apiVersion: apps/v1
kind: Deployment
metadata:
  name: protolens
spec:
  strategy:
    # A new pod needs an old one's GPU, unless the cluster has one to spare.
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  template:
    metadata:
      labels:
        # If CUDA does not load, the pod serves from its CPU. This label makes that an alert.
        accelerator: gpu
    spec:
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      containers:
        - name: server
          # The cores decode images. CUDA's libraries take host memory too.
          resources:
            requests: {cpu: "4", memory: 4Gi}
            limits: {cpu: "4", memory: 6Gi, nvidia.com/gpu: 1}
