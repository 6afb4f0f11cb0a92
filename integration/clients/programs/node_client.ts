// What applications do with kafkajs. Arguments: brokers, name.
import assert from "node:assert/strict";
import { CompressionTypes, ConfigResourceTypes, Kafka, Partitioners, logLevel } from "kafkajs";

const [brokers, topic] = process.argv.slice(2);
const kafka = new Kafka({ brokers: brokers.split(","), logLevel: logLevel.WARN, retry: { initialRetryTime: 50, retries: 12 } });
const start = Date.now() - 60_000;

async function produce(): Promise<void> {
  const producer = kafka.producer({ createPartitioner: Partitioners.DefaultPartitioner });
  await producer.connect();
  for (const [i, compression] of [CompressionTypes.None, CompressionTypes.GZIP].entries()) {
    const messages = Array.from({ length: 10 }, (_, n) => 10 * i + n).map((n) => ({
      partition: 0, key: `${n}`, value: `value ${n}`, headers: { h: "v" }, timestamp: `${start + n}`,
    }));
    const [ack] = await producer.send({ topic, compression, messages });
    assert.equal(ack.baseOffset, `${10 * i}`);
  }
  await producer.disconnect();
}

async function transact(): Promise<void> {
  const producer = kafka.producer({ createPartitioner: Partitioners.DefaultPartitioner, transactionalId: topic, idempotent: true, maxInFlightRequests: 1 });
  await producer.connect();
  for (const value of ["aborted", "committed"]) {
    const transaction = await producer.transaction();
    await transaction.send({ topic, messages: [{ partition: 1, value }] });
    await (value === "aborted" ? transaction.abort() : transaction.commit());
  }
  await producer.disconnect();
}

// consume joins the group and returns the values that it gets, by partition.
async function consume(count: number): Promise<string[][]> {
  const consumer = kafka.consumer({ groupId: topic, maxWaitTimeInMs: 20 });
  await consumer.connect();
  await consumer.subscribe({ topic, fromBeginning: true });
  const values: string[][] = [[], []];
  await new Promise<void>((resolve, reject) => {
    consumer.on(consumer.events.END_BATCH_PROCESS, () => values.flat().length >= count && resolve());
    consumer.run({ eachMessage: async ({ partition, message }) => void values[partition].push(`${message.value}`) }).catch(reject);
  });
  await consumer.disconnect();
  return values;
}

async function main(): Promise<void> {
  const admin = kafka.admin();
  await admin.connect();
  await admin.createTopics({ waitForLeaders: false, topics: [{ topic, numPartitions: 2, configEntries: [{ name: "retention.ms", value: "123456789" }] }] });
  while (!(await admin.listTopics()).includes(topic));
  await produce();
  await transact();
  const values = Array.from({ length: 20 }, (_, n) => `value ${n}`);
  assert.deepEqual(await consume(21), [values, ["committed"]]);

  const byTime = await admin.fetchTopicOffsetsByTimestamp(topic, start + 13);
  const thirteen = byTime.filter(({ partition }) => partition === 0);
  assert.deepEqual(thirteen, [{ partition: 0, offset: "13" }]);
  await admin.setOffsets({ groupId: topic, topic, partitions: thirteen });
  assert.deepEqual(await consume(7), [values.slice(13), []]);

  const described = await admin.describeConfigs({ includeSynonyms: false, resources: [{ type: ConfigResourceTypes.TOPIC, name: topic, configNames: ["retention.ms"] }] });
  assert.equal(described.resources[0].configEntries[0].configValue, "123456789");
  await admin.disconnect();
}

void main();
