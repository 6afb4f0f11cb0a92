import java.time.Duration;
import java.util.*;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import org.apache.kafka.clients.admin.*;
import org.apache.kafka.clients.consumer.*;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.*;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.errors.*;
import org.apache.kafka.common.serialization.*;

/** What applications do with the Java client, in calls that both 2.8 and 4.x have. Arguments: brokers, name, group protocols. */
public class JavaClient {
    static String brokers;
    static String name;
    static Admin admin;

    public static void main(String[] args) throws Exception {
        brokers = args[0];
        name = args[1];
        admin = Admin.create(Map.<String, Object>of("bootstrap.servers", brokers));
        produceWithEveryAcks();
        seekAndLookUpTimes();
        for (String protocol : args[2].split(",")) {
            commitByHandAndAutomatically(protocol);
            shareAndTransform(protocol);
        }
        fenceAZombie();
        administer();
        admin.close();
    }

    /** Sends each record to the partition that its key names. */
    public static class ByKey implements Partitioner {
        public int partition(String topic, Object key, byte[] k, Object value, byte[] v, Cluster cluster) {
            return Integer.parseInt((String) key) % cluster.partitionCountForTopic(topic);
        }

        public void configure(Map<String, ?> configs) {}

        public void close() {}
    }

    static void produceWithEveryAcks() throws Exception {
        String topic = create("acks", 3);
        String[][] ways = {{"0", "none"}, {"1", "gzip"}, {"all", "snappy"}, {"all", "lz4"}, {"all", "zstd"}};
        for (int i = 0; i < ways.length; i++) {
            try (Producer<String, String> producer = producer("acks", ways[i][0], "compression.type", ways[i][1],
                    "enable.idempotence", "" + ways[i][0].equals("all"), "partitioner.class", ByKey.class.getName())) {
                Future<RecordMetadata> last = null;
                for (int n = 30 * i; n < 30 * i + 30; n++) last = producer.send(new ProducerRecord<>(topic, "" + n, "value " + n));
                producer.flush();
                equal("the acknowledged offset", i == 0 ? -1L : 10L * i + 9, last.get().offset());
                try (Consumer<String, String> consumer = consumer()) {
                    consumer.assign(partitions(topic, 3));
                    for (ConsumerRecord<String, String> r : poll(consumer, 30 * i + 30)) {
                        equal("a record's place", r.key(), "" + (3 * r.offset() + r.partition()));
                    }
                }
            }
        }
    }

    static void seekAndLookUpTimes() throws Exception {
        TopicPartition partition = new TopicPartition(create("times", 1), 0);
        long start = System.currentTimeMillis() - 60_000;
        try (Producer<String, String> producer = producer("linger.ms", "1000", "compression.type", "lz4")) {
            for (int n = 0; n < 20; n++) producer.send(new ProducerRecord<>(partition.topic(), 0, start + 100 * n, "k", "" + n));
        }
        try (Consumer<String, String> consumer = consumer()) {
            consumer.assign(List.of(partition));
            OffsetAndTimestamp found = consumer.offsetsForTimes(Map.of(partition, start + 650)).get(partition);
            equal("a lookup by time", List.of(7L, start + 700), List.of(found.offset(), found.timestamp()));
            equal("a time past the end", null, consumer.offsetsForTimes(Map.of(partition, start + 9000)).get(partition));
            consumer.seek(partition, 13);
            equal("the record after a seek", "13", poll(consumer, 7).get(0).value());
            consumer.seek(partition, 500);
            equal("the record after a reset", "0", poll(consumer, 20).get(0).value());
            consumer.seekToEnd(List.of(partition));
            equal("the end", 20L, consumer.position(partition));
        }
    }

    static void commitByHandAndAutomatically(String protocol) throws Exception {
        String topic = name + "-times", group = name + "-commits-" + protocol;
        TopicPartition partition = new TopicPartition(topic, 0);
        try (Consumer<String, String> consumer = member(group, protocol, topic)) {
            poll(consumer, 20);
            consumer.commitSync(Map.of(partition, new OffsetAndMetadata(12, "by hand")));
            equal("a commit's metadata", "by hand", consumer.committed(Set.of(partition)).get(partition).metadata());
        }
        try (Consumer<String, String> consumer = member(group, protocol, topic, "enable.auto.commit", "true", "auto.commit.interval.ms", "50")) {
            equal("the record after a commit", "12", poll(consumer, 8).get(0).value());
            until("an automatic commit", () -> consumer.poll(Duration.ofMillis(20)).isEmpty() && committed(group, partition) == 20);
        }
    }

    /** Two members split a topic. Then one copies it in transactions, with its offsets, aborting once. */
    static void shareAndTransform(String protocol) throws Exception {
        String in = name + "-acks", out = create("out-" + protocol, 1), group = name + "-copy-" + protocol;
        try (Consumer<String, String> a = member(group, protocol, in); Consumer<String, String> b = member(group, protocol, in)) {
            until("two members to share three partitions", () -> {
                a.poll(Duration.ofMillis(20));
                b.poll(Duration.ofMillis(20));
                return a.assignment().size() * b.assignment().size() == 2 && Collections.disjoint(a.assignment(), b.assignment());
            });
            equal("members", 2, admin.describeConsumerGroups(List.of(group)).all().get().get(group).members().size());
            fails(GroupNotEmptyException.class, admin.deleteConsumerGroups(List.of(group)).all());
        }
        try (Consumer<String, String> consumer = member(group, protocol, in); Producer<String, String> producer = producer("transactional.id", group)) {
            List<ConsumerRecord<String, String>> records = poll(consumer, 150);
            Map<TopicPartition, OffsetAndMetadata> offsets = new HashMap<>();
            for (TopicPartition p : consumer.assignment()) offsets.put(p, new OffsetAndMetadata(consumer.position(p)));
            producer.initTransactions();
            for (String outcome : List.of("aborted", "committed")) {
                equal("the offset before a commit", -1L, committed(group, new TopicPartition(in, 1)));
                producer.beginTransaction();
                for (ConsumerRecord<String, String> r : records) producer.send(new ProducerRecord<>(out, r.key(), outcome));
                producer.sendOffsetsToTransaction(offsets, consumer.groupMetadata());
                producer.flush();
                if (outcome.equals("aborted")) producer.abortTransaction();
                else producer.commitTransaction();
            }
        }
        until("the transaction's offsets", () -> committed(group, new TopicPartition(in, 1)) == 50);
        try (Consumer<String, String> consumer = consumer("isolation.level", "read_committed")) {
            consumer.assign(partitions(out, 1));
            for (ConsumerRecord<String, String> r : poll(consumer, 150)) equal("a visible record", "committed", r.value());
        }
    }

    static void fenceAZombie() throws Exception {
        String topic = create("fenced", 1);
        try (Producer<String, String> zombie = producer("transactional.id", topic); Producer<String, String> heir = producer("transactional.id", topic)) {
            zombie.initTransactions();
            zombie.beginTransaction();
            zombie.send(new ProducerRecord<>(topic, "zombie")).get();
            heir.initTransactions();
            try {
                zombie.commitTransaction();
                throw new AssertionError("a fenced producer committed");
            } catch (ProducerFencedException expected) {
                heir.beginTransaction();
                heir.send(new ProducerRecord<>(topic, "heir"));
                heir.commitTransaction();
            }
        }
    }

    static void administer() throws Exception {
        String topic = name + "-times", group = name + "-commits-classic";
        TopicPartition partition = new TopicPartition(topic, 0);
        equal("the controller is a node", true, admin.describeCluster().nodes().get().contains(admin.describeCluster().controller().get()));
        fails(TopicExistsException.class, admin.createTopics(List.of(new NewTopic(topic, 1, (short) 1))).all());

        ConfigResource resource = new ConfigResource(ConfigResource.Type.TOPIC, topic);
        admin.incrementalAlterConfigs(Map.of(resource, List.of(new AlterConfigOp(new ConfigEntry("retention.ms", "123456789"), AlterConfigOp.OpType.SET)))).all().get();
        until("a changed config", () -> {
            ConfigEntry entry = admin.describeConfigs(List.of(resource)).all().get().get(resource).get("retention.ms");
            return entry.value().equals("123456789") && entry.source() == ConfigEntry.ConfigSource.DYNAMIC_TOPIC_CONFIG;
        });
        admin.createPartitions(Map.of(topic, NewPartitions.increaseTo(4))).all().get();
        equal("a new partition's end", 0L, offset(new TopicPartition(topic, 3), OffsetSpec.latest()));
        admin.deleteRecords(Map.of(partition, RecordsToDelete.beforeOffset(5))).all().get();
        equal("the start", 5L, offset(partition, OffsetSpec.earliest()));
        int node = admin.describeCluster().controller().get().id();
        equal("a log dir holds bytes", true, admin.describeLogDirs(List.of(node)).allDescriptions().get().get(node)
                .values().iterator().next().replicaInfos().get(partition).size() > 0);

        admin.alterConsumerGroupOffsets(group, Map.of(partition, new OffsetAndMetadata(6))).all().get();
        equal("an altered offset", 6L, committed(group, partition));
        equal("the group is listed", true, admin.listConsumerGroups().all().get().stream().anyMatch(g -> g.groupId().equals(group)));
        admin.deleteConsumerGroups(List.of(group)).all().get();
        equal("a deleted group's offset", -1L, committed(group, partition));
        admin.deleteTopics(List.of(topic)).all().get();
        until("the topic to go", () -> !admin.listTopics().names().get().contains(topic));
    }

    static String create(String suffix, int partitions) throws Exception {
        String topic = name + "-" + suffix;
        admin.createTopics(List.of(new NewTopic(topic, partitions, (short) -1))).all().get();
        until(topic + " to appear", () -> admin.listTopics().names().get().contains(topic));
        return topic;
    }

    static long offset(TopicPartition partition, OffsetSpec spec) throws Exception {
        try (Consumer<String, String> consumer = consumer()) {
            consumer.endOffsets(List.of(partition)); // waits for a new partition, which the 2.8 admin client does not
        }
        return admin.listOffsets(Map.of(partition, spec)).partitionResult(partition).get().offset();
    }

    static long committed(String group, TopicPartition partition) throws Exception {
        OffsetAndMetadata commit = admin.listConsumerGroupOffsets(group).partitionsToOffsetAndMetadata().get().get(partition);
        return commit == null ? -1 : commit.offset();
    }

    static Map<String, Object> settings(String... pairs) {
        Map<String, Object> settings = new HashMap<>(Map.of("bootstrap.servers", brokers, "retry.backoff.ms", "20"));
        for (int i = 0; i < pairs.length; i += 2) settings.put(pairs[i], pairs[i + 1]);
        return settings;
    }

    static Producer<String, String> producer(String... pairs) {
        return new KafkaProducer<>(settings(pairs), new StringSerializer(), new StringSerializer());
    }

    static Consumer<String, String> consumer(String... pairs) {
        Map<String, Object> settings = settings(pairs);
        Map.of("auto.offset.reset", "earliest", "enable.auto.commit", "false", "fetch.max.wait.ms", "20").forEach(settings::putIfAbsent);
        return new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer());
    }

    static Consumer<String, String> member(String group, String protocol, String topic, String... pairs) {
        List<String> all = new ArrayList<>(List.of(pairs));
        all.addAll(List.of("group.id", group, "group.protocol", protocol));
        if (protocol.equals("classic")) {
            all.addAll(List.of("heartbeat.interval.ms", "100", "partition.assignment.strategy", CooperativeStickyAssignor.class.getName()));
        }
        Consumer<String, String> consumer = consumer(all.toArray(new String[0]));
        consumer.subscribe(List.of(topic));
        return consumer;
    }

    static List<TopicPartition> partitions(String topic, int count) {
        List<TopicPartition> partitions = new ArrayList<>();
        for (int p = 0; p < count; p++) partitions.add(new TopicPartition(topic, p));
        return partitions;
    }

    static List<ConsumerRecord<String, String>> poll(Consumer<String, String> consumer, int count) throws Exception {
        List<ConsumerRecord<String, String>> records = new ArrayList<>();
        until(count + " records", () -> {
            consumer.poll(Duration.ofMillis(50)).forEach(records::add);
            return records.size() >= count;
        });
        equal("records", count, records.size());
        return records;
    }

    static void until(String what, java.util.concurrent.Callable<Boolean> condition) throws Exception {
        for (long deadline = System.currentTimeMillis() + 60_000; !condition.call(); Thread.sleep(5)) {
            if (System.currentTimeMillis() > deadline) throw new AssertionError("gave up waiting for " + what);
        }
    }

    static void fails(Class<? extends Exception> want, Future<?> future) throws InterruptedException {
        try {
            future.get();
            throw new AssertionError("no " + want.getSimpleName());
        } catch (ExecutionException e) {
            equal("the error", want, e.getCause().getClass());
        }
    }

    static void equal(String what, Object want, Object got) {
        if (!Objects.equals(want, got)) throw new AssertionError(what + ": got " + got + ", want " + want);
    }
}
