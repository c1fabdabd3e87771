# One job is one deployment, and its name starts with ccrwatch. docs/runbook.md has an entry for each alert.
groups:
  - name: ccrwatch-workers
    rules:
      - alert: CcrwatchNoWorkers
        # A deployment whose pods are gone has no `up` at all, so it is remembered for a day.
        expr: |
          max by (namespace, job) (last_over_time(up{job=~"ccrwatch.*"}[1d]))
          unless max by (namespace, job) (up{job=~"ccrwatch.*"}) == 1
          or absent_over_time(up{job=~"ccrwatch.*"}[1d])
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No worker answers.

      - alert: CcrwatchWorkerNotReady
        expr: |
          (up{job=~"ccrwatch.*"} == 0 or ccrwatch_ready == 0)
          unless on (job, instance) ccrwatch_partition_state{state="stopped"}
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is down or not ready."

      - alert: CcrwatchWorkerRestarting
        expr: changes(process_start_time_seconds{job=~"ccrwatch.*"}[30m]) >= 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps restarting."

      - alert: CcrwatchMemoryHigh
        expr: process_resident_memory_bytes{job=~"ccrwatch.*"} > 850e6
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is near the memory limit of 1 GiB."

      - alert: CcrwatchTransactionsFailing
        expr: sum by (job) (increase(ccrwatch_failed_transactions_total[5m])) > 5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Transactions keep being aborted.

      - alert: CcrwatchRebalancing
        expr: sum by (job) (increase(ccrwatch_rebalances_total{event="assigned"}[10m])) > 5
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Partitions keep moving between workers.

  - name: ccrwatch-partitions
    rules:
      - alert: CcrwatchPartitionStopped
        expr: count by (job, cause) (ccrwatch_partition_state{state="stopped"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Stopped for {{ $labels.cause }}: {{ $value }} of the partitions."

      - alert: CcrwatchPartitionNotScored
        expr: |
          max by (job) (ccrwatch_input_partitions)
          - (
            count by (job) (count by (job, partition) (ccrwatch_partition_state{state=~"running|stopped"}))
            or 0 * max by (job) (ccrwatch_input_partitions)
          ) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Without an owner, or still restoring: {{ $value }} of the partitions."

      - alert: CcrwatchLagging
        expr: |
          max by (job) (
            ccrwatch_lag_seconds and on (job, instance, partition) ccrwatch_partition_state{state="running"}
          ) > 300
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Records wait over 5 minutes for a score.

      - alert: CcrwatchNoInput
        expr: sum by (job) (rate(ccrwatch_records_total[10m])) + sum by (job) (ccrwatch_lag_records) == 0
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: No record has arrived for half an hour.

      - alert: CcrwatchDeadLetters
        # A new worker may refuse messages before its first scrape, and those show no increase.
        expr: |
          sum by (job, reason) (
            (ccrwatch_dead_letters_total and on (job, instance) time() - process_start_time_seconds < 900)
            or increase(ccrwatch_dead_letters_total[15m])
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: "Messages were refused as {{ $labels.reason }}, and have no score."

      - alert: CcrwatchSnapshotOld
        expr: |
          max by (job) (
            ccrwatch_snapshot_age_seconds
            and on (job, instance, partition) ccrwatch_partition_state{state="running"}
          ) > 3600
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A partition has gone an hour without a snapshot.

  - name: ccrwatch-history
    rules:
      - alert: CcrwatchHistoryStopped
        expr: count by (job, cause) (ccrwatch_stage_state{stage="history", state="stopped"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The history is stopped for {{ $labels.cause }}, so no raw event is scored."

      - alert: CcrwatchRegistryAway
        expr: max by (job) (ccrwatch_awaiting_registry) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The history waits for the schema registry, so no raw event is scored.

      - alert: CcrwatchHistoryLagging
        # The 1,000 allow for transaction markers on an idle topic.
        expr: |
          max by (job) (ccrwatch_raw_lag_records)
          - 300 * sum by (job) (rate(ccrwatch_raw_events_total[5m])) > 1000
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Raw events wait over 5 minutes to be read.

      - alert: CcrwatchFieldVanished
        expr: max by (job, field) (ccrwatch_vanished_field) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Raw events no longer have {{ $labels.field }}, and are scored without it."

  - name: ccrwatch-model
    rules:
      - alert: CcrwatchUpdateOld
        expr: max by (job) (ccrwatch_update_age_seconds) > 120
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: The learner is silent, so scores and the threshold no longer follow the traffic.

      - alert: CcrwatchModelSkipped
        expr: sum by (job) (increase(ccrwatch_skipped_models_total[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: A damaged model was skipped.

      - alert: CcrwatchVerdictsSkipped
        expr: sum by (job) (increase(ccrwatch_verdicts_total{verdict="skipped"}[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: Bad verdicts were skipped, and not learned.

      - alert: CcrwatchNoRecentCases
        expr: min by (job) (ccrwatch_last_case_age_seconds) > 14 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: No case has been confirmed for two weeks.

      - alert: CcrwatchOverBudget
        expr: sum by (job) (increase(ccrwatch_alerts_total[1d])) / sum by (job) (ccrwatch_alert_budget) > 1.5
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The last day's alerts are over 1.5 times the budget.

      - alert: CcrwatchUnderBudget
        expr: sum by (job) (increase(ccrwatch_alerts_total[1d])) / sum by (job) (ccrwatch_alert_budget) < 0.25
        for: 18h  # a new deployment needs most of a day to get there
        labels: {severity: warning}
        annotations:
          summary: The last day's alerts are under a quarter of the budget.

      - alert: CcrwatchUnusualCodes
        expr: |
          avg by (job, kind) (ccrwatch_code_ratio - ccrwatch_fitted_code_ratio) > 0.01
          and avg by (job, kind) (ccrwatch_code_ratio - 2 * ccrwatch_fitted_code_ratio) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Far more slots are {{ $labels.kind }} than in the model's history."

      - alert: CcrwatchFeatureDrift
        # The sample covers seconds, so the few features that follow the clock always differ from the fit.
        expr: count by (job) (avg by (job, feature) (ccrwatch_feature_drift) > 0.25) >= 5
        for: 12h
        labels: {severity: warning}
        annotations:
          summary: Five or more features have moved far from the model's history.

      - alert: CcrwatchRevivedFeatures
        expr: max by (job, was) (ccrwatch_revived_features) > 0
        for: 6h
        labels: {severity: info}
        annotations:
          summary: "Features that the fit set aside as {{ $labels.was }} no longer are."
