//! The transactional producer's rules, one at a time, under both protocols.

mod reading;

use std::time::Duration;

use super::brokers::Health;
use super::groups::GROUP;
use super::world::{Fault, World, at_once, config, numbered};
use super::{TOPIC, ms, secs};
use crate::wire::messages::Api;
use crate::{
    Config, Delivery, Ending, ErrorCode as Code, ErrorKind, GroupOffsets, Transaction, TransactionError,
    TransactionalProducer,
};
use TransactionError::{Abort, Fatal, Retry};

const ID: &str = "x";
const LEVELS: [i16; 2] = [1, 2];

struct Rig {
    world: World,
    producer: TransactionalProducer,
}

fn transactional() -> Config {
    config().transactional_id(ID).request_timeout(secs(2)).transaction_timeout(secs(30))
}

fn send(transaction: &Transaction, partition: i32, number: u32) -> Delivery {
    transaction.try_send(numbered(&number.to_be_bytes()).partition(partition)).unwrap()
}

fn offset(offset: i64) -> GroupOffsets {
    GroupOffsets::new(GROUP).offset((TOPIC, 0), offset)
}

fn class<T>(outcome: &Result<T, TransactionError>) -> (&'static str, Option<Code>) {
    match outcome {
        Ok(_) => ("ok", None),
        Err(Retry(error)) => ("retry", error.code()),
        Err(Abort(error)) => ("abort", error.code()),
        Err(Fatal(error)) => ("fatal", error.code()),
    }
}

impl Rig {
    fn new(level: i16) -> Self {
        let mut world = World::new(0, 3);
        world.brokers.set_transaction_version(level);
        Self { producer: world.transactional(transactional()), world }
    }

    fn try_begin(&mut self) -> Result<Transaction, TransactionError> {
        self.world.block_on(self.producer.begin_async(Duration::MAX))
    }

    fn begin(&mut self) -> Transaction {
        self.try_begin().unwrap()
    }

    fn wait(&mut self, ending: Ending) -> Result<(), TransactionError> {
        self.world.block_on(ending.wait_async(Duration::MAX))
    }

    fn flush(&mut self, transaction: &Transaction) -> Result<(), TransactionError> {
        self.world.block_on(transaction.flush_async(Duration::MAX))
    }

    /// Of one record in partition 0, with the offset after its number.
    fn commit_one(&mut self, number: u32) -> Result<(), TransactionError> {
        let transaction = self.try_begin()?;
        send(&transaction, 0, number);
        transaction.send_offsets(offset(i64::from(number) + 1))?;
        self.wait(transaction.commit())
    }

    /// Once the markers are written, and no transaction is open.
    #[track_caller]
    fn committed(&mut self, partition: usize) -> Vec<u32> {
        self.world.run_for(ms(500));
        assert!(self.world.brokers.partitions.iter().all(|partition| partition.open.is_empty()));
        self.world.brokers.committed_numbers(partition)
    }

    fn strike(&mut self, api: Api, fault: Fault) {
        self.world.faults.push((api, fault));
    }

    /// The requests of transactions since the last call, with their versions.
    fn requests(&mut self) -> Vec<(Api, i16)> {
        let log =
            self.world.log.drain(..).filter(|it| ![Api::Metadata, Api::FindCoordinator].contains(&it.api));
        log.map(|it| (it.api, it.version)).collect()
    }
}

#[test]
fn each_protocol_sends_its_own_requests_in_its_own_versions() {
    let older = [
        (Api::InitProducerId, 5),
        (Api::AddOffsetsToTxn, 4),
        (Api::AddPartitionsToTxn, 3),
        (Api::Produce, 11),
        (Api::TxnOffsetCommit, 4),
        (Api::EndTxn, 4),
    ];
    let second = [(Api::InitProducerId, 5), (Api::TxnOffsetCommit, 5), (Api::Produce, 13), (Api::EndTxn, 5)];
    // The brokers offer the newest versions at every level.
    for (level, expected) in [(0, &older[..]), (1, &older), (2, &second)] {
        let mut rig = Rig::new(level);
        rig.commit_one(0).unwrap();
        let mut requests = rig.requests();
        assert_eq!((requests.first(), requests.last()), (expected.first(), expected.last()));
        requests.sort();
        let mut expected = expected.to_vec();
        expected.sort();
        assert_eq!(requests, expected);
        assert_eq!((rig.committed(0), rig.world.brokers.committed(0)), (vec![0], Some(1)));
    }
}

#[test]
fn any_step_may_lose_its_request_or_its_reply_or_be_overtaken_by_its_retry() {
    let steps = [Api::FindCoordinator, Api::InitProducerId, Api::Produce, Api::TxnOffsetCommit, Api::EndTxn];
    let of_older = [Api::AddPartitionsToTxn, Api::AddOffsetsToTxn];
    let faults = [
        Fault::LoseRequest,
        Fault::LoseReply,
        Fault::CutReply,
        Fault::DelayReply(secs(4)),
        Fault::DelayRequest(secs(4)),
    ];
    for level in LEVELS {
        for api in steps.iter().chain(of_older.iter().filter(|_| level == 1)) {
            // A first init that arrives late fences its own producer, as it would any other.
            for fault in &faults[..if *api == Api::InitProducerId { 4 } else { 5 }] {
                let case = format!("level {level}, {api}, {fault:?}");
                let mut rig = Rig::new(level);
                rig.strike(*api, *fault);
                assert_eq!(class(&rig.commit_one(0)), ("ok", None), "{case}");
                assert!(rig.world.faults.is_empty(), "{case}");

                // The late request arrives while this one is open, and must not commit it (KAFKA-17754).
                let transaction = rig.begin();
                send(&transaction, 0, 99);
                rig.world.run_for(secs(5));
                rig.strike(Api::EndTxn, *fault);
                assert_eq!(class(&rig.wait(transaction.abort())), ("ok", None), "{case}");

                let transaction = rig.begin();
                send(&transaction, 0, 1);
                rig.world.run_for(secs(5));
                assert_eq!(class(&rig.wait(transaction.commit())), ("ok", None), "{case}");
                assert_eq!(
                    (rig.committed(0), rig.world.brokers.committed(0)),
                    (vec![0, 1], Some(1)),
                    "{case}"
                );
            }
        }
    }
}

#[test]
fn an_init_fences_the_last_holder_and_aborts_what_it_left_open() {
    for level in LEVELS {
        let mut rig = Rig::new(level);
        let stale = rig.begin();
        send(&stale, 0, 99);
        rig.flush(&stale).unwrap();
        let successor = rig.world.transactional(transactional());
        let mut zombie = std::mem::replace(&mut rig.producer, successor);
        rig.commit_one(0).unwrap();

        send(&stale, 0, 98);
        assert_eq!(class(&rig.flush(&stale)), ("abort", Some(Code::INVALID_PRODUCER_EPOCH)));
        assert_eq!(class(&rig.wait(stale.abort())), ("fatal", Some(Code::PRODUCER_FENCED)));
        assert_eq!(
            class(&at_once(zombie.begin_async(Duration::ZERO))),
            ("fatal", Some(Code::PRODUCER_FENCED))
        );
        rig.commit_one(1).unwrap();
        assert_eq!(rig.committed(0), [0, 1]);
    }
}

#[test]
fn the_first_add_after_a_commit_is_retried_within_20_ms() {
    let mut rig = Rig::new(1);
    rig.world.brokers.transactions.marker_delay = ms(10);
    rig.commit_one(0).unwrap();
    rig.requests();
    let transaction = rig.begin();
    send(&transaction, 0, 1);
    rig.flush(&transaction).unwrap();
    let adds = rig.world.sent(Api::AddPartitionsToTxn);
    assert_eq!((adds.len(), adds[1].at - adds[0].at), (2, ms(22)));
    assert!(rig.world.sent(Api::Produce)[0].at > adds[1].at);
}

#[test]
fn an_add_that_fails_leaves_the_earlier_ones_to_be_aborted() {
    let mut rig = Rig::new(1);
    let transaction = rig.begin();
    send(&transaction, 0, 99);
    rig.flush(&transaction).unwrap();
    rig.strike(Api::AddPartitionsToTxn, Fault::Refuse(Code::TOPIC_AUTHORIZATION_FAILED));
    send(&transaction, 1, 98);
    assert_eq!(class(&rig.wait(transaction.commit())), ("abort", Some(Code::TOPIC_AUTHORIZATION_FAILED)));
    assert_eq!((rig.committed(0), rig.world.brokers.numbers(1)), (vec![], vec![]));
}

#[test]
fn an_end_waits_for_the_batches_in_flight_and_a_begin_for_the_end() {
    for (level, is_commit) in [(1, true), (1, false), (2, true), (2, false)] {
        let mut rig = Rig::new(level);
        let transaction = rig.begin();
        rig.strike(Api::Produce, Fault::DelayRequest(secs(1)));
        send(&transaction, 0, 0);
        rig.world.run_for(ms(100));
        let unsent = send(&transaction, 0, 1);
        let ending = if is_commit { transaction.commit() } else { transaction.abort() };
        rig.world.run_for(ms(800));
        assert!(rig.world.sent(Api::EndTxn).is_empty());
        assert_eq!(class(&at_once(ending.wait_async(Duration::ZERO))).0, "retry");
        assert_eq!(class(&at_once(rig.producer.begin_async(Duration::ZERO))).0, "retry");

        rig.commit_one(2).unwrap();
        rig.wait(ending).unwrap();
        assert_eq!(
            at_once(unsent.into_future()).err().map(|error| error.kind()),
            (!is_commit).then_some(ErrorKind::Aborted)
        );
        assert_eq!(rig.committed(0), if is_commit { vec![0, 1, 2] } else { vec![2] });
    }
}

#[test]
fn an_empty_transaction_sends_nothing() {
    for level in LEVELS {
        let mut rig = Rig::new(level);
        for end in [Transaction::commit, Transaction::abort] {
            let transaction = rig.begin();
            transaction.send_offsets(GroupOffsets::new(GROUP)).unwrap();
            rig.wait(end(transaction)).unwrap();
        }
        assert_eq!(rig.requests(), [(Api::InitProducerId, 5)]);
    }
}

#[test]
fn under_the_second_protocol_a_transaction_whose_every_batch_failed_is_still_aborted() {
    let mut rig = Rig::new(2);
    let transaction = rig.begin();
    rig.strike(Api::Produce, Fault::LoseReply);
    rig.strike(Api::Produce, Fault::Refuse(Code::TRANSACTION_ABORTABLE));
    send(&transaction, 0, 99);
    assert_eq!(class(&rig.wait(transaction.commit())), ("abort", Some(Code::TRANSACTION_ABORTABLE)));
    assert_eq!((rig.committed(0), rig.world.brokers.numbers(0)), (vec![], vec![99]));
}

#[test]
fn a_dropped_transaction_is_aborted_and_a_dropped_commit_goes_on() {
    for level in LEVELS {
        let mut rig = Rig::new(level);
        let transaction = rig.begin();
        send(&transaction, 0, 99);
        rig.flush(&transaction).unwrap();
        drop(transaction);

        let transaction = rig.begin();
        send(&transaction, 0, 0);
        rig.strike(Api::EndTxn, Fault::DelayRequest(secs(1)));
        let ending = transaction.commit();
        drop(ending.wait_async(Duration::MAX));
        drop(ending);
        let Rig { mut world, producer } = rig;
        drop(producer);
        world.run_until(|world| world.clients[0].is_none());
        world.run_for(secs(1));
        assert_eq!(world.brokers.transactions.commits_asked, [false, true]);
        assert_eq!(world.brokers.committed_numbers(0), [0]);
    }
}

#[test]
fn a_commit_that_fails_unseen_is_told_once_by_the_next_begin() {
    let mut rig = Rig::new(2);
    let transaction = rig.begin();
    rig.strike(Api::Produce, Fault::Refuse(Code::INVALID_RECORD));
    send(&transaction, 0, 99);
    drop(transaction.commit());
    assert_eq!(class(&rig.try_begin()), ("abort", Some(Code::INVALID_RECORD)));
    rig.commit_one(0).unwrap();
    assert_eq!(rig.committed(0), [0]);
}

#[test]
fn a_commit_of_unknown_fate_is_never_aborted() {
    for level in LEVELS {
        let mut rig = Rig::new(level);
        rig.strike(Api::EndTxn, Fault::LoseReply);
        rig.strike(Api::EndTxn, Fault::Refuse(Code::TRANSACTION_ABORTABLE));
        assert_eq!(class(&rig.commit_one(0)), ("fatal", Some(Code::TRANSACTION_ABORTABLE)));
        assert_eq!(rig.committed(0), [0]);
        assert_eq!(rig.world.brokers.transactions.commits_asked, [true, true]);
    }
}

#[test]
fn under_the_older_protocol_a_failed_batch_brings_an_abort_and_only_then_a_new_epoch() {
    let mut rig = Rig::new(1);
    rig.commit_one(0).unwrap();
    let transaction = rig.begin();
    send(&transaction, 0, 99);
    rig.flush(&transaction).unwrap();
    rig.wait(transaction.abort()).unwrap();
    assert_eq!(rig.world.brokers.transactions.epoch(ID), 0, "a clean abort needs none");

    let transaction = rig.begin();
    rig.strike(Api::Produce, Fault::Refuse(Code::OUT_OF_ORDER_SEQUENCE_NUMBER));
    send(&transaction, 0, 98);
    assert_eq!(class(&rig.flush(&transaction)).0, "abort");
    assert_eq!(class(&transaction.try_send(numbered(&[0; 4]))).0, "abort");
    rig.requests();
    drop(transaction);
    rig.commit_one(1).unwrap();
    assert_eq!(rig.requests()[..2], [(Api::EndTxn, 4), (Api::InitProducerId, 5)]);
    assert_eq!((rig.committed(0), rig.world.brokers.transactions.epoch(ID)), (vec![0, 1], 1));
}

#[test]
fn each_code_has_its_class() {
    let offsets = [
        Code::ILLEGAL_GENERATION,
        Code::UNKNOWN_MEMBER_ID,
        Code::GROUP_ID_NOT_FOUND,
        Code::FENCED_INSTANCE_ID,
    ];
    let always_abortable = [Code::UNKNOWN_PRODUCER_ID, Code::TRANSACTION_ABORTABLE];
    let always_fatal = [Code::UNSUPPORTED_VERSION, Code::INVALID_PRODUCER_ID_MAPPING, Code::PRODUCER_FENCED];
    let passing = [
        Code::COORDINATOR_LOAD_IN_PROGRESS,
        Code::NOT_COORDINATOR,
        Code::CONCURRENT_TRANSACTIONS,
        Code::REQUEST_TIMED_OUT,
    ];
    let of_coordinator = [Code::INVALID_PRODUCER_EPOCH, Code::INVALID_TXN_STATE];
    let denied = [Code::TRANSACTIONAL_ID_AUTHORIZATION_FAILED];
    let unknown = [Code::UNKNOWN_SERVER_ERROR, Code::new(999)];
    let later = [Api::AddPartitionsToTxn, Api::AddOffsetsToTxn, Api::TxnOffsetCommit, Api::EndTxn];
    let all = [&later[..], &[Api::InitProducerId, Api::Produce]].concat();
    let cases: [(&[Api], &[Code], &str); 14] = [
        (&all, &passing, "ok"),
        (&all, &always_abortable, "abort"),
        (&all, &always_fatal, "fatal"),
        (&later, &of_coordinator, "fatal"),
        (&later, &denied, "fatal"),
        (&later[1..], &unknown, "fatal"),
        (&[Api::AddPartitionsToTxn, Api::Produce], &unknown, "abort"),
        (&[Api::AddOffsetsToTxn, Api::TxnOffsetCommit], &[Code::GROUP_AUTHORIZATION_FAILED], "abort"),
        (&[Api::TxnOffsetCommit], &offsets, "abort"),
        (&[Api::TxnOffsetCommit], &[Code::STALE_MEMBER_EPOCH, Code::TOPIC_AUTHORIZATION_FAILED], "abort"),
        (
            &[Api::InitProducerId, Api::FindCoordinator],
            &[denied[0], Code::CLUSTER_AUTHORIZATION_FAILED],
            "abort",
        ),
        (&[Api::InitProducerId], &[Code::INVALID_TRANSACTION_TIMEOUT], "fatal"),
        (
            &[Api::Produce],
            &[of_coordinator[0], of_coordinator[1], Code::OUT_OF_ORDER_SEQUENCE_NUMBER],
            "abort",
        ),
        (&[Api::Produce], &[denied[0], Code::CLUSTER_AUTHORIZATION_FAILED], "fatal"),
    ];
    for (apis, codes, expected) in cases {
        for (api, code) in apis.iter().flat_map(|api| codes.iter().map(move |code| (*api, *code))) {
            let mut rig = Rig::new(1);
            rig.strike(api, Fault::Refuse(code));
            assert_eq!(class(&rig.commit_one(0)), (expected, (expected != "ok").then_some(code)), "{api}");
            if expected != "fatal" {
                rig.commit_one(1).unwrap();
                assert_eq!(
                    rig.committed(0),
                    if expected == "ok" { vec![0, 1] } else { vec![1] },
                    "{api} {code}"
                );
            }
        }
    }
    let mut rig = Rig::new(1);
    let transaction = rig.begin();
    send(&transaction, 0, 0);
    rig.flush(&transaction).unwrap();
    rig.strike(Api::EndTxn, Fault::Refuse(Code::TRANSACTION_ABORTABLE));
    assert_eq!(class(&rig.wait(transaction.abort())), ("fatal", Some(Code::TRANSACTION_ABORTABLE)));
}

#[test]
fn an_abort_is_not_held_up_by_an_add_that_is_being_retried() {
    for has_arrived in [false, true] {
        let mut rig = Rig::new(1);
        rig.commit_one(0).unwrap();
        rig.world.run_for(ms(100));
        let transaction = rig.begin();
        rig.strike(Api::AddPartitionsToTxn, if has_arrived { Fault::LoseReply } else { Fault::LoseRequest });
        rig.world
            .faults
            .extend([(Api::AddPartitionsToTxn, Fault::Refuse(Code::UNKNOWN_TOPIC_OR_PARTITION)); 50]);
        send(&transaction, 1, 99);
        rig.world.run_for(secs(1));
        rig.wait(transaction.abort()).unwrap();
        assert!(rig.world.faults.drain(..).count() > 40);
        rig.commit_one(1).unwrap();
        assert_eq!((rig.committed(0), rig.committed(1)), (vec![0, 1], vec![]));
    }
}

#[test]
fn the_protocol_changes_only_between_transactions_and_by_the_newest_features() {
    let mut rig = Rig::new(1);
    let transaction = rig.begin();
    send(&transaction, 0, 0);
    rig.flush(&transaction).unwrap();
    // Broker 2 tells of the upgrade, and then broker 3 lags behind it.
    rig.world.brokers.features[1] = (9, 2);
    for partition in [1, 2] {
        send(&transaction, partition, 0);
        rig.flush(&transaction).unwrap();
    }
    rig.wait(transaction.commit()).unwrap();
    rig.commit_one(1).unwrap();
    let mut requests = rig.requests();
    requests.retain(|(api, _)| [Api::InitProducerId, Api::Produce, Api::EndTxn].contains(api));
    requests.dedup();
    let [init, older, end, bump, second, second_end] = requests[..] else { panic!("{requests:?}") };
    assert_eq!((older, end, bump), ((Api::Produce, 11), (Api::EndTxn, 4), init));
    assert_eq!((second, second_end), ((Api::Produce, 13), (Api::EndTxn, 5)));

    rig.world.brokers.features = [(10, 1); 3];
    rig.world.set_health(1, Health::Down);
    rig.world.run_for(secs(1));
    (2..4).for_each(|number| rig.commit_one(number).unwrap());
    assert_eq!(rig.requests().last(), Some(&(Api::EndTxn, 4)));
    assert_eq!(rig.committed(0), [0, 1, 2, 3]);
}

#[test]
fn a_transaction_that_times_out_ends_its_producer_unless_the_second_protocol_aborts_it() {
    let fenced = ("fatal", Some(Code::PRODUCER_FENCED));
    let invalid = ("fatal", Some(Code::INVALID_TXN_STATE));
    for (level, is_commit, expected) in
        [(1, true, fenced), (1, false, fenced), (2, true, invalid), (2, false, ("ok", None))]
    {
        let mut rig = Rig::new(level);
        let transaction = rig.begin();
        send(&transaction, 0, 99);
        rig.world.run_for(secs(31));
        assert!(rig.committed(0).is_empty());
        let outcome = rig.wait(if is_commit { transaction.commit() } else { transaction.abort() });
        assert_eq!(class(&outcome), expected);
        assert!(outcome.err().is_none_or(|error| error.to_string().contains("transaction.timeout.ms")));
        assert_eq!(rig.commit_one(0).is_ok(), expected.0 == "ok");
    }
}

#[test]
fn a_topic_that_idles_out_and_returns_loses_nothing_to_its_old_sequences() {
    for level in LEVELS {
        let mut rig = Rig::new(level);
        rig.producer =
            rig.world.transactional(transactional().metadata_max_idle(secs(5)).metadata_max_age(secs(2)));
        for number in 0..3 {
            let transaction = rig.begin();
            rig.world.run_for(secs(20));
            assert!(rig.producer.metadata().snapshot().topics().next().is_none());
            send(&transaction, 0, number);
            rig.wait(transaction.commit()).unwrap();
        }
        assert_eq!(rig.committed(0), [0, 1, 2]);
    }
}

#[test]
fn a_dropped_producer_gives_up_on_a_cluster_that_is_gone() {
    let mut rig = Rig::new(2);
    let transaction = rig.begin();
    send(&transaction, 0, 99);
    rig.flush(&transaction).unwrap();
    rig.world.cut_off = Some(0);
    let ending = transaction.commit();
    rig.world.run_for(secs(1));
    let Err(Retry(error)) = at_once(ending.wait_async(Duration::ZERO)) else { panic!("it can't have ended") };
    assert!(error.to_string().contains("the wire broke"), "{error}");
    drop(rig.producer);
    assert_eq!(rig.world.run_until(|world| world.clients[0].is_none()), secs(120));
    assert!(
        matches!(at_once(ending.wait_async(Duration::ZERO)), Err(Fatal(error)) if error.kind() == ErrorKind::Closed)
    );
}
