# Alerting rules for lf. docs/alerts.md says how to load them, and what to do when one fires.
groups:
  - name: lf
    rules:
      # Only these two rules name the job, which must be `lf`.
      - alert: LfHostDown
        expr: up{job="lf"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "The lf host at {{ $labels.instance }} cannot be scraped"
      - alert: LfHostMissing
        expr: absent(up{job="lf"})
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Prometheus has no target in the job lf"

      - alert: LfModuleDown
        expr: lf_module_down == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Module {{ $labels.module }} is down"
      # A module that is ready between its crashes never stays down for long.
      - alert: LfModuleRestarting
        expr: increase(lf_module_restarts_total[15m]) > 5
        labels: { severity: warning }
        annotations:
          summary: "Module {{ $labels.module }} keeps restarting"
      - alert: LfModuleUnreachable
        expr: |
          sum without (method, outcome) (rate(lf_calls_total{outcome=~"module_unavailable|timeout|transport"}[5m]))
            / sum without (method, outcome) (rate(lf_calls_total[5m])) > 0.5
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Most calls to module {{ $labels.module }} get no answer"
      - alert: LfProcessDown
        expr: lf_process_down == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Process {{ $labels.process }} is down"
      - alert: LfProcessRestarting
        expr: increase(lf_process_restarts_total[15m]) > 5
        labels: { severity: warning }
        annotations:
          summary: "Process {{ $labels.process }} keeps restarting"

      - alert: LfReceiptsDead
        expr: lf_receipts_dead > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "Listen {{ $labels.listen }} has dead receipts: {{ $value }}"
      - alert: LfDeliveriesDead
        expr: lf_deliveries_dead > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "Module {{ $labels.module }} has dead webhook deliveries: {{ $value }}"
      - alert: LfSubscriptionFailing
        expr: lf_subscriptions_failing > 0
        for: 15m
        labels: { severity: critical }
        annotations:
          summary: "Module {{ $labels.module }} has failing subscriptions: {{ $value }}"
      - alert: LfScheduleFailing
        expr: lf_schedules_failing > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Module {{ $labels.module }} has failing {{ $labels.kind }} runs"
      - alert: LfListenFailing
        expr: lf_listen_failing == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Listen {{ $labels.listen }} does not work"

      - alert: LfConnectionFailing
        expr: lf_connections_failing > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "Module {{ $labels.module }} has {{ $labels.health }} connections: {{ $value }}"
      - alert: LfCredentialRefused
        expr: increase(lf_credential_refusals_total[15m]) > 0
        labels: { severity: critical }
        annotations:
          summary: "The provider of module {{ $labels.module }} has refused a key"
      - alert: LfConnectionsUnreadable
        expr: lf_connections_readable == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The connections cannot be listed"

      - alert: LfStoreFailing
        expr: lf_store_up == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "The store does not answer, or takes no writes"
      - alert: LfQueueFilling
        expr: lf_queue_waiting / ignoring (queue) group_left lf_queue_max_waiting > 0.8
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Queue {{ $labels.queue }} is {{ $value | humanizePercentage }} full"
      - alert: LfDiskFilling
        expr: |
          lf_state_disk_available_bytes / lf_state_disk_size_bytes < 0.4
            and predict_linear(lf_state_disk_available_bytes[6h], 24 * 3600) < 0
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "The state folder's disk will be full within a day"
      - alert: LfDiskAlmostFull
        expr: lf_state_disk_available_bytes / lf_state_disk_size_bytes < 0.05
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "The state folder's disk has {{ $value | humanizePercentage }} left"
