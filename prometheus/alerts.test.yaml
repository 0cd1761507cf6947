# For `promtool test rules`. A series has one value a minute. Each test has series that must not
# fire beside the one that must, and a time at which nothing fires.
rule_files: [alerts.yaml]
tests:
  - name: a host stops answering
    interval: 1m
    input_series:
      - { series: 'up{job="lf", instance="a"}', values: 1 0x4 1x9 }
      - { series: 'up{job="lf", instance="restarted"}', values: 1 1 1 0 1x9 }
      - { series: 'up{job="other", instance="c"}', values: 0x14 }
    alert_rule_test:
      - { alertname: LfHostDown, eval_time: 2m, exp_alerts: [] }
      - { alertname: LfHostDown, eval_time: 6m, exp_alerts: [] }
      - alertname: LfHostDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: critical, job: lf, instance: a }
            exp_annotations: { summary: "The lf host at a cannot be scraped" }
      - { alertname: LfHostMissing, eval_time: 10m, exp_alerts: [] }

  - name: no host is scraped
    interval: 1m
    input_series:
      - { series: 'up{job="other"}', values: 1x9 }
    alert_rule_test:
      - { alertname: LfHostMissing, eval_time: 4m, exp_alerts: [] }
      - alertname: LfHostMissing
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: critical, job: lf }
            exp_annotations: { summary: "Prometheus has no target in the job lf" }

  - name: a module stays down, or keeps restarting
    interval: 1m
    input_series:
      - { series: 'lf_module_down{module="shop"}', values: 0 1x6 0x9 }
      - { series: 'lf_module_down{module="slow"}', values: 0 0 0 1x3 0x9 }
      - { series: 'lf_module_restarts_total{module="shop"}', values: 0+1x10 10x20 }
      - { series: 'lf_module_restarts_total{module="slow"}', values: 50x5 52x25 }
    alert_rule_test:
      - { alertname: LfModuleDown, eval_time: 5m, exp_alerts: [] }
      - { alertname: LfModuleDown, eval_time: 8m, exp_alerts: [] }
      - alertname: LfModuleDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: critical, module: shop }
            exp_annotations: { summary: "Module shop is down" }
      - { alertname: LfModuleRestarting, eval_time: 3m, exp_alerts: [] }
      - { alertname: LfModuleRestarting, eval_time: 30m, exp_alerts: [] }
      - alertname: LfModuleRestarting
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: warning, module: shop }
            exp_annotations: { summary: "Module shop keeps restarting" }

  - name: a process stays down, or keeps restarting
    interval: 1m
    input_series:
      - { series: 'lf_process_down{process="shop"}', values: 0 1x6 0x9 }
      - { series: 'lf_process_down{process="slow"}', values: 0 0 0 1x3 0x9 }
      - { series: 'lf_process_restarts_total{process="shop"}', values: 0+1x10 10x20 }
      - { series: 'lf_process_restarts_total{process="slow"}', values: 50x5 52x25 }
    alert_rule_test:
      - { alertname: LfProcessDown, eval_time: 5m, exp_alerts: [] }
      - { alertname: LfProcessDown, eval_time: 8m, exp_alerts: [] }
      - alertname: LfProcessDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: critical, process: shop }
            exp_annotations: { summary: "Process shop is down" }
      - { alertname: LfProcessRestarting, eval_time: 3m, exp_alerts: [] }
      - { alertname: LfProcessRestarting, eval_time: 30m, exp_alerts: [] }
      - alertname: LfProcessRestarting
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: warning, process: shop }
            exp_annotations: { summary: "Process shop keeps restarting" }

  - name: most calls get no answer
    interval: 1m
    input_series:
      - { series: 'lf_calls_total{module="shop", method="readRecord", outcome="ok"}', values: 0+4x20 }
      - { series: 'lf_calls_total{module="shop", method="readRecord", outcome="transport"}', values: 0+2x10 20x9 }
      - { series: 'lf_calls_total{module="shop", method="readRecord", outcome="timeout"}', values: 0+2x10 20x9 }
      - { series: 'lf_calls_total{module="shop", method="readRecord", outcome="module_unavailable"}', values: 0+2x10 20x9 }
      - { series: 'lf_calls_total{module="flaky", method="readRecord", outcome="ok"}', values: 0+9x20 }
      - { series: 'lf_calls_total{module="flaky", method="readRecord", outcome="timeout"}', values: 0+1x20 }
      - { series: 'lf_calls_total{module="strict", method="readRecord", outcome="module_error"}', values: 0+9x20 }
      - { series: 'lf_calls_total{module="unused", method="readRecord", outcome="timeout"}', values: 7x20 }
    alert_rule_test:
      - { alertname: LfModuleUnreachable, eval_time: 4m, exp_alerts: [] }
      - { alertname: LfModuleUnreachable, eval_time: 16m, exp_alerts: [] }
      - alertname: LfModuleUnreachable
        eval_time: 8m
        exp_alerts:
          - exp_labels: { severity: critical, module: shop }
            exp_annotations: { summary: "Most calls to module shop get no answer" }

  - name: receipts and deliveries are given up on
    interval: 1m
    input_series:
      - { series: 'lf_receipts_dead{listen="orders"}', values: 0 2x3 0 }
      - { series: 'lf_receipts_dead{listen="fine"}', values: 0x5 }
      - { series: 'lf_deliveries_dead{module="shop"}', values: 0 1x3 0 }
      - { series: 'lf_deliveries_dead{module="fine"}', values: 0x5 }
    alert_rule_test:
      - { alertname: LfReceiptsDead, eval_time: 1m, exp_alerts: [] }
      - { alertname: LfReceiptsDead, eval_time: 5m, exp_alerts: [] }
      - alertname: LfReceiptsDead
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: critical, listen: orders }
            exp_annotations: { summary: "Listen orders has dead receipts: 2" }
      - { alertname: LfDeliveriesDead, eval_time: 1m, exp_alerts: [] }
      - { alertname: LfDeliveriesDead, eval_time: 5m, exp_alerts: [] }
      - alertname: LfDeliveriesDead
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: critical, module: shop }
            exp_annotations: { summary: "Module shop has dead webhook deliveries: 1" }

  - name: a source of events keeps failing
    interval: 1m
    input_series:
      - { series: 'lf_subscriptions_failing{module="shop"}', values: 0 3x16 0 }
      - { series: 'lf_subscriptions_failing{module="retried"}', values: 1x9 0 1x7 }
      - { series: 'lf_schedules_failing{module="shop", kind="poll"}', values: 0 1x16 0 }
      - { series: 'lf_schedules_failing{module="shop", kind="periodic"}', values: 0x18 }
      - { series: 'lf_listen_failing{listen="orders"}', values: 0 1x16 0 }
      - { series: 'lf_listen_failing{listen="fine"}', values: 0x18 }
    alert_rule_test:
      - { alertname: LfSubscriptionFailing, eval_time: 15m, exp_alerts: [] }
      - { alertname: LfSubscriptionFailing, eval_time: 18m, exp_alerts: [] }
      - alertname: LfSubscriptionFailing
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: critical, module: shop }
            exp_annotations: { summary: "Module shop has failing subscriptions: 3" }
      - { alertname: LfScheduleFailing, eval_time: 15m, exp_alerts: [] }
      - { alertname: LfScheduleFailing, eval_time: 18m, exp_alerts: [] }
      - alertname: LfScheduleFailing
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: warning, module: shop, kind: poll }
            exp_annotations: { summary: "Module shop has failing poll runs" }
      - { alertname: LfListenFailing, eval_time: 15m, exp_alerts: [] }
      - { alertname: LfListenFailing, eval_time: 18m, exp_alerts: [] }
      - alertname: LfListenFailing
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: warning, listen: orders }
            exp_annotations: { summary: "Listen orders does not work" }

  - name: a credential is refused
    interval: 1m
    input_series:
      - { series: 'lf_connections_failing{module="shop", health="refused"}', values: 0 1x3 0 }
      - { series: 'lf_connections_failing{module="shop", health="damaged"}', values: 0x5 }
      - { series: 'lf_credential_refusals_total{module="shop"}', values: 0 0 1x20 }
      - { series: 'lf_credential_refusals_total{module="mended"}', values: 9x22 }
    alert_rule_test:
      - { alertname: LfConnectionFailing, eval_time: 1m, exp_alerts: [] }
      - { alertname: LfConnectionFailing, eval_time: 5m, exp_alerts: [] }
      - alertname: LfConnectionFailing
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: critical, module: shop, health: refused }
            exp_annotations: { summary: "Module shop has refused connections: 1" }
      - { alertname: LfCredentialRefused, eval_time: 1m, exp_alerts: [] }
      - { alertname: LfCredentialRefused, eval_time: 18m, exp_alerts: [] }
      - alertname: LfCredentialRefused
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: critical, module: shop }
            exp_annotations: { summary: "The provider of module shop has refused a key" }

  - name: the store fails
    interval: 1m
    input_series:
      - { series: 'lf_store_up{instance="a"}', values: 1 0x6 1 }
      - { series: 'lf_store_up{instance="b"}', values: 1 1 1 0 1x4 }
      - { series: 'lf_connections_readable{instance="a"}', values: 1 0x6 1 }
      - { series: 'lf_connections_readable{instance="b"}', values: 1x8 }
    alert_rule_test:
      - { alertname: LfStoreFailing, eval_time: 2m, exp_alerts: [] }
      - { alertname: LfStoreFailing, eval_time: 8m, exp_alerts: [] }
      - alertname: LfStoreFailing
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a }
            exp_annotations: { summary: "The store does not answer, or takes no writes" }
      - { alertname: LfConnectionsUnreadable, eval_time: 5m, exp_alerts: [] }
      - { alertname: LfConnectionsUnreadable, eval_time: 8m, exp_alerts: [] }
      - alertname: LfConnectionsUnreadable
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations: { summary: "The connections cannot be listed" }

  - name: a queue nears its own host's limit
    interval: 1m
    input_series:
      - { series: 'lf_queue_waiting{instance="a", queue="listen/orders"}', values: 10 90x6 10 }
      - { series: 'lf_queue_waiting{instance="a", queue="awaits/shop"}', values: 80x8 }
      - { series: 'lf_queue_max_waiting{instance="a"}', values: 100x8 }
      - { series: 'lf_queue_waiting{instance="b", queue="listen/orders"}', values: 90x8 }
      - { series: 'lf_queue_max_waiting{instance="b"}', values: 1000x8 }
    alert_rule_test:
      - { alertname: LfQueueFilling, eval_time: 5m, exp_alerts: [] }
      - { alertname: LfQueueFilling, eval_time: 8m, exp_alerts: [] }
      - alertname: LfQueueFilling
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a, queue: listen/orders }
            exp_annotations: { summary: "Queue listen/orders is 90% full" }

  - name: a disk fills
    interval: 1m
    input_series:
      - { series: 'lf_state_disk_available_bytes{instance="filling"}', values: 3900-10x120 }
      - { series: 'lf_state_disk_size_bytes{instance="filling"}', values: 10000x120 }
      - { series: 'lf_state_disk_available_bytes{instance="roomy"}', values: 9000-10x120 }
      - { series: 'lf_state_disk_size_bytes{instance="roomy"}', values: 10000x120 }
      - { series: 'lf_state_disk_available_bytes{instance="steady"}', values: 1000x120 }
      - { series: 'lf_state_disk_size_bytes{instance="steady"}', values: 10000x120 }
      - { series: 'lf_state_disk_available_bytes{instance="full"}', values: 400x120 }
      - { series: 'lf_state_disk_size_bytes{instance="full"}', values: 10000x120 }
    alert_rule_test:
      - { alertname: LfDiskFilling, eval_time: 30m, exp_alerts: [] }
      - alertname: LfDiskFilling
        eval_time: 90m
        exp_alerts:
          - exp_labels: { severity: warning, instance: filling }
            exp_annotations: { summary: "The state folder's disk will be full within a day" }
      - { alertname: LfDiskAlmostFull, eval_time: 4m, exp_alerts: [] }
      - alertname: LfDiskAlmostFull
        eval_time: 90m
        exp_alerts:
          - exp_labels: { severity: critical, instance: full }
            exp_annotations: { summary: "The state folder's disk has 4% left" }
