"""What applications do with kafka-python. Arguments: brokers, name."""

import sys
import time

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, OffsetAndMetadata, TopicPartition
from kafka.consumer.fetcher import ConsumerRecord

BROKERS: str = sys.argv[1]
TOPIC: str = sys.argv[2]
START_MS: int = int(time.time() * 1000) - 60_000
FIRST: TopicPartition = TopicPartition(TOPIC, 0)


def equal(what: str, want: object, got: object) -> None:
    if want != got:
        raise AssertionError(f"{what}: got {got!r}, want {want!r}")


def poll(consumer: KafkaConsumer, count: int) -> list[ConsumerRecord]:
    records: list[ConsumerRecord] = []
    while len(records) < count:
        for batch in consumer.poll(timeout_ms=1000).values():
            records += batch
    equal("records", count, len(records))
    return records


def member() -> KafkaConsumer:
    return KafkaConsumer(
        TOPIC, bootstrap_servers=BROKERS, group_id=TOPIC, auto_offset_reset="earliest",
        enable_auto_commit=False, isolation_level="read_committed", fetch_max_wait_ms=20,
    )


def produce() -> None:
    for i, codec in enumerate([None, "gzip", "snappy", "lz4", "zstd"]):
        producer = KafkaProducer(bootstrap_servers=BROKERS, compression_type=codec, acks="all", linger_ms=20)
        sent = [
            producer.send(TOPIC, b"value %d" % n * 9, b"%d" % n, [("h", b"v")], partition=0, timestamp_ms=START_MS + n)
            for n in range(10 * i, 10 * i + 10)
        ]
        equal("the acknowledged offset", 10 * i + 9, sent[-1].get().offset)
        producer.close()


def transact() -> None:
    producer = KafkaProducer(bootstrap_servers=BROKERS, transactional_id=TOPIC)
    producer.init_transactions()
    for value, end in [(b"aborted", producer.abort_transaction), (b"committed", producer.commit_transaction)]:
        producer.begin_transaction()
        producer.send(TOPIC, value, partition=1).get()
        end()
    producer.close()


def consume() -> None:
    consumer = member()
    records = poll(consumer, 51)
    equal("keys", [b"%d" % n for n in range(50)], [r.key for r in records if r.partition == 0])
    equal("visible records", [b"committed"], [r.value for r in records if r.partition == 1])
    equal("a lookup by time", 33, consumer.offsets_for_times({FIRST: START_MS + 33})[FIRST].offset)
    consumer.commit()
    consumer.commit({FIRST: OffsetAndMetadata(45, "", -1)})
    consumer.close()

    consumer = member()
    resumed = poll(consumer, 5)[0]
    equal("the record after a commit", (45, [("h", b"v")]), (resumed.offset, resumed.headers))
    consumer.close()


def main() -> None:
    admin = KafkaAdminClient(bootstrap_servers=BROKERS)
    admin.create_topics({TOPIC: {"num_partitions": 2, "replication_factor": 1}})
    admin.wait_for_topics([TOPIC])
    produce()
    transact()
    consume()
    equal("the group's offset", 45, admin.list_group_offsets(TOPIC)[TOPIC][FIRST].offset)
    admin.close()


main()
