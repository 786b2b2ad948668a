package peers;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HexFormat;
import java.util.List;
import java.util.concurrent.TimeUnit;
import org.apache.kafka.common.Node;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.BenchmarkMode;
import org.openjdk.jmh.annotations.Level;
import org.openjdk.jmh.annotations.Mode;
import org.openjdk.jmh.annotations.OutputTimeUnit;
import org.openjdk.jmh.annotations.Param;
import org.openjdk.jmh.annotations.Scope;
import org.openjdk.jmh.annotations.Setup;
import org.openjdk.jmh.annotations.State;
import org.openjdk.jmh.annotations.TearDown;

/** Routes by name, alone or beside a second thread. */
@State(Scope.Benchmark)
@OutputTimeUnit(TimeUnit.NANOSECONDS)
public class Lookups {
  /** The workload and, after a dot, which of its topics the keys go to. */
  @Param("medium.hot")
  public String inputs;

  /** "none", "spinner", or "writer", which tries to move a leader 1,000 times a second. */
  @Param("none")
  public String beside;

  private Cache cache;
  private String[] topics;
  private byte[][] keys;
  private volatile boolean done;

  /** One thread's place in the inputs. */
  @State(Scope.Thread)
  public static class Turn {
    int next;

    public Turn() {}
  }

  /** Spaces the calls 10 microseconds apart. */
  @State(Scope.Thread)
  public static class Pace {
    public Pace() {}

    @Setup(Level.Invocation)
    public void pause() {
      spinUntil(System.nanoTime() + 10_000);
    }
  }

  public Lookups() {}

  @Setup
  public void load() throws IOException {
    cache = Cache.loaded(inputs.substring(0, inputs.indexOf('.')));
    List<String[]> rows = Files.readAllLines(Path.of(inputs + ".txt")).stream().map(line -> line.split(" ")).toList();
    // One String for each topic, as an application has, so that its hash code is computed once.
    topics = rows.stream().map(row -> row[0].intern()).toArray(String[]::new);
    keys = rows.stream().map(row -> HexFormat.of().parseHex(row[1])).toArray(byte[][]::new);
    for (int i = 0; i < rows.size(); i++) {
      if (cache.route(topics[i], keys[i]).id() != Integer.parseInt(rows.get(i)[2])) {
        throw new IllegalStateException("Java and kmeta route input " + i + " differently");
      }
    }
    // Compacts the heap, as in a process that has run for a while.
    System.gc();
    if (!beside.equals("none")) {
      new Thread(this::writeOrSpin).start();
    }
  }

  private void writeOrSpin() {
    for (long due = System.nanoTime(); !done; due += 1_000_000) {
      spinUntil(due);
      if (beside.equals("writer")) {
        cache.moveLeader(topics[0]);
      }
    }
  }

  private static void spinUntil(long nanoTime) {
    while (System.nanoTime() < nanoTime) {
      Thread.onSpinWait();
    }
  }

  @TearDown
  public void stop() {
    done = true;
  }

  @Benchmark
  @BenchmarkMode(Mode.AverageTime)
  public Node route(Turn turn) {
    int input = turn.next++ & (keys.length - 1);
    return cache.route(topics[input], keys[input]);
  }

  @Benchmark
  @BenchmarkMode(Mode.SampleTime)
  public Node paced(Turn turn, Pace pace) {
    return route(turn);
  }
}
