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

#[test]
fn a_steady_sender_allocates_no_chunks_and_nothing_for_a_callback_or_a_tag() {
    const RECORDS: usize = 20_000;
    let _alone = crate::alone();
    let (_cluster, producer) = start(|config| config);
    let listening = producer.with_listener(|_, _| {});
    let record = Record::new("t").partition(0).value(&[0; 100]);
    let ways: [&dyn Fn(usize); 3] = [
        &|_| drop(producer.send(record).unwrap()),
        &|number| producer.send(record).unwrap().on_done(move |_| _ = std::hint::black_box(number)),
        &|number| drop(listening.send(record.tag(number as u64)).unwrap()),
    ];
    for (position, send) in ways.into_iter().enumerate() {
        // Each round ends with a flush, so the pool has all that the next needs.
        let round = |_| {
            (0..RECORDS / 20).for_each(send);
            producer.flush(PATIENCE).unwrap();
        };
        (0..3).for_each(round);
        let ((), counts) = count(|| (0..20).for_each(round));
        assert!(counts.allocations < RECORDS / 10, "{position}: {counts:?}");
        // What this thread allocates, the I/O thread frees.
        assert!(position > 0 || counts.peak_bytes < 20 * RECORDS as isize, "{counts:?}");
    }
    producer.close(PATIENCE).unwrap();
}

#[cfg(target_os = "linux")]
#[test]
fn workers_start_with_the_first_large_batch_and_end_with_the_producer() {
    use crate::support::fake_broker::eventually;

    let _alone = crate::alone();
    let workers = || crate::threads::threads_named("kmeta-compress");
    let (_cluster, producer) = start(|config| config.compression_type(kmeta::Compression::Gzip));
    for (bytes, expected) in [(100, 0), (100_000, 1)] {
        producer.send(Record::new("t").value(&vec![0; bytes])).unwrap();
        producer.flush(PATIENCE).unwrap();
        assert_eq!(workers(), expected);
    }
    producer.close(PATIENCE).unwrap();
    eventually("the worker ends", || workers() == 0);
}
