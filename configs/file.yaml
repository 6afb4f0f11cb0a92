# yaml-language-server: $schema=lifeboat.schema.json
# Loads a CSV file into Kafka, and writes the paid orders out as JSON Lines with the email masked.
# The file's one bad row goes to the dead-letter file with the reason.
#
#   lifeboat run --once configs/file.yaml

clusters:
  local:
    embedded: {data: data/file/broker, listen: "127.0.0.1:0"}

pipelines:
  load:
    source: {type: file, paths: [samples/*.csv], topic: orders}
    processors:
      - {type: set, key: value.customer}
    sink: {type: kafka, cluster: local}
    dead_letter: {type: file, path: data/file/rejected.jsonl}

  export:
    after: [load]
    source: {type: kafka, cluster: local, topics: [orders]}
    processors:
      - {type: filter, when: 'value.status == "paid"'}
      - {type: mask, fields: [email]}
    sink: {type: file, path: data/file/paid.jsonl, rotate: {size: 1GiB}}
