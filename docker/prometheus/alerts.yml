# They expect the scrape job to be called penstock. alerts_test.yml has their tests.
groups:
  - name: penstock-service
    rules:
      - alert: PenstockDown
        expr: up{job="penstock"} == 0 or absent(up{job="penstock"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: '{{ or $labels.instance "Penstock" }} cannot be scraped.'
          description: Its sources may be unwatched. Read the last lines of its log.

      # A reload that rebuilds a pipeline resets its counters too.
      - alert: PenstockRestarting
        expr: |
          max without (pipeline) (resets(penstock_batch_size_count[30m])) >= 3
            unless ignoring (result) changes(penstock_reloads_total{result="ok"}[30m]) >= 3
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} restarted {{ $value }} times in 30 minutes."
          description: Look for a device fault in the previous run's log, and check the memory limit.

      - alert: PenstockConfigRejected
        expr: penstock_config_ok == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} could not apply its configuration file."
          description: A restart may fail. The log names the line and the key; mend the file.

      - alert: PenstockSavedSourceRejected
        expr: penstock_saved_sources_ok == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot run a source that was added over HTTP."
          description: The log names it and the cause. Restore what it needs, or PUT or DELETE it.

      - alert: PenstockLogDropping
        expr: increase(penstock_log_dropped_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has dropped lines of its log."
          description: Whatever reads its standard error is stuck, gone or too slow. Sources are not held up.

  - name: penstock-capacity
    rules:
      - alert: PenstockDecodersOverloaded
        expr: penstock_decoder_load_ratio > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Sources ask {{ $value | humanizePercentage }} of what {{ $labels.decoder }} on {{ $labels.device }} can decode.
          description: They lose frames, by priority. Use the cameras' smaller streams, lower max_fps or add a shard.

      - alert: PenstockMemoryNearlyFull
        expr: penstock_memory_bytes / (penstock_memory_limit_bytes > 0) > 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} holds {{ $value | humanizePercentage }} of its {{ $labels.kind }} memory."
          description: The next source may not fit. Raise {{ $labels.kind }}_memory_mb, lower ring_slots or add a shard.

      - alert: PenstockQuotaNearlyFull
        expr: penstock_quota_used / (penstock_quota_limit > 0) > 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has reserved {{ $value | humanizePercentage }} of its {{ $labels.resource }}."
          description: The next source may not fit. Raise the limit on tasks or open files, or add a shard.

  - name: penstock-sources
    rules:
      - alert: PenstockSourceDown
        expr: penstock_source_up == 0 unless ignoring (state) penstock_source_state{state="ended"}
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Source {{ $labels.source }} gives nothing.
          description: The status page and the log give the cause. Check power, network and password.

      # One outage, however long, cannot keep this true for 30 minutes.
      - alert: PenstockSourceFlapping
        expr: |
          increase(penstock_source_reconnects_total[10m]) >= 2
            and max_over_time(penstock_source_up[10m]) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Source {{ $labels.source }} keeps reconnecting.
          description: Check the link and the camera's limit on clients, or raise stall_timeout_s.

      - alert: PenstockInputLost
        expr: rate(penstock_source_missing_total[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Source {{ $labels.source }} keeps losing frames or samples on the way in.
          description: Check the network. If packets are discarded as socket_overflow, raise net.core.rmem_max.

      - alert: PenstockPicturesDamaged
        expr: rate(penstock_items_damaged_total[5m]) / rate(penstock_items_received_total[5m]) > 0.01
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the pictures of source {{ $labels.source }} are damaged."
          description: They raise no events. Check the link, use TCP, or shorten the camera's keyframe interval.

  - name: penstock-pipelines
    rules:
      # Judged by source, so that one among hundreds shows; reported once for the pipeline.
      - alert: PenstockDroppingItems
        expr: |
          count without (source) (
            sum without (reason) (rate(penstock_items_dropped_total{reason!="paused"}[5m]))
              / rate(penstock_items_received_total[5m]) > 0.01
          )
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Pipeline {{ $labels.pipeline }} drops over 1% of the items of {{ $value }} of its sources.
          description: The overview gives the reason. For overflow, lower max_fps or add a shard.

      - alert: PenstockSlow
        expr: histogram_quantile(0.99, rate(penstock_latency_seconds_bucket[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: In pipeline {{ $labels.pipeline }}, 1% of items take over {{ $value | humanizeDuration }}.
          description: Find the slow stage in the overview. Lower ring_slots or max_batch, or add a shard.

      - alert: PenstockStageFailing
        expr: rate(penstock_stage_errors_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Stage {{ $labels.pipeline }}.{{ $labels.stage }} keeps failing.
          description: Those items give no record. The log has the stage's error.

      - alert: PenstockPipelinePaused
        expr: penstock_pipeline_paused == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Pipeline {{ $labels.pipeline }} has been paused for an hour.
          description: Its live input is being dropped. POST /v1/pipelines/{{ $labels.pipeline }}/resume.

  - name: penstock-results
    rules:
      - alert: PenstockSinkDown
        expr: penstock_sink_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Sink {{ $labels.sink }} cannot write.
          description: The log has the cause. Check its disk or its broker before records are lost.

      - alert: PenstockRecordsLost
        expr: increase(penstock_sink_dropped_total[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: Sink {{ $labels.sink }} has lost records.
          description: If it is up, it is too slow. Give it less with inputs, where or skip_empty.

      - alert: PenstockTriggerActive
        expr: penstock_trigger_active == 1
        for: 1m
        labels: {severity: info}
        annotations:
          summary: Alarm {{ $labels.name }} is on for source {{ $labels.source }}.
          description: A rule of your configuration has passed its limit. The results dashboard has the values.
