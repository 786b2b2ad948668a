import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.Map;
import java.util.concurrent.Future;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * Counts from 0 into a topic of one partition, up to each number on stdin in turn. Once all are
 * acknowledged, each at the offset that is its value, it prints that number.
 */
public final class ProduceNumbers {
  private ProduceNumbers() {}

  public static void main(String[] args) throws Exception {
    // Small batches, so that several are in flight.
    Map<String, Object> config =
        Map.of("bootstrap.servers", args[0], "enable.idempotence", true, "acks", "all", "batch.size", 512);
    try (var producer = new KafkaProducer<>(config, new StringSerializer(), new StringSerializer());
        var ends = new BufferedReader(new InputStreamReader(System.in))) {
      int acknowledged = 0;
      for (String end = ends.readLine(); end != null; end = ends.readLine()) {
        var results = new ArrayList<Future<RecordMetadata>>();
        for (int number = acknowledged; number < Integer.parseInt(end); number++) {
          results.add(producer.send(new ProducerRecord<>(args[1], Integer.toString(number))));
        }
        for (var result : results) {
          if (result.get().offset() != acknowledged) {
            throw new IllegalStateException(acknowledged + " was acknowledged as " + result.get());
          }
          acknowledged++;
        }
        System.out.println(acknowledged);
      }
    }
  }
}
