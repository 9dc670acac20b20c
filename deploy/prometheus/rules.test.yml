# promtool test rules deploy/prometheus/rules.test.yml
rule_files:
  - rules.yml

tests:
  - name: a stalled relay fires once for its service, and a busy one never
    interval: 1m
    input_series:
      - series: sagastream_participant_outbox_oldest_age_seconds{service="orders", instance="a"}
        values: 0 0 60 120 180 0
      - series: sagastream_participant_outbox_oldest_age_seconds{service="orders", instance="b"}
        values: 0 0 60 120 180 0
      - series: sagastream_participant_outbox_oldest_age_seconds{service="payment", instance="c"}
        values: 0.1x5
    alert_rule_test:
      - { alertname: RelayStalled, eval_time: 2m, exp_alerts: [] }
      - alertname: RelayStalled
        eval_time: 3m
        exp_alerts:
          - exp_labels: { service: orders, severity: critical }
            exp_annotations:
              summary: The outbox of orders has a row that has waited 2m 0s
              runbook: docs/operations.md#relaystalled
      - { alertname: RelayStalled, eval_time: 5m, exp_alerts: [] }

  - name: over two instances, parked sagas add up and dead letters do not
    interval: 1m
    input_series:
      - series: sagastream_sagas_needing_attention{job="shop", instance="a", saga="order", step="charge", cause="silence"}
        values: 120x2
      - series: sagastream_sagas_needing_attention{job="shop", instance="b", saga="order", step="charge", cause="silence"}
        values: 80x2
      - series: sagastream_dead_letters_open{job="shop", instance="a", owner="payment"}
        values: 3x2
      - series: sagastream_dead_letters_open{job="shop", instance="b", owner="payment"}
        values: 3x2
    alert_rule_test:
      - alertname: SagasParked
        eval_time: 2m
        exp_alerts:
          - exp_labels: { job: shop, saga: order, step: charge, cause: silence, severity: critical }
            exp_annotations:
              summary: 200 order sagas are parked at charge (silence)
              runbook: docs/operations.md#sagasparked
      - { alertname: SagaIncident, eval_time: 2m, exp_alerts: [] }
      - alertname: DeadLettersOpen
        eval_time: 2m
        exp_alerts:
          - exp_labels: { job: shop, owner: payment, severity: warning }
            exp_annotations:
              summary: payment has 3 open dead letters
              runbook: docs/operations.md#deadlettersopen

  - name: only a target that has served our metrics counts as an instance
    interval: 1m
    input_series:
      - series: sagastream_tasks{job="shop", instance="a", phase="running"}
        values: 12 stale
      - series: up{job="shop", instance="a"}
        values: 1 0x10
      - series: up{job="printer", instance="z"}
        values: 1 0x10
    alert_rule_test:
      - alertname: InstanceDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: { job: shop, instance: a, severity: critical }
            exp_annotations:
              summary: a of shop does not answer
              runbook: docs/operations.md#instancedown
