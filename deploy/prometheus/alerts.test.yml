# promtool test rules alerts.test.yml
# In each test the job ccrwatch is in trouble, and ccrwatch-calm comes close and must stay quiet.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: every worker is down
    interval: 1m
    input_series:
      - {series: 'up{job="ccrwatch", instance="a"}', values: 1 0x10}
      - {series: 'up{job="ccrwatch-calm", instance="a"}', values: 0x11}
      - {series: 'up{job="ccrwatch-calm", instance="b"}', values: 1x11}
    alert_rule_test:
      - {eval_time: 2m, alertname: CcrwatchNoWorkers}
      - eval_time: 3m
        alertname: CcrwatchNoWorkers
        exp_alerts:
          - exp_labels: {job: ccrwatch, severity: critical}
            exp_annotations: {summary: No worker answers.}

  - name: one of two deployments vanishes, and the other only replaces a pod
    interval: 1m
    input_series:
      - {series: 'up{job="ccrwatch", instance="a"}', values: 1 1 stale}
      - {series: 'up{job="ccrwatch-calm", instance="b"}', values: 1 1 stale}
      - {series: 'up{job="ccrwatch-calm", instance="c"}', values: _ 1x120}
    alert_rule_test:
      - {eval_time: 3m, alertname: CcrwatchNoWorkers}
      - eval_time: 2h
        alertname: CcrwatchNoWorkers
        exp_alerts:
          - exp_labels: {job: ccrwatch, severity: critical}
            exp_annotations: {summary: No worker answers.}

  - name: a deployment vanishes while its namesake in another namespace runs
    interval: 1m
    input_series:
      - {series: 'up{job="ccrwatch", namespace="cards", instance="a"}', values: 1 1 stale}
      - {series: 'up{job="ccrwatch", namespace="loans", instance="b"}', values: 1x5}
    alert_rule_test:
      - eval_time: 5m
        alertname: CcrwatchNoWorkers
        exp_alerts:
          - exp_labels: {job: ccrwatch, namespace: cards, severity: critical}
            exp_annotations: {summary: No worker answers.}

  - name: no worker is even a target
    interval: 1m
    input_series:
      - {series: 'up{job="other"}', values: 1x5}
    alert_rule_test:
      - eval_time: 3m
        alertname: CcrwatchNoWorkers
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: No worker answers.}

  - name: a worker is not ready, and no stopped partition explains it
    interval: 1m
    input_series:
      - {series: 'ccrwatch_ready{job="ccrwatch", instance="a"}', values: 0x9}
      - {series: 'up{job="ccrwatch", instance="b"}', values: 0x9}
      - {series: 'ccrwatch_ready{job="ccrwatch-calm", instance="a"}', values: 0x9}
      - series: 'ccrwatch_partition_state{job="ccrwatch-calm", instance="a", partition="0", state="stopped"}'
        values: 1x9
    alert_rule_test:
      - {eval_time: 4m, alertname: CcrwatchWorkerNotReady}
      - eval_time: 6m
        alertname: CcrwatchWorkerNotReady
        exp_alerts:
          - exp_labels: {job: ccrwatch, instance: a, severity: warning}
            exp_annotations: {summary: "a is down or not ready."}
          - exp_labels: {job: ccrwatch, instance: b, severity: warning}
            exp_annotations: {summary: "b is down or not ready."}

  - name: a worker restarts three times
    interval: 1m
    input_series:
      - {series: 'process_start_time_seconds{job="ccrwatch", instance="a"}', values: 1 2 3 4 4}
      - {series: 'process_start_time_seconds{job="ccrwatch-calm", instance="a"}', values: 1 2 2 2 2}
    alert_rule_test:
      - {eval_time: 2m, alertname: CcrwatchWorkerRestarting}
      - eval_time: 4m
        alertname: CcrwatchWorkerRestarting
        exp_alerts:
          - exp_labels: {job: ccrwatch, instance: a, severity: warning}
            exp_annotations: {summary: "a keeps restarting."}

  - name: memory nears the limit
    interval: 1m
    input_series:
      - {series: 'process_resident_memory_bytes{job="ccrwatch", instance="a"}', values: 900000000x12}
      - {series: 'process_resident_memory_bytes{job="ccrwatch-calm", instance="a"}', values: 500000000x12}
    alert_rule_test:
      - {eval_time: 9m, alertname: CcrwatchMemoryHigh}
      - eval_time: 11m
        alertname: CcrwatchMemoryHigh
        exp_alerts:
          - exp_labels: {job: ccrwatch, instance: a, severity: warning}
            exp_annotations: {summary: "a is near the memory limit of 1 GiB."}

  - name: aborts go on, unlike the burst of a rollout
    interval: 1m
    input_series:
      - {series: 'ccrwatch_failed_transactions_total{job="ccrwatch", instance="a"}', values: 0+3x20}
      - {series: 'ccrwatch_failed_transactions_total{job="ccrwatch-calm", instance="a"}', values: 0x8 20x11}
    alert_rule_test:
      - {eval_time: 9m, alertname: CcrwatchTransactionsFailing}
      - eval_time: 13m
        alertname: CcrwatchTransactionsFailing
        exp_alerts:
          - exp_labels: {job: ccrwatch, severity: warning}
            exp_annotations: {summary: "Transactions keep being aborted."}

  - name: rebalances outlast any rollout
    interval: 1m
    input_series:
      - {series: 'ccrwatch_rebalances_total{job="ccrwatch", event="assigned"}', values: 0+2x40}
      - {series: 'ccrwatch_rebalances_total{job="ccrwatch-calm", event="assigned"}', values: 0+4x10 40x30}
    alert_rule_test:
      - {eval_time: 30m, alertname: CcrwatchRebalancing}
      - eval_time: 36m
        alertname: CcrwatchRebalancing
        exp_alerts:
          - exp_labels: {job: ccrwatch, severity: warning}
            exp_annotations: {summary: "Partitions keep moving between workers."}

  - name: stopped partitions raise one alert for each cause
    interval: 1m
    input_series:
      - series: 'ccrwatch_partition_state{job="ccrwatch", instance="a", partition="0", state="stopped", cause="no_offset"}'
        values: 1x5
      - series: 'ccrwatch_partition_state{job="ccrwatch", instance="b", partition="1", state="stopped", cause="no_offset"}'
        values: 1x5
      - series: 'ccrwatch_partition_state{job="ccrwatch-calm", instance="a", partition="0", state="stopped", cause="unreachable"}'
        values: 1 stale
      - series: 'ccrwatch_partition_state{job="ccrwatch-calm", instance="a", partition="0", state="running"}'
        values: _ 1x4
    alert_rule_test:
      - {eval_time: 1m, alertname: CcrwatchPartitionStopped}
      - eval_time: 3m
        alertname: CcrwatchPartitionStopped
        exp_alerts:
          - exp_labels: {job: ccrwatch, cause: no_offset, severity: critical}
            exp_annotations: {summary: "Stopped for no_offset: 2 of the partitions."}

  - name: one partition has no owner and the other never finishes restoring
    interval: 1m
    input_series:
      - {series: 'ccrwatch_input_partitions{job="ccrwatch", instance="a"}', values: 2x9}
      - series: 'ccrwatch_partition_state{job="ccrwatch", instance="a", partition="0", state="restoring"}'
        values: 1x9
      - {series: 'ccrwatch_input_partitions{job="ccrwatch-calm", instance="a"}', values: 2x9}
      - series: 'ccrwatch_partition_state{job="ccrwatch-calm", instance="a", partition="0", state="running"}'
        values: 1x9
      - series: 'ccrwatch_partition_state{job="ccrwatch-calm", instance="a", partition="1", state="stopped"}'
        values: 1x9
    alert_rule_test:
      - {eval_time: 4m, alertname: CcrwatchPartitionNotScored}
      - eval_time: 6m
        alertname: CcrwatchPartitionNotScored
        exp_alerts:
          - exp_labels: {job: ccrwatch, severity: critical}
            exp_annotations: {summary: "Without an owner, or still restoring: 2 of the partitions."}

  - name: a running partition lags
    interval: 1m
    input_series:
      - {series: 'ccrwatch_lag_seconds{job="ccrwatch", instance="a", partition="0"}', values: 400x12}
      - series: 'ccrwatch_partition_state{job="ccrwatch", instance="a", partition="0", state="running"}'
        values: 1x12
      - {series: 'ccrwatch_lag_seconds{job="ccrwatch-calm", instance="a", partition="0"}', values: 400x12}
      - series: 'ccrwatch_partition_state{job="ccrwatch-calm", instance="a", partition="0", state="stopped"}'
        values: 1x12
    alert_rule_test:
      - {eval_time: 9m, alertname: CcrwatchLagging}
      - eval_time: 11m
        alertname: CcrwatchLagging
        exp_alerts:
          - exp_labels: {job: ccrwatch, severity: critical}
            exp_annotations: {summary: "Records wait over 5 minutes for a score."}

  - name: nothing is scored and nothing waits
    interval: 1m
    input_series:
      - {series: 'ccrwatch_records_total{job="ccrwatch", instance="a"}', values: 7x30}
      - {series: 'ccrwatch_lag_records{job="ccrwatch", instance="a", partition="0"}', values: 0x30}
      - {series: 'ccrwatch_records_total{job="ccrwatch-calm", instance="a"}', values: 7x30}
      - {series: 'ccrwatch_lag_records{job="ccrwatch-calm", instance="a", partition="0"}', values: 5x30}
    alert_rule_test:
      - {eval_time: 19m, alertname: CcrwatchNoInput}
      - eval_time: 25m
        alertname: CcrwatchNoInput
        exp_alerts:
          - exp_labels: {job: ccrwatch, severity: warning}
            exp_annotations: {summary: "No record has arrived for half an hour."}

  - name: one message is refused
    interval: 1m
    input_series:
      - {series: 'ccrwatch_dead_letters_total{job="ccrwatch", reason="truncated"}', values: 0 0 1 1}
      - {series: 'ccrwatch_dead_letters_total{job="ccrwatch-calm", reason="truncated"}', values: 9x3}
    alert_rule_test:
      - {eval_time: 1m, alertname: CcrwatchDeadLetters}
      - eval_time: 3m
        alertname: CcrwatchDeadLetters
        exp_alerts:
          - exp_labels: {job: ccrwatch, reason: truncated, severity: warning}
            exp_annotations: {summary: "Messages were refused as truncated, and have no score."}

  - name: a new worker refuses messages before its first scrape
    interval: 1m
    input_series:
      - {series: 'ccrwatch_dead_letters_total{job="ccrwatch", instance="a", reason="empty"}', values: 5x20}
      - {series: 'process_start_time_seconds{job="ccrwatch", instance="a"}', values: 0x20}
    alert_rule_test:
      - eval_time: 1m
        alertname: CcrwatchDeadLetters
        exp_alerts:
          - exp_labels: {job: ccrwatch, reason: empty, severity: warning}
            exp_annotations: {summary: "Messages were refused as empty, and have no score."}
      - {eval_time: 16m, alertname: CcrwatchDeadLetters}

  - name: snapshots stop
    interval: 1m
    input_series:
      - series: 'ccrwatch_snapshot_age_seconds{job="ccrwatch", instance="a", partition="0"}'
        values: 4000x12
      - series: 'ccrwatch_partition_state{job="ccrwatch", instance="a", partition="0", state="running"}'
        values: 1x12
      - series: 'ccrwatch_snapshot_age_seconds{job="ccrwatch-calm", instance="a", partition="0"}'
        values: 600x12
      - series: 'ccrwatch_partition_state{job="ccrwatch-calm", instance="a", partition="0", state="running"}'
        values: 1x12
    alert_rule_test:
      - {eval_time: 9m, alertname: CcrwatchSnapshotOld}
      - eval_time: 11m
        alertname: CcrwatchSnapshotOld
        exp_alerts:
          - exp_labels: {job: ccrwatch, severity: warning}
            exp_annotations: {summary: "A partition has gone an hour without a snapshot."}

  - name: a model is skipped
    interval: 1m
    input_series:
      - {series: 'ccrwatch_skipped_models_total{job="ccrwatch", instance="a"}', values: 0 0 1 1}
      - {series: 'ccrwatch_skipped_models_total{job="ccrwatch-calm", instance="a"}', values: 1x3}
    alert_rule_test:
      - {eval_time: 1m, alertname: CcrwatchModelSkipped}
      - eval_time: 3m
        alertname: CcrwatchModelSkipped
        exp_alerts:
          - exp_labels: {job: ccrwatch, severity: warning}
            exp_annotations: {summary: "A damaged model was skipped."}

  - name: a verdict is skipped
    interval: 1m
    input_series:
      - {series: 'ccrwatch_verdicts_total{job="ccrwatch", verdict="skipped"}', values: 0 0 1 1}
      - {series: 'ccrwatch_verdicts_total{job="ccrwatch-calm", verdict="case"}', values: 0 0 1 1}
    alert_rule_test:
      - {eval_time: 1m, alertname: CcrwatchVerdictsSkipped}
      - eval_time: 3m
        alertname: CcrwatchVerdictsSkipped
        exp_alerts:
          - exp_labels: {job: ccrwatch, severity: warning}
            exp_annotations: {summary: "Bad verdicts were skipped, and not learned."}

  - name: there has been no case for weeks
    interval: 1m
    input_series:
      - series: 'ccrwatch_last_case_age_seconds{job="ccrwatch", instance="a", partition="0"}'
        values: 1300000x70
      - series: 'ccrwatch_last_case_age_seconds{job="ccrwatch-calm", instance="a", partition="0"}'
        values: 1300000x70
      - series: 'ccrwatch_last_case_age_seconds{job="ccrwatch-calm", instance="a", partition="1"}'
        values: 86400x70
    alert_rule_test:
      - {eval_time: 59m, alertname: CcrwatchNoRecentCases}
      - eval_time: 61m
        alertname: CcrwatchNoRecentCases
        exp_alerts:
          - exp_labels: {job: ccrwatch, severity: warning}
            exp_annotations: {summary: "No case has been confirmed for two weeks."}

  - name: twice the budget is spent
    interval: 5m
    input_series:
      - {series: 'ccrwatch_alerts_total{job="ccrwatch", instance="a"}', values: 0+2x300}
      - {series: 'ccrwatch_alert_budget{job="ccrwatch", instance="a", partition="0"}', values: 288x300}
      - {series: 'ccrwatch_alerts_total{job="ccrwatch-calm", instance="a"}', values: 0+1x300}
      - {series: 'ccrwatch_alert_budget{job="ccrwatch-calm", instance="a", partition="0"}', values: 288x300}
    alert_rule_test:
      - {eval_time: 12h, alertname: CcrwatchOverBudget}
      - eval_time: 24h
        alertname: CcrwatchOverBudget
        exp_alerts:
          - exp_labels: {job: ccrwatch, severity: warning}
            exp_annotations: {summary: "The last day's alerts are over 1.5 times the budget."}

  - name: alerts dry up, unlike those of a deployment's first day
    interval: 5m
    input_series:
      - {series: 'ccrwatch_alerts_total{job="ccrwatch", instance="a"}', values: 3x300}
      - {series: 'ccrwatch_alert_budget{job="ccrwatch", instance="a", partition="0"}', values: 288x300}
      - {series: 'ccrwatch_alerts_total{job="ccrwatch-calm", instance="a"}', values: 0+1x300}
      - {series: 'ccrwatch_alert_budget{job="ccrwatch-calm", instance="a", partition="0"}', values: 288x300}
    alert_rule_test:
      - {eval_time: 17h, alertname: CcrwatchUnderBudget}
      - eval_time: 19h
        alertname: CcrwatchUnderBudget
        exp_alerts:
          - exp_labels: {job: ccrwatch, severity: warning}
            exp_annotations: {summary: "The last day's alerts are under a quarter of the budget."}

  - name: error codes jump
    interval: 1m
    input_series:
      - {series: 'ccrwatch_code_ratio{job="ccrwatch", kind="technical_error"}', values: 0.05x20}
      - {series: 'ccrwatch_fitted_code_ratio{job="ccrwatch", kind="technical_error"}', values: 0.001x20}
      - {series: 'ccrwatch_code_ratio{job="ccrwatch-calm", kind="empty"}', values: 0.33x20}
      - {series: 'ccrwatch_fitted_code_ratio{job="ccrwatch-calm", kind="empty"}', values: 0.3x20}
      - {series: 'ccrwatch_code_ratio{job="ccrwatch-calm", kind="spare"}', values: 0.0001x20}
      - {series: 'ccrwatch_fitted_code_ratio{job="ccrwatch-calm", kind="spare"}', values: 0x20}
    alert_rule_test:
      - {eval_time: 14m, alertname: CcrwatchUnusualCodes}
      - eval_time: 16m
        alertname: CcrwatchUnusualCodes
        exp_alerts:
          - exp_labels: {job: ccrwatch, kind: technical_error, severity: warning}
            exp_annotations: {summary: "Far more slots are technical_error than in the model's history."}

  - name: many features drift, not only the hour
    interval: 5m
    input_series:
      - {series: 'ccrwatch_feature_drift{job="ccrwatch", feature="F0001"}', values: 0.4x160}
      - {series: 'ccrwatch_feature_drift{job="ccrwatch", feature="F0002"}', values: 0.4x160}
      - {series: 'ccrwatch_feature_drift{job="ccrwatch", feature="F0003"}', values: 0.4x160}
      - {series: 'ccrwatch_feature_drift{job="ccrwatch", feature="F0004"}', values: 0.4x160}
      - {series: 'ccrwatch_feature_drift{job="ccrwatch", feature="F0005"}', values: 0.4x160}
      - {series: 'ccrwatch_feature_drift{job="ccrwatch-calm", feature="hour"}', values: 6x160}
    alert_rule_test:
      - {eval_time: 11h, alertname: CcrwatchFeatureDrift}
      - eval_time: 13h
        alertname: CcrwatchFeatureDrift
        exp_alerts:
          - exp_labels: {job: ccrwatch, severity: warning}
            exp_annotations: {summary: "Five or more features have moved far from the model's history."}

  - name: a constant feature varies
    interval: 5m
    input_series:
      - {series: 'ccrwatch_revived_features{job="ccrwatch", was="constant"}', values: 1x90}
      - {series: 'ccrwatch_revived_features{job="ccrwatch-calm", was="constant"}', values: 0x70 1x20}
    alert_rule_test:
      - {eval_time: 5h, alertname: CcrwatchRevivedFeatures}
      - eval_time: 7h
        alertname: CcrwatchRevivedFeatures
        exp_alerts:
          - exp_labels: {job: ccrwatch, was: constant, severity: info}
            exp_annotations: {summary: "Features that the fit set aside as constant no longer are."}

  - name: the learner is silent for longer than a takeover
    interval: 1m
    input_series:
      - {series: 'ccrwatch_update_age_seconds{job="ccrwatch"}', values: 0+60x10}
      - {series: 'ccrwatch_update_age_seconds{job="ccrwatch-calm"}', values: 3 60 130 2x8}
    alert_rule_test:
      - {eval_time: 4m, alertname: CcrwatchUpdateOld}
      - eval_time: 7m
        alertname: CcrwatchUpdateOld
        exp_alerts:
          - exp_labels: {job: ccrwatch, severity: warning}
            exp_annotations: {summary: "The learner is silent, so scores and the threshold no longer follow the traffic."}

  - name: the history stops, waits, falls behind or loses a field
    interval: 1m
    input_series:
      - {series: 'ccrwatch_stage_state{job="ccrwatch", stage="history", state="stopped", cause="not_warmed"}', values: 1x20}
      - {series: 'ccrwatch_stage_state{job="ccrwatch-calm", stage="history", state="running"}', values: 1x20}
      - {series: 'ccrwatch_awaiting_registry{job="ccrwatch"}', values: 1x20}
      - {series: 'ccrwatch_awaiting_registry{job="ccrwatch-calm"}', values: 0 1 0x18}
      - {series: 'ccrwatch_raw_lag_records{job="ccrwatch"}', values: 50000x20}
      - {series: 'ccrwatch_raw_events_total{job="ccrwatch"}', values: 0+6000x20}
      - {series: 'ccrwatch_raw_lag_records{job="ccrwatch-calm"}', values: 50000x20}
      - {series: 'ccrwatch_raw_events_total{job="ccrwatch-calm"}', values: 0+600000x20}
      - {series: 'ccrwatch_vanished_field{job="ccrwatch", field="amount"}', values: 0 1x19}
      - {series: 'ccrwatch_vanished_field{job="ccrwatch", field="card"}', values: 0x20}
    alert_rule_test:
      - {eval_time: 1m, alertname: CcrwatchHistoryStopped}
      - eval_time: 3m
        alertname: CcrwatchHistoryStopped
        exp_alerts:
          - exp_labels: {job: ccrwatch, cause: not_warmed, severity: critical}
            exp_annotations: {summary: "The history is stopped for not_warmed, so no raw event is scored."}
      - eval_time: 3m
        alertname: CcrwatchRegistryAway
        exp_alerts:
          - exp_labels: {job: ccrwatch, severity: critical}
            exp_annotations: {summary: "The history waits for the schema registry, so no raw event is scored."}
      - eval_time: 18m
        alertname: CcrwatchHistoryLagging
        exp_alerts:
          - exp_labels: {job: ccrwatch, severity: critical}
            exp_annotations: {summary: "Raw events wait over 5 minutes to be read."}
      - eval_time: 3m
        alertname: CcrwatchFieldVanished
        exp_alerts:
          - exp_labels: {job: ccrwatch, field: amount, severity: critical}
            exp_annotations: {summary: "Raw events no longer have amount, and are scored without it."}
