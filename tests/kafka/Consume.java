import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedWriter;
import java.io.OutputStreamWriter;
import java.time.Duration;
import java.util.Map;
import java.util.StringJoiner;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.internals.BuiltInPartitioner;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/**
 * Prints all that is committed in a topic, a record to a line: the partition that Java's producer would choose for its
 * key, a tab, and what kcat prints for "%p\t%o\t%T\t%K:%k\t%S:%s\t%h".
 */
public final class Consume {
  private Consume() {}

  public static void main(String[] args) throws Exception {
    Map<String, Object> config =
        Map.of(
            "bootstrap.servers", args[0],
            "auto.offset.reset", "none",
            "fetch.max.wait.ms", 50,
            "isolation.level", "read_committed");
    try (var consumer = new KafkaConsumer<>(config, new ByteArrayDeserializer(), new ByteArrayDeserializer());
        var out = new BufferedWriter(new OutputStreamWriter(System.out, UTF_8), 1 << 16)) {
      var partitions =
          consumer.partitionsFor(args[1]).stream().map(it -> new TopicPartition(args[1], it.partition())).toList();
      consumer.assign(partitions);
      partitions.forEach(partition -> consumer.seek(partition, 0));
      var ends = consumer.endOffsets(partitions);
      int idlePolls = 0;
      while (partitions.stream().anyMatch(partition -> consumer.position(partition) < ends.get(partition))) {
        // A poll that passes only markers or aborted records gives none.
        var records = consumer.poll(Duration.ofSeconds(1));
        idlePolls = records.isEmpty() ? idlePolls + 1 : 0;
        if (idlePolls > 60) {
          throw new IllegalStateException("no more records came, short of " + ends);
        }
        for (var record : records) {
          out.write(line(record, partitions.size()));
        }
      }
    }
  }

  private static String line(ConsumerRecord<byte[], byte[]> record, int partitions) {
    int chosen = record.key() == null ? -1 : BuiltInPartitioner.partitionForKey(record.key(), partitions);
    var headers = new StringJoiner(",");
    for (var header : record.headers()) {
      headers.add(header.key() + "=" + (header.value() == null ? "NULL" : new String(header.value(), UTF_8)));
    }
    return chosen + "\t" + record.partition() + "\t" + record.offset() + "\t" + record.timestamp() + "\t"
        + sized(record.key()) + "\t" + sized(record.value()) + "\t" + headers + "\n";
  }

  private static String sized(byte[] bytes) {
    return bytes == null ? "-1:" : bytes.length + ":" + new String(bytes, UTF_8);
  }
}
