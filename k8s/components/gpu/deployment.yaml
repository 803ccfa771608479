apiVersion: apps/v1
kind: Deployment
metadata:
  name: protolens
spec:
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
