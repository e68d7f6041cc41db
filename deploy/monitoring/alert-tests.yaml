# promtool test rules deploy/monitoring/alert-tests.yaml
# In each test the run "bad" must fire the alert and the others must not.
rule_files: [../../helm/hilum/alerts.yaml]
evaluation_interval: 1m

tests:
  - name: run failed
    interval: 1m
    input_series:
      - {series: 'hilum_run_info{namespace="hilum", run="bad", reason="OutOfMemory"}', values: 1x9}
      - {series: 'hilum_run_phase{namespace="hilum", run="bad", phase="Failed"}', values: 0x3 1x5}
      - {series: 'hilum_run_info{namespace="hilum", run="good"}', values: 1x9}
      - {series: 'hilum_run_phase{namespace="hilum", run="good", phase="Failed"}', values: 0x9}
    promql_expr_test:
      - {eval_time: 2m, expr: &failed 'count by (run, reason) (ALERTS{alertname="HilumRunFailed", alertstate="firing"})'}
      - {eval_time: 6m, expr: *failed, exp_samples: [{labels: '{run="bad", reason="OutOfMemory"}', value: 1}]}

  - name: training stalled
    interval: 1m
    input_series:
      - {series: 'hilum_step_last_progress_timestamp_seconds{namespace="hilum", run="bad", step="train-a"}', values: 0x20}
      - {series: 'hilum_step_last_progress_timestamp_seconds{namespace="hilum", run="good", step="train-a"}', values: 0+60x20}
    promql_expr_test:
      - {eval_time: 9m, expr: &stalled 'count by (run) (ALERTS{alertname="HilumTrainingStalled", alertstate="firing"})'}
      - {eval_time: 12m, expr: *stalled, exp_samples: &bad [{labels: '{run="bad"}', value: 1}]}

  - name: checkpoint too old
    interval: 1m
    input_series:
      - {series: 'hilum_training_last_checkpoint_timestamp_seconds{namespace="hilum", run="bad"}', values: 0x60}
      - {series: 'hilum_training_checkpoint_interval_seconds{namespace="hilum", run="bad"}', values: 300x60}
      - {series: 'hilum_training_last_checkpoint_timestamp_seconds{namespace="hilum", run="hourly"}', values: 0x60}
      - {series: 'hilum_training_checkpoint_interval_seconds{namespace="hilum", run="hourly"}', values: 3600x60}
    promql_expr_test:
      - {eval_time: 30m, expr: &old 'count by (run) (ALERTS{alertname="HilumCheckpointTooOld", alertstate="firing"})'}
      - {eval_time: 40m, expr: *old, exp_samples: *bad}

  - name: pending too long
    interval: 1m
    input_series:
      - {series: 'hilum_run_steps{namespace="hilum", run="bad", state="Waiting"}', values: 1x70}
      - {series: 'hilum_run_steps{namespace="hilum", run="bad", state="Running"}', values: 0x70}
      - {series: 'hilum_run_steps{namespace="hilum", run="busy", state="Waiting"}', values: 9x70}
      - {series: 'hilum_run_steps{namespace="hilum", run="busy", state="Running"}', values: 1x70}
      - {series: 'hilum_run_phase{namespace="hilum", run="admitted", phase="Waiting"}', values: 1x50 0x19}
    promql_expr_test:
      - {eval_time: 55m, expr: &pending 'count by (run) (ALERTS{alertname="HilumRunPendingTooLong", alertstate="firing"})'}
      - {eval_time: 65m, expr: *pending, exp_samples: *bad}

  - name: GPUs starved
    interval: 1m
    input_series:
      - {series: 'hilum_training_data_wait_ratio{namespace="hilum", run="bad"}', values: 0.5x30}
      - {series: 'hilum_training_gpu_memory_bytes{namespace="hilum", run="bad"}', values: 1000x30}
      - {series: 'hilum_training_data_wait_ratio{namespace="hilum", run="fed"}', values: 0.02x30}
      - {series: 'hilum_training_gpu_memory_bytes{namespace="hilum", run="fed"}', values: 1000x30}
      - {series: 'hilum_training_data_wait_ratio{namespace="hilum", run="on-cpu"}', values: 0.5x30}
    promql_expr_test:
      - {eval_time: 10m, expr: &starved 'count by (run) (ALERTS{alertname="HilumGpusStarved", alertstate="firing"})'}
      - {eval_time: 20m, expr: *starved, exp_samples: *bad}

  - name: controller down, with only a standby left
    interval: 1m
    input_series:
      - {series: 'hilum_controller_leader{namespace="hilum", pod="a"}', values: 1x10 stale}
      - {series: 'hilum_controller_last_pass_timestamp_seconds{namespace="hilum", pod="a"}', values: 0+60x10 stale}
      - {series: 'hilum_controller_leader{namespace="hilum", pod="b"}', values: 0x30}
      - {series: 'hilum_controller_last_pass_timestamp_seconds{namespace="hilum", pod="b"}', values: 0+60x30}
    promql_expr_test:
      - {eval_time: 14m, expr: &down 'count(ALERTS{alertname="HilumControllerDown", alertstate="firing"})'}
      - {eval_time: 18m, expr: *down, exp_samples: [{labels: "{}", value: 1}]}

  - name: controller stuck
    interval: 1m
    input_series:
      - {series: 'hilum_controller_leader{namespace="hilum"}', values: 1x20}
      - {series: 'hilum_controller_last_pass_timestamp_seconds{namespace="hilum"}', values: 0x20}
    promql_expr_test:
      - {eval_time: 8m, expr: *down}
      - {eval_time: 12m, expr: *down, exp_samples: [{labels: "{}", value: 1}]}
