import java.io.IOException;
import java.util.Map;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.*;
import org.apache.kafka.streams.kstream.*;

/**
 * Branches NAME by key, and counts each branch's records by value into NAME-eu and NAME-rest,
 * exactly once. It stops when its input is closed. Arguments: brokers, name, a folder for state.
 */
public class StreamsCounter {
    public static void main(String[] args) throws IOException {
        String name = args[1];
        Properties settings = new Properties();
        settings.putAll(Map.of(
                "bootstrap.servers", args[0], "application.id", name, "state.dir", args[2],
                "processing.guarantee", "exactly_once_v2",
                "default.key.serde", Serdes.StringSerde.class, "default.value.serde", Serdes.StringSerde.class,
                "group.instance.id", "only", "heartbeat.interval.ms", "100"));
        StreamsBuilder builder = new StreamsBuilder();
        builder.<String, String>stream(name).split()
                .branch((key, value) -> key.startsWith("eu-"), Branched.withConsumer(branch -> count(branch, name + "-eu")))
                .defaultBranch(Branched.withConsumer(branch -> count(branch, name + "-rest")));
        try (KafkaStreams streams = new KafkaStreams(builder.build(), settings)) {
            streams.setStateListener((now, before) -> {
                if (now == KafkaStreams.State.ERROR) Runtime.getRuntime().halt(1);
            });
            streams.start();
            System.in.readAllBytes();
        }
    }

    static void count(KStream<String, String> branch, String topic) {
        branch.groupBy((key, value) -> value).count().toStream().mapValues(count -> Long.toString(count)).to(topic);
    }
}
