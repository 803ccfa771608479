# Gives each pod a name in DNS. They train in an init container, so before they count as ready.
apiVersion: v1
kind: Service
metadata:
  name: protolens-train
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {batch.kubernetes.io/job-name: protolens-train}
  ports:
    - {name: rendezvous, port: 29500}
