import static java.nio.charset.StandardCharsets.US_ASCII;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.util.Arrays;
import java.util.Locale;
import java.util.Properties;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.LockSupport;
import org.apache.kafka.clients.producer.Callback;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** The Java contender. It speaks the protocol that ../src/process.rs describes. */
final class Contender {
    private static final int KEY_COUNT = 1 << 14;
    private static final long MILLI = 1_000_000;
    private static final String[] TOPICS = new String[KEY_COUNT];
    private static final byte[][] KEYS = new byte[KEY_COUNT][];
    private static final byte[][] VALUES = new byte[KEY_COUNT][];

    private final KafkaProducer<byte[], byte[]> producer;
    private final boolean hearsEach;
    /**
     * The count of the results, or the sum of their numbers.
     * Only the I/O thread writes it, and a flush orders the reads.
     */
    private long tally;
    private final Callback counting = (metadata, error) -> {
        check(error);
        tally++;
    };

    private Contender(KafkaProducer<byte[], byte[]> producer, boolean hearsEach) {
        this.producer = producer;
        this.hearsEach = hearsEach;
    }

    private static void makeInputs(int topicCount) {
        for (int i = 0; i < KEY_COUNT; i++) {
            long mixed = i * 0x9e3779b97f4a7c15L;
            long user = Long.remainderUnsigned(mixed, 999_983);
            long item = mixed >>> 50;
            long ms = Long.remainderUnsigned(mixed, 977);
            String json = "{\"user\":" + user + ",\"event\":\"page_view\",\"path\":\"/shop/item/" + item + "\",\"ms\":" + ms + "}";
            TOPICS[i] = i < topicCount ? "records-" + i : TOPICS[i % topicCount];
            KEYS[i] = String.format(Locale.ROOT, "%016d", i).getBytes(US_ASCII);
            VALUES[i] = (json + " ".repeat(84 - json.length())).getBytes(US_ASCII);
        }
    }

    private static void check(Throwable error) {
        if (error != null) {
            error.printStackTrace();
            Runtime.getRuntime().halt(1);
        }
    }

    private void send(int index, Callback done) {
        int input = index % KEY_COUNT;
        producer.send(new ProducerRecord<>(TOPICS[input], KEYS[input], VALUES[input]), done);
    }

    private Callback hearing(long number) {
        return (metadata, error) -> {
            check(error);
            tally += number;
        };
    }

    private void sendLap(int firstIndex, long firstNumber) {
        for (int i = 0; i < KEY_COUNT; i++) {
            send(firstIndex + i, hearsEach ? hearing(firstNumber + i) : counting);
        }
    }

    /** The records of all laps together are numbered from 1. */
    private String saturate(int threads, int millis) throws InterruptedException {
        tally = 0;
        long until = System.nanoTime() + millis * MILLI;
        AtomicLong laps = new AtomicLong();
        Thread[] senders = new Thread[threads];
        for (int thread = 0; thread < threads; thread++) {
            int firstIndex = thread * KEY_COUNT / threads;
            senders[thread] = new Thread(() -> {
                while (laps.get() == 0 || System.nanoTime() - until < 0) {
                    sendLap(firstIndex, laps.getAndIncrement() * KEY_COUNT + 1);
                }
            });
            senders[thread].start();
        }
        for (Thread sender : senders) {
            sender.join();
        }
        producer.flush();
        long sent = laps.get() * KEY_COUNT;
        long expected = hearsEach ? sent * (sent + 1) / 2 : sent;
        if (tally != expected) {
            throw new IllegalStateException("the results of " + sent + " records add up to " + tally + ", not " + expected);
        }
        return sent + " 0 0";
    }

    /** Times run from when a record was due. */
    private String pace(int millis, int perMilli) throws InterruptedException {
        int count = millis * perMilli;
        long[] latencies = new long[count];
        CountDownLatch pending = new CountDownLatch(count);
        long start = System.nanoTime();
        for (int milli = 0; milli < millis; milli++) {
            long due = start + milli * MILLI;
            while (due - System.nanoTime() > 0) {
                LockSupport.parkNanos(due - System.nanoTime());
            }
            for (int i = 0; i < perMilli; i++) {
                int index = milli * perMilli + i;
                send(index, (metadata, error) -> {
                    check(error);
                    latencies[index] = System.nanoTime() - due;
                    pending.countDown();
                });
            }
        }
        pending.await();
        Arrays.sort(latencies);
        return count + " " + latencies[count / 2] + " " + latencies[(int) (count * 99L / 100)];
    }

    public static void main(String[] args) throws IOException, InterruptedException {
        Thread.setDefaultUncaughtExceptionHandler((thread, error) -> check(error));
        makeInputs(Integer.parseInt(args[1]));
        Properties settings = new Properties();
        settings.put("bootstrap.servers", args[0]);
        settings.put("acks", "all");
        settings.put("enable.idempotence", true);
        settings.put("batch.size", 16384);
        settings.put("linger.ms", args[6]);
        settings.put("max.in.flight.requests.per.connection", 5);
        settings.put("buffer.memory", 32L << 20);
        settings.put("compression.type", args[5]);
        // LZ4's default level selects the fast compressor.
        settings.put("compression.gzip.level", 6);
        settings.put("compression.zstd.level", 3);
        // The kernel sizes the socket's buffer, as it does for the others.
        settings.put("send.buffer.bytes", -1);
        settings.put("enable.metrics.push", false);
        settings.put("metric.reporters", "");

        try (var producer = new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer())) {
            Contender contender = new Contender(producer, args[3].equals("each"));
            int threads = Integer.parseInt(args[4]);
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
