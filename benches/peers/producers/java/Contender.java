import static java.nio.charset.StandardCharsets.US_ASCII;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.util.Arrays;
import java.util.Locale;
import java.util.Properties;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.locks.LockSupport;
import org.apache.kafka.clients.producer.Callback;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** The Java contender. It speaks the protocol that ../src/process.rs describes. */
final class Contender {
    private static final int KEY_COUNT = 1 << 14;
    private static final long MILLI = 1_000_000;
    private static final byte[][] KEYS = new byte[KEY_COUNT][];
    private static final byte[] VALUE = "v".repeat(84).getBytes(US_ASCII);

    private final KafkaProducer<byte[], byte[]> producer;
    private final String topic;
    /** Only the I/O thread writes it, and a flush or a latch orders the reads. */
    private int delivered;

    private Contender(KafkaProducer<byte[], byte[]> producer, String topic) {
        this.producer = producer;
        this.topic = topic;
    }

    private static void check(Throwable error) {
        if (error != null) {
            error.printStackTrace();
            Runtime.getRuntime().halt(1);
        }
    }

    private void sendLap(int first, Callback done) {
        for (int i = 0; i < KEY_COUNT; i++) {
            producer.send(new ProducerRecord<>(topic, KEYS[(first + i) % KEY_COUNT], VALUE), done);
        }
    }

    private String saturate(int threads, int millis) throws InterruptedException {
        delivered = 0;
        long until = System.nanoTime() + millis * MILLI;
        Callback done = (metadata, error) -> {
            check(error);
            delivered++;
        };
        Thread[] senders = new Thread[threads];
        for (int thread = 0; thread < threads; thread++) {
            int first = thread * KEY_COUNT / threads;
            senders[thread] = new Thread(() -> {
                do {
                    sendLap(first, done);
                } while (System.nanoTime() - until < 0);
            });
            senders[thread].start();
        }
        for (Thread sender : senders) {
            sender.join();
        }
        producer.flush();
        return delivered + " 0";
    }

    private String pace(int millis, int perMilli) throws InterruptedException {
        delivered = 0;
        long[] latencies = new long[millis * perMilli];
        CountDownLatch pending = new CountDownLatch(latencies.length);
        long start = System.nanoTime();
        for (int milli = 0; milli < millis; milli++) {
            long due = start + milli * MILLI;
            while (due - System.nanoTime() > 0) {
                LockSupport.parkNanos(due - System.nanoTime());
            }
            Callback done = (metadata, error) -> {
                check(error);
                latencies[delivered++] = System.nanoTime() - due;
                pending.countDown();
            };
            for (int i = 0; i < perMilli; i++) {
                producer.send(new ProducerRecord<>(topic, KEYS[(milli * perMilli + i) % KEY_COUNT], VALUE), done);
            }
        }
        pending.await();
        Arrays.sort(latencies);
        return delivered + " " + latencies[(int) (latencies.length * 99L / 100)];
    }

    public static void main(String[] args) throws IOException, InterruptedException {
        Thread.setDefaultUncaughtExceptionHandler((thread, error) -> check(error));
        Arrays.setAll(KEYS, i -> String.format(Locale.ROOT, "%016d", i).getBytes(US_ASCII));
        Properties settings = new Properties();
        settings.put("bootstrap.servers", args[0]);
        settings.put("acks", "all");
        settings.put("enable.idempotence", true);
        settings.put("batch.size", 16384);
        settings.put("linger.ms", 5);
        settings.put("max.in.flight.requests.per.connection", 5);
        settings.put("buffer.memory", 32L << 20);
        settings.put("compression.type", "none");
        // The kernel sizes the socket's buffer, as it does for the others.
        settings.put("send.buffer.bytes", -1);
        settings.put("enable.metrics.push", false);
        settings.put("metric.reporters", "");

        try (var producer = new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer())) {
            Contender contender = new Contender(producer, args[1]);
            int threads = Integer.parseInt(args[2]);
            System.out.println(ProcessHandle.current().pid());
            BufferedReader input = new BufferedReader(new InputStreamReader(System.in, US_ASCII));
            for (String line = input.readLine(); line != null; line = input.readLine()) {
                String[] words = line.split(" ");
                int millis = Integer.parseInt(words[0]);
                int perMilli = Integer.parseInt(words[1]);
                System.out.println(perMilli == 0 ? contender.saturate(threads, millis) : contender.pace(millis, perMilli));
            }
        }
    }
}
