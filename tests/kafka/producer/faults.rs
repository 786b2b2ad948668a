//! Nothing is lost, doubled or reordered while brokers go and come back.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::thread;

use kafka_protocol::messages::{ApiKey, ProduceResponse};
use kmeta::{Config, Delivered, NodeId, Producer, Query, Record};

use super::{connect, create, delete, read_with_java, read_with_kcat};
use crate::cluster::{Kafka, fresh_name};
use crate::requests::assigned;
use crate::support::count;
use crate::support::fake_broker::{PATIENCE, eventually};
use crate::support::process::kafka_script;
use crate::support::proxy::{Reaction, scripted};
use crate::support::sim::ms;

/// One for each way of sending.
const THREADS: usize = 4;
const KEYS_PER_THREAD: usize = 1000;
/// In this order, each broker leads some partitions when its turn comes.
const FAULTS: [(&str, i32); 4] = [("kill", 1), ("shut-down", 2), ("shut-down", 3), ("shut-down", 1)];

struct Load<'a> {
    producer: Producer,
    topic: &'a str,
    /// How many records each thread sends around each fault.
    share: usize,
    accepted: AtomicUsize,
    /// By thread and number, where each record was said to be written.
    places: Arc<[Mutex<Vec<Option<Place>>>; THREADS]>,
}

type Place = (i32, Option<i64>);

/// Gives what notes the places of some records, once those have ended.
type Later = Box<dyn FnOnce()>;

impl Load<'_> {
    /// Notes that a record of this thread is delivered, which must happen once.
    fn noter(&self, thread: usize) -> impl Fn(usize, &Delivered) + Clone + Send + use<> {
        let places = self.places.clone();
        move |number, it| {
            assert_eq!(places[thread].lock().unwrap()[number].replace((it.partition(), it.offset())), None)
        }
    }

    fn send_some(&self, thread: usize, listening: &Producer, numbers: Range<usize>) -> Later {
        let fields = |number| (format!("{thread}-{}", number % KEYS_PER_THREAD), format!("{number:030}"));
        let fields = Vec::from_iter(numbers.clone().map(fields));
        let records = fields.iter().map(|(key, value)| Record::new(self.topic).key(key).value(value));
        let numbered = numbers.clone().zip(records.clone());
        let note = self.noter(thread);
        match thread {
            0 => {
                let deliveries = Vec::from_iter(records.map(|record| self.producer.send(record).unwrap()));
                return Box::new(move || {
                    numbers.zip(deliveries).for_each(|(number, it)| note(number, &it.wait().unwrap()))
                });
            }
            1 => {
                let all = self.producer.send_many(records);
                return Box::new(move || {
                    numbers.zip(0..).for_each(|(number, row)| note(number, &all.fate(row).unwrap().unwrap()))
                });
            }
            2 => {
                for (number, record) in numbered {
                    let note = note.clone();
                    let delivery = futures_lite::future::block_on(self.producer.send_async(record)).unwrap();
                    delivery.on_done(move |fate| note(number, &fate.unwrap()));
                }
            }
            _ => {
                numbered.for_each(|(number, record)| drop(listening.send(record.tag(number as u64)).unwrap()))
            }
        }
        Box::new(|| ())
    }

    /// Counts up in the values. The pace falls with what is left of a share, so that it outlasts a slow fault.
    fn send(&self, thread: usize, fault_is_over: Receiver<()>) {
        let note = self.noter(thread);
        let listening = self.producer.with_listener(move |number, fate| note(number as usize, fate.unwrap()));
        let mut later = Vec::new();
        let mut sent = 0;
        for end in (1..=FAULTS.len()).map(|faults| faults * self.share) {
            let mut is_over = false;
            while !is_over {
                is_over = fault_is_over.recv_timeout(ms(10)) != Err(RecvTimeoutError::Timeout);
                let count = if is_over { end - sent } else { (end - sent).div_ceil(1000) };
                later.push(self.send_some(thread, &listening, sent..sent + count));
                self.accepted.fetch_add(count, SeqCst);
                sent += count;
            }
        }
        self.producer.flush(2 * PATIENCE).unwrap();
        later.into_iter().for_each(|note| note());
    }

    fn suffer(&self, kafka: &Kafka, fault: &str, broker: i32) {
        let view = kafka.client().query(Query::default().topics([self.topic]), PATIENCE).unwrap();
        assert_ne!(view.cluster().partitions_on(NodeId::new(broker)).count(), 0, "{broker} leads nothing");
        let retries_before = self.producer.stats().retries();
        if fault == "kill" {
            // Otherwise it might die in a moment when it owes no answer.
            kafka_script(&["freeze", &broker.to_string()], "");
            let enough = self.accepted.load(SeqCst) + self.share / 25;
            eventually("records are sent to the frozen broker", || self.accepted.load(SeqCst) > enough);
        }
        kafka_script(&[fault, &broker.to_string()], "");
        kafka.revive();
        let stats = self.producer.stats();
        println!("{fault} {broker}: {stats:?}");
        assert!(stats.retries() > retries_before, "{fault} {broker} hit no batch");
    }
}

#[test]
#[ignore = "needs real Kafka: scripts/kafka/cluster start"]
fn keyed_records_survive_a_leaders_death_and_a_rolling_restart() {
    let (kafka, topic, total) = (Kafka::take(), fresh_name("faults"), count(200_000, 4_000_000) as usize);
    create(&kafka, &topic, 12, &[("min.insync.replicas", "2")]);
    let share = total / THREADS / FAULTS.len();
    let places = Arc::new([(); THREADS].map(|()| Mutex::new(vec![None; total / THREADS])));
    let load =
        &Load { producer: connect(&kafka, ""), topic: &topic, share, accepted: AtomicUsize::new(0), places };
    thread::scope(|scope| {
        let start = |thread| {
            let (signal, fault_is_over) = mpsc::channel();
            scope.spawn(move || load.send(thread, fault_is_over));
            signal
        };
        let signals = Vec::from_iter((0..THREADS).map(start));
        for (done, (fault, broker)) in FAULTS.into_iter().enumerate() {
            let flowing = (done * share * THREADS + share / 25) as u64;
            eventually("this fault's records flow", || load.producer.stats().delivered() > flowing);
            load.suffer(&kafka, fault, broker);
            signals.iter().for_each(|signal| signal.send(()).unwrap());
        }
    });
    load.producer.close(PATIENCE).unwrap();
    assert_eq!(load.producer.stats().delivered(), total as u64);
    let places = load.places.each_ref().map(|places| places.lock().unwrap());

    let (read, mut seen) = (read_with_java(&kafka, &topic), [[0; KEYS_PER_THREAD]; THREADS]);
    for line in read.lines() {
        let fields: Vec<_> = line.split(['\t', ':', '-']).collect();
        let [chosen, partition, offset, _, _, thread, key, _, number, ""] = fields[..] else {
            panic!("{line}")
        };
        let [thread, key, number] = [thread, key, number].map(|field| field.parse::<usize>().unwrap());
        assert_eq!(
            number,
            seen[thread][key] * KEYS_PER_THREAD + key,
            "lost, doubled or out of order: {line}"
        );
        seen[thread][key] += 1;
        assert_eq!(partition, chosen, "not where Java would put it: {line}");
        let stored_at = (partition.parse().unwrap(), Some(offset.parse().unwrap()));
        assert_eq!(places[thread][number], Some(stored_at), "not where its delivery said: {line}");
    }
    assert_eq!(seen, [[total / THREADS / KEYS_PER_THREAD; KEYS_PER_THREAD]; THREADS]);
    delete(&kafka, &topic);
}

#[test]
#[ignore = "needs real Kafka: scripts/kafka/cluster start"]
fn batches_whose_replies_are_lost_before_a_restart_are_written_once() {
    let (kafka, topic) = (Kafka::take(), fresh_name("forgotten"));
    assert_eq!(kafka.brokers().create(&[assigned(&topic, &[&[1]], &[])], false)[0].0, 0);
    let codes = Arc::<Mutex<Vec<i16>>>::default();
    let (answered, (stopped, has_stopped)) = (codes.clone(), mpsc::channel());
    let has_stopped = Mutex::new(has_stopped);
    let config = scripted(Config::new(&kafka.bootstrap).batch_size(0), move |exchange| {
        if exchange.api != ApiKey::Produce {
            return exchange.forward();
        }
        let reaction = exchange.edit(|response: &mut ProduceResponse| {
            answered.lock().unwrap().push(response.responses[0].partition_responses[0].error_code);
        });
        let count = answered.lock().unwrap().len();
        match count {
            2..=4 => Reaction::StaySilent,
            5 => {
                has_stopped.lock().unwrap().recv().unwrap();
                Reaction::HangUp
            }
            _ => reaction,
        }
    });
    let producer =
        Producer::connect(config.request_timeout(PATIENCE).delivery_timeout(4 * PATIENCE)).unwrap();
    let send = |number: u8| producer.send(Record::new(&topic).value(&number.to_string())).unwrap();
    send(0).wait().unwrap();
    let deliveries = Vec::from_iter((1..=4).map(send));
    eventually("Kafka has written them", || *codes.lock().unwrap() == [0; 5]);
    kafka_script(&["shut-down", "1"], "");
    stopped.send(()).unwrap();
    kafka.revive();

    let delivered = Vec::from_iter(deliveries.into_iter().map(|delivery| delivery.wait().unwrap()));
    assert_eq!(send(5).wait().unwrap().offset(), Some(5));
    assert_eq!(read_with_kcat(&kafka, &topic, "%s "), "0 1 2 3 4 5 ");
    assert!(delivered.iter().all(|delivered| !delivered.may_be_duplicate()));
    assert!(codes.lock().unwrap().contains(&45), "Kafka forgot nothing: {codes:?}");
    delete(&kafka, &topic);
}
