# yaml-language-server: $schema=lifeboat.schema.json
# Splits a topic into one for each status, keyed by city, exactly once.
#
#   lifeboat run --once configs/kafka.yaml

clusters:
  local:
    embedded: {data: data/kafka/broker, listen: "127.0.0.1:0"}

pipelines:
  fill:
    source: {type: generate, topic: orders, count: 1000}
    sink: {type: kafka, cluster: local}

  split:
    after: [fill]
    source: {type: kafka, cluster: local, topics: [orders]}
    processors:
      - {type: route, topic: 'topic + "-" + value.status'}
      - {type: set, key: value.address.city, headers: {customer: key}}
      - {type: drop, fields: [email, status]}
    sink: {type: kafka, cluster: local, compression: zstd}
    dead_letter: {type: kafka, cluster: local, topic: rejected}

  show:
    after: [split]
    source: {type: kafka, cluster: local, topics: [orders-paid]}
    sink: {type: file, path: data/kafka/paid.jsonl, format: records}
