package peers;

import java.util.List;
import java.util.concurrent.TimeUnit;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.BenchmarkMode;
import org.openjdk.jmh.annotations.Level;
import org.openjdk.jmh.annotations.Mode;
import org.openjdk.jmh.annotations.OutputTimeUnit;
import org.openjdk.jmh.annotations.Param;
import org.openjdk.jmh.annotations.Scope;
import org.openjdk.jmh.annotations.Setup;
import org.openjdk.jmh.annotations.State;

/** Responses and hints. Each takes long enough to be timed by itself. */
@BenchmarkMode(Mode.SingleShotTime)
@OutputTimeUnit(TimeUnit.NANOSECONDS)
public class Updates {
  /** A cache that has had no response. */
  @State(Scope.Benchmark)
  public static class Empty {
    @Param("medium")
    public String workload;

    byte[] body;
    Cache cache;

    public Empty() {}

    @Setup(Level.Iteration)
    public void reset() {
      body = Cache.read(workload);
      cache = new Cache(body);
    }
  }

  /** A cache that has had the workload's response. */
  @State(Scope.Benchmark)
  public static class Loaded {
    @Param("medium")
    public String workload;

    byte[] body;
    byte[] added;
    String addedName;
    List<String> topics;
    Cache cache;
    int turn;

    public Loaded() {}

    @Setup
    public void load() {
      body = Cache.read(workload);
      added = Cache.read("added");
      addedName = Cache.parse(added).data().topics().iterator().next().name();
      cache = Cache.loaded(workload);
      topics = List.copyOf(cache.cluster().topics());
    }
  }

  public Updates() {}

  @Benchmark
  public void first(Empty state) {
    state.cache.update(state.body, false);
  }

  @Benchmark
  public void unchanged(Loaded state) {
    state.cache.update(state.body, false);
  }

  @Benchmark
  public void hint(Loaded state) {
    state.cache.moveLeader(state.topics.get(state.turn++ % state.topics.size()));
  }

  @Benchmark
  public void addedTopic(Loaded state) {
    state.cache.track(state.addedName);
    state.cache.update(state.added, true);
  }
}
