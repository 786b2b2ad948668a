import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintWriter;
import java.net.InetSocketAddress;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.Collection;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.TreeSet;
import java.util.stream.Collectors;
import org.apache.kafka.clients.Metadata;
import org.apache.kafka.clients.producer.internals.BuiltInPartitioner;
import org.apache.kafka.clients.producer.internals.ProducerMetadata;
import org.apache.kafka.common.Cluster;
import org.apache.kafka.common.Node;
import org.apache.kafka.common.PartitionInfo;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.internals.ClusterResourceListeners;
import org.apache.kafka.common.protocol.ByteBufferAccessor;
import org.apache.kafka.common.requests.MetadataResponse;
import org.apache.kafka.common.utils.internals.LogContext;

/**
 * Runs the steps on stdin through the producer's own Metadata, making the calls that its sender
 * and network client make. Prints one line for each step: routes, availability, request, creation flag, version.
 */
public final class MetadataOracle {
  /** The clock stands still, so nothing ages or idles out. */
  private static final long NOW = 1_000_000;
  private static final byte[] KEY = "key".getBytes(StandardCharsets.UTF_8);

  private final ProducerMetadata metadata =
      new ProducerMetadata(100, 1000, 10 * NOW, 10 * NOW, new LogContext(), new ClusterResourceListeners());
  private Metadata.MetadataRequestAndVersion inFlight;

  private MetadataOracle() {
    metadata.bootstrap(List.of(InetSocketAddress.createUnresolved("seed.test", 9092)));
  }

  public static void main(String[] args) throws IOException {
    var out = new PrintWriter(System.out, false, StandardCharsets.UTF_8);
    var in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    var oracle = new MetadataOracle();
    for (String line = in.readLine(); line != null; line = in.readLine()) {
      if (line.equals("reset")) {
        oracle = new MetadataOracle();
      } else {
        oracle.step(line.split(" "));
        out.println(oracle.describe());
      }
    }
    out.flush();
  }

  private void step(String[] words) {
    switch (words[0]) {
      case "track" -> metadata.add(words[1], NOW);
      case "request" -> metadata.requestUpdate(false);
      case "begin" -> inFlight = metadata.updateRequested() ? metadata.newMetadataRequestAndVersion(NOW) : null;
      case "respond" -> {
        var body = new ByteBufferAccessor(ByteBuffer.wrap(HexFormat.of().parseHex(words[2])));
        var response = MetadataResponse.parse(body, Short.parseShort(words[1]));
        metadata.update(inFlight.requestVersion, response, inFlight.isPartialUpdate, NOW);
        inFlight = null;
      }
      case "fail" -> {
        metadata.failedUpdate(NOW);
        metadata.requestUpdate(false);
        inFlight = null;
      }
      case "hint" -> {
        int leader = Integer.parseInt(words[4]);
        var hint = new Metadata.LeaderIdAndEpoch(Optional.of(leader), Optional.of(Integer.parseInt(words[3])));
        var endpoints = words.length > 5 ? List.of(new Node(leader, words[5], Integer.parseInt(words[6]))) : List.<Node>of();
        metadata.updatePartitionLeadership(Map.of(partition(words), hint), endpoints);
        metadata.requestUpdate(false);
      }
      case "observe" -> metadata.updateLastSeenEpochIfNewer(partition(words), Integer.parseInt(words[3]));
      case "rebootstrap" -> metadata.rebootstrap();
      default -> throw new IllegalArgumentException(words[0]);
    }
  }

  private static TopicPartition partition(String[] words) {
    return new TopicPartition(words[1], Integer.parseInt(words[2]));
  }

  private String describe() {
    Cluster cluster = metadata.fetch();
    var routes = new StringBuilder();
    var available = new StringBuilder();
    for (String topic : new TreeSet<>(cluster.topics())) {
      int count = cluster.partitionCountForTopic(topic);
      routes.append(topic).append(" key=").append(BuiltInPartitioner.partitionForKey(KEY, count));
      for (int id = 0; id < count; id++) {
        var current = metadata.currentLeader(new TopicPartition(topic, id));
        routes.append(' ').append(current.leader.map(node -> node.id() + "@" + node.port()).orElse("none"));
        routes.append('/').append(current.epoch.orElse(-1));
      }
      routes.append("; ");
      available.append(cluster.availablePartitionsForTopic(topic).stream().map(PartitionInfo::partition).sorted().toList());
    }
    routes.append("denied ").append(sorted(cluster.unauthorizedTopics()));
    routes.append(" invalid ").append(sorted(cluster.invalidTopics()));
    String request = "";
    if (inFlight != null) {
      request = (inFlight.isPartialUpdate ? "partial " : "full ") + sorted(inFlight.requestBuilder.topics());
    }
    boolean creates = inFlight != null && inFlight.requestBuilder.build().allowAutoTopicCreation();
    return routes + "|" + available + "|" + request + "|" + creates + "|" + metadata.updateVersion();
  }

  private static String sorted(Collection<String> names) {
    return names.stream().sorted().collect(Collectors.joining(",", "[", "]"));
  }
}
