rule_files: [alerts.yaml]
evaluation_interval: 1m

tests:
  - name: a healthy pair of workers, through passing faults, raises nothing
    interval: 1m
    input_series:
      - {series: 'up{job="lifeboat", instance="a"}', values: 1x10 0 0 1x20}
      - {series: 'lifeboat_config_last_reload_successful{job="lifeboat", instance="a"}', values: 1x30}
      - {series: 'lifeboat_pipeline_recovery_point_age_seconds{job="lifeboat", instance="a", pipeline="p"}', values: +Inf +Inf 3x9 400 3x20}
      - {series: 'lifeboat_pipeline_recovery_objective_seconds{job="lifeboat", instance="a", pipeline="p"}', values: 300x30}
      - {series: 'lifeboat_pipeline_state{job="lifeboat", instance="a", pipeline="p", state="running"}', values: 1x10 0 0 1x20}
      - {series: 'lifeboat_pipeline_state{job="lifeboat", instance="a", pipeline="p", state="failing"}', values: 0x10 1 1 0x20}
      - {series: 'lifeboat_pipeline_last_gap_timestamp_seconds{job="lifeboat", instance="a", pipeline="p"}', values: 0x30}
      - {series: 'lifeboat_pipeline_held_back_partitions{job="lifeboat", instance="a", pipeline="p"}', values: 0x10 1 0x20}
      - {series: 'lifeboat_pipeline_last_drill_passed{job="lifeboat", instance="a", pipeline="p"}', values: 1x30}
      - {series: 'lifeboat_pipeline_shards{job="lifeboat", instance="a", pipeline="p"}', values: 4x30}
      - {series: 'lifeboat_pipeline_owned_shards{job="lifeboat", instance="a", pipeline="p"}', values: 2x30}
      - {series: 'lifeboat_pipeline_owned_shards{job="lifeboat", instance="b", pipeline="p"}', values: 2x10 0 2x20}
      - {series: 'lifeboat_group_still_seconds{job="lifeboat", instance="a", cluster="c", group="idle"}', values: 0+60x30}
      - {series: 'lifeboat_group_active{job="lifeboat", instance="a", cluster="c", group="idle"}', values: 0x30}
      - {series: 'lifeboat_broker_offline_partitions{job="lifeboat", instance="a", cluster="c"}', values: 0x10 3 0x20}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[30m])', eval_time: 30m, exp_samples: []}

  - name: nobody is scraped
    interval: 1m
    alert_rule_test:
      - alertname: LifeboatDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: lifeboat, severity: page}
            exp_annotations: {summary: "A Lifeboat daemon is not answering, so nothing is known about its pipelines."}

  - name: each lasting fault raises its alert
    interval: 1m
    input_series:
      - {series: 'up{job="lifeboat", instance="b"}', values: 0x30}
      - {series: 'lifeboat_config_last_reload_successful{job="lifeboat", instance="a"}', values: 0x30}
      - {series: 'lifeboat_pipeline_recovery_point_age_seconds{job="lifeboat", instance="a", pipeline="late"}', values: 0+60x30}
      - {series: 'lifeboat_pipeline_recovery_objective_seconds{job="lifeboat", instance="a", pipeline="late"}', values: 300x30}
      - {series: 'lifeboat_pipeline_recovery_point_age_seconds{job="lifeboat", instance="a", pipeline="never"}', values: +Inf +Inf +Inf +Inf +Inf +Inf +Inf +Inf +Inf +Inf +Inf +Inf +Inf +Inf +Inf +Inf +Inf +Inf}
      - {series: 'lifeboat_pipeline_recovery_objective_seconds{job="lifeboat", instance="a", pipeline="never"}', values: 108000x30}
      - {series: 'lifeboat_pipeline_state{job="lifeboat", instance="a", pipeline="p", state="failing"}', values: 1x14 0x15}
      - {series: 'lifeboat_pipeline_state{job="lifeboat", instance="a", pipeline="p", state="halted"}', values: 0x14 1x15}
      - {series: 'lifeboat_pipeline_last_gap_timestamp_seconds{job="lifeboat", instance="a", pipeline="p"}', values: 1x90}
      - {series: 'lifeboat_pipeline_held_back_partitions{job="lifeboat", instance="a", pipeline="p"}', values: 2x30}
      - {series: 'lifeboat_pipeline_last_drill_passed{job="lifeboat", instance="a", pipeline="p"}', values: 0x30}
      - {series: 'lifeboat_pipeline_shards{job="lifeboat", instance="a", pipeline="p"}', values: 4x30}
      - {series: 'lifeboat_pipeline_owned_shards{job="lifeboat", instance="a", pipeline="p"}', values: 2x30}
      - {series: 'lifeboat_group_still_seconds{job="lifeboat", instance="a", cluster="c", group="g"}', values: 0+60x30}
      - {series: 'lifeboat_group_active{job="lifeboat", instance="a", cluster="c", group="g"}', values: 1x30}
      - {series: 'lifeboat_broker_offline_partitions{job="lifeboat", instance="a", cluster="c"}', values: 3x30}
      - {series: 'lifeboat_broker_under_replicated_partitions{job="lifeboat", instance="a", cluster="c"}', values: 3x30}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="LifeboatDown"}', value: 1}
          - {labels: '{alertname="LifeboatRecoveryPointTooOld"}', value: 2}
          - {labels: '{alertname="LifeboatPipelineFailing"}', value: 1}
          - {labels: '{alertname="LifeboatDataMissing"}', value: 1}
          - {labels: '{alertname="LifeboatPartitionsHeldBack"}', value: 1}
          - {labels: '{alertname="LifeboatShardsWithoutWorker"}', value: 1}
          - {labels: '{alertname="LifeboatDrillFailed"}', value: 1}
          - {labels: '{alertname="LifeboatReloadRefused"}', value: 1}
          - {labels: '{alertname="LifeboatGroupStalled"}', value: 1}
          - {labels: '{alertname="LifeboatBrokerPartitionsOffline"}', value: 1}
          - {labels: '{alertname="LifeboatBrokerUnderReplicated"}', value: 1}
    alert_rule_test:
      - {alertname: LifeboatDataMissing, eval_time: 70m, exp_alerts: []}
