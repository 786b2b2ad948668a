import com.sun.management.OperatingSystemMXBean;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;
import java.time.Duration;
import java.util.List;
import java.util.Properties;
import java.util.stream.IntStream;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteBufferDeserializer;

/** Java's consumer. It speaks the protocol that ../src/bin/consumers/main.rs describes. */
public final class ConsumerContender {
  private static final String TOPIC = "records";
  private static final int RECORD_BYTES = 100;

  private ConsumerContender() {}

  public static void main(String[] args) throws IOException {
    var system = ManagementFactory.getPlatformMXBean(OperatingSystemMXBean.class);
    var orders = new BufferedReader(new InputStreamReader(System.in));
    for (String group; (group = orders.readLine()) != null; ) {
      long started = system.getProcessCpuTime();
      readAll(args[0], group, Integer.parseInt(args[1]), Integer.parseInt(args[2]));
      System.out.println((system.getProcessCpuTime() - started) / 1e9);
    }
  }

  private static void readAll(String bootstrap, String group, int partitions, int records) {
    var config = new Properties();
    config.put("bootstrap.servers", bootstrap);
    config.put("auto.offset.reset", "earliest");
    config.put("max.poll.records", "5000");
    config.put("receive.buffer.bytes", "-1");
    config.put("enable.metrics.push", "false");
    if (!group.isEmpty()) {
      config.put("group.id", group);
      config.put("auto.commit.interval.ms", "100");
    }
    // These copy nothing.
    try (var consumer = new KafkaConsumer<>(config, new ByteBufferDeserializer(), new ByteBufferDeserializer())) {
      if (group.isEmpty()) {
        consumer.assign(IntStream.range(0, partitions).mapToObj(it -> new TopicPartition(TOPIC, it)).toList());
      } else {
        consumer.subscribe(List.of(TOPIC));
      }
      var nextOffsets = new long[partitions];
      for (int left = records; left > 0; ) {
        for (var record : consumer.poll(Duration.ofSeconds(60))) {
          int bytes = record.key().remaining() + record.value().remaining();
          if (record.offset() != nextOffsets[record.partition()]++ || bytes != RECORD_BYTES) {
            throw new IllegalStateException("unexpected: " + record);
          }
          left--;
        }
      }
    }
  }
}
