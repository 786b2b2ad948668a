import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.errors.ProducerFencedException;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Commits, aborts, sends offsets and is fenced, on topic "t" of one partition. It prints what it then reads. */
public final class Transact {
  private Transact() {}

  public static void main(String[] args) {
    var partition = new TopicPartition("t", 0);
    Map<String, Object> config =
        Map.of(
            "bootstrap.servers", args[0],
            "group.id", "g",
            "isolation.level", "read_committed",
            "auto.offset.reset", "earliest",
            "enable.auto.commit", false);
    var read = new ArrayList<String>();
    try (var first = start(args[0]);
        var consumer = new KafkaConsumer<>(config, new StringDeserializer(), new StringDeserializer())) {
      open(first, "committed");
      first.commitTransaction();
      open(first, "aborted");
      first.abortTransaction();

      consumer.subscribe(List.of("t"));
      while (read.isEmpty()) {
        consumer.poll(Duration.ofSeconds(1)).forEach(record -> read.add(record.value()));
      }
      open(first, "with-offsets");
      first.sendOffsetsToTransaction(Map.of(partition, new OffsetAndMetadata(1)), consumer.groupMetadata());
      first.commitTransaction();
      System.out.println("offset " + consumer.committed(Set.of(partition)).get(partition).offset());

      open(first, "zombie");
      try (var second = start(args[0])) {
        try {
          first.commitTransaction();
        } catch (ProducerFencedException expected) {
          System.out.println("fenced");
        }
        open(second, "successor");
        second.commitTransaction();
      }
      while (!read.contains("successor")) {
        consumer.poll(Duration.ofSeconds(1)).forEach(record -> read.add(record.value()));
      }
    }
    System.out.println(String.join(" ", read));
  }

  private static void open(KafkaProducer<String, String> producer, String value) {
    producer.beginTransaction();
    producer.send(new ProducerRecord<>("t", value));
    producer.flush();
  }

  private static KafkaProducer<String, String> start(String bootstrap) {
    Map<String, Object> config = Map.of("bootstrap.servers", bootstrap, "transactional.id", "x");
    var producer = new KafkaProducer<>(config, new StringSerializer(), new StringSerializer());
    producer.initTransactions();
    return producer;
  }
}
