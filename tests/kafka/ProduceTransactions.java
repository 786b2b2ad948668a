import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * Has a transactional producer for each codec. "CODEC begin VALUE..." on stdin opens a transaction,
 * writes the values and prints their first offset. "CODEC commit" and "CODEC abort" print "ended".
 */
public final class ProduceTransactions {
  private ProduceTransactions() {}

  public static void main(String[] args) throws Exception {
    var producers = new HashMap<String, KafkaProducer<String, String>>();
    try (var commands = new BufferedReader(new InputStreamReader(System.in))) {
      for (String line = commands.readLine(); line != null; line = commands.readLine()) {
        String[] words = line.split(" ");
        var producer = producers.computeIfAbsent(words[0], codec -> start(args[0], args[1], codec));
        switch (words[1]) {
          case "begin" -> {
            producer.beginTransaction();
            var results =
                Arrays.stream(words).skip(2).map(it -> producer.send(new ProducerRecord<>(args[1], it))).toList();
            producer.flush();
            System.out.println(results.get(0).get().offset());
            continue;
          }
          case "commit" -> producer.commitTransaction();
          case "abort" -> producer.abortTransaction();
          default -> throw new IllegalArgumentException(words[1]);
        }
        System.out.println("ended");
      }
    }
  }

  private static KafkaProducer<String, String> start(String bootstrap, String topic, String codec) {
    Map<String, Object> config =
        Map.of(
            "bootstrap.servers", bootstrap,
            "transactional.id", topic + "-" + codec,
            "transaction.timeout.ms", 600_000,
            "compression.type", codec,
            "batch.size", 1_000_000,
            "linger.ms", 60_000);
    var producer = new KafkaProducer<>(config, new StringSerializer(), new StringSerializer());
    producer.initTransactions();
    return producer;
  }
}
