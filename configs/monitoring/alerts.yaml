# Prometheus alert rules. They expect the daemons to be scraped as the job "lifeboat".
# Test them with: promtool test rules alerts_test.yaml
groups:
  - name: lifeboat
    rules:
      - alert: LifeboatDown
        expr: up{job="lifeboat"} == 0 or absent(up{job="lifeboat"})
        for: 5m
        labels: {severity: page}
        annotations:
          summary: A Lifeboat daemon is not answering, so nothing is known about its pipelines.

      - alert: LifeboatRecoveryPointTooOld
        expr: count by (job, pipeline) (lifeboat_pipeline_recovery_point_age_seconds > lifeboat_pipeline_recovery_objective_seconds)
        for: 10m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.pipeline }} would lose more data than its objective allows, or has no recovery point."

      - alert: LifeboatPipelineFailing
        expr: max by (job, pipeline) (lifeboat_pipeline_state{state=~"failing|halted"}) == 1
        for: 10m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.pipeline }} keeps failing; lifeboat status says why."

      - alert: LifeboatDataMissing
        expr: time() - max by (job, pipeline) (lifeboat_pipeline_last_gap_timestamp_seconds > 0) < 3600
        labels: {severity: page}
        annotations:
          summary: "The source deleted records before {{ $labels.pipeline }} had read them."

      - alert: LifeboatPartitionsHeldBack
        expr: sum by (job, pipeline) (lifeboat_pipeline_held_back_partitions) > 0
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.pipeline }} is not copying {{ $value }} of its partitions."

      - alert: LifeboatShardsWithoutWorker
        expr: sum by (job, pipeline) (lifeboat_pipeline_owned_shards) < max by (job, pipeline) (lifeboat_pipeline_shards)
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "Some shards of {{ $labels.pipeline }} have no worker."

      - alert: LifeboatDrillFailed
        expr: min by (job, pipeline) (lifeboat_pipeline_last_drill_passed) == 0
        for: 10m
        labels: {severity: page}
        annotations:
          summary: "The backup {{ $labels.pipeline }} failed its trial restore."

      - alert: LifeboatReloadRefused
        expr: lifeboat_config_last_reload_successful == 0
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: The config file was refused, and the daemon is running an older one.

      - alert: LifeboatGroupStalled
        expr: max by (job, cluster, group) (lifeboat_group_still_seconds > 600 and lifeboat_group_active == 1)
        labels: {severity: ticket}
        annotations:
          summary: "The group {{ $labels.group }} in {{ $labels.cluster }} has members and records waiting, but is not moving."

      - alert: LifeboatBrokerPartitionsOffline
        expr: lifeboat_broker_offline_partitions > 0
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "The cluster {{ $labels.cluster }} has partitions without a leader."

      - alert: LifeboatBrokerUnderReplicated
        expr: lifeboat_broker_under_replicated_partitions > 0
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "The cluster {{ $labels.cluster }} has replicas that are out of sync."
