import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.StringReader;
import java.time.Duration;
import java.util.Collection;
import java.util.List;
import java.util.Properties;
import java.util.concurrent.CompletableFuture;
import org.apache.kafka.clients.consumer.ConsumerGroupMetadata;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.RangeAssignor;
import org.apache.kafka.common.Cluster;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;

/**
 * Joins a group at each "join" on stdin, and leaves it at the next line. It prints each value, its
 * role after each rebalance, each partition that it takes or drops, and "left". The arguments are a topic and the consumer's properties.
 */
public final class GroupMember {
  private GroupMember() {}

  /** Only a group's leader is asked to assign. */
  public static final class TellingAssignor extends RangeAssignor {
    private boolean hasAssigned;

    public TellingAssignor() {}

    @Override
    public GroupAssignment assign(Cluster cluster, GroupSubscription subscriptions) {
      hasAssigned = true;
      return super.assign(cluster, subscriptions);
    }

    @Override
    public void onAssignment(Assignment assignment, ConsumerGroupMetadata group) {
      System.out.println((hasAssigned ? "leads with " : "follows with ") + assignment.partitions().size());
      hasAssigned = false;
    }
  }

  private static final class TellingListener implements ConsumerRebalanceListener {
    @Override
    public void onPartitionsAssigned(Collection<TopicPartition> partitions) {
      tell("takes", partitions);
    }

    @Override
    public void onPartitionsRevoked(Collection<TopicPartition> partitions) {
      tell("drops", partitions);
    }

    private static void tell(String verb, Collection<TopicPartition> partitions) {
      partitions.forEach(it -> System.out.println(verb + " " + it.partition() + " " + System.currentTimeMillis()));
    }
  }

  public static void main(String[] args) throws Exception {
    var config = new Properties();
    config.load(new StringReader(args[1]));
    if ("classic".equals(config.computeIfAbsent("group.protocol", key -> "classic"))) {
      config.putIfAbsent("partition.assignment.strategy", List.of(TellingAssignor.class));
    } else {
      config.remove("session.timeout.ms");
      config.remove("heartbeat.interval.ms");
    }
    var commands = new BufferedReader(new InputStreamReader(System.in));
    while ("join".equals(commands.readLine())) {
      var leaving = CompletableFuture.runAsync(() -> skipLine(commands));
      try (var consumer = new KafkaConsumer<>(config, new StringDeserializer(), new StringDeserializer())) {
        consumer.subscribe(List.of(args[0]), new TellingListener());
        while (!leaving.isDone()) {
          consumer.poll(Duration.ofMillis(100)).forEach(record -> System.out.println(record.value()));
        }
      }
      System.out.println("left");
    }
  }

  /** Without stdin the test is over, and closing would wait for brokers that may be gone. */
  private static void skipLine(BufferedReader commands) {
    try {
      if (commands.readLine() == null) {
        Runtime.getRuntime().halt(0);
      }
    } catch (IOException failure) {
      Runtime.getRuntime().halt(1);
    }
  }
}
