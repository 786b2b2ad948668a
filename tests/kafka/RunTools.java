import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.Arrays;
import org.apache.kafka.common.utils.internals.Exit;

/**
 * Runs Kafka's tools in one JVM, since each would take seconds to start its own. A line of stdin has
 * a class and its arguments, split by tabs. All that the tool prints is followed by "exit STATUS".
 */
public final class RunTools {
  private RunTools() {}

  public static void main(String[] args) throws Exception {
    System.setErr(System.out);
    var statuses = new ArrayList<Integer>();
    Exit.setExitProcedure((status, message) -> statuses.add(status));
    try (var commands = new BufferedReader(new InputStreamReader(System.in))) {
      for (String line = commands.readLine(); line != null; line = commands.readLine()) {
        String[] words = line.split("\t");
        statuses.clear();
        try {
          Object toolArgs = Arrays.copyOfRange(words, 1, words.length);
          Class.forName(words[0]).getMethod("main", String[].class).invoke(null, toolArgs);
        } catch (ReflectiveOperationException failure) {
          failure.printStackTrace();
          statuses.add(1);
        }
        System.out.println("\nexit " + (statuses.isEmpty() ? 0 : statuses.get(0)));
      }
    }
  }
}
