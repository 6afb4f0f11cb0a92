# yaml-language-server: $schema=lifeboat.schema.json
# Mirrors production into staging with personal data masked and one customer left out.
# Consumer groups still resume at the same record.
#
#   MASK_KEY=a-long-secret lifeboat run --once configs/staging.yaml

clusters:
  prod:
    embedded: {data: data/staging/prod, listen: "127.0.0.1:0"}
  staging:
    embedded: {data: data/staging/staging, listen: "127.0.0.1:0"}

pipelines:
  fill:
    source: {type: generate, count: 20000}
    sink: {type: kafka, cluster: prod}

  staging:
    after: [fill]
    source: {type: kafka, cluster: prod}
    processors:
      - {type: filter, when: 'key != "customer-42"'}
      - {type: mask, key: true, fields: [customer, email, address], hash_key: "${MASK_KEY}"}
    sink: {type: mirror, cluster: staging}

  sample:
    after: [staging]
    source: {type: kafka, cluster: staging}
    sink: {type: file, path: data/staging/orders.jsonl}
