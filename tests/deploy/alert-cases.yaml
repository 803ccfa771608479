# For `promtool test rules`. Each case lists all that fires, so a false alarm fails it too.
rule_files: [rules.yaml]
evaluation_interval: 1m
tests:
  - name: a healthy service is quiet
    interval: 1m
    input_series:
      - &up {series: protolens_workers, values: 1+0x400}
      - &answered
        series: protolens_requests_total{route="/predict", status="200", pod="a"}
        values: 0+1000x60
      - {series: 'protolens_requests_total{route="/predict", status="500", pod="a"}', values: 0+1x60}
      - {series: 'protolens_requests_total{route="/predict", status="429", pod="a"}', values: 0+1x60}
      - {series: 'protolens_requests_total{route="/predict", status="415", pod="a"}', values: 0+500x60}
      - {series: 'protolens_request_duration_seconds_bucket{route="/predict", status="200", le="0.4"}', values: 0+990x60}
      - {series: 'protolens_request_duration_seconds_bucket{route="/predict", status="200", le="1.0"}', values: 0+1000x60}
      - {series: 'protolens_request_duration_seconds_bucket{route="/predict", status="200", le="+Inf"}', values: 0+1000x60}
      - {series: 'protolens_queue_depth{pod="a"}', values: 4+0x60}
      - &capacity {series: 'protolens_queue_capacity{pod="a"}', values: 40+0x60}
      - &cuda {series: 'protolens_model_info{pod="a", accelerator="gpu", engine="cuda"}', values: 1+0x60}
      - {series: 'protolens_model_info{pod="b", engine="openvino"}', values: 1+0x60}
      - {series: 'protolens_predictions_total{pod="a", label="x"}', values: 0+1000x60}
      - {series: 'protolens_unfamiliar_images_total{pod="a"}', values: 0+70x60}
      - {series: 'protolens_reviews_total{pod="a"}', values: 0+300x60}
      - {series: 'protolens_kept_photos_total{outcome="kept"}', values: 0+300x60}
      - {series: 'protolens_kept_photos_total{outcome="dropped"}', values: 0+0x10 5+0x50}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 55m, exp_samples: []}

  - name: no pod answers
    interval: 1m
    input_series:
      - {series: protolens_workers, values: 1 1 stale}
    promql_expr_test:
      - {expr: &firing 'count by (alertname) (ALERTS{alertstate="firing"})', eval_time: 5m, exp_samples: []}
      - expr: *firing
        eval_time: 10m
        exp_samples: [{labels: '{alertname="ProtolensDown"}', value: 1}]

  - name: errors
    interval: 1m
    input_series:
      - *up
      - *answered
      - {series: 'protolens_requests_total{route="/predict", status="500", pod="a"}', values: 0+250x60}
    alert_rule_test:
      - alertname: ProtolensErrors
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: 20% of requests fail in the server.}

  - name: overload
    interval: 1m
    input_series:
      - *up
      - *answered
      - *capacity
      - {series: 'protolens_queue_depth{pod="a"}', values: 38+0x60}
      - {series: 'protolens_requests_total{route="/predict", status="429", pod="a"}', values: 0+50x60}
      - {series: 'protolens_request_duration_seconds_bucket{route="/predict", status="200", le="0.4"}', values: 0+900x60}
      - {series: 'protolens_request_duration_seconds_bucket{route="/predict", status="200", le="1.0"}', values: 0+1000x60}
      - {series: 'protolens_request_duration_seconds_bucket{route="/predict", status="200", le="+Inf"}', values: 0+1000x60}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="ProtolensSlow"}', value: 1}
          - {labels: '{alertname="ProtolensQueueFilling"}', value: 1}
          - {labels: '{alertname="ProtolensRefusing"}', value: 1}

  - name: one pod starts without its GPU, and another loses it later
    interval: 1m
    input_series:
      - *up
      - *cuda
      - {series: 'protolens_model_info{pod="b", accelerator="gpu", engine="openvino"}', values: 1+0x60}
      - {series: 'protolens_predictions_total{pod="a", label="x"}', values: 0+100x10 1000+0x50}
      - {series: 'protolens_requests_total{route="/predict", status="500", pod="a"}', values: 0+0x10 100+100x50}
    promql_expr_test:
      - expr: *firing
        eval_time: 9m
        exp_samples: [{labels: '{alertname="ProtolensGpuLost"}', value: 1}]
      - expr: *firing
        eval_time: 18m
        exp_samples:
          - {labels: '{alertname="ProtolensGpuLost"}', value: 1}
          - {labels: '{alertname="ProtolensGpuFailing"}', value: 1}

  - name: after five steady hours, the images change
    interval: 1m
    input_series:
      - *up
      - {series: 'protolens_predictions_total{model="m", label="x"}', values: 0+50x300 15100+100x99}
      - {series: 'protolens_predictions_total{model="m", label="y"}', values: 0+50x300 15000+0x99}
      - {series: 'protolens_prediction_probability_count{model="m"}', values: 0+100x400}
      - {series: 'protolens_prediction_probability_sum{model="m"}', values: 0+90x300 27050+50x99}
      - {series: 'protolens_unfamiliar_images_total{model="m"}', values: 0+7x300 2160+60x99}
      - {series: 'protolens_reviews_total{model="m"}', values: 0+10x300 3045+45x99}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 299m, exp_samples: []}
      - expr: *firing
        eval_time: 390m
        exp_samples:
          - {labels: '{alertname="ProtolensClassShift"}', value: 1}
          - {labels: '{alertname="ProtolensLessSure"}', value: 1}
          - {labels: '{alertname="ProtolensUnfamiliarImages"}', value: 1}
          - {labels: '{alertname="ProtolensManyReviews"}', value: 1}

  - name: most answers have always needed review, and the folder for their photos is full
    interval: 1m
    input_series:
      - *up
      - {series: 'protolens_predictions_total{model="m", label="x"}', values: 0+100x60}
      - {series: 'protolens_reviews_total{model="m"}', values: 0+60x60}
      - {series: 'protolens_kept_photos_total{outcome="dropped"}', values: 0+60x60}
    promql_expr_test:
      - expr: *firing
        eval_time: 50m
        exp_samples:
          - {labels: '{alertname="ProtolensManyReviews"}', value: 1}
          - {labels: '{alertname="ProtolensNotKeeping"}', value: 1}

  - name: the same change in too few images to tell
    interval: 1m
    input_series:
      - *up
      - {series: 'protolens_predictions_total{model="m", label="x"}', values: 0+0.25x300 75.5+0.5x99}
      - {series: 'protolens_predictions_total{model="m", label="y"}', values: 0+0.25x300 75+0x99}
      - {series: 'protolens_prediction_probability_count{model="m"}', values: 0+0.5x400}
      - {series: 'protolens_prediction_probability_sum{model="m"}', values: 0+0.45x300 135.25+0.25x99}
      - {series: 'protolens_unfamiliar_images_total{model="m"}', values: 0+0x300 0.3+0.3x99}
      - {series: 'protolens_reviews_total{model="m"}', values: 0+0x300 0.3+0.3x99}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 390m, exp_samples: []}
