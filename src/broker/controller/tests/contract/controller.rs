//! Controllers on the store.

use std::io::{Read, Seek};
use std::sync::Arc;
use std::time::Duration;

use crate::ErrorCode;
use crate::broker_side::controller::Motion;
use crate::broker_side::controller::admin::{Edit, Placement};
use crate::broker_side::controller::configs::Entity;
use crate::broker_side::controller::layout::{self, Assignment, Claim, ConfigChange, Overrides, Stored};
use crate::broker_side::controller::notifications::Notifications;
use crate::broker_side::controller::store::{Op, StoreError};
use crate::broker_side::controller::tests::rig::{Rig, Site, partition_list};

const ISR_CHANGE: &str = "/isr_change_notification/isr_change_";
const CONFIG_CHANGE: &str = "/config/changes/config_change_";

fn topic_id(rig: &Rig, topic: &str) -> Option<crate::TopicId> {
    Assignment::decode(&rig.read(&layout::child(layout::TOPICS, topic)).unwrap()).unwrap().id
}

#[track_caller]
fn until_retention(rig: &mut Rig, topic: &str, wanted: i64) {
    rig.until("each node has the setting", |rig| {
        rig.nodes
            .values()
            .all(|node| node.shared.configs.of_topic(topic, node.id).number("retention.ms") == wanted)
    });
}

pub(in crate::broker_side::controller::tests) fn the_first_node_is_elected_in_epoch_1(site: Site) {
    let rig = Rig::new(site, 3);
    assert_eq!(rig.reigns(), [(1, 1)]);
    let claim = rig.read(layout::CONTROLLER).unwrap();
    assert_eq!(claim.owner, Some(rig.nodes[&1].session().unwrap().id()));
    assert_eq!(Claim::decode(&claim).unwrap().brokerid, 1);
    assert_eq!(rig.read(layout::CONTROLLER_EPOCH).unwrap().data, b"1");
    assert_eq!(rig.children(layout::BROKERS), ["1", "2", "3"]);
    assert!(layout::FOLDERS.iter().all(|path| rig.read(path).is_some()));
}

pub(in crate::broker_side::controller::tests) fn a_successor_takes_over_and_repairs(site: Site) {
    let mut rig = Rig::new(site, 3);
    rig.create("t", &[&[1, 3, 2]]);
    rig.stop(1);
    rig.until_cached("t", 0, Some((3, 1, &[3, 2])));
    assert!(matches!(rig.reigns()[..], [(2 | 3, 2)]));
    assert_eq!(rig.state("t", 0).controller_epoch, 2);
    rig.start(1);
    rig.until_cached("t", 0, Some((3, 1, &[3, 2, 1])));
}

pub(in crate::broker_side::controller::tests) fn an_expired_controller_resigns_and_registers_again(
    site: Site,
) {
    let mut rig = Rig::new(site, 2);
    let first = rig.read("/brokers/ids/1").unwrap();
    rig.paused = vec![1];
    (rig.site.expire)(first.owner.unwrap());
    rig.until("both think they reign", |rig| rig.reigns() == [(1, 1), (2, 2)]);
    rig.paused.clear();
    rig.until("it is back", |rig| {
        rig.read("/brokers/ids/1").is_some_and(|node| node.created_in > first.created_in)
    });
    rig.until_brokers_are_known();
    assert_eq!((rig.reigns(), rig.nodes[&1].expiries), (vec![(2, 2)], 1));
}

pub(in crate::broker_side::controller::tests) fn a_deposed_controller_is_fenced(site: Site) {
    let mut rig = Rig::new(site, 2);
    rig.create("t", &[&[1, 2]]);
    rig.paused = vec![1];
    rig.tool.commit(&[Op::delete(layout::CONTROLLER)]).unwrap();
    rig.until("both think they reign", |rig| rig.reigns() == [(1, 1), (2, 2)]);
    assert!(rig.as_controller(1, |active| active.elect(Motion::MoveTo(2), None)).is_none());
    assert_eq!((rig.reigns(), rig.state("t", 0).leader), (vec![(2, 2)], 1));
}

pub(in crate::broker_side::controller::tests) fn an_id_can_be_registered_only_once(site: Site) {
    let mut rig = Rig::new(site, 1);
    let now = rig.now;
    assert_eq!(rig.node(1).register(now), Ok(()));
    let _first = rig.node(1).session.take();
    assert!(
        matches!(rig.node(1).register(now), Err(StoreError::Failed(why)) if why.contains("another broker"))
    );
}

pub(in crate::broker_side::controller::tests) fn a_topic_is_created_expanded_deleted_and_created_again(
    site: Site,
) {
    let mut rig = Rig::new(site, 3);
    rig.create("t", &[&[2, 3]]);
    let first = topic_id(&rig, "t");
    rig.node(2).add_partitions("t", 2, Some(&[vec![3, 1]]), false).unwrap();
    rig.until_cached("t", 1, Some((3, 0, &[3, 1])));
    let edit = ("retention.ms".into(), Edit::Set("5".into()));
    rig.node(2).alter_config(&Entity::Topic("t".into()), &[edit], false).unwrap();
    until_retention(&mut rig, "t", 5);

    rig.node(3).delete_topic("t").unwrap();
    rig.until_cached("t", 0, None);
    let folders = [layout::TOPICS, layout::DELETIONS, "/config/topics"];
    rig.until("nothing is left", |rig| folders.iter().all(|folder| rig.children(folder).is_empty()));
    assert_eq!(*rig.logs.deleted.lock(), ["t"]);

    rig.create("t", &[&[1]]);
    rig.until_cached("t", 1, None);
    until_retention(&mut rig, "t", 604_800_000);
    assert_ne!(topic_id(&rig, "t"), first);
}

pub(in crate::broker_side::controller::tests) fn a_dead_replica_suspends_a_deletion(site: Site) {
    let mut rig = Rig::new(site, 2);
    rig.create("t", &[&[1, 2]]);
    rig.stop(2);
    rig.node(1).delete_topic("t").unwrap();
    rig.put("/admin/delete_topics/unknown", "");
    rig.until_cached("t", 0, None);
    rig.until("the pointless marker is gone", |rig| rig.children(layout::DELETIONS) == ["t"]);
    let again = rig.node(1).create_topic("t", &Placement::Counts(None, None), &Overrides::default(), false);
    assert_eq!(again.unwrap_err().code, ErrorCode::TOPIC_ALREADY_EXISTS);
    assert!(rig.logs.deleted.lock().is_empty());
    rig.start(2);
    rig.until("the topic is gone", |rig| rig.children(layout::TOPICS).is_empty());
}

pub(in crate::broker_side::controller::tests) fn a_topic_from_a_tool_gets_an_id(site: Site) {
    let mut rig = Rig::new(site, 1);
    rig.put("/brokers/topics/t", r#"{"version":1,"partitions":{"0":[7,1],"1":[7]}}"#);
    rig.until_cached("t", 0, Some((1, 0, &[1])));
    assert!(topic_id(&rig, "t").is_some());
    assert_eq!(rig.nodes[&1].cache.view().cluster().topic("t").unwrap().id(), topic_id(&rig, "t"));
    assert_eq!(rig.read(&layout::state_path("t", 1)), None);
    rig.start(7);
    rig.until_cached("t", 1, Some((7, 0, &[7])));
}

pub(in crate::broker_side::controller::tests) fn isr_notifications_are_announced_and_purged(site: Site) {
    let mut rig = Rig::new(site, 3);
    rig.create("t", &[&[1, 2, 3], &[2, 3, 1]]);
    rig.logs.held_out.lock().push(3);
    rig.write_isr("t", 0, &[2, 1]);
    rig.write_isr("t", 1, &[1, 2]);
    for data in [
        partition_list("t", 0),
        "{".into(),
        partition_list("t", 9),
        partition_list("u", 0),
        partition_list("t", 1),
    ] {
        rig.post(ISR_CHANGE, data);
    }
    rig.until_cached("t", 0, Some((1, 0, &[2, 1])));
    rig.until_cached("t", 1, Some((2, 0, &[1, 2])));
    rig.until("they are purged", |rig| rig.children(layout::ISR_CHANGES).is_empty());
}

pub(in crate::broker_side::controller::tests) fn config_notifications_of_both_formats_apply_and_are_purged_when_old(
    site: Site,
) {
    let mut rig = Rig::new(site, 2);
    let change = |rig: &mut Rig, retention: i64, notification: &str| {
        rig.put("/config/topics/t", format!(r#"{{"version":1,"config":{{"retention.ms":"{retention}"}}}}"#));
        rig.post(CONFIG_CHANGE, "not JSON");
        rig.post(CONFIG_CHANGE, notification);
        until_retention(rig, "t", retention);
    };
    change(&mut rig, 1, r#"{"version":1,"entity_type":"topics","entity_name":"t"}"#);
    change(&mut rig, 2, r#"{"version":2,"entity_path":"topics/t"}"#);
    rig.start(3);
    until_retention(&mut rig, "t", 2);
    assert_eq!(rig.children(layout::CONFIG_CHANGES).len(), 4);

    rig.now += Duration::from_secs(20 * 60);
    rig.post(CONFIG_CHANGE, r#"{"version":2,"entity_path":"users/u"}"#);
    rig.until("they are purged", |rig| rig.children(layout::CONFIG_CHANGES).is_empty());
}

pub(in crate::broker_side::controller::tests) fn notifications_are_read_in_order_and_once(site: Site) {
    let mut rig = Rig::new(site, 1);
    rig.stop(1);
    let post = |name: i32| {
        rig.post(CONFIG_CHANGE, ConfigChange { kind: "topics".into(), name: name.to_string() }.encode())
    };
    let mut reader = Notifications::CONFIG;
    for batch in [0..12, 12..14] {
        batch.clone().for_each(post);
        // Until it is acknowledged, news comes again.
        let [_, news] = [(); 2].map(|()| reader.read::<ConfigChange>(&*rig.tool, 0).unwrap());
        assert!(news.items.iter().map(|change| change.name.parse::<i32>().unwrap()).eq(batch));
        reader.acknowledge(&news);
    }
}

pub(in crate::broker_side::controller::tests) fn malformed_nodes_are_skipped(site: Site) {
    let mut rig = Rig::new(site, 2);
    rig.create("damaged", &[&[1, 2]]);
    let state = layout::state_path("damaged", 0);
    let paths = [
        "/brokers/ids/9",
        "/brokers/ids/x",
        "/brokers/topics/t",
        "/brokers/topics/a b",
        "/config/topics/good",
    ];
    paths.into_iter().chain([&*state, layout::PREFERRED_ELECTION]).for_each(|path| rig.put(path, "{]"));
    rig.create("good", &[&[1, 2]]);
    rig.stop(1);
    rig.until_cached("good", 0, Some((2, 1, &[2])));
    assert_eq!(rig.read(&state).unwrap().data, b"{]");
    assert_eq!(rig.read(layout::PREFERRED_ELECTION), None);

    rig.put("/brokers/topics/t", r#"{"partitions":{"0":[2]}}"#);
    rig.until_cached("t", 0, Some((2, 0, &[2])));
}

pub(in crate::broker_side::controller::tests) fn secrets_stay_out_of_the_log(site: Site) {
    let file = Arc::new(tempfile::tempfile().unwrap());
    // With only one subscriber, tracing lets whichever thread comes first switch a call site off.
    let _second = tracing::Dispatch::new(tracing_subscriber::registry());
    let subscriber =
        tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE).with_writer(file.clone());
    tracing::subscriber::with_default(subscriber.finish(), || {
        let mut rig = Rig::new(site, 1);
        for (entity, data) in [
            ("brokers/1", r#"{"version":1,"config":{"ssl.key.password":"hunter2"}}"#),
            ("brokers/2", r#"{"version":1,"config":"hunter2"}"#),
            ("users/u", r#"{"version":1,"config":{"SCRAM-SHA-256":"hunter2"}}"#),
            ("topics/t", r#"{"version":1,"config":{"retention.ms":"4242"}}"#),
        ] {
            rig.put(&format!("/config/{entity}"), data);
            rig.post(CONFIG_CHANGE, format!(r#"{{"version":2,"entity_path":"{entity}"}}"#));
        }
        until_retention(&mut rig, "t", 4242);
    });
    let mut log = String::new();
    (&*file).rewind().and_then(|()| (&*file).read_to_string(&mut log)).unwrap();
    assert!(
        ["ssl.key.password", "[hidden]", "4242", "malformed"].iter().all(|text| log.contains(text)),
        "{log}"
    );
    assert!(!log.contains("hunter2"), "{log}");
}
