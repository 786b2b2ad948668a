//! What a send allocates.

use std::time::Duration;

use kmeta::embedded::{Api, EmbeddedCluster, Fault};
use kmeta::{Config, Header, Producer, Record};

use crate::support::counting::count;
use crate::support::fake_broker::PATIENCE;

const HOUR: Duration = Duration::from_secs(3600);

fn start(change: impl FnOnce(Config) -> Config) -> (EmbeddedCluster, Producer) {
    let cluster = EmbeddedCluster::builder().brokers(1).topic("t", 4, 1).start().unwrap();
    let config = Config::new(cluster.bootstrap_servers()).linger(HOUR).delivery_timeout(2 * HOUR);
    let producer = Producer::connect(change(config)).unwrap();
    producer.partitions_for("t").unwrap();
    (cluster, producer)
}

#[test]
fn a_send_allocates_for_each_batch_and_not_for_each_record() {
    let _alone = crate::alone();
    let (_cluster, producer) = start(|config| config);
    let headers = [Header::new("h", "v")];
    let record = Record::new("t").value(&[0; 20]).headers(&headers);
    for is_keyed in [true, false] {
        let ((), counts) = count(|| {
            for key in (0..50_000_u32).map(u32::to_be_bytes) {
                producer.send(if is_keyed { record.key(&key) } else { record }).unwrap();
            }
        });
        // About 450 fit in a batch.
        assert!(counts.allocations < 1000, "{counts:?}");
    }
    producer.close(PATIENCE).unwrap();
}

#[test]
fn a_sender_allocates_no_more_than_buffer_memory() {
    const MEMORY: usize = 1 << 20;
    let _alone = crate::alone();
    for (topic, batch_size, bytes) in
        [("t", 16_384, 100), ("t", 0, 1), ("t", MEMORY, 5000), ("nope", 16_384, 100)]
    {
        let (cluster, producer) = start(|config| {
            config.buffer_memory(MEMORY).batch_size(batch_size).allow_auto_create_topics(false)
        });
        cluster.inject(Fault::delay_request(Api::Produce, HOUR));
        let value = vec![0; bytes];
        let ((), counts) = count(|| while producer.try_send(Record::new(topic).value(&value)).is_ok() {});
        // The thread's own state isn't counted against the buffer.
        let allowed = MEMORY / 2..MEMORY + 16_384;
        assert!(allowed.contains(&(counts.peak_bytes as usize)), "{topic} {batch_size}: {counts:?}");
        producer.close(Duration::ZERO).unwrap_err();
    }
}
