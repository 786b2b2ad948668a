//! What each record does.

use std::io::BufReader;
use std::time::Duration;

use kmeta::broker::MetadataCache;
use kmeta::kraft::Replay;
use kmeta::{Change, Cluster, ErrorKind, LookupError};

use crate::encoding::*;
use crate::{USUAL, shown};

struct Rig {
    log: Log,
    replay: Replay,
}

impl Rig {
    fn on(listener: Option<&str>) -> Self {
        let mut rig = Self { log: Log::usual(), replay: Replay::new(listener) };
        rig.replay.apply(&rig.log.bytes_from(0)).unwrap();
        rig
    }

    fn new() -> Self {
        Self::on(None)
    }

    /// Gives what has become of "t".
    fn add(&mut self, values: &[Value]) -> String {
        self.replay.apply(&self.log.add(values)).unwrap();
        shown(self.replay.metadata(), "t")
    }

    fn ports(&self) -> Vec<u16> {
        self.replay.metadata().snapshot().nodes().iter().map(|node| node.port()).collect()
    }
}

#[test]
fn a_stated_leader_raises_the_epoch_once_however_often_its_batch_comes() {
    let mut rig = Rig::new();
    assert_eq!(rig.add(&[elect(1, 0, 1), elect(1, 1, 3)]), "1/1 123 123, 3/1 231 231");
    assert_eq!(
        rig.add(&[change(1, 0, &[(0, ids(&[3, 1])), (1, (-2_i32).to_be_bytes().into())])]),
        "1/1 123 31, 3/1 231 231"
    );
    assert_eq!(rig.add(&[elect(1, 1, -1)]), "1/1 123 31, -1/2 231 231 !5");
    let version = rig.replay.metadata().version();
    rig.replay.apply(&rig.log.bytes_from(0)).unwrap();
    rig.add(&[bare(20)]);
    assert_eq!((rig.replay.metadata().version(), rig.replay.next_offset()), (version, 14));
}

#[test]
fn replicas_are_offline_with_their_broker_their_listener_or_their_directory() {
    let mut rig = Rig::on(Some("b"));
    assert_eq!(rig.ports(), [9011, 9021, 9031]);
    assert_eq!(rig.add(&[fence(3, true)]), "1/0 123 123 3, 2/0 231 231 3");
    assert_eq!(rig.add(&[of_broker(8, 0, 3, &[]), of_broker(7, 0, 2, &[])]), "1/0 123 123 2, 2/0 231 231 2");
    assert_eq!(rig.add(&[register(2, &["A"], 4), fence(2, false)]), "1/0 123 123 2, -1/0 231 231 2 !72");
    assert_eq!(rig.add(&[of_broker(1, 0, 2, &[])]), "1/0 123 123 2, -1/0 231 231 2 !5");
    assert_eq!(rig.ports(), [9011, 9031]);
    assert_eq!(rig.add(&brokers(2)), USUAL);
    assert_eq!(rig.add(&[of_broker(17, 2, 3, &[(2, uuids(&[5000]))])]), "1/0 123 123 3, 2/0 231 231 3");
    // Unassigned, lost, and the one that still works.
    assert_eq!(rig.add(&[change(1, 0, &[(8, uuids(&[1, 2, 5000]))])]), "1/0 123 123 2, 2/0 231 231 3");
}

#[test]
fn the_default_listener_stays_until_no_live_broker_has_it() {
    let mut rig = Rig::new();
    for (id, expected) in [(1, "A"), (2, "A"), (3, "C")] {
        rig.add(&[register(id, &["C", "B"], 3), fence(id, false)]);
        assert_eq!(rig.replay.listener(), Some(expected));
    }
    assert_eq!(rig.add(&[bare(20)]), USUAL);
}

#[test]
fn each_version_of_kafka_3_3_to_4_4_reads_alike() {
    for version in 0..=4 {
        let mut rig = Rig::new();
        let values =
            [register(4, &["A"], version), fence(4, false), partition_in(version.min(2), 1, 2, &[4, 1])];
        assert_eq!(rig.add(&values), format!("{USUAL}, 4/0 41 41"));
        assert_eq!((rig.ports(), rig.replay.unknown_count()), (vec![9010, 9020, 9030, 9040], 0));
    }
}

#[test]
fn a_delta_shares_the_topics_that_it_leaves_alone_and_gives_typed_changes() {
    let mut rig = Rig::new();
    rig.add(&[topic(2, "other"), partition(2, 0, &[1])]);
    let handle = rig.replay.metadata().track("t").unwrap();
    let mut subscriber = rig.replay.metadata().subscribe();
    rig.add(&[elect(1, 0, 2)]);
    let update = subscriber.next_update(Duration::ZERO).unwrap();
    assert!(matches!(update.changes()[..], [Change::LeaderChanged { .. }]));
    assert!(std::ptr::eq(update.before().topic("other").unwrap(), update.after().topic("other").unwrap()));
    assert_eq!(handle.with_topic(|topic| topic.leader(0).unwrap().port()), Ok(9020));
}

#[test]
fn a_name_is_removed_and_reused_in_one_batch_without_its_settings() {
    let mut rig = Rig::new();
    rig.add(&[
        config(2, "t", "retention.ms", Some("1")),
        config(2, "t", "segment.ms", Some("2")),
        config(2, "t", "segment.ms", None),
    ]);
    assert_eq!(rig.replay.topic_config("t").unwrap(), [("retention.ms".into(), "1".into())].into());
    assert_eq!(rig.add(&[remove_topic(1), topic(2, "t"), partition(2, 0, &[3])]), "3/0 3 3");
    assert_eq!(["t", "u"].map(|name| rig.replay.topic_config(name)), [Some([].into()), None]);

    let handle = rig.replay.metadata().track("t").unwrap();
    assert_eq!(rig.add(&[remove_topic(2)]), "!3");
    assert!(matches!(handle.route(b"k"), Err(LookupError::Unavailable(_))));
    rig.add(&[topic(3, "t"), partition(3, 0, &[2])]);
    assert_eq!(handle.route(b"k").unwrap().leader_id(), Some(2.into()));
    drop(handle);
    assert_eq!(rig.add(&[remove_topic(3)]), "absent");
}

#[test]
fn a_forgotten_topic_comes_back_when_it_is_tracked() {
    let mut rig = Rig::new();
    assert!(rig.replay.metadata().forget("t"));
    let _handle = rig.replay.metadata().track("t").unwrap();
    assert_eq!(rig.add(&[bare(20)]), USUAL);
}

#[test]
fn nothing_of_a_transaction_shows_before_its_end_or_after_its_abort() {
    let mut rig = Rig::new();
    assert_eq!(rig.add(&[elect(1, 0, 2), bare(23), elect(1, 1, 1)]), "2/1 123 123, 2/0 231 231");
    assert_eq!(rig.add(&[remove_topic(1)]), "2/1 123 123, 2/0 231 231");
    assert_eq!(rig.add(&[bare(25), bare(23), elect(1, 1, 3)]), "2/1 123 123, 2/0 231 231");
    assert_eq!(rig.add(&[bare(24)]), "2/1 123 123, 3/1 231 231");
}

#[test]
fn features_are_kept_secrets_are_not_and_the_unknown_is_counted() {
    let mut rig = Rig::new();
    rig.add(&[
        feature("a", 1),
        feature("b", 2),
        feature("a", 0),
        config(4, "t", "ssl.key.password", Some("s3cret")),
    ]);
    rig.add(&[record(11, 0, &[b"s3cret"], &[]), record(99, 7, &[b"?"], &[]), change(1, 0, &[(50, vec![1])])]);
    assert_eq!(rig.replay.features().unwrap(), [("b".into(), 2)].into());
    assert_eq!((rig.replay.topic_config("t").unwrap(), rig.replay.unknown_count()), ([].into(), 2));
    let error = rig
        .replay
        .apply(&rig.log.add(&[[config(4, "1", "password", Some("s3cret")), vec![0]].concat()]))
        .unwrap_err();
    assert!(!format!("{error} {:?}", rig.replay).contains("s3cret"));
}

#[test]
fn a_record_that_cannot_be_applied_stops_it_with_nothing_of_its_batch_published() {
    for (value, cause) in [
        (record(3, 3, &[], &[]), "version 3 of type 3"),
        (vec![0, 2, 0], "frame version 0"),
        ([topic(5, "u"), vec![0]].concat(), "1 more bytes"),
        (elect(9, 0, 1), "no topic has the id"),
        (elect(1, 2, 1), "no partition 2"),
        (fence(9, true), "no broker 9"),
        (change(1, 0, &[(8, uuids(&[7]))]), "differ in number"),
        (bare(24), "hasn't begun"),
    ] {
        let mut rig = Rig::new();
        let error = rig.replay.apply(&rig.log.add(&[elect(1, 0, 2), value])).unwrap_err();
        assert!(
            error.to_string().starts_with("at offset 10: ") && error.to_string().contains(cause),
            "{error}"
        );
        assert!(!error.is_retriable() && rig.replay.apply(&[]).is_err());
        assert_eq!(shown(rig.replay.metadata(), "t"), USUAL);
        rig.replay.load_snapshot(50, &snapshot(0, &brokers(1), 9)[..]).unwrap();
        assert_eq!(shown(rig.replay.metadata(), "t"), "absent");
    }
}

#[test]
fn a_batch_that_is_cut_damaged_or_out_of_place_can_be_given_again() {
    let mut rig = Rig::new();
    let [first, second] = [2, 3].map(|leader| rig.log.add(&[elect(1, 0, leader)]));
    assert!(
        rig.replay.apply(&second).unwrap_err().to_string().contains("at offset 9: the batch starts at 10")
    );
    let mut both = [&first[..], &second].concat();
    *both.last_mut().unwrap() ^= 1;
    assert_eq!(rig.replay.apply(&both).unwrap_err().kind(), ErrorKind::Corrupt);
    assert_eq!(shown(rig.replay.metadata(), "t"), "2/1 123 123, 2/0 231 231");
    assert_eq!(rig.replay.apply(&both[..both.len() - 1]).unwrap(), first.len());
    rig.replay.apply(&second).unwrap();
    assert_eq!(shown(rig.replay.metadata(), "t"), "3/2 123 123, 2/0 231 231");
}

#[test]
fn a_snapshot_replaces_everything_in_any_chunks_but_only_if_it_is_whole() {
    let values = [brokers(2), vec![topic(7, "u"), partition(7, 1, &[2]), partition(7, 0, &[1])]].concat();
    let bytes = snapshot(77, &values, 3);
    for chunk in [1, 60, 61, 62, 200, 1 << 16] {
        let mut rig = Rig::new();
        for cut in (0..bytes.len()).step_by(13) {
            assert!(rig.replay.load_snapshot(40, BufReader::with_capacity(chunk, &bytes[..cut])).is_err());
        }
        assert_eq!(shown(rig.replay.metadata(), "t"), USUAL);
        rig.replay.load_snapshot(40, BufReader::with_capacity(chunk, &bytes[..])).unwrap();
        assert_eq!(["t", "u"].map(|name| shown(rig.replay.metadata(), name)), ["absent", "1/0 1 1, 2/0 2 2"]);
        assert_eq!((rig.replay.next_offset(), rig.replay.timestamp()), (40, Some(77)));
    }
}

#[test]
fn a_snapshots_fast_path_takes_and_refuses_what_the_general_one_does() {
    for factor in 1..=5 {
        let replicas = &[3, 1, 2, 5, 4][..factor];
        let usual = partition(1, 1, replicas);
        let damaged = (0..usual.len()).flat_map(|at| [1, 0x80].map(|bit| (at, bit)));
        for (at, bit) in damaged.chain([(0, 0)]) {
            let mut odd = usual.clone();
            odd[at] ^= bit;
            let values =
                [brokers(5), vec![topic(1, "t"), partition(1, 0, replicas), odd, partition(1, 2, replicas)]]
                    .concat();
            let [mut loaded, mut applied] = [(); 2].map(|()| Replay::new(None));
            let is_loaded = loaded.load_snapshot(0, &snapshot(0, &values, 100)[..]).is_ok();
            let is_applied = applied.apply(&Log::default().add(&values)).is_ok();
            let [loaded, applied] = [loaded, applied].map(|it| it.metadata().snapshot());
            assert!(
                is_loaded == is_applied && loaded.changes_since(&applied).is_empty(),
                "{factor}, byte {at}"
            );
            assert!(bit != 0 || loaded.topic("t").unwrap().available_partitions() == [0, 1, 2]);
        }
    }
}

#[test]
fn a_gap_in_the_partitions_numbers_leaves_no_routes_and_takes_no_room() {
    assert_eq!(Rig::new().add(&[partition(1, i32::MAX, &[1])]), "!5");
}

#[test]
fn any_history_gives_by_deltas_what_it_gives_at_once_and_a_cache_answers_the_same() {
    for seed in 0..crate::support::count(20, 2000) {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut rig = Rig::new();
        let _missing = rig.replay.metadata().track("missing").unwrap();
        let cache = MetadataCache::new("c");
        let mut counts = vec![(1, 2)];
        for id in 2..200 {
            let mut replicas = vec![1, 2, 3];
            random.shuffle(&mut replicas);
            replicas.truncate(random.usize(1..=3));
            let position = random.usize(..counts.len());
            let (old, count) = counts[position];
            let number = random.i32(0..count);
            let values = match random.u8(..7) {
                0 => {
                    counts.push((id, 1));
                    vec![topic(id, &format!("t{id}")), partition(id, 0, &replicas)]
                }
                1 if position > 0 => vec![remove_topic(counts.remove(position).0)],
                2 => {
                    counts[position].1 += 1;
                    vec![partition(old, count, &replicas)]
                }
                3 => vec![fence(replicas[0], random.bool())],
                4 => vec![change(old, number, &[(0, ids(&replicas)), (2, ids(&replicas))])],
                _ => vec![elect(old, number, replicas[0])],
            };
            rig.add(&values);
            cache.mirror(&rig.replay.metadata().snapshot(), "A");
        }
        let mut at_once = Replay::new(None);
        at_once.set_cluster_id("c");
        at_once.apply(&rig.log.bytes_from(0)).unwrap();
        let expected = at_once.metadata().snapshot();
        let mut answer = Vec::new();
        cache.view().answer(&[0, 0, 0, 0], 12, "A", &mut answer).unwrap();
        let answered = Cluster::decode(&answer, 12).unwrap();
        // A cache gives an error for a leader that isn't live, where KRaft names the leader.
        let mut differences = answered.changes_since(&expected);
        let is_live = |id: &Option<kmeta::NodeId>| id.is_some_and(|id| expected.node(id).is_some());
        differences
            .retain(|it| !matches!(it, Change::LeaderChanged { from, to: None, .. } if !is_live(from)));
        differences.retain(|it| !matches!(it, Change::PartitionErrorChanged { partition, .. } if partition.leader().is_none()));
        assert!(differences.is_empty(), "seed {seed}: {differences:?}");
        assert!(cache.view().cluster().changes_since(&expected).is_empty(), "seed {seed}");
    }
}
