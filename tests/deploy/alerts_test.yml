# For `promtool test rules`. In each case replica "a" is in trouble, and "b" is busy but well.
rule_files: [../../deploy/prometheus/alerts.yml]
evaluation_interval: 1m

tests:
  - name: one replica stops answering, then the other
    interval: 1m
    input_series:
      - {series: 'up{job="tilewire",instance="a"}', values: 1 1 0x20}
      - {series: 'up{job="tilewire",instance="b"}', values: 1x9 0x10}
    alert_rule_test:
      - {eval_time: 2m, alertname: TilewireReplicaDown}
      - eval_time: 5m
        alertname: TilewireReplicaDown
        exp_alerts:
          - exp_labels: {severity: warning, job: tilewire, instance: a}
            exp_annotations: {summary: a does not answer scrapes.}
      - {eval_time: 5m, alertname: TilewireDown}
      - eval_time: 15m
        alertname: TilewireDown
        exp_alerts: &down
          - exp_labels: {severity: critical}
            exp_annotations: {summary: No replica answers scrapes.}

  - name: no replica is known at all
    interval: 1m
    alert_rule_test:
      - {eval_time: 5m, alertname: TilewireDown, exp_alerts: *down}

  - name: refusals count as errors, and callers' mistakes do not
    interval: 1m
    input_series:
      - {series: 'tilewire_requests_total{job="a",code="OK"}', values: 0+90x20}
      - {series: 'tilewire_requests_total{job="a",code="RESOURCE_EXHAUSTED"}', values: 0+10x20}
      - {series: 'tilewire_requests_total{job="b",code="INTERNAL"}', values: 0+1x20}
      - {series: 'tilewire_requests_total{job="b",code="INVALID_ARGUMENT"}', values: 0+50x20}
      - {series: 'tilewire_requests_total{job="b",code="NOT_FOUND"}', values: 0+50x20}
    alert_rule_test:
      - eval_time: 15m
        alertname: TilewireErrors
        exp_alerts:
          - exp_labels: {severity: critical, job: a}
            exp_annotations: {summary: 10% of calls fail. See tilewire_errors_total.}

  - name: workers, queue and memory run out
    interval: 1m
    input_series:
      - {series: 'tilewire_workers_busy{instance="a"}', values: 8x30}
      - {series: 'tilewire_workers_busy{instance="b"}', values: 6x30}
      - {series: 'tilewire_workers_limit{instance="a"}', values: 8x30}
      - {series: 'tilewire_workers_limit{instance="b"}', values: 8x30}
      - {series: 'tilewire_calls_queued{instance="a"}', values: 200x30}
      - {series: 'tilewire_calls_queued{instance="b"}', values: 0x18 256 0x10}
      - {series: 'tilewire_calls_queued_limit{instance="a"}', values: 256x30}
      - {series: 'tilewire_calls_queued_limit{instance="b"}', values: 256x30}
      - {series: 'tilewire_errors_total{instance="a",reason="memory_busy"}', values: 0+60x30}
      - {series: 'tilewire_errors_total{instance="b",reason="memory_limit"}', values: 0+60x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: TilewireWorkersSaturated
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: a has hardly an idle worker. Add replicas.}
      - eval_time: 20m
        alertname: TilewireQueueSaturated
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: The queue of a is over half full. Add replicas.}
      - eval_time: 20m
        alertname: TilewireMemorySaturated
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: a refuses calls for lack of memory. Raise --memory-limit.}

  - name: the working set does not fit in the store
    interval: 1m
    input_series:
      - {series: 'tilewire_store_evictions_total{instance="a",kind="tensor"}', values: 0+30x20}
      - {series: 'tilewire_store_evictions_total{instance="b",kind="tensor"}', values: 0+1x20}
      - {series: 'tilewire_store_hits_total{instance="a"}', values: 0+70x20}
      - {series: 'tilewire_store_hits_total{instance="b"}', values: 0+99x20}
      - {series: 'tilewire_store_misses_total{instance="a"}', values: 0+30x20}
      - {series: 'tilewire_store_misses_total{instance="b"}', values: 0+1x20}
    alert_rule_test:
      - eval_time: 20m
        alertname: TilewireStoreThrashing
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: a keeps evicting resident tensors. Raise --store-limit.}

  - name: a model's new file is broken, and elsewhere was so only while it was copied
    interval: 1m
    input_series:
      - {series: 'tilewire_model_load_failed{instance="a",model="m",version="2"}', values: 1x20}
      - {series: 'tilewire_model_load_failed{instance="b",model="m",version="2"}', values: 0x7 1x3 0x8}
    alert_rule_test:
      - eval_time: 10m
        alertname: TilewireModelLoadFailed
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, model: m, version: "2"}
            exp_annotations: {summary: "a cannot load the file of m, version 2. See its log."}

  - name: model "a" is ready nowhere, and "b" in one version on one replica
    interval: 1m
    input_series:
      - {series: 'tilewire_model_state{instance="x",model="a",version="1",state="ready"}', values: 0x20}
      - {series: 'tilewire_model_state{instance="x",model="a",version="1",state="failed"}', values: 1x20}
      - {series: 'tilewire_model_state{instance="x",model="b",version="1",state="ready"}', values: 1x20}
      - {series: 'tilewire_model_state{instance="x",model="b",version="2",state="ready"}', values: 0x20}
      - {series: 'tilewire_model_state{instance="y",model="b",version="1",state="ready"}', values: 0x20}
    alert_rule_test:
      - {eval_time: 5m, alertname: TilewireModelDown}
      - eval_time: 15m
        alertname: TilewireModelDown
        exp_alerts:
          - exp_labels: {severity: critical, model: a}
            exp_annotations: {summary: No replica serves any version of a.}

  - name: the quiet model "a" times out, and the callers of the busy "b" make mistakes
    interval: 1m
    input_series:
      - {series: 'tilewire_model_requests_total{model="a",version="1"}', values: 0+10x20}
      - {series: 'tilewire_model_errors_total{model="a",version="1",reason="deadline_exceeded"}', values: 0+2x20}
      - {series: 'tilewire_model_requests_total{model="b",version="1"}', values: 0+1000x20}
      - {series: 'tilewire_model_errors_total{model="b",version="1",reason="invalid_argument"}', values: 0+300x20}
      - {series: 'tilewire_model_errors_total{model="b",version="1",reason="rank_limit"}', values: 0+300x20}
      - {series: 'tilewire_model_errors_total{model="b",version="1",reason="queue_full"}', values: 0+10x20}
    alert_rule_test:
      - eval_time: 15m
        alertname: TilewireModelErrors
        exp_alerts:
          - exp_labels: {severity: critical, model: a, version: "1"}
            exp_annotations: {summary: "20% of calls to a, version 1, fail. See tilewire_model_errors_total."}
