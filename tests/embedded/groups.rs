//! The group coordinator.

mod consumer_protocol;
mod static_members;

use bytes::Bytes;
use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use kafka_protocol::messages::leave_group_request::MemberIdentity;
use kafka_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use kafka_protocol::messages::offset_fetch_request::{OffsetFetchRequestGroup, OffsetFetchRequestTopic};
use kafka_protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use kafka_protocol::protocol::StrBytes;
use kmeta::embedded::EmbeddedClusterBuilder;

use crate::requests::*;
use crate::versions::versions;

const OFFSETS: &str = "__consumer_offsets";
/// That of the group "test".
const PARTITION: i32 = 48;

fn group() -> GroupId {
    GroupId(text("test"))
}

fn builder() -> EmbeddedClusterBuilder {
    EmbeddedCluster::builder().topic("t", 1, 3).set("group.min.session.timeout.ms", "50")
}

fn coordinator(cluster: &EmbeddedCluster) -> RawClient {
    let (request, mut found) = (FindCoordinatorRequest::default().with_key(text("test")), -1);
    eventually("there is a coordinator", || {
        found = at(cluster, cluster.controller_id().unwrap().get()).call(&request, 3).node_id.0;
        found >= 0 && cluster.view_at(found).unwrap().cluster().topic(OFFSETS).is_some()
    });
    at(cluster, found)
}

fn join(member: &str, protocols: &[&str]) -> JoinGroupRequest {
    let protocol = |name: &&str| {
        JoinGroupRequestProtocol::default().with_name(text(name)).with_metadata(format!("for {name}").into())
    };
    JoinGroupRequest::default()
        .with_group_id(group())
        .with_member_id(text(member))
        .with_session_timeout_ms(FOREVER_MS)
        .with_rebalance_timeout_ms(FOREVER_MS)
        .with_protocol_type(text("consumer"))
        .with_protocols(protocols.iter().map(protocol).collect())
}

/// A member's id and generation.
#[derive(Clone, Copy)]
struct Who<'a>(&'a str, i32);

const OUTSIDER: Who<'_> = Who("", -1);

fn who(joined: &JoinGroupResponse) -> Who<'_> {
    assert_eq!(joined.error_code, 0);
    Who(&joined.member_id, joined.generation_id)
}

impl Who<'_> {
    /// It gives everything to itself.
    fn sync(self) -> SyncGroupRequest {
        let own = SyncGroupRequestAssignment::default()
            .with_member_id(text(self.0))
            .with_assignment(Bytes::from("all"));
        SyncGroupRequest::default()
            .with_group_id(group())
            .with_member_id(text(self.0))
            .with_generation_id(self.1)
            .with_assignments(vec![own])
    }

    fn heartbeat(self) -> HeartbeatRequest {
        HeartbeatRequest::default()
            .with_group_id(group())
            .with_member_id(text(self.0))
            .with_generation_id(self.1)
    }

    fn leave(self) -> LeaveGroupRequest {
        LeaveGroupRequest::default().with_group_id(group()).with_member_id(text(self.0))
    }

    fn commit(self, offset: i64) -> OffsetCommitRequest {
        let partition = OffsetCommitRequestPartition::default()
            .with_committed_offset(offset)
            .with_committed_leader_epoch(4)
            .with_committed_metadata(Some(text("note")));
        let topic =
            OffsetCommitRequestTopic::default().with_name(topic_name("t")).with_partitions(vec![partition]);
        OffsetCommitRequest::default()
            .with_group_id(group())
            .with_member_id(text(self.0))
            .with_generation_id_or_member_epoch(self.1)
            .with_topics(vec![topic])
    }
}

fn offset_fetch() -> OffsetFetchRequest {
    let topic = OffsetFetchRequestTopic::default().with_name(topic_name("t")).with_partition_indexes(vec![0]);
    OffsetFetchRequest::default().with_group_id(group()).with_topics(Some(vec![topic]))
}

fn describe() -> DescribeGroupsRequest {
    DescribeGroupsRequest::default().with_groups(vec![group()])
}

impl RawClient {
    /// As the only member of a stable group.
    fn found_group(&mut self, request: &JoinGroupRequest) -> JoinGroupResponse {
        let joined = self.call(request, 3);
        assert_eq!(self.call(&who(&joined).sync(), 2).error_code, 0);
        joined
    }

    fn beat(&mut self, who: Who<'_>) -> i16 {
        self.call(&who.heartbeat(), 2).error_code
    }

    fn commit(&mut self, request: &OffsetCommitRequest) -> i16 {
        self.call(request, 6).topics[0].partitions[0].error_code
    }

    fn committed(&mut self) -> i64 {
        self.call(&offset_fetch(), 7).topics[0].partitions[0].committed_offset
    }

    fn leave_as(&mut self, member: &str, instance: Option<&str>, version: i16) -> i16 {
        let leaving =
            MemberIdentity::default().with_member_id(text(member)).with_group_instance_id(instance.map(text));
        let request = LeaveGroupRequest::default().with_group_id(group()).with_members(vec![leaving]);
        self.call(&request, version).members[0].error_code
    }

    /// With its leader epoch and metadata.
    fn fetch_offset(&mut self, version: i16) -> (i64, i32, Option<StrBytes>) {
        if version < 8 {
            let found = self.call(&offset_fetch(), version).topics.remove(0).partitions.remove(0);
            return (found.committed_offset, found.committed_leader_epoch, found.metadata);
        }
        let wanted = OffsetFetchRequestGroup::default().with_group_id(group()).with_topics(None);
        let mut response = self.call(&OffsetFetchRequest::default().with_groups(vec![wanted]), version);
        let found = response.groups.remove(0).topics.remove(0).partitions.remove(0);
        (found.committed_offset, found.committed_leader_epoch, found.metadata)
    }

    fn state(&mut self) -> String {
        self.call(&describe(), 5).groups[0].group_state.to_string()
    }

    fn await_state(&mut self, state: &str) {
        eventually(state, || self.state() == state);
    }
}

#[test]
fn a_member_joins_syncs_beats_and_leaves_at_every_version() {
    let cluster = three();
    let mut client = coordinator(&cluster);
    for (version, generation) in versions::<JoinGroupRequest>(&mut client).zip((1..).step_by(2)) {
        let mut joined = client.call(&join("", &["range"]), version);
        if version >= 4 {
            assert_eq!(joined.error_code, 79);
            joined = client.call(&join(&joined.member_id, &["range"]), version);
        }
        let member = who(&joined);
        assert_eq!(
            (member.1, &joined.leader, joined.protocol_name.as_deref()),
            (generation, &joined.member_id, Some("range"))
        );
        assert_eq!(
            (&*joined.members[0].member_id, &*joined.members[0].metadata),
            (member.0, &b"for range"[..])
        );
        for version in versions::<SyncGroupRequest>(&mut client) {
            assert_eq!(client.call(&member.sync(), version).assignment, "all");
        }
        for version in versions::<HeartbeatRequest>(&mut client) {
            assert_eq!(client.call(&member.heartbeat(), version).error_code, 0);
        }
        let version = version.min(*versions::<LeaveGroupRequest>(&mut client).end());
        let mut leave = || match version {
            ..3 => client.call(&member.leave(), version).error_code,
            _ => client.leave_as(member.0, None, version),
        };
        assert_eq!([leave(), leave()], [0, 25]);
        assert_eq!(client.state(), "Empty");
    }
}

#[test]
fn groups_are_listed_and_described_at_every_version() {
    let cluster = three();
    let mut client = coordinator(&cluster);
    assert_eq!((&*client.state(), client.call(&ListGroupsRequest::default(), 4).groups.len()), ("Dead", 0));
    let joined = client.found_group(&join("", &["range"]));
    for version in versions::<DescribeGroupsRequest>(&mut client) {
        let group = client.call(&describe(), version).groups.remove(0);
        assert_eq!(
            [&*group.group_state, &group.protocol_type, &group.protocol_data],
            ["Stable", "consumer", "range"]
        );
        let member = &group.members[0];
        assert_eq!(
            [&*member.member_id, &member.client_id, &member.client_host],
            [&*joined.member_id, "raw-client", "/127.0.0.1"]
        );
        assert_eq!([&member.member_metadata, &member.member_assignment], ["for range", "all"]);
    }
    for version in versions::<ListGroupsRequest>(&mut client) {
        let listed = client.call(&ListGroupsRequest::default(), version).groups.remove(0);
        assert_eq!(
            (listed.group_id, &*listed.protocol_type, &*listed.group_state),
            (group(), "consumer", if version < 4 { "" } else { "Stable" })
        );
    }
    let mut count = |state| {
        client.call(&ListGroupsRequest::default().with_states_filter(vec![text(state)]), 4).groups.len()
    };
    assert_eq!([count("Empty"), count("stable")], [0, 1]);
}

#[test]
fn offsets_are_committed_and_fetched_at_every_version() {
    let cluster = three();
    let mut client = coordinator(&cluster);
    assert_eq!(client.committed(), -1);
    for committing in versions::<OffsetCommitRequest>(&mut client) {
        assert_eq!(
            client.call(&OUTSIDER.commit(committing.into()), committing).topics[0].partitions[0].error_code,
            0
        );
        for version in versions::<OffsetFetchRequest>(&mut client) {
            let epoch = if committing >= 6 && version >= 5 { 4 } else { -1 };
            assert_eq!(client.fetch_offset(version), (committing.into(), epoch, Some(text("note"))));
        }
    }
    assert_eq!(client.call(&offset_fetch().with_topics(None), 7).topics[0].partitions[0].committed_offset, 9);

    let (mut unknown, mut wordy) = (OUTSIDER.commit(99), OUTSIDER.commit(99));
    unknown.topics[0].partitions[0].partition_index = 1;
    wordy.topics[0].partitions[0].committed_metadata = Some(text(&"x".repeat(4097)));
    assert_eq!((client.commit(&unknown), client.commit(&wordy), client.committed()), (3, 12, 9));
}

#[test]
fn a_commit_with_a_generation_is_illegal_in_an_unknown_group_and_from_a_stranger_in_an_empty_one() {
    let cluster = three();
    let (mut client, ghost) = (coordinator(&cluster), Who("ghost", 1));
    for version in versions::<OffsetCommitRequest>(&mut client) {
        assert_eq!(
            client.call(&ghost.commit(5), version).topics[0].partitions[0].error_code,
            if version < 9 { 22 } else { 69 }
        );
    }
    assert_eq!((client.beat(ghost), client.committed(), &*client.state()), (25, -1, "Dead"));
    assert_eq!((client.commit(&OUTSIDER.commit(1)), client.commit(&ghost.commit(5))), (0, 25));
}

#[test]
fn offsets_and_groups_are_stored_in_kafkas_format() {
    let cluster = three();
    let mut client = coordinator(&cluster);
    client.commit(&OUTSIDER.commit(7));
    client.found_group(&join("", &["range"]));
    assert_eq!(replicas(&cluster, OFFSETS).iter().map(Vec::len).collect::<Vec<_>>(), [3; 50]);
    assert_eq!(client.config(TOPIC, OFFSETS, "cleanup.policy").0, "compact");
    let stored = cluster.records(OFFSETS, PARTITION).unwrap();
    assert_eq!(stored[0].key().unwrap(), b"\0\x01\0\x04test\0\x01t\0\0\0\0");
    assert_eq!(
        stored[0].value().unwrap().split_last_chunk::<8>().unwrap().0,
        b"\0\x03\0\0\0\0\0\0\0\x07\0\0\0\x04\0\x04note"
    );
    assert_eq!(stored[1].key().unwrap(), b"\0\x02\0\x04test");
    assert!(stored[1].value().unwrap().starts_with(b"\0\x03\0\x08consumer\0\0\0\x01\0\x05range"));
}

#[test]
fn unfit_joins_are_refused_and_disturb_nobody() {
    let cluster = three();
    let mut client = coordinator(&cluster);
    let joined = client.found_group(&join("", &["range"]));
    let fit = || join("", &["range"]);
    for (request, code) in [
        (join("", &["roundrobin"]), 23),
        (join("", &[]), 23),
        (fit().with_protocol_type(text("connect")), 23),
        (fit().with_group_id(GroupId(text(""))), 24),
        (join("stranger", &["range"]), 25),
        (fit().with_session_timeout_ms(5999), 26),
        (fit().with_session_timeout_ms(1_800_001), 26),
    ] {
        assert_eq!(client.call(&request, 4).error_code, code, "{request:?}");
    }
    assert_eq!(client.beat(who(&joined)), 0);
}

#[test]
fn each_state_of_a_rebalance_has_its_answers() {
    let cluster = three();
    let (mut a, mut b) = (coordinator(&cluster), coordinator(&cluster));
    let first = a.found_group(&join("", &["range", "roundrobin"]));
    let old = who(&first);
    let mut answers = |who| (a.beat(who), a.commit(&Who::commit(who, 1)));
    assert_eq!(
        [old, Who(old.0, 9), Who("stranger", 1), OUTSIDER].map(&mut answers),
        [(0, 0), (22, 22), (25, 25), (25, 25)]
    );

    b.send(&join("", &["roundrobin"]), 3).unwrap();
    a.await_state("PreparingRebalance");
    assert_eq!((a.beat(old), a.commit(&old.commit(2)), a.call(&old.sync(), 2).error_code), (27, 0, 27));

    let leading = a.call(&join(old.0, &["range", "roundrobin"]), 3);
    let following = b.receive::<JoinGroupRequest>(3).unwrap();
    let (leader, follower) = (who(&leading), who(&following));
    assert_eq!(
        (leader.1, follower.1, &*following.leader, following.protocol_name.as_deref()),
        (2, 2, old.0, Some("roundrobin"))
    );
    assert_eq!((leading.members.len(), following.members.len(), &*a.state()), (2, 0, "CompletingRebalance"));
    assert_eq!((a.beat(leader), a.commit(&leader.commit(3)), a.beat(old), a.committed()), (0, 27, 22, 2));

    b.send(&follower.sync(), 2).unwrap();
    assert_eq!(a.call(&leader.sync(), 2).assignment, "all");
    let left_out = b.receive::<SyncGroupRequest>(2).unwrap();
    assert_eq!((left_out.error_code, left_out.assignment.len()), (0, 0));

    assert_eq!((b.call(&join(follower.0, &["roundrobin"]), 3).generation_id, &*a.state()), (2, "Stable"));
    a.send(&join(leader.0, &["range", "roundrobin"]), 3).unwrap();
    b.await_state("PreparingRebalance");
    assert_eq!(b.call(&follower.leave(), 2).error_code, 0);
    let alone = a.receive::<JoinGroupRequest>(3).unwrap();
    assert_eq!(
        (alone.generation_id, alone.members.len(), alone.protocol_name.as_deref()),
        (3, 1, Some("range"))
    );
}

#[test]
fn an_empty_group_waits_its_initial_delay() {
    let cluster = builder().set("group.initial.rebalance.delay.ms", "200").start().unwrap();
    let (mut client, started) = (coordinator(&cluster), std::time::Instant::now());
    assert_eq!(client.call(&join("", &["range"]), 3).generation_id, 1);
    assert!(started.elapsed().as_millis() >= 200);
}

#[test]
fn a_silent_member_expires() {
    let cluster = builder().start().unwrap();
    let mut client = coordinator(&cluster);
    let joined = client.call(&join("", &["range"]).with_session_timeout_ms(50), 3);
    client.await_state("Empty");
    assert_eq!((client.beat(who(&joined)), client.commit(&OUTSIDER.commit(1))), (25, 0));
}

#[test]
fn a_member_that_misses_the_rebalance_timeout_is_dropped() {
    let cluster = three();
    let (mut client, hasty) = (coordinator(&cluster), join("", &["range"]).with_rebalance_timeout_ms(50));
    let (absent, joined) = (client.call(&hasty, 3), client.call(&hasty, 3));
    assert_eq!((joined.members.len(), &joined.leader, client.beat(who(&absent))), (1, &joined.member_id, 25));
    // Nor does it ever send the assignment.
    client.await_state("Empty");
}

#[test]
fn groups_and_offsets_follow_the_coordinator_and_its_held_joins_end() {
    let cluster = three();
    let joined = coordinator(&cluster).found_group(&join("", &["range"]));
    let member = who(&joined);
    for offset in 0..4 {
        let mut old = coordinator(&cluster);
        assert_eq!(old.commit(&member.commit(offset)), 0);
        let next = cluster.leader_id(OFFSETS, PARTITION).unwrap().unwrap().get() % 3 + 1;
        cluster.move_leader(OFFSETS, PARTITION, next).unwrap();
        assert_eq!(
            (old.beat(member), old.commit(&member.commit(9)), old.call(&offset_fetch(), 7).error_code),
            (16, 16, 16)
        );
        assert_eq!(old.call(&offset_fetch(), 1).topics[0].partitions[0].error_code, 16);
        let mut new = coordinator(&cluster);
        assert_eq!(
            (new.beat(member), new.committed(), new.call(&member.sync(), 2).assignment),
            (0, offset, "all".into())
        );
    }
    let mut held = coordinator(&cluster);
    held.send(&join("", &["range"]), 3).unwrap();
    coordinator(&cluster).await_state("PreparingRebalance");
    let next = cluster.leader_id(OFFSETS, PARTITION).unwrap().unwrap().get() % 3 + 1;
    cluster.move_leader(OFFSETS, PARTITION, next).unwrap();
    assert_eq!(held.receive::<JoinGroupRequest>(3).unwrap().error_code, 16);
}

#[test]
fn groups_and_offsets_survive_a_restart() {
    let folder = tempfile::tempdir().unwrap();
    let cluster = builder().data_dir(folder.path()).start().unwrap();
    let joined = coordinator(&cluster).found_group(&join("", &["range"]));
    coordinator(&cluster).commit(&who(&joined).commit(5));
    drop(cluster);
    let cluster = builder().data_dir(folder.path()).start().unwrap();
    let mut client = coordinator(&cluster);
    assert_eq!((&*client.state(), client.beat(who(&joined)), client.committed()), ("Stable", 0, 5));
}

#[test]
fn offsets_go_with_their_topic() {
    let cluster = three();
    let mut client = coordinator(&cluster);
    assert_eq!(client.commit(&OUTSIDER.commit(5)), 0);
    cluster.delete_topic("t").unwrap();
    cluster.create_topic("t", 1, 3).unwrap();
    assert_eq!(client.committed(), -1);
    cluster.kill_broker(cluster.leader_id(OFFSETS, PARTITION).unwrap().unwrap()).unwrap();
    assert_eq!(coordinator(&cluster).committed(), -1);
}

#[test]
fn offsets_expire_only_if_a_retention_is_set_and_their_group_has_long_been_empty() {
    let folder = tempfile::tempdir().unwrap();
    let start = |minutes: Option<&str>| {
        let builder = builder().data_dir(folder.path()).set("offsets.retention.check.interval.ms", "5");
        minutes
            .into_iter()
            .fold(builder, |builder, minutes| builder.set("offsets.retention.minutes", minutes))
            .start()
            .unwrap()
    };
    assert_eq!(coordinator(&start(None)).commit(&OUTSIDER.commit(7)), 0);

    // The commit's time is the last field of its record, before the count of headers.
    let segment = folder.path().join(format!("logs/{OFFSETS}-{PARTITION}/00000000000000000000.log"));
    let mut batch = std::fs::read(&segment).unwrap();
    let time = batch.last_chunk_mut::<9>().unwrap().first_chunk_mut().unwrap();
    *time = (i64::from_be_bytes(*time) - 30 * 24 * 3_600_000).to_be_bytes();
    let checksum = crc_fast::crc32_iscsi(&batch[21..]);
    batch[17..21].copy_from_slice(&checksum.to_be_bytes());
    std::fs::write(&segment, batch).unwrap();

    for minutes in [None, Some("44000")] {
        let cluster = start(minutes);
        std::thread::sleep(std::time::Duration::from_millis(100));
        assert_eq!(coordinator(&cluster).committed(), 7);
    }
    let cluster = start(Some("43000"));
    let mut client = coordinator(&cluster);
    eventually("the offset expires", || client.committed() == -1);
    assert_eq!(cluster.records(OFFSETS, PARTITION).unwrap()[1].value(), None);
}
