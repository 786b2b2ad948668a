//! The transaction coordinator, its controls, and what it survives. Its answers are compared with Kafka's elsewhere.

use kmeta::embedded::EmbeddedClusterBuilder;
use tempfile::tempdir;

use crate::requests::*;
use crate::support::raw_transactor::{NOBODY, Transactor};
use crate::versions::versions;

const STATE: &str = "__transaction_state";

fn builder() -> EmbeddedClusterBuilder {
    let builder = EmbeddedCluster::builder().topic("t", 1, 1);
    builder.set("transaction.state.log.num.partitions", "1").set("offsets.topic.num.partitions", "1")
}

/// Topic "t" is on broker 1 alone.
fn transactor(cluster: &EmbeddedCluster, broker: i32) -> Transactor {
    Transactor::new(&cluster.address(broker).unwrap().to_string(), "x", "t")
}

pub fn committed(cluster: &EmbeddedCluster, topic: &str) -> Vec<String> {
    let records = cluster.committed_records(topic, 0).unwrap();
    records.iter().map(|record| str::from_utf8(record.value().unwrap()).unwrap().to_owned()).collect()
}

#[test]
fn a_transaction_runs_at_every_version() {
    let cluster = builder().start().unwrap();
    let it = transactor(&cluster, 1);
    let client = &mut at(&cluster, 1);
    let newest = [
        versions::<InitProducerIdRequest>(client),
        versions::<AddPartitionsToTxnRequest>(client),
        versions::<AddOffsetsToTxnRequest>(client),
        versions::<TxnOffsetCommitRequest>(client),
        versions::<EndTxnRequest>(client),
    ]
    .map(|versions| *versions.end());
    for version in 0..=newest.into_iter().max().unwrap() {
        let [init, add, add_group, commit, end] = newest.map(|newest| newest.min(version));
        let own = it.try_init(1000, NOBODY, init).unwrap();
        assert_eq!([it.add_partitions(own, &[0], add)[0], it.add_group(own, add_group)], [0, 0]);
        assert_eq!(it.produce(own, 0, 3 + version), Ok(2 * i64::from(version)));
        assert_eq!(it.commit_offset(own, version.into(), commit), 0);
        assert_eq!(it.end(own, true, end), Ok(if end < 5 { NOBODY } else { (own.0, own.1 + 1) }));
        assert_eq!(it.committed_offset(true), Ok(version.into()));
    }
    assert_eq!(committed(&cluster, "t"), ["0.0", "1.0", "2.0", "3.0", "4.0", "5.0"]);
}

#[test]
fn an_open_transaction_survives_the_moves_of_its_coordinators_and_a_restart() {
    let folder = tempdir().unwrap();
    let cluster = builder().data_dir(folder.path()).start().unwrap();
    let it = transactor(&cluster, 1);
    let (id, _) = it.init();
    it.produce((id, 0), 0, 12).unwrap();
    assert_eq!(it.commit_offset((id, 0), 1, 5), 0);
    it.end((id, 0), false, 5).unwrap();
    for (broker, sequence) in [(2, 0), (3, 1)] {
        assert_eq!((it.produce((id, 1), sequence, 12).is_ok(), it.commit_offset((id, 1), 7, 5)), (true, 0));
        for topic in [STATE, "__consumer_offsets"] {
            cluster.move_leader(topic, 0, broker).unwrap();
        }
        assert_eq!((it.coordinator_id(), &*it.state()), (broker, "Ongoing"));
    }
    drop(cluster);

    let cluster = builder().data_dir(folder.path()).start().unwrap();
    let it = transactor(&cluster, 1);
    assert_eq!(it.fetch(0, 1), "0.0 abort@1; stable 2 of 4; aborted Some([0])");
    assert_eq!([it.committed_offset(false), it.committed_offset(true)], [Ok(-1), Err(88)]);
    assert!(committed(&cluster, "t").is_empty());
    assert_eq!(it.end((id, 1), true, 5), Ok((id, 2)));
    assert_eq!(
        (committed(&cluster, "t"), it.committed_offset(true)),
        (vec!["1.0".into(), "1.1".into()], Ok(7))
    );
}

#[test]
fn a_decided_transaction_is_completed_by_whoever_coordinates_once_its_partition_is_back() {
    let cluster = builder().start().unwrap();
    let own = transactor(&cluster, 1).init();
    transactor(&cluster, 1).produce(own, 0, 12).unwrap();
    cluster.move_leader(STATE, 0, 2).unwrap();
    cluster.kill_broker(1).unwrap();
    let it = transactor(&cluster, 3);
    let next = it.end(own, true, 5).unwrap();
    assert_eq!((it.try_init(1000, NOBODY, 4), it.add(next), &*it.state()), (Err(51), 51, "PrepareCommit"));
    assert_eq!(it.end(next, false, 5), Err(51));

    cluster.kill_broker(2).unwrap();
    cluster.restart_broker(1).unwrap();
    // With no request to prompt it.
    eventually("the marker is written", || committed(&cluster, "t") == ["0.0"]);
    assert_eq!(it.state(), "CompleteCommit");
}

#[test]
fn a_deleted_topic_holds_up_no_transaction() {
    let cluster = builder().start().unwrap();
    let it = transactor(&cluster, 1);
    let own = it.init();
    it.produce(own, 0, 12).unwrap();
    assert_eq!(it.commit_offset(own, 1, 5), 0);
    cluster.delete_topic("t").unwrap();
    it.end(own, true, 5).unwrap();
    cluster.create_topic("t", 1, 1).unwrap();
    assert_eq!((&*it.state(), it.committed_offset(true)), ("CompleteCommit", Ok(-1)));
}

#[test]
fn an_overdue_transaction_is_aborted_and_its_marker_wakes_a_fetch() {
    let cluster =
        builder().set("transaction.abort.timed.out.transaction.cleanup.interval.ms", "10").start().unwrap();
    let it = transactor(&cluster, 1);
    let own = it.try_init(500, NOBODY, 4).unwrap();
    std::thread::sleep(std::time::Duration::from_millis(600));
    assert_eq!(it.state(), "Empty", "the clock starts at the first add");
    it.produce(own, 0, 12).unwrap();
    let waiting = it.fetch_request(0, 1).with_min_bytes(1).with_max_wait_ms(FOREVER_MS);
    assert_eq!(it.call(&waiting, 12).responses[0].partitions[0].last_stable_offset, 2);
    assert_eq!((it.produce(own, 1, 12), &*it.state()), (Err(47), "CompleteAbort"));
}

#[test]
fn a_commit_outside_a_transaction_outranks_an_earlier_one_inside() {
    let cluster = builder().start().unwrap();
    let it = transactor(&cluster, 1);
    let own = it.init();
    assert_eq!(it.commit_offset(own, 1, 5), 0);
    cluster.move_leader("__consumer_offsets", 0, 1).unwrap();
    let partition = offset_commit_request::OffsetCommitRequestPartition::default().with_committed_offset(2);
    let topic = offset_commit_request::OffsetCommitRequestTopic::default()
        .with_name(topic_name("t"))
        .with_partitions(vec![partition]);
    let request = OffsetCommitRequest::default().with_group_id(GroupId(text("x"))).with_topics(vec![topic]);
    assert_eq!(it.call(&request, 6).topics[0].partitions[0].error_code, 0);
    it.end(own, true, 5).unwrap();
    assert_eq!(it.committed_offset(true), Ok(2));
    cluster.move_leader("__consumer_offsets", 0, 2).unwrap();
    assert_eq!(it.committed_offset(true), Ok(2));
}

#[test]
fn the_controls_expire_a_transaction_and_choose_the_protocol() {
    let cluster = builder().transaction_version(0).start().unwrap();
    let it = transactor(&cluster, 1);
    let features = || {
        let response = it.call(&ApiVersionsRequest::default(), 4);
        assert_eq!(response.supported_features[0].max_version, 2);
        (
            response.finalized_features.first().map(|it| it.max_version_level),
            response.finalized_features_epoch,
        )
    };
    let assert_refused = |words| {
        let error = cluster.expire_transaction("x").unwrap_err();
        assert!(error.kind() == ErrorKind::InvalidInput && error.to_string().contains(words), "{error}");
    };
    assert_refused("no coordinator");
    let own = it.init();
    assert_refused("no open transaction");
    assert_eq!((it.add(own), it.produce(own, 0, 11)), (0, Ok(0)));
    cluster.expire_transaction("x").unwrap();
    assert_eq!((it.end(own, true, 4), it.try_init(1000, own, 4)), (Err(90), Err(90)));
    assert_eq!((committed(&cluster, "t").len(), stored(&cluster).len()), (0, 1));

    let (level, epoch) = features();
    cluster.set_transaction_version(2).unwrap();
    assert!(level.is_none() && features().0 == Some(2) && features().1 > epoch);
    assert!(
        cluster.set_transaction_version(3).is_err() && builder().transaction_version(-1).start().is_err()
    );
}
