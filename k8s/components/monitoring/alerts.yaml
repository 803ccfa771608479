# `spec` is a plain Prometheus rule file. docs/monitoring.md says what to do about each alert.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: protolens
spec:
  groups:
    - name: protolens-service
      rules:
        - alert: ProtolensDown
          expr: absent(protolens_workers)
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: No Protolens pod answers Prometheus.
        - alert: ProtolensErrors
          expr: |
            sum by (namespace) (rate(protolens_requests_total{status=~"5.."}[5m]))
              / sum by (namespace) (rate(protolens_requests_total{route!="/metrics"}[5m])) > 0.01
          for: 10m
          labels: {severity: critical}
          annotations:
            summary: "{{ $value | humanizePercentage }} of requests fail in the server."
        - alert: ProtolensSlow
          expr: |
            histogram_quantile(0.95, sum by (namespace, model, le) (
              rate(protolens_request_duration_seconds_bucket{route="/predict", status="200"}[5m])
            )) > 0.4
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: "The p95 of /predict on {{ $labels.model }} is {{ $value | humanizeDuration }}."
        - alert: ProtolensQueueFilling
          expr: avg_over_time(protolens_queue_depth[5m]) / protolens_queue_capacity > 0.5
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: "The queue of {{ $labels.pod }} is {{ $value | humanizePercentage }} full."
        - alert: ProtolensRefusing
          expr: |
            sum by (namespace) (rate(protolens_requests_total{status="429"}[5m]))
              / sum by (namespace) (rate(protolens_requests_total{route!="/metrics"}[5m])) > 0.01
          for: 10m
          labels: {severity: critical}
          annotations:
            summary: "{{ $value | humanizePercentage }} of requests are refused for lack of room."
        - alert: ProtolensGpuLost
          expr: max by (namespace, pod) (protolens_model_info{accelerator="gpu", engine!="cuda"})
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: "{{ $labels.pod }} was given a GPU, but serves from its CPU."
        - alert: ProtolensGpuFailing
          expr: |
            sum by (namespace, pod) (rate(protolens_requests_total{status=~"5.."}[2m])) > 0
              unless sum by (namespace, pod) (rate(protolens_predictions_total[2m])) > 0
              and on (namespace, pod) protolens_model_info{engine="cuda"}
          for: 3m
          labels: {severity: critical}
          annotations:
            summary: "{{ $labels.pod }} runs on CUDA, and every prediction fails."

    # Each judges the last hour, and waits for enough images to tell.
    - name: protolens-drift
      interval: 2m
      rules:
        - record: label:protolens_predictions:increase1h
          expr: sum by (namespace, model, label) (increase(protolens_predictions_total[1h]))
        - record: label:protolens_predictions:increase1d
          expr: sum by (namespace, model, label) (increase(protolens_predictions_total[1d]))
        - record: model:protolens_predictions:increase1h
          expr: sum without (label) (label:protolens_predictions:increase1h)
        # Total variation distance: the share of predictions that moved to other classes.
        - record: model:protolens_class_shift:ratio
          expr: |
            sum without (label) (abs(
              label:protolens_predictions:increase1h
                / ignoring (label) group_left model:protolens_predictions:increase1h
              - label:protolens_predictions:increase1d
                / ignoring (label) group_left sum without (label) (label:protolens_predictions:increase1d)
            )) / 2
        # With 20 images for each class, chance alone gives a distance of about 0.09.
        - alert: ProtolensClassShift
          expr: |
            model:protolens_class_shift:ratio > 0.3
              and model:protolens_predictions:increase1h
                >= 20 * count without (label) (label:protolens_predictions:increase1h)
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: "{{ $value | humanizePercentage }} of the predictions of {{ $labels.model }} moved to other classes."
        - alert: ProtolensLessSure
          expr: |
            sum by (namespace, model) (increase(protolens_prediction_probability_sum[1d]))
                / sum by (namespace, model) (increase(protolens_prediction_probability_count[1d]))
              - sum by (namespace, model) (increase(protolens_prediction_probability_sum[1h]))
                / sum by (namespace, model) (increase(protolens_prediction_probability_count[1h])) > 0.1
              and model:protolens_predictions:increase1h >= 100
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: 'The mean probability of {{ $labels.model }} fell by {{ $value | printf "%.2f" }}.'
        - alert: ProtolensUnfamiliarImages
          expr: |
            sum by (namespace, model) (increase(protolens_unfamiliar_images_total[1h]))
                / model:protolens_predictions:increase1h > 0.25
              and model:protolens_predictions:increase1h >= 100
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: "{{ $value | humanizePercentage }} of the images for {{ $labels.model }} are unlike its training photos."
        - record: model:protolens_reviews:ratio1h
          expr: |
            sum by (namespace, model) (increase(protolens_reviews_total[1h]))
              / model:protolens_predictions:increase1h
        - alert: ProtolensManyReviews
          expr: |
            (
              model:protolens_reviews:ratio1h > 0.5
              or model:protolens_reviews:ratio1h > 0.15
                + sum by (namespace, model) (increase(protolens_reviews_total[1d]))
                  / sum without (label) (label:protolens_predictions:increase1d)
            ) and model:protolens_predictions:increase1h >= 100
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: "{{ $value | humanizePercentage }} of the answers of {{ $labels.model }} need review."
        - alert: ProtolensNotKeeping
          expr: sum by (namespace) (increase(protolens_kept_photos_total{outcome="dropped"}[10m])) > 0
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: Photos that need review are not being kept.
