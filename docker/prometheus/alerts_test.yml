# promtool test rules alerts_test.yml
#
# Each test has series that must alert beside some that look alike and must not. The query
# names every alert that fires.
rule_files: [alerts.yml]

tests:
  - name: a shard that stays down, and not one that misses a scrape
    interval: 1m
    input_series:
      - {series: 'up{job="penstock", instance="dead"}', values: 1 0x9}
      - {series: 'up{job="penstock", instance="brief"}', values: 1 1 1 1 0 1}
      - {series: 'up{job="other", instance="other"}', values: 0x9}
    alert_rule_test:
      - eval_time: 4m
        alertname: PenstockDown
        exp_alerts:
          - exp_labels: {job: penstock, instance: dead, severity: critical}
            exp_annotations:
              summary: dead cannot be scraped.
              description: Its sources may be unwatched. Read the last lines of its log.

  - name: no target at all
    interval: 1m
    alert_rule_test:
      - eval_time: 3m
        alertname: PenstockDown
        exp_alerts:
          - exp_labels: {job: penstock, severity: critical}
            exp_annotations:
              summary: Penstock cannot be scraped.
              description: Its sources may be unwatched. Read the last lines of its log.

  - name: a crash loop, and neither reloads nor one restart
    interval: 1m
    input_series:
      - &up {series: 'up{job="penstock"}', values: 1x90}
      - {series: 'penstock_batch_size_count{instance="loop", pipeline="a"}', values: 9 1 9 1 9 1}
      - {series: 'penstock_batch_size_count{instance="loop", pipeline="b"}', values: 9 1 9 1 9 1}
      - {series: 'penstock_reloads_total{instance="loop", result="ok"}', values: 0x5}
      - {series: 'penstock_batch_size_count{instance="edited", pipeline="a"}', values: 9 1 9 1 9 1}
      - {series: 'penstock_reloads_total{instance="edited", result="ok"}', values: 0 1 1 2 2 3}
      - {series: 'penstock_batch_size_count{instance="once", pipeline="a"}', values: 9 1+1x4}
    promql_expr_test:
      - expr: &firing sum without (alertstate, severity) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples: [{labels: '{alertname="PenstockRestarting", instance="loop"}', value: 1}]

  - name: a bad file, and a mended one that a saved source no longer fits
    interval: 1m
    input_series:
      - *up
      - {series: 'penstock_config_ok{instance="bad"}', values: 1 0x9}
      - {series: 'penstock_config_ok{instance="mended"}', values: 1 0 0 0 1x6}
      - {series: 'penstock_saved_sources_ok{instance="bad"}', values: 1x10}
      - {series: 'penstock_saved_sources_ok{instance="mended"}', values: 1 0x9}
    promql_expr_test:
      - expr: *firing
        eval_time: 7m
        exp_samples:
          - {labels: '{alertname="PenstockConfigRejected", instance="bad"}', value: 1}
          - {labels: '{alertname="PenstockSavedSourceRejected", instance="mended"}', value: 1}

  - name: a log that has just dropped lines, and not an old loss
    interval: 1m
    input_series:
      - *up
      - {series: 'penstock_log_dropped_total{instance="stuck"}', values: 0x7 40x2}
      - {series: 'penstock_log_dropped_total{instance="old"}', values: 0 40x9}
    promql_expr_test:
      - expr: *firing
        eval_time: 8m
        exp_samples: [{labels: '{alertname="PenstockLogDropping", instance="stuck"}', value: 1}]

  - name: decoders that stay overloaded, and neither full ones nor a burst
    interval: 1m
    input_series:
      - *up
      - {series: 'penstock_decoder_load_ratio{device="cuda:0", decoder="nvdec"}', values: 1.5x20}
      - {series: 'penstock_decoder_load_ratio{device="cuda:0", decoder="software"}', values: 1x20}
      - {series: 'penstock_decoder_load_ratio{device="cpu", decoder="software"}', values: 0.5x9 3x10}
    alert_rule_test:
      - eval_time: 12m
        alertname: PenstockDecodersOverloaded
        exp_alerts:
          - exp_labels: {device: "cuda:0", decoder: nvdec, severity: warning}
            exp_annotations:
              summary: Sources ask 150% of what nvdec on cuda:0 can decode.
              description: They lose frames, by priority. Use the cameras' smaller streams, lower max_fps or add a shard.

  - name: budgets that are nearly used, and neither roomy ones nor one with no limit
    interval: 1m
    input_series:
      - *up
      - {series: 'penstock_memory_bytes{kind="pinned"}', values: 95x20}
      - {series: 'penstock_memory_limit_bytes{kind="pinned"}', values: 100x20}
      - {series: 'penstock_memory_bytes{kind="device"}', values: 95x20}
      - {series: 'penstock_memory_limit_bytes{kind="device"}', values: 0x20}
      - {series: 'penstock_quota_used{resource="threads"}', values: 95x20}
      - {series: 'penstock_quota_limit{resource="threads"}', values: 100x20}
      - {series: 'penstock_quota_used{resource="descriptors"}', values: 95x20}
      - {series: 'penstock_quota_limit{resource="descriptors"}', values: 1000x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 12m
        exp_samples:
          - {labels: '{alertname="PenstockMemoryNearlyFull", kind="pinned"}', value: 1}
          - {labels: '{alertname="PenstockQuotaNearlyFull", resource="threads"}', value: 1}

  - name: a camera whose pictures keep being damaged, and not one bad group
    interval: 1m
    input_series:
      - *up
      - {series: 'penstock_items_received_total{source="lossy"}', values: 0+600x20}
      - {series: 'penstock_items_damaged_total{source="lossy"}', values: 0+20x20}
      - {series: 'penstock_items_received_total{source="once"}', values: 0+600x20}
      - {series: 'penstock_items_damaged_total{source="once"}', values: 0x14 60x5}
    promql_expr_test:
      - expr: *firing
        eval_time: 17m
        exp_samples: [{labels: '{alertname="PenstockPicturesDamaged", source="lossy"}', value: 1}]

  - name: a dead camera whatever its state, and not a file that has ended
    interval: 1m
    input_series:
      - *up
      - {series: 'penstock_source_up{source="gate"}', values: 1 0x9}
      - {series: 'penstock_source_state{source="gate", state="stalled"}', values: _ 1 1 1 stale}
      - {series: 'penstock_source_state{source="gate", state="unreachable"}', values: _x4 1x6}
      - {series: 'penstock_source_up{source="file"}', values: 1 0x9}
      - {series: 'penstock_source_state{source="file", state="ended"}', values: _ 1x9}
    promql_expr_test:
      - expr: *firing
        eval_time: 7m
        exp_samples: [{labels: '{alertname="PenstockSourceDown", source="gate"}', value: 1}]

  - name: a flapping camera, and not one that is back from a long outage
    interval: 1m
    input_series:
      - *up
      - {series: 'penstock_source_reconnects_total{source="flaps"}', values: 0+1x50}
      - {series: 'penstock_source_up{source="flaps"}', values: 1x50}
      - {series: 'penstock_source_reconnects_total{source="back"}', values: 0+12x40 480x9}
      - {series: 'penstock_source_up{source="back"}', values: 1 0x39 1x9}
    promql_expr_test:
      - expr: *firing
        eval_time: 45m
        exp_samples: [{labels: '{alertname="PenstockSourceFlapping", source="flaps"}', value: 1}]

  - name: steady loss on the way in, and not one gap
    interval: 1m
    input_series:
      - *up
      - {series: 'penstock_source_missing_total{source="lossy"}', values: 0+64x20}
      - {series: 'penstock_source_missing_total{source="once"}', values: 0x14 9000x5}
    promql_expr_test:
      - expr: *firing
        eval_time: 17m
        exp_samples: [{labels: '{alertname="PenstockInputLost", source="lossy"}', value: 1}]

  - name: one source that drops beside a far busier one, and neither a pause nor silence
    interval: 1m
    input_series:
      - *up
      - {series: 'penstock_items_received_total{pipeline="a", source="slow"}', values: 0+100x20}
      - {series: 'penstock_items_dropped_total{pipeline="a", source="slow", reason="overflow"}', values: 0+1x20}
      - {series: 'penstock_items_dropped_total{pipeline="a", source="slow", reason="decoder"}', values: 0+1x20}
      - {series: 'penstock_items_received_total{pipeline="a", source="busy"}', values: 0+90000x20}
      - {series: 'penstock_items_dropped_total{pipeline="a", source="busy", reason="overflow"}', values: 0+9x20}
      - {series: 'penstock_items_received_total{pipeline="b", source="held"}', values: 0+100x20}
      - {series: 'penstock_items_dropped_total{pipeline="b", source="held", reason="paused"}', values: 0+100x20}
      - {series: 'penstock_items_received_total{pipeline="b", source="quiet"}', values: 0x20}
      - {series: 'penstock_items_dropped_total{pipeline="b", source="quiet", reason="overflow"}', values: 0x20}
    alert_rule_test:
      - eval_time: 12m
        alertname: PenstockDroppingItems
        exp_alerts:
          - exp_labels: {pipeline: a, severity: warning}
            exp_annotations:
              summary: Pipeline a drops over 1% of the items of 1 of its sources.
              description: The overview gives the reason. For overflow, lower max_fps or add a shard.

  - name: a slow pipeline, and not one with a rare slow item
    interval: 1m
    input_series:
      - *up
      - {series: 'penstock_latency_seconds_bucket{pipeline="slow", le="1"}', values: 0+900x20}
      - {series: 'penstock_latency_seconds_bucket{pipeline="slow", le="2.5"}', values: 0+1000x20}
      - {series: 'penstock_latency_seconds_bucket{pipeline="slow", le="+Inf"}', values: 0+1000x20}
      - {series: 'penstock_latency_seconds_bucket{pipeline="fast", le="1"}', values: 0+999x20}
      - {series: 'penstock_latency_seconds_bucket{pipeline="fast", le="2.5"}', values: 0+1000x20}
      - {series: 'penstock_latency_seconds_bucket{pipeline="fast", le="+Inf"}', values: 0+1000x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 12m
        exp_samples: [{labels: '{alertname="PenstockSlow", pipeline="slow"}', value: 1}]

  - name: a stage that keeps failing, and not one error
    interval: 1m
    input_series:
      - *up
      - {series: 'penstock_stage_errors_total{stage="broken"}', values: 0+1x20}
      - {series: 'penstock_stage_errors_total{stage="once"}', values: 0x9 1x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 12m
        exp_samples: [{labels: '{alertname="PenstockStageFailing", stage="broken"}', value: 1}]

  - name: a forgotten pause, and not a recent one
    interval: 1m
    input_series:
      - *up
      - {series: 'penstock_pipeline_paused{pipeline="forgotten"}', values: 1x70}
      - {series: 'penstock_pipeline_paused{pipeline="recent"}', values: 0x30 1x39}
    promql_expr_test:
      - expr: *firing
        eval_time: 61m
        exp_samples: [{labels: '{alertname="PenstockPipelinePaused", pipeline="forgotten"}', value: 1}]

  - name: a sink that fails, one that has just lost a record, and not an old loss
    interval: 1m
    input_series:
      - *up
      - {series: 'penstock_sink_up{sink="broker"}', values: 1 0x9}
      - {series: 'penstock_sink_dropped_total{sink="broker"}', values: 0x10}
      - {series: 'penstock_sink_dropped_total{sink="slow"}', values: 0x7 1x2}
      - {series: 'penstock_sink_dropped_total{sink="old"}', values: 0 5x9}
    promql_expr_test:
      - expr: *firing
        eval_time: 8m
        exp_samples:
          - {labels: '{alertname="PenstockSinkDown", sink="broker"}', value: 1}
          - {labels: '{alertname="PenstockRecordsLost", sink="slow"}', value: 1}

  - name: an alarm that is on, and not one that has ended
    interval: 1m
    input_series:
      - *up
      - {series: 'penstock_trigger_active{name="on"}', values: 0 1 1 1}
      - {series: 'penstock_trigger_active{name="over"}', values: 1 1 1 0}
    promql_expr_test:
      - expr: *firing
        eval_time: 3m
        exp_samples: [{labels: '{alertname="PenstockTriggerActive", name="on"}', value: 1}]
