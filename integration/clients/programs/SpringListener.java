import java.util.Map;
import java.util.concurrent.CountDownLatch;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.common.serialization.*;
import org.springframework.context.annotation.*;
import org.springframework.kafka.annotation.*;
import org.springframework.kafka.config.*;
import org.springframework.kafka.core.*;
import org.springframework.kafka.listener.*;
import org.springframework.messaging.handler.annotation.SendTo;
import org.springframework.util.backoff.FixedBackOff;

/**
 * A listener that declares its output topics, answers each record of NAME on NAME-replies, and sends
 * what it cannot handle to NAME-dlt. Arguments: brokers, name, the number of replies to stop after.
 */
@EnableKafka
@Configuration(proxyBeanMethods = false)
public class SpringListener {
    static Map<String, Object> settings;
    static String name;
    static CountDownLatch unanswered;

    public static void main(String[] args) throws InterruptedException {
        settings = Map.of("bootstrap.servers", args[0], "auto.offset.reset", "earliest", "heartbeat.interval.ms", "100");
        name = args[1];
        unanswered = new CountDownLatch(Integer.parseInt(args[2]));
        System.setProperty("name", name);
        try (AnnotationConfigApplicationContext context = new AnnotationConfigApplicationContext(SpringListener.class)) {
            unanswered.await();
        }
    }

    @KafkaListener(id = "${name}", topics = "${name}")
    @SendTo("${name}-replies")
    public String listen(String value) {
        if (value.equals("poison")) throw new IllegalArgumentException(value);
        unanswered.countDown();
        return value.toUpperCase();
    }

    @Bean
    KafkaAdmin admin() {
        return new KafkaAdmin(settings);
    }

    @Bean
    KafkaAdmin.NewTopics topics() {
        return new KafkaAdmin.NewTopics(new NewTopic(name + "-replies", 1, (short) 1), new NewTopic(name + "-dlt", 2, (short) 1));
    }

    @Bean
    ProducerFactory<String, String> producers() {
        return new DefaultKafkaProducerFactory<>(settings, new StringSerializer(), new StringSerializer());
    }

    @Bean
    ConcurrentKafkaListenerContainerFactory<String, String> kafkaListenerContainerFactory(ProducerFactory<String, String> producers) {
        KafkaTemplate<String, String> template = new KafkaTemplate<>(producers);
        ConcurrentKafkaListenerContainerFactory<String, String> factory = new ConcurrentKafkaListenerContainerFactory<>();
        factory.setConsumerFactory(new DefaultKafkaConsumerFactory<>(settings, new StringDeserializer(), new StringDeserializer()));
        factory.setConcurrency(2);
        factory.setReplyTemplate(template);
        factory.setCommonErrorHandler(new DefaultErrorHandler(new DeadLetterPublishingRecoverer(template), new FixedBackOff(0, 1)));
        return factory;
    }
}
