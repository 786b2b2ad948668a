//! What the producer says of records that fail, of topics that are missing, and of waits in callbacks.

use std::sync::mpsc;

use kmeta::embedded::Api;
use kmeta::{ErrorCode, ErrorKind, Record};

use crate::rig::*;
use crate::warnings::Warnings;

fn compacted() -> Rig {
    let rig = Rig::new(1, 1);
    rig.set_topic_config("t", "cleanup.policy", "compact").unwrap();
    rig
}

#[test]
fn only_the_records_that_a_broker_names_fail_and_the_rest_of_their_batch_is_written() {
    let cases: [&[u32]; 5] = [&[19], &[0], &[29], &[0, 1, 7, 9, 28, 29], &Vec::from_iter(0..30)];
    for (keyless, codec) in cases.into_iter().zip(CODECS) {
        for is_idempotent in [true, false] {
            let rig = compacted();
            let config = rig.config().compression_type(codec).enable_idempotence(is_idempotent).retries(1);
            let producer = rig.producer(lingering(config));
            let send = |number: u32| {
                let value = [number.to_be_bytes(); 10].concat();
                let record = Record::new("t").value(&value);
                producer.send(if keyless.contains(&number) { record } else { record.key("k") }).unwrap()
            };
            let deliveries = Vec::from_iter((0..30).map(send));
            producer.flush(PATIENCE).unwrap_err();
            let mut next_offset = 0..;
            for (number, fate) in (0..).zip(deliveries.into_iter().map(fate)) {
                if keyless.contains(&number) {
                    let error = fate.unwrap_err();
                    assert_eq!(error.code(), Some(ErrorCode::INVALID_RECORD));
                    assert!(error.to_string().contains("without a key"), "{error}");
                } else {
                    let delivered = fate.unwrap();
                    assert_eq!(
                        (delivered.offset(), delivered.may_be_duplicate()),
                        (next_offset.next(), false)
                    );
                }
            }
            rig.assert_log(0, (0..30).filter(|number| !keyless.contains(number)));
            assert_eq!(
                (producer.stats().failed(), producer.stats().buffered_bytes()),
                (keyless.len() as u64, 0)
            );
        }
    }
}

#[test]
fn a_broker_that_names_no_record_is_said_to_refuse_the_batch() {
    let rig = compacted();
    rig.cap_version(Api::Produce, 7);
    let producer = rig.producer(lingering(rig.config()));
    let innocent = producer.send(Record::new("t").key("k")).unwrap();
    producer.send(Record::new("t")).unwrap();
    producer.flush(PATIENCE).unwrap_err();
    let error = fate(innocent).unwrap_err();
    assert!(error.to_string().contains("for this record or another"), "{error}");
}

#[test]
fn a_topic_or_partition_that_stays_missing_is_warned_of_once() {
    let (of_topic, of_partition) = (Warnings::about("\"nowhere\""), Warnings::about("\"narrow\""));
    let rig = Rig::of(builder(1).topic("narrow", 2, 1));
    let producer = rig.producer(rig.config());
    send_to(&producer, "nowhere", 0, 0);
    send_to(&producer, "narrow", 7, 0);
    eventually("both are warned of", || !of_topic.lines().is_empty() && !of_partition.lines().is_empty());
    std::thread::sleep(ms(300));
    let [topic] = &of_topic.lines()[..] else { panic!("{:?}", of_topic.lines()) };
    let [partition] = &of_partition.lines()[..] else { panic!("{:?}", of_partition.lines()) };
    assert!(topic.contains("doesn't exist") && partition.contains("partition 7"), "{topic} {partition}");
}

#[test]
fn a_callback_that_would_wait_for_its_own_metadata_fails_at_once() {
    let rig = Rig::new(1, 1);
    let producer = rig.producer(lingering(rig.config()));
    let other = rig.producer(rig.config());
    let (metadata, (report, outcomes)) = (producer.metadata().clone(), mpsc::channel());
    send(&producer, 0, 0).on_done(move |_| {
        let refused = [
            metadata.refresh(HOUR).map(drop),
            metadata.await_topic("new", HOUR).map(drop),
            metadata.await_partition("t", 9, HOUR).map(drop),
            metadata.await_topics(&["new"], HOUR).remove(0).map(drop),
            metadata.await_update(metadata.version(), HOUR).map(drop),
            metadata.subscribe().next_update(HOUR).map(drop),
        ];
        let served = [metadata.await_topic("t", HOUR).map(drop), other.metadata().refresh(HOUR).map(drop)];
        report.send((refused, served)).unwrap();
    });
    // It only sends the record on its way.
    let _ = producer.flush(ms(0));
    let (refused, served) = outcomes.recv_timeout(PATIENCE).expect("the callback hangs");
    assert_eq!(refused.map(|outcome| outcome.unwrap_err().kind()), [ErrorKind::InvalidInput; 6]);
    assert!(served.iter().all(Result::is_ok), "{served:?}");
}
