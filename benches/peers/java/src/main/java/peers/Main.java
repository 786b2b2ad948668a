package peers;

import java.lang.ref.Reference;
import java.util.List;
import java.util.function.ToDoubleFunction;
import java.util.stream.IntStream;
import org.openjdk.jmh.results.Result;
import org.openjdk.jmh.runner.Runner;
import org.openjdk.jmh.runner.RunnerException;
import org.openjdk.jmh.runner.options.ChainedOptionsBuilder;
import org.openjdk.jmh.runner.options.OptionsBuilder;
import org.openjdk.jmh.runner.options.TimeValue;
import org.openjdk.jmh.runner.options.VerboseMode;

/** Runs one round, and prints each sample after the name of its measure. */
public final class Main {
  private Main() {}

  public static void main(String[] args) throws RunnerException {
    List<Double> alone = scores(lookups("route", "medium.hot", "none"));
    print("HotName", alone);
    print("AnyName", scores(lookups("route", "medium.any", "none")));
    print("HugeRoute", scores(lookups("route", "huge.hot", "none")));
    print("TwoThreads", ratios(2, alone, scores(lookups("route", "medium.hot", "none").threads(2))));
    List<Double> besideSpinner = scores(lookups("route", "medium.hot", "spinner"));
    print("BesideWriter", ratios(1, besideSpinner, scores(lookups("route", "medium.hot", "writer"))));
    print("Tail", samples(lookups("paced", "medium.hot", "writer"), result -> result.getStatistics().getPercentile(99.9)));

    print("Healthy", scores(updates("first", "medium")));
    print("Degraded", scores(updates("first", "degraded")));
    print("Large", scores(updates("first", "large")));
    print("HugeDecode", scores(updates("first", "huge")));
    print("Unchanged", scores(updates("unchanged", "medium")));
    print("Hint", scores(updates("hint", "large")));
    print("HugeHint", scores(updates("hint", "huge")));
    print("AddedTopic", scores(updates("addedTopic", "large")));

    print("MemoryHealthy", bytesForEachPartition("medium"));
    print("MemoryDegraded", bytesForEachPartition("degraded"));
    print("MemoryLarge", bytesForEachPartition("large"));
  }

  /** The throughput collector, with a heap that never has to grow or fault. */
  private static ChainedOptionsBuilder benchmark(String name, String heap) {
    return new OptionsBuilder()
        .include("peers." + name + "$")
        .forks(1)
        .jvmArgs("-XX:+UseParallelGC", "-XX:+UseTransparentHugePages", "-XX:+AlwaysPreTouch", "-Xms" + heap, "-Xmx" + heap)
        .shouldFailOnError(true)
        .verbosity(VerboseMode.SILENT);
  }

  private static ChainedOptionsBuilder lookups(String method, String inputs, String beside) {
    var spell = TimeValue.milliseconds(300);
    return benchmark("Lookups." + method, "768m")
        .param("inputs", inputs)
        .param("beside", beside)
        .warmupIterations(5)
        .warmupTime(spell)
        .measurementIterations(5)
        .measurementTime(spell);
  }

  private static ChainedOptionsBuilder updates(String method, String workload) {
    boolean isLarge = workload.equals("large");
    return benchmark("Updates." + method, isLarge ? "4g" : "1g")
        .param("workload", workload)
        .warmupIterations(isLarge ? 2 : 15)
        .measurementIterations(isLarge ? 3 : 9);
  }

  private static List<Double> scores(ChainedOptionsBuilder options) throws RunnerException {
    return samples(options, Result::getScore);
  }

  private static List<Double> samples(ChainedOptionsBuilder options, ToDoubleFunction<Result<?>> figure) throws RunnerException {
    return new Runner(options.build()).runSingle().getBenchmarkResults().stream()
        .flatMap(fork -> fork.getIterationResults().stream())
        .map(iteration -> figure.applyAsDouble(iteration.getPrimaryResult()))
        .toList();
  }

  private static List<Double> ratios(double factor, List<Double> above, List<Double> below) {
    return IntStream.range(0, above.size()).mapToObj(i -> factor * above.get(i) / below.get(i)).toList();
  }

  private static List<Double> bytesForEachPartition(String workload) {
    long before = liveBytes();
    Cache cache = Cache.loaded(workload);
    double bytes = liveBytes() - before;
    int partitions = cache.cluster().topics().stream().mapToInt(cache.cluster()::partitionCountForTopic).sum();
    Reference.reachabilityFence(cache);
    return List.of(bytes / partitions);
  }

  private static long liveBytes() {
    System.gc();
    return Runtime.getRuntime().totalMemory() - Runtime.getRuntime().freeMemory();
  }

  private static void print(String measure, List<Double> samples) {
    samples.forEach(sample -> System.out.println(measure + " " + sample));
  }
}
