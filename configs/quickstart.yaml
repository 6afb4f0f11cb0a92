# yaml-language-server: $schema=lifeboat.schema.json
# Fills a broker, backs it up to a folder, and restores the backup into a second broker.
# Both brokers run inside Lifeboat, and everything is kept under configs/data.
#
#   lifeboat run --once configs/quickstart.yaml
#
# A second run finds nothing new to do. Remove configs/data to start afresh.

clusters:
  prod:
    embedded: {data: data/prod, listen: "127.0.0.1:0"} # port 0 takes any free one
  recovered:
    embedded: {data: data/recovered, listen: "127.0.0.1:0"}

pipelines:
  fill:
    source: {type: generate, topic: orders, partitions: 6, count: 200000}
    sink: {type: kafka, cluster: prod}

  backup:
    after: [fill]
    source: {type: kafka, cluster: prod}
    sink: {type: backup, url: data/backups}

  restore:
    after: [backup]
    source: {type: backup, url: data/backups}
    sink: {type: restore, cluster: recovered}
