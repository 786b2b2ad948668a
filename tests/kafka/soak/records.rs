//! Numbered records on their way: sent, shared by a group, copied in transactions, and read again.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use kmeta::{
    Compression, Config, ConsumedRecord, Consumer, Delivery, GroupProtocol, IsolationLevel, OffsetReset,
    Producer, Record, TransactionError, TransactionalProducer,
};

use super::stay::Stay;
use crate::support::fake_broker::PATIENCE;
use crate::support::sim::ms;

pub const RECORDS_PER_SECOND: u64 = 1000;
const KEYS: u64 = 1000;

/// Counts each record once, and fails on a gap in any key's.
pub struct Ledger {
    /// The next number of each key.
    due: Vec<AtomicU64>,
    count: AtomicU64,
    repeats: AtomicU64,
}

impl Default for Ledger {
    fn default() -> Self {
        Self { due: (0..KEYS).map(AtomicU64::new).collect(), count: 0.into(), repeats: 0.into() }
    }
}

impl Ledger {
    fn enter(&self, record: &ConsumedRecord) {
        let number: u64 = str::from_utf8(record.value().unwrap()).unwrap().parse().unwrap();
        match self.due[(number % KEYS) as usize].compare_exchange(number, number + KEYS, SeqCst, SeqCst) {
            Ok(_) => self.count.fetch_add(1, SeqCst),
            Err(due) if number < due => self.repeats.fetch_add(1, SeqCst),
            Err(due) => panic!("record {due} is lost, or comes after {number}"),
        };
    }

    pub fn count(&self) -> u64 {
        self.count.load(SeqCst)
    }

    pub fn repeats(&self) -> u64 {
        self.repeats.load(SeqCst)
    }
}

/// Sends at a steady pace, and returns how many. Each must be delivered.
pub fn produce(config: &Config, topic: &str, stop: &AtomicBool) -> u64 {
    let producer = Producer::connect(config.clone().compression_type(Compression::Zstd)).unwrap();
    let (pending, deliveries) = mpsc::channel::<Delivery>();
    let checker = thread::spawn(|| deliveries.into_iter().for_each(|delivery| _ = delivery.wait().unwrap()));
    let started = Instant::now();
    let mut sent = 0;
    while !stop.load(SeqCst) {
        while sent < started.elapsed().as_millis() as u64 * RECORDS_PER_SECOND / 1000 {
            let key = (sent % KEYS).to_string();
            let value = format!("{sent:0100}");
            pending.send(producer.send(Record::new(topic).key(&key).value(&value)).unwrap()).unwrap();
            sent += 1;
        }
        thread::sleep(ms(50));
    }
    drop(pending);
    checker.join().unwrap();
    println!("producer: {:?}", producer.stats());
    assert!(producer.stats().retries() > 0, "no kill hit a batch");
    sent
}

/// One member after another.
pub fn share_cooperatively(config: &Config, topic: &str, stay: Stay<'_>, ledger: &Ledger, stop: &AtomicBool) {
    let config = config.clone().group_id(topic).partition_assignment_strategy("cooperative-sticky");
    stay.repeat(stop, |goes_on| {
        let mut consumer =
            Consumer::connect(config.clone().auto_offset_reset(OffsetReset::Earliest)).unwrap();
        consumer.subscribe([topic]).unwrap();
        while goes_on() {
            for record in consumer.poll_batch(ms(100)).unwrap() {
                ledger.enter(&record);
            }
        }
        // A commit that a kill has made fail only means that records come again.
        if let Err(error) = consumer.close(PATIENCE) {
            println!("a member left with: {error}");
        }
    });
}

/// One worker of this name after another, in a KIP-848 group.
pub fn copy(config: &Config, name: &str, [input, output]: [&str; 2], stay: Stay<'_>, stop: &AtomicBool) {
    let config = config
        .clone()
        .group_id(output)
        .group_protocol(GroupProtocol::Consumer)
        .auto_offset_reset(OffsetReset::Earliest)
        .enable_auto_commit(false)
        .transactional_id(format!("{output}-{name}"))
        .compression_type(Compression::Lz4);
    stay.repeat(stop, |goes_on| {
        let mut producer = TransactionalProducer::connect(config.clone()).unwrap();
        let mut consumer = Consumer::connect(config.clone()).unwrap();
        producer.init(2 * PATIENCE).unwrap();
        consumer.subscribe([input]).unwrap();
        while goes_on() {
            match copy_some(&mut consumer, &mut producer, output) {
                Ok(()) => {}
                Err(TransactionError::Fatal(error)) => panic!("{name}: {error}"),
                Err(_) => consumer.rewind(),
            }
        }
        producer.close(PATIENCE).unwrap();
        consumer.close(PATIENCE).unwrap();
    });
}

fn copy_some(
    consumer: &mut Consumer,
    producer: &mut TransactionalProducer,
    output: &str,
) -> Result<(), TransactionError> {
    let transaction = producer.begin(PATIENCE)?;
    let begun = Instant::now();
    while begun.elapsed() < ms(300) {
        for record in consumer.poll_batch(ms(100)).unwrap() {
            transaction.send(record.forward_to(output))?;
        }
    }
    transaction.send_offsets(consumer.offsets_for_transaction().unwrap())?;
    transaction.commit().wait(Duration::MAX)
}

pub fn read_committed(config: &Config, topic: &str, ledger: &Ledger, stop: &AtomicBool) {
    let mut consumer = Consumer::connect(
        config
            .clone()
            .isolation_level(IsolationLevel::ReadCommitted)
            .auto_offset_reset(OffsetReset::Earliest),
    )
    .unwrap();
    consumer.assign((0..12).map(|partition| (topic, partition))).unwrap();
    while !stop.load(SeqCst) {
        for record in consumer.poll_batch(ms(100)).unwrap() {
            ledger.enter(&record);
        }
    }
}
