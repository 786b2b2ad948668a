import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.Map;
import java.util.concurrent.Future;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** Sends a record for each hex key on stdin, and prints the partition that acknowledged it. */
public final class ProduceKeys {
  private ProduceKeys() {}

  public static void main(String[] args) throws Exception {
    Map<String, Object> config = Map.of("bootstrap.servers", args[0]);
    var results = new ArrayList<Future<RecordMetadata>>();
    try (var producer = new KafkaProducer<>(config, new ByteArraySerializer(), new ByteArraySerializer());
        var keys = new BufferedReader(new InputStreamReader(System.in))) {
      keys.lines()
          .map(HexFormat.of()::parseHex)
          .forEach(key -> results.add(producer.send(new ProducerRecord<>(args[1], key, new byte[1]))));
    }
    for (var result : results) {
      System.out.println(result.get().partition());
    }
  }
}
