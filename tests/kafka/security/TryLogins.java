import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.time.Duration;
import java.util.Properties;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.common.utils.Utils;

/** For each properties file named on stdin, prints "connected", or why Java's client didn't. */
public final class TryLogins {
  private TryLogins() {}

  public static void main(String[] args) throws Exception {
    try (var files = new BufferedReader(new InputStreamReader(System.in))) {
      for (String file = files.readLine(); file != null; file = files.readLine()) {
        System.out.println(attempt(Utils.loadProps(file)));
      }
    }
  }

  private static String attempt(Properties properties) {
    properties.put("default.api.timeout.ms", "15000");
    properties.put("request.timeout.ms", "15000");
    Admin admin = null;
    try {
      admin = Admin.create(properties);
      admin.describeCluster().clusterId().get();
      return "connected";
    } catch (Exception failure) {
      Throwable cause = failure;
      while (cause.getCause() != null) {
        cause = cause.getCause();
      }
      return cause.toString().replace('\n', ' ');
    } finally {
      if (admin != null) {
        admin.close(Duration.ZERO);
      }
    }
  }
}
