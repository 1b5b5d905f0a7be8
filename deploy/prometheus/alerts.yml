# Each expression is a measure and then one threshold. tests/deploy relies on that form to check the
# measure against a live server.
groups:
  - name: tilewire
    rules:
      - alert: TilewireReplicaDown
        expr: up{job="tilewire"} < 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."

      - alert: TilewireDown
        expr: (sum(up{job="tilewire"}) or vector(0)) < 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No replica answers scrapes.

      # A caller's own mistakes do not count, nor does NOT_FOUND, from which clients recover.
      - alert: TilewireErrors
        expr: |
          sum by (job) (rate(tilewire_requests_total{code=~"INTERNAL|UNKNOWN|UNAVAILABLE|RESOURCE_EXHAUSTED|DEADLINE_EXCEEDED"}[5m]))
          / sum by (job) (rate(tilewire_requests_total[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of calls fail. See tilewire_errors_total."

      - alert: TilewireWorkersSaturated
        expr: avg_over_time(tilewire_workers_busy[5m]) / tilewire_workers_limit > 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has hardly an idle worker. Add replicas."

      - alert: TilewireQueueSaturated
        expr: avg_over_time(tilewire_calls_queued[5m]) / tilewire_calls_queued_limit > 0.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The queue of {{ $labels.instance }} is over half full. Add replicas."

      - alert: TilewireMemorySaturated
        expr: |
          sum by (job, instance) (rate(tilewire_errors_total{reason=~"memory_busy|allocation_failed"}[5m])) > 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refuses calls for lack of memory. Raise --memory-limit."

      - alert: TilewireStoreThrashing
        expr: |
          sum without (kind) (rate(tilewire_store_evictions_total[5m]))
          / (rate(tilewire_store_hits_total[5m]) + rate(tilewire_store_misses_total[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps evicting resident tensors. Raise --store-limit."

      - alert: TilewireModelLoadFailed
        expr: tilewire_model_load_failed > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot load the file of {{ $labels.model }}, version {{ $labels.version }}. See its log."

      - alert: TilewireModelDown
        expr: max by (job, model) (tilewire_model_state{state="ready"}) < 1
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "No replica serves any version of {{ $labels.model }}."

      # The causes that TilewireErrors counts. There, a busy model would hide a quiet one that fails.
      - alert: TilewireModelErrors
        expr: |
          sum by (job, model, version) (rate(tilewire_model_errors_total{reason=~"internal|model_loading|draining|deadline_exceeded|queue_full|allocation_failed|(memory|store)_busy|(call|memory|store|message|operations)_limit"}[5m]))
          / sum by (job, model, version) (rate(tilewire_model_requests_total[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of calls to {{ $labels.model }}, version {{ $labels.version }}, fail. See tilewire_model_errors_total."
