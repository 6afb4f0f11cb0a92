# yaml-language-server: $schema=lifeboat.schema.json
# Stores JSON orders as Avro, converts them to Protobuf, and reads them back as JSON.
# With a Schema Registry, give registry: {url: ...} in place of schema_file.
#
#   lifeboat run --once configs/schemas.yaml

clusters:
  local:
    embedded: {data: data/schemas/broker, listen: "127.0.0.1:0"}

pipelines:
  to-avro:
    source: {type: generate, count: 1000}
    processors:
      - {type: encode, format: avro, schema_file: samples/order.avsc}
    sink: {type: kafka, cluster: local, topic: orders-avro}

  to-protobuf:
    after: [to-avro]
    source: {type: kafka, cluster: local, topics: [orders-avro]}
    processors:
      - {type: decode, format: avro, schema_file: samples/order.avsc}
      - {type: encode, format: protobuf, schema_file: samples/order.proto}
    sink: {type: kafka, cluster: local, topic: orders-protobuf}

  to-json:
    after: [to-protobuf]
    source: {type: kafka, cluster: local, topics: [orders-protobuf]}
    processors:
      - {type: decode, format: protobuf, schema_file: samples/order.proto}
    sink: {type: file, path: data/schemas/orders.jsonl}
