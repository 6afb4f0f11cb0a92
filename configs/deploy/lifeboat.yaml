# The config of the systemd service. After a change:
#
#   lifeboat check --connect /etc/lifeboat/lifeboat.yaml && systemctl reload lifeboat
#
# Put secrets in /etc/lifeboat/environment (mode 600) as NAME=VALUE, and write "${NAME}" here.
# The service reads that file only when it starts, and can write only under /var/lib/lifeboat.

state_dir: /var/lib/lifeboat/state
http: {listen: 127.0.0.1:9480}

# clusters:
#   prod: {brokers: [kafka-1:9092, kafka-2:9092]}
#
# pipelines:
#   nightly:
#     schedule: "0 2 * * *"
#     source: {type: kafka, cluster: prod}
#     sink: {type: backup, url: /var/lib/lifeboat/backups, keep: {daily: 14}}
