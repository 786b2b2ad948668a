//! The transactional producer on threads and sockets. The simulation has its protocol's rules.

use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use futures_lite::future::{block_on, poll_once};
use kmeta::TransactionError::{Abort, Fatal, Retry};
use kmeta::embedded::{Api, Fault};
use kmeta::{
    Client, Config, Consumer, ErrorCode, ErrorKind, GroupOffsets, Record, Transaction, TransactionalProducer,
};

use crate::rig::*;

fn connect(config: Config) -> TransactionalProducer {
    TransactionalProducer::connect(config.transactional_id("x")).unwrap()
}

fn committed(rig: &Rig) -> Vec<u32> {
    rig.committed_records("t", 0).unwrap().iter().map(|record| number(record.value().unwrap())).collect()
}

fn open(producer: &mut TransactionalProducer, number: u32) -> Transaction {
    let transaction = producer.begin(PATIENCE).unwrap();
    transaction.send(Record::new("t").value(&number.to_be_bytes())).unwrap();
    transaction.flush(PATIENCE).unwrap();
    transaction
}

#[test]
fn every_way_of_sending_and_every_codec_is_part_of_the_transaction() {
    for (codec, level) in CODECS.into_iter().zip([0, 1, 2, 1, 2]) {
        let rig = Rig::of(builder(3).transaction_version(level).topic("t", 1, 3));
        let client = Client::connect(rig.config()).unwrap();
        let (tell, heard) = mpsc::channel();
        let producer = TransactionalProducer::from_client(
            &client,
            rig.config().compression_type(codec).transactional_id("x"),
        );
        let mut producer =
            producer.unwrap().with_listener(move |tag, fate| tell.send((tag, fate.is_ok())).unwrap());
        let values = Vec::from_iter((0..4000_u32).map(|number| number.to_be_bytes().repeat(25)));
        let records = |part: usize| {
            values[1000 * part..][..1000].iter().map(|value| Record::new("t").value(value).tag(7))
        };
        for is_commit in [false, true] {
            let transaction = producer.begin(PATIENCE).unwrap();
            thread::scope(|scope| {
                scope.spawn(|| records(0).for_each(|record| drop(transaction.send(record).unwrap())));
                scope.spawn(|| {
                    records(1).for_each(|record| drop(block_on(transaction.send_async(record)).unwrap()))
                });
                scope.spawn(|| transaction.send_many(records(2)).unwrap());
                scope.spawn(|| block_on(transaction.send_many_async(records(3))).unwrap());
            });
            assert!(committed(&rig).is_empty());
            if is_commit { transaction.commit() } else { transaction.abort() }.wait(PATIENCE).unwrap();
            let fates = Vec::from_iter(heard.try_iter());
            assert!(fates.len() == 4000 && (!is_commit || fates == [(7, true); 4000]));
        }
        let mut numbers = committed(&rig);
        numbers.sort();
        assert_eq!(numbers, Vec::from_iter(0..4000));
        producer.close(PATIENCE).unwrap();
    }
}

#[test]
fn settings_that_rule_out_transactions_are_refused_by_name() {
    let long = format!("transactional.id={}", "x".repeat(40_000));
    for (settings, words) in [
        ("", "transactional.id"),
        (&*long, "32767"),
        ("transactional.id=x\nenable.idempotence=false", "enable.idempotence"),
        ("transactional.id=x\nacks=1", "acks=all"),
        ("transactional.id=x\nretries=0", "retries"),
        ("transactional.id=x\nmax.in.flight=6", "max.in.flight"),
    ] {
        let error = TransactionalProducer::connect(Config::new("127.0.0.1:1").properties(settings).unwrap())
            .unwrap_err();
        assert!(error.kind() == ErrorKind::InvalidInput && error.to_string().contains(words), "{error}");
    }
    let rig = Rig::new(1, 1);
    let refused = connect(rig.config().transaction_timeout(HOUR)).init(PATIENCE);
    assert!(
        matches!(&refused, Err(Fatal(error)) if error.to_string().contains("transaction.max.timeout.ms")),
        "{refused:?}"
    );
    assert_eq!(Config::default().set("transaction.timeout.ms", "soon").unwrap().warnings().len(), 1);

    let mut consumer = Consumer::connect(rig.config().group_id("g")).unwrap();
    assert!(consumer.offsets_for_transaction().unwrap_err().to_string().contains("enable.auto.commit"));
}

#[test]
fn offsets_that_nobody_stores_do_not_pass_for_a_transactions() {
    let rig = Rig::new(1, 1);
    rig.seed("t", [("key", "value")]).unwrap();
    let config = rig.config().group_id("g").enable_auto_commit(false).enable_auto_offset_store(false);
    let mut consumer = Consumer::connect(config.auto_offset_reset(kmeta::OffsetReset::Earliest)).unwrap();
    consumer.subscribe(["t"]).unwrap();
    let record = consumer.poll(PATIENCE).unwrap().unwrap();
    assert!(consumer.offsets_for_transaction().unwrap_err().to_string().contains("call store_offset"));

    record.store_offset().unwrap();
    let mut producer = connect(rig.config());
    let transaction = producer.begin(PATIENCE).unwrap();
    transaction.send_offsets(consumer.offsets_for_transaction().unwrap()).unwrap();
    block_on(transaction.commit().into_future()).unwrap();
    eventually("the offset is committed", || {
        rig.group_offsets("g").unwrap() == [(("t", 0).into(), 1)].into()
    });
    consumer.unsubscribe().unwrap();
    assert_eq!(consumer.assignment().count(), 0);
}

#[test]
fn a_refused_record_forbids_the_commit_unless_it_only_lacked_room() {
    let rig = Rig::new(1, 1);
    let mut producer = connect(rig.config().buffer_memory(10_000).max_block(Duration::ZERO));
    let refusals: [fn(&Transaction) -> bool; 4] = [
        |it| matches!(it.send(Record::new("t").value(&[0; 20_000])), Err(Abort(_))),
        |it| matches!(it.send_many([Record::new("t").partition(-1)]), Err(Abort(_))),
        |it| matches!(it.send_offsets(GroupOffsets::new("")), Err(Abort(_))),
        |it| matches!(it.send_offsets(GroupOffsets::new("g").offset(("t", 0), -1)), Err(Abort(_))),
    ];
    for is_refused in refusals {
        let transaction = open(&mut producer, 99);
        assert!(is_refused(&transaction));
        assert!(
            matches!(transaction.commit().wait(PATIENCE), Err(Abort(error)) if error.kind() == ErrorKind::InvalidInput)
        );
    }
    let transaction = open(&mut producer, 0);
    assert!(
        matches!(producer.begin(PATIENCE), Err(Retry(error)) if error.to_string().contains("still open"))
    );
    rig.stall();
    let [first, second] =
        [1, 2].map(|number| transaction.try_send(Record::new("t").value(&noise(number, 6000))));
    assert!(first.is_ok() && matches!(second, Err(Retry(error)) if error.kind() == ErrorKind::BufferFull));
    assert!(matches!(transaction.flush(ms(1)), Err(Retry(_))));
    rig.clear_faults();
    transaction.commit().wait(PATIENCE).unwrap();
    assert_eq!(committed(&rig), [0, 1]);
}

#[test]
fn a_call_of_many_that_is_dropped_halfway_forbids_the_commit() {
    let rig = Rig::new(1, 1);
    let mut producer = connect(rig.config().buffer_memory(10_000));
    let transaction = open(&mut producer, 99);
    rig.stall();
    let value = noise(0, 6000);
    assert!(block_on(poll_once(transaction.send_many_async([Record::new("t").value(&value); 2]))).is_none());
    rig.clear_faults();
    assert!(matches!(transaction.commit().wait(PATIENCE), Err(Abort(_))));
}

#[test]
fn closing_aborts_what_is_open_and_lets_a_commit_finish() {
    let rig = Rig::new(1, 1);
    let mut producer = connect(rig.config());
    let transaction = open(&mut producer, 99);
    producer.close(PATIENCE).unwrap();
    assert!(
        matches!(transaction.send(Record::new("t")), Err(Fatal(error)) if error.kind() == ErrorKind::Closed)
    );
    assert!(matches!(transaction.commit().wait(PATIENCE), Err(Fatal(_))));
    assert!(matches!(producer.begin(PATIENCE), Err(Fatal(_))) && producer.close(PATIENCE).is_ok());
    assert!(rig.expire_transaction("x").is_err(), "it was left open");

    let mut producer = connect(rig.config());
    rig.inject(Fault::delay_request(Api::EndTxn, ms(100)).times(1));
    drop(open(&mut producer, 0).commit());
    block_on(producer.close_async(PATIENCE)).unwrap();
    assert_eq!(committed(&rig), [0]);

    let mut producer = connect(rig.config());
    rig.inject(Fault::delay_request(Api::EndTxn, HOUR));
    drop(open(&mut producer, 1).commit());
    assert_eq!(producer.close(ms(50)).unwrap_err().kind(), ErrorKind::Closed);
}

#[test]
fn a_broker_too_old_to_raise_an_epoch_or_to_check_a_member_ends_the_producer() {
    let rig = Rig::of(builder(1).transaction_version(0).topic("t", 1, 1));
    rig.cap_version(Api::InitProducerId, 2);
    rig.cap_version(Api::TxnOffsetCommit, 2);
    let mut producer = connect(rig.config());
    rig.inject(Fault::drop_reply(Api::EndTxn).times(1));
    open(&mut producer, 0).commit().wait(PATIENCE).unwrap();
    let transaction = open(&mut producer, 99);
    rig.refuse(ErrorCode::INVALID_RECORD, 1);
    transaction.send(Record::new("t")).unwrap();
    assert!(matches!(transaction.commit().wait(PATIENCE), Err(Abort(_))));
    assert!(
        matches!(producer.begin(PATIENCE), Err(Fatal(error)) if error.kind() == ErrorKind::UnsupportedVersion)
    );

    let config =
        rig.config().group_id("g").enable_auto_commit(false).auto_offset_reset(kmeta::OffsetReset::Earliest);
    let mut consumer = Consumer::connect(config).unwrap();
    consumer.subscribe(["t"]).unwrap();
    consumer.poll(PATIENCE).unwrap().unwrap();
    let transaction = connect(rig.config()).begin(PATIENCE).unwrap();
    transaction.send_offsets(consumer.offsets_for_transaction().unwrap()).unwrap();
    assert!(
        matches!(transaction.commit().wait(PATIENCE), Err(Fatal(error)) if error.kind() == ErrorKind::UnsupportedVersion)
    );
}
