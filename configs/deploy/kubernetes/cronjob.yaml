# A nightly backup without a daemon. Nothing scrapes it, so it tells a webhook when it fails.
#
#   kubectl create secret generic lifeboat-nightly --from-literal=WEBHOOK_URL=... \
#     --from-literal=AWS_ACCESS_KEY_ID=... --from-literal=AWS_SECRET_ACCESS_KEY=...
apiVersion: v1
kind: ConfigMap
metadata:
  name: lifeboat-nightly
data:
  lifeboat.yaml: |
    webhook: {url: "${WEBHOOK_URL}"}
    clusters:
      prod: {brokers: ["kafka.prod:9092"]}
    pipelines:
      nightly:
        source: {type: kafka, cluster: prod}
        sink: {type: backup, url: "s3://backups/prod?region=eu-west-1", keep: {daily: 14}}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: lifeboat-nightly
spec:
  schedule: "0 2 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 3
      podFailurePolicy:
        rules:
          # Another try would not mend a bad config (2), and would hide data that was missing at the source (3).
          - action: FailJob
            onExitCodes: {operator: In, values: [2, 3]}
      template:
        spec:
          restartPolicy: Never
          enableServiceLinks: false
          terminationGracePeriodSeconds: 35
          securityContext:
            runAsNonRoot: true
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: lifeboat
              image: registry.example.com/lifeboat:1.0.0 # build it from the Dockerfile
              args: [run, --once, /etc/lifeboat/lifeboat.yaml, --log-format, json]
              envFrom: [{secretRef: {name: lifeboat-nightly}}]
              resources:
                requests: {cpu: "2", memory: 512Mi}
                limits: {memory: 512Mi}
              securityContext:
                readOnlyRootFilesystem: true
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
              volumeMounts: [{name: config, mountPath: /etc/lifeboat, readOnly: true}]
          volumes: [{name: config, configMap: {name: lifeboat-nightly}}]
