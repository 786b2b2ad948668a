package peers;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import org.apache.kafka.clients.Metadata;
import org.apache.kafka.clients.producer.internals.BuiltInPartitioner;
import org.apache.kafka.clients.producer.internals.ProducerMetadata;
import org.apache.kafka.common.Cluster;
import org.apache.kafka.common.Node;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.internals.ClusterResourceListeners;
import org.apache.kafka.common.protocol.ByteBufferAccessor;
import org.apache.kafka.common.requests.MetadataResponse;
import org.apache.kafka.common.utils.internals.LogContext;

/** ProducerMetadata, with the calls that the producer makes on it. The clock isn't read. */
final class Cache {
  private static final long NOW = 1_000_000;
  private static final short API_VERSION = 12;

  private final ProducerMetadata metadata =
      new ProducerMetadata(100, 1000, 300_000, 300_000, new LogContext(), new ClusterResourceListeners());
  private int epoch = 100;

  /** Wants the topics of this response, and hasn't had it yet. */
  Cache(byte[] body) {
    parse(body).data().topics().forEach(topic -> metadata.add(topic.name(), NOW));
  }

  static Cache loaded(String workload) {
    byte[] body = read(workload);
    var cache = new Cache(body);
    cache.update(body, false);
    return cache;
  }

  static byte[] read(String workload) {
    try {
      return Files.readAllBytes(Path.of(workload + ".bin"));
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  static MetadataResponse parse(byte[] body) {
    return MetadataResponse.parse(new ByteBufferAccessor(ByteBuffer.wrap(body)), API_VERSION);
  }

  void track(String topic) {
    metadata.add(topic, NOW);
  }

  void update(byte[] body, boolean isPartial) {
    metadata.updateWithCurrentRequestVersion(parse(body), isPartial, NOW);
  }

  /** What a send does in waitOnMetadata and partition, and then the leader's lookup. */
  Node route(String topic, byte[] key) {
    Cluster cluster = metadata.fetch();
    if (cluster.invalidTopics().contains(topic)) {
      throw new IllegalStateException(topic);
    }
    metadata.add(topic, NOW);
    int partition = BuiltInPartitioner.partitionForKey(key, cluster.partitionCountForTopic(topic));
    return cluster.leaderFor(new TopicPartition(topic, partition));
  }

  void moveLeader(String topic) {
    epoch++;
    var hint = new Metadata.LeaderIdAndEpoch(Optional.of(epoch % 29 + 1), Optional.of(epoch));
    if (metadata.updatePartitionLeadership(Map.of(new TopicPartition(topic, epoch % 100), hint), List.of()).isEmpty()) {
      throw new IllegalStateException("the hint was not applied");
    }
  }

  Cluster cluster() {
    return metadata.fetch();
  }
}
