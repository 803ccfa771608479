apiVersion: v1
kind: Service
metadata:
  name: protolens
spec:
  ports:
    - {name: http, port: 80, targetPort: http}
