"""Writes and reads Avro and Protobuf with Confluent's Python serializers.

Usage: serializers.py write|read avro|protobuf REGISTRY_URL FILE
FILE is in Lifeboat's records format. payment_pb2 must be on the path.
"""

import base64
import datetime
import decimal
import json
import sys
from pathlib import Path
from typing import Any

import payment_pb2
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

SCHEMA = {
    "type": "record",
    "name": "Payment",
    "fields": [
        {"name": "id", "type": "long"},
        {"name": "amount", "type": {"type": "bytes", "logicalType": "decimal", "precision": 25, "scale": 4}},
        {"name": "at", "type": {"type": "long", "logicalType": "timestamp-micros"}},
        {"name": "raw", "type": "bytes"},
        {"name": "note", "type": ["null", "string"]},
        {"name": "either", "type": ["int", "string"]},
        {"name": "rates", "type": {"type": "map", "values": {"type": "array", "items": "double"}}},
    ],
}

AVRO = {
    "id": 2**63 - 1,
    "amount": decimal.Decimal("-12345678901234567890.1230"),
    "at": datetime.datetime(2026, 3, 1, 0, 0, 0, 1, tzinfo=datetime.timezone.utc),
    "raw": b"\x00\xff",
    "note": "né",
    "either": "7",
    "rates": {"eur": [0.1, 1e300]},
}

PROTOBUF = payment_pb2.Payment(id=2**64 - 1, raw=b"\x00\xff", note="né", rates=[0.1, 1e300])


def main(action: str, kind: str, url: str, path: Path) -> None:
    registry = SchemaRegistryClient({"url": url})
    context = SerializationContext(kind, MessageField.VALUE)
    by_topic = {"subject.name.strategy.type": "TOPIC"}
    want: Any = AVRO if kind == "avro" else PROTOBUF
    if action == "write":
        write = AvroSerializer(registry, json.dumps(SCHEMA), conf=by_topic) if kind == "avro" else ProtobufSerializer(payment_pb2.Payment, registry, by_topic)
        path.write_text(json.dumps({"value_base64": base64.b64encode(write(want, context)).decode()}) + "\n")
        return
    read = AvroDeserializer(registry, conf=by_topic) if kind == "avro" else ProtobufDeserializer(payment_pb2.Payment, by_topic)
    got = read(base64.b64decode(json.loads(path.read_text())["value_base64"]), context)
    if got != want:
        sys.exit(f"got {got!r}, want {want!r}")


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], sys.argv[3], Path(sys.argv[4]))
