# A plain Prometheus rules file, for the namespace "hilum". The chart puts in its own.
groups:
  - name: hilum
    rules:
      - alert: HilumRunFailed
        expr: |
          max by (namespace, run, reason) (hilum_run_info{namespace="hilum"})
          and on (run) hilum_run_phase{namespace="hilum", phase="Failed"} == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.run }} failed: {{ $labels.reason }}"
          description: >-
            `kubectl describe trainingrun` names the step and what to change, and `hilum logs` has
            its log. Mend the cause and raise spec.retry to go on from the checkpoint. The alert
            ends when the run is retried or deleted.

      - alert: HilumTrainingStalled
        expr: |
          time() - max by (namespace, run, step) (
            hilum_step_last_progress_timestamp_seconds{namespace="hilum", step=~"train-.*"}
          ) > 600
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.step }} of {{ $labels.run }} has made no progress for ten minutes"
          description: >-
            A hung NCCL call shows as full GPU use, so do not trust that. Read the pod's log, and
            look at the node's GPUs and network and at the store. Deleting the pod restarts it from
            its checkpoint at no cost; left alone, it fails after resources.stallTimeoutS.

      - alert: HilumCheckpointTooOld
        expr: |
          max by (namespace, run, step) (
            time() - hilum_training_last_checkpoint_timestamp_seconds{namespace="hilum"}
            > 3 * hilum_training_checkpoint_interval_seconds{namespace="hilum"}
          )
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.step }} of {{ $labels.run }} is not saving checkpoints"
          description: >-
            Training goes on when a checkpoint cannot be written, but an eviction would now lose
            that work. Look for "checkpoint not saved" in the pod's log, and check that the bucket
            is reachable and has room. Do not drain the node until this clears.

      - alert: HilumRunPendingTooLong
        expr: |
          max by (namespace, run) (
            hilum_run_phase{namespace="hilum", phase="Waiting"} == 1
            or (
              hilum_run_steps{namespace="hilum", state="Waiting"} > 0
              and on (run) hilum_run_steps{namespace="hilum", state="Running"} == 0
            )
          )
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.run }} has had no running pod for an hour"
          description: >-
            `kubectl get trainingruns` gives the reason. A queue or busy GPUs may only need
            patience. A quota, a missing Secret, an image that cannot be pulled or a request that no
            node can meet will not mend itself; the status message says what to change.

      - alert: HilumGpusStarved
        expr: |
          max by (namespace, run, step) (
            avg_over_time(hilum_training_data_wait_ratio{namespace="hilum"}[10m]) > 0.25
            and hilum_training_gpu_memory_bytes{namespace="hilum"} > 0
          )
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.step }} of {{ $labels.run }} waits for data over a quarter of its time"
          description: >-
            Patches are not cut as fast as the GPUs use them. Raise resources.loaderWorkers and the
            train step's cpus, or its memoryGib so that more scans stay in the page cache. Then
            suspend and resume the run, which restarts it from a checkpoint with the new values.

      - alert: HilumControllerDown
        expr: |
          absent(
            hilum_controller_leader{namespace="hilum"} == 1
            and time() - hilum_controller_last_pass_timestamp_seconds{namespace="hilum"} < 300
          )
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No Hilum controller is at work
          description: >-
            Running Jobs go on, but no new step starts and the alerts on runs are silent. Look at the
            controller's pod and log: it needs the Kubernetes API, and its Secret. It keeps no state
            of its own, so restarting it is safe. If it looks well, check that Prometheus scrapes it.
