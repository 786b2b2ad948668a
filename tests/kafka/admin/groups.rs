//! Groups of both protocols, and their offsets.

use kmeta::{Consumer, GroupProtocol, Position};

use super::*;

const TOOL: &str = "consumer.group.ConsumerGroupCommand";

#[test]
#[ignore = "needs Kafka: scripts/kafka/cluster start"]
fn classic_groups_are_listed_described_reset_and_deleted() {
    on_both(|target| administer(target, GroupProtocol::Classic, "range"));
}

#[test]
#[ignore = "needs Kafka: scripts/kafka/cluster start"]
fn groups_of_kip_848_are_listed_described_reset_and_deleted() {
    on_both(|target| administer(target, GroupProtocol::Consumer, "uniform"));
}

fn administer(target: &Target, protocol: GroupProtocol, assignor: &str) {
    let admin = &target.admin;
    let (read, time) = target.filled_topic("read");
    let (unread, _) = target.filled_topic("unread");
    let id = fresh_name("group");
    let reset = |position| {
        admin.reset_group_offsets(&id, [((&*read, 0), position), ((&*unread, 0), position)], PATIENCE)
    };
    let offsets = || Vec::from_iter(admin.group_offsets(&id, PATIENCE).unwrap().into_values());
    let describe = || values(admin.describe_groups([&id], PATIENCE)).remove(0);
    let shows = |flags, line: &str| {
        target.await_line(TOOL, &format!("BROKERS --describe --group {id} {flags}"), line)
    };

    assert_eq!(codes(admin.describe_groups([&id], PATIENCE)), [ErrorCode::GROUP_ID_NOT_FOUND]);
    assert_eq!(codes(admin.delete_groups([&id], PATIENCE)), [ErrorCode::GROUP_ID_NOT_FOUND]);
    assert_eq!(code(admin.delete_group_offsets(&id, [(&*read, 0)], PATIENCE)), ErrorCode::GROUP_ID_NOT_FOUND);
    assert_eq!(offsets(), [0; 0]);
    assert_eq!(values(reset(Position::Timestamp(time + 2)))[0], 2);
    shows("--offsets", &format!("{id} {read} 0 2 5 3 - - -"));

    let config =
        target.config().group_id(&id).group_protocol(protocol).client_id("reader").enable_auto_commit(false);
    let mut consumer = Consumer::connect(config).unwrap();
    consumer.subscribe([&read]).unwrap();
    assert_eq!(consumer.poll(PATIENCE).unwrap().unwrap().offset(), 2);
    consumer.commit_offsets([((&*read, 0), 3)], PATIENCE).unwrap();
    becomes(|| describe().listing().state().to_owned(), "Stable");
    let group = describe();
    let [member] = group.members() else { panic!("{group:?}") };
    assert_eq!(
        (group.listing().protocol(), group.assignor(), group.lag()),
        (Some(protocol), assignor, Some(2 + 5))
    );
    assert_eq!(member.assignment(), [(&*read, 0).into(), (&*read, 1).into()]);
    assert_eq!(admin.list_groups(PATIENCE).unwrap().iter().find(|it| it.id() == id), Some(group.listing()));
    assert_eq!(group.partitions().len(), 3);
    for (key, it) in group.partitions() {
        let figures = [it.committed(), it.end(), it.lag()]
            .map(|figure| figure.map_or("-".into(), |it| it.to_string()))
            .join(" ");
        let owner = it
            .member_id()
            .map_or("- - -".into(), |id| format!("{id} {} {}", member.host(), member.client_id()));
        shows("--offsets", &format!("{id} {} {} {figures} {owner}", key.topic(), key.partition()));
    }
    shows("--state", &format!("({}) {assignor} Stable 1", group.listing().coordinator()));
    target.await_line(TOOL, "BROKERS --list --type --state", &format!("{id} {protocol:?} Stable"));

    assert_eq!(codes(reset(Position::End)), [ErrorCode::UNKNOWN_MEMBER_ID; 2]);
    assert_eq!(codes(admin.delete_groups([&id], PATIENCE)), [ErrorCode::NON_EMPTY_GROUP]);
    let deleted = admin.delete_group_offsets(&id, [(&*read, 0), (&*unread, 0), (&*unread, 9)], PATIENCE);
    assert_eq!(codes(deleted), [ErrorCode::GROUP_SUBSCRIBED_TO_TOPIC, NONE, UNKNOWN]);
    assert_eq!(offsets(), [3]);

    consumer.close(PATIENCE).unwrap();
    becomes(|| describe().listing().state().to_owned(), "Empty");
    assert_eq!(values(reset(Position::End)), [5, 5]);
    shows("--offsets", &format!("{id} {unread} 0 5 5 0 - - -"));
    assert_eq!(codes(admin.delete_groups([&id], PATIENCE)), [NONE]);
    assert_eq!(offsets(), [0; 0]);
    assert!(!target.tool(TOOL, "BROKERS --list").contains(&id));
}
