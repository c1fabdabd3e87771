import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.time.LocalDate;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.processor.api.Processor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.Stores;

/** Kafka Streams' side of windows.py. Arguments: BOOTSTRAP NAME FEATURES INPUT_TOPIC STATE_FOLDER. */
public class Windows implements Processor<byte[], byte[], byte[], byte[]> {
    private static final long[] WINDOWS_S = {3600, 86_400, 7 * 86_400};
    private static final int STATE_BYTES = 24, TOTALS_BYTES = 16; // for each window
    private static final JsonFactory JSON = new JsonFactory();

    private ProcessorContext<byte[], byte[]> context;
    private KeyValueStore<String, byte[]> cards, terminals;

    public static void main(String[] arguments) {
        Properties settings = new Properties();
        settings.put("bootstrap.servers", arguments[0]);
        settings.put("application.id", arguments[1]);
        settings.put("state.dir", arguments[4]);
        settings.put("processing.guarantee", "exactly_once_v2");
        settings.put("commit.interval.ms", 1000);
        settings.put("statestore.cache.max.bytes", 256 << 20); // an entity is logged once a commit
        settings.put("consumer.max.poll.records", 10_000);
        settings.put("producer.batch.size", 512 << 10);
        settings.put("producer.compression.type", "lz4");
        settings.put("default.key.serde", Serdes.ByteArraySerde.class);
        settings.put("default.value.serde", Serdes.ByteArraySerde.class);
        Topology topology = new Topology()
            .addSource("payments", arguments[3])
            .addProcessor("windows", Windows::new, "payments")
            .addSink("totals", arguments[1] + ".alerts", "windows");
        for (String name : new String[] {"cards", "terminals"}) {
            var store = Stores.keyValueStoreBuilder(
                Stores.inMemoryKeyValueStore(name), Serdes.String(), Serdes.ByteArray());
            topology.addStateStore(store.withCachingEnabled(), "windows");
        }
        new KafkaStreams(topology, settings).start();
    }

    @Override
    public void init(ProcessorContext<byte[], byte[]> context) {
        this.context = context;
        cards = context.getStateStore("cards");
        terminals = context.getStateStore("terminals");
    }

    @Override
    public void process(Record<byte[], byte[]> record) {
        String time = null, card = null, terminal = null;
        double amount = 0;
        try (JsonParser parser = JSON.createParser(record.value())) {
            parser.nextToken();
            while (parser.nextToken() == JsonToken.FIELD_NAME) {
                String name = parser.currentName();
                parser.nextToken();
                switch (name) {
                    case "time" -> time = parser.getText();
                    case "card" -> card = parser.getText();
                    case "terminal" -> terminal = parser.getText();
                    case "amount" -> amount = parser.getDoubleValue();
                    default -> parser.skipChildren();
                }
            }
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
        long timeS = seconds(time);
        ByteBuffer totals = ByteBuffer.allocate(2 * WINDOWS_S.length * TOTALS_BYTES);
        add(cards, card, timeS, amount, totals);
        add(terminals, terminal, timeS, amount, totals);
        context.forward(record.withValue(totals.array()));
    }

    private static void add(
            KeyValueStore<String, byte[]> store, String entity, long timeS, double amount, ByteBuffer totals) {
        byte[] stored = store.get(entity);
        ByteBuffer before = stored == null ? null : ByteBuffer.wrap(stored);
        ByteBuffer after = ByteBuffer.allocate(WINDOWS_S.length * STATE_BYTES);
        for (long lengthS : WINDOWS_S) {
            int at = after.position();
            long window = timeS / lengthS;
            boolean isOpen = before != null && before.getLong(at) == window;
            long count = 1 + (isOpen ? before.getLong(at + 8) : 0);
            double sum = amount + (isOpen ? before.getDouble(at + 16) : 0);
            after.putLong(window).putLong(count).putDouble(sum);
            totals.putLong(count).putDouble(sum);
        }
        store.put(entity, after.array());
    }

    /** Of a time such as 2025-01-31T09:30:00.000Z, without the cost of a general parser. */
    private static long seconds(String time) {
        long day = LocalDate.of(digits(time, 0, 4), digits(time, 5, 7), digits(time, 8, 10)).toEpochDay();
        return ((day * 24 + digits(time, 11, 13)) * 60 + digits(time, 14, 16)) * 60 + digits(time, 17, 19);
    }

    private static int digits(String text, int start, int stop) {
        return Integer.parseInt(text, start, stop, 10);
    }
}
