apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  # Requests name the bundle, so give both one name: protolens export --name birds
  name: birds
  annotations:
    # Knative would need feature flags for the pod's security context.
    serving.kserve.io/deploymentMode: Standard
spec:
  predictor:
    minReplicas: 1
    maxReplicas: 4
    automountServiceAccountToken: false
    enableServiceLinks: false
    terminationGracePeriodSeconds: 45
    securityContext:
      runAsNonRoot: true
      runAsUser: 10001
      runAsGroup: 10001
      seccompProfile: {type: RuntimeDefault}
    model:
      modelFormat: {name: protolens}
      runtime: protolens
      protocolVersion: v2
      # Where the training Job leaves its bundle. s3://, gs:// and KServe's other sources work too.
      storageUri: pvc://protolens-work/bundles/v1
