//! Which partition a record goes to.

use kmeta::embedded::{Api, Fault};
use kmeta::{Cluster, ErrorKind, Partitioner, Producer, Record, Topic, murmur2};

use crate::rig::*;

fn partition_of(producer: &Producer, record: Record<'_>) -> i32 {
    fate(producer.send(record).unwrap()).unwrap().partition()
}

#[test]
fn a_key_is_hashed_as_in_java_unless_another_hash_or_a_partition_is_chosen() {
    let rig = Rig::new(1, 7);
    let (java, crc) = (rig.producer(rig.config()), rig.producer(rig.config().partitioner("consistent")));
    let t = Record::new("t");
    assert_eq!(partition_of(&java, t.key("kafka")), 0x5067_cf64 % 7);
    assert_eq!(partition_of(&java, t.key("")), 0x106e_08d9 % 7);
    assert_eq!(partition_of(&crc, t.key("kafka")), 0x5bbc_7517 % 7);
    (0..7).for_each(|number| assert_eq!(partition_of(&java, t.key("kafka").partition(number)), number));
}

#[test]
fn a_keyed_record_waits_for_its_leader_while_keyless_ones_go_elsewhere() {
    let rig = Rig::of(builder(2).topic("t", 2, 1));
    let home = (murmur2(b"k") % 2) as i32;
    let leader = rig.leader_id("t", home).unwrap().unwrap();
    rig.kill_broker(leader).unwrap();
    let producer = rig.producer(rig.config().batch_size(0));
    let keyed = producer.send(Record::new("t").key("k")).unwrap();
    (0..20).for_each(|_| assert_eq!(partition_of(&producer, Record::new("t")), 1 - home));
    rig.restart_broker(leader).unwrap();
    assert_eq!(fate(keyed).unwrap().partition(), home);
}

#[test]
fn keyless_records_stay_for_a_batch_and_reach_every_partition() {
    for ignores_keys in [false, true] {
        let rig = Rig::new(1, 4);
        let config = lingering(rig.config()).batch_size(1000).partitioner_ignore_keys(ignores_keys);
        // Records that wait for their topic are placed by the I/O thread, which has a choice of its own.
        let producer = rig.warm(config.partitioner_adaptive_partitioning_enable(false));
        let record = Record::new("t").value(&[0; 100]);
        let record = if ignores_keys { record.key("k") } else { record };
        let deliveries = Vec::from_iter((0..1600).map(|_| producer.send(record).unwrap()));
        producer.flush(PATIENCE).unwrap();
        let partitions =
            Vec::from_iter(deliveries.into_iter().map(|delivery| fate(delivery).unwrap().partition()));
        assert!(partitions.chunk_by(|a, b| a == b).rev().skip(1).all(|run| run.len() >= 7), "{partitions:?}");
        assert!((0..4).all(|partition| partitions.contains(&partition)));
    }
}

#[test]
fn keyless_records_avoid_a_slow_broker() {
    let rig = Rig::new(2, 2);
    let producer = rig.warm(rig.config().batch_size(0));
    rig.inject(Fault::delay_request(Api::Produce, HOUR).broker(1));
    send_all(&producer, 0, 1..1000);
    assert_eq!(offset(send(&producer, 1, 0)), 0);
    let deliveries = Vec::from_iter((0..100).map(|_| producer.send(Record::new("t")).unwrap()));
    rig.clear_faults();
    let to_slow =
        deliveries.into_iter().map(fate).filter(|fate| fate.as_ref().unwrap().partition() == 0).count();
    assert!(to_slow < 10, "{to_slow}");
}

/// Takes the value's first byte, and panics without one.
struct ByValue;

impl Partitioner for ByValue {
    fn partition(&mut self, _: &Topic, _: Option<&[u8]>, value: Option<&[u8]>, _: &Cluster) -> i32 {
        value.expect("a partitioner's own panic")[0].into()
    }
}

#[test]
fn a_custom_partitioner_stands_in_for_a_java_class() {
    let rig = Rig::new(1, 3);
    let config = rig.config().set("partitioner.class", "com.example.ByValue").unwrap();
    let producer = rig.adopt(Producer::connect_with_partitioner(config, || ByValue).unwrap());
    assert_eq!(partition_of(&producer, Record::new("t").value(&[2])), 2);
}

#[test]
fn a_custom_partitioner_comes_before_the_key_and_its_mistakes_fail_only_their_records() {
    let rig = Rig::new(1, 3);
    rig.inject(Fault::delay_request(Api::Metadata, HOUR));
    let producer = rig.adopt(Producer::connect_with_partitioner(rig.config(), || ByValue).unwrap());
    let t = Record::new("t").key("k");
    let [beyond, panics, fine] =
        [t.value(&[3]), t, t.value(&[2])].map(|record| producer.send(record).unwrap());
    rig.clear_faults();
    assert_eq!([beyond, panics].map(failure), [(ErrorKind::InvalidInput, None); 2]);
    assert_eq!(fate(fine).unwrap().partition(), 2);

    assert_eq!(producer.send(t.value(&[3])).unwrap_err().kind(), ErrorKind::InvalidInput);
    assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| producer.send(t))).is_err());
    assert_eq!([0, 1, 2].map(|byte| partition_of(&producer, t.value(&[byte]))), [0, 1, 2]);
    assert_eq!(partition_of(&producer, t.value(&[2]).partition(1)), 1);
}

#[test]
fn each_thread_sticks_to_a_partition_of_its_own_choice() {
    let rig = Rig::new(1, 8);
    let (producer, all_alive) = (rig.warm(rig.config()), std::sync::Barrier::new(16));
    let choose = || {
        let choices = [(); 2].map(|()| producer.send(Record::new("t")).unwrap());
        all_alive.wait();
        choices.map(|delivery| fate(delivery).unwrap().partition())
    };
    let choices = std::thread::scope(|scope| {
        [(); 16].map(|()| scope.spawn(choose)).map(|thread| thread.join().unwrap())
    });
    assert!(choices.iter().all(|[first, second]| first == second), "{choices:?}");
    assert!(choices.iter().any(|choice| *choice != choices[0]), "{choices:?}");
}

#[test]
fn a_partitioner_that_sends_to_its_own_producer_is_refused_on_every_thread() {
    let (rig, (tell, told)) = (Rig::new(1, 1), std::sync::mpsc::channel());
    rig.inject(Fault::delay_request(Api::Metadata, HOUR));
    let producer = rig.meddling(rig.config(), move |own| {
        tell.send(own.send(Record::new("t").partition(0)).err().map(|error| error.kind())).unwrap();
    });
    // The I/O thread places the first, and this thread the second.
    let waited = producer.send(Record::new("t")).unwrap();
    rig.clear_faults();
    assert_eq!(offset(waited), 0);
    assert_eq!(offset(producer.send(Record::new("t")).unwrap()), 1);
    assert_eq!(Vec::from_iter(told.try_iter()), [Some(ErrorKind::InvalidInput); 2]);
}
