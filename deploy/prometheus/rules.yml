# Alerts for sagastream and its participants. Scrape each application's processors under one `job`.
# Each processor counts the sagas of its own tasks, so those gauges are summed. All of them see the same dead
# letters and participants, so of those the largest is taken.
# The thresholds suit sagas that take seconds. Raise SagaOpenTooLong's for one that waits for people.
groups:
  - name: sagastream
    rules:
      - alert: SagasParked
        expr: sum by (job, saga, step, cause) (sagastream_sagas_needing_attention{cause!~"incident|left_standing|queued_long"}) > 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $value }} {{ $labels.saga }} sagas are parked at {{ $labels.step }} ({{ $labels.cause }})"
          runbook: docs/operations.md#sagasparked

      - alert: SagaIncident
        expr: sum by (job, saga, step, cause) (sagastream_sagas_needing_attention{cause=~"incident|left_standing"}) > 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $value }} {{ $labels.saga }} sagas have an effect of {{ $labels.step }} that a person must settle"
          runbook: docs/operations.md#sagaincident

      - alert: SagasQueuedLong
        expr: sum by (job, saga, step) (sagastream_sagas_needing_attention{cause="queued_long"}) > 0
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} {{ $labels.saga }} sagas have waited long for their turn at {{ $labels.step }}"
          runbook: docs/operations.md#sagasqueuedlong

      - alert: SagaOpenTooLong
        expr: max by (job, saga, state) (sagastream_oldest_saga_age_seconds{status=~"running|compensating"}) > 3600
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "One {{ $labels.saga }} saga in {{ $labels.state }} began {{ $value | humanizeDuration }} ago"
          runbook: docs/operations.md#sagaopentoolong

      - alert: DeadLettersOpen
        expr: max by (job, owner) (sagastream_dead_letters_open) > 0
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.owner }} has {{ $value }} open dead letters"
          runbook: docs/operations.md#deadlettersopen

      - alert: ParticipantHasNoConsumer
        expr: max by (job, participant) (sagastream_participant_consumers) == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "Nothing reads the commands of {{ $labels.participant }}"
          runbook: docs/operations.md#participanthasnoconsumer

      - alert: ParticipantLagging
        expr: max by (job, participant) (sagastream_participant_lag) > 1000
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.participant }} has a lag of {{ $value }}"
          runbook: docs/operations.md#participantlagging

      - alert: ProcessorLagging
        expr: sum by (job) (sagastream_input_lag) > 10000
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The processors of {{ $labels.job }} have a lag of {{ $value }}"
          runbook: docs/operations.md#processorlagging

      - alert: RelayStalled
        expr: max by (service) (sagastream_participant_outbox_oldest_age_seconds) > 30
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "The outbox of {{ $labels.service }} has a row that has waited {{ $value | humanizeDuration }}"
          runbook: docs/operations.md#relaystalled

      - alert: AlertsFailing
        expr: sum by (job) (increase(sagastream_alerts_total{result="failed"}[5m])) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "The webhook of {{ $labels.job }} does not take its alerts"
          runbook: docs/operations.md#alertsfailing

      - alert: TransactionsInDoubt
        expr: sum by (job) (increase(sagastream_transactions_in_doubt_total[10m])) > 5
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Kafka keeps leaving transactions of {{ $labels.job }} in doubt"
          runbook: docs/operations.md#transactionsindoubt

      - alert: TasksNotRunning
        expr: |
          sum by (job) (sagastream_tasks{phase="restoring"}) > 0
          or sum by (job) (sagastream_tasks{phase="running"}) == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "Tasks of {{ $labels.job }} are not running, so their sagas stand still"
          runbook: docs/operations.md#tasksnotrunning

      - alert: InstanceDown
        expr: |
          up == 0 and on (job, instance) (
            last_over_time(sagastream_tasks[1d]) or last_over_time(sagastream_participant_outbox_depth[1d])
          )
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} of {{ $labels.job }} does not answer"
          runbook: docs/operations.md#instancedown
