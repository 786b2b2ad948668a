import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.function.Consumer;
import org.apache.kafka.common.protocol.ApiMessage;
import org.apache.kafka.common.protocol.ByteBufferAccessor;
import org.apache.kafka.common.record.internal.MemoryRecords;
import org.apache.kafka.image.MetadataDelta;
import org.apache.kafka.image.MetadataImage;
import org.apache.kafka.image.MetadataProvenance;
import org.apache.kafka.metadata.MetadataRecordSerde;

/**
 * Loads a snapshot with Kafka's own classes. Takes the file and a count of rounds. Prints the median milliseconds from
 * bytes and from decoded records, the bytes that the image holds, and its count of partitions.
 */
public final class LoadSnapshot {
    private static final int WARM_UP = 3;

    private LoadSnapshot() {}

    public static void main(String[] args) throws Exception {
        byte[] bytes = Files.readAllBytes(Path.of(args[0]));
        int rounds = Integer.parseInt(args[1]);
        double fromBytes = medianMillis(rounds, sink -> decode(bytes, sink));

        long before = usedHeap();
        MetadataImage image = load(sink -> decode(bytes, sink));
        long held = usedHeap() - before;
        int partitions = image.topics().topicsById().values().stream().mapToInt(topic -> topic.partitions().size()).sum();

        List<ApiMessage> records = new ArrayList<>();
        decode(bytes, records::add);
        System.out.println(fromBytes + " " + medianMillis(rounds, records::forEach) + " " + held + " " + partitions);
    }

    private static void decode(byte[] bytes, Consumer<ApiMessage> sink) {
        for (var batch : MemoryRecords.readableRecords(ByteBuffer.wrap(bytes)).batches()) {
            batch.ensureValid();
            if (batch.isControlBatch()) {
                continue;
            }
            for (var record : batch) {
                sink.accept(MetadataRecordSerde.INSTANCE.read(new ByteBufferAccessor(record.value()), record.valueSize()).message());
            }
        }
    }

    private static MetadataImage load(Consumer<Consumer<ApiMessage>> source) {
        MetadataDelta delta = new MetadataDelta.Builder().setImage(MetadataImage.EMPTY).build();
        source.accept(delta::replay);
        delta.finishSnapshot();
        return delta.apply(MetadataProvenance.EMPTY);
    }

    private static double medianMillis(int rounds, Consumer<Consumer<ApiMessage>> source) {
        double[] times = new double[WARM_UP + rounds];
        for (int round = 0; round < times.length; round++) {
            System.gc();
            long started = System.nanoTime();
            load(source);
            times[round] = (System.nanoTime() - started) / 1e6;
        }
        Arrays.sort(times, WARM_UP, times.length);
        return times[WARM_UP + rounds / 2];
    }

    private static long usedHeap() {
        System.gc();
        return Runtime.getRuntime().totalMemory() - Runtime.getRuntime().freeMemory();
    }
}
