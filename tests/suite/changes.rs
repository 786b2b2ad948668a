//! Subscribers, listeners and the changes that they get.

use std::sync::mpsc;

use kmeta::driver::LeaderHint;
use kmeta::{Change, Cluster, ErrorKind, NodeId};

use crate::support::fake_broker::PATIENCE;
use crate::support::model::{Reply, failed_topic, ids, reply, topic};
use crate::support::sim::{FOREVER, Sim, at_once, config, ms};

fn world() -> Reply {
    reply([topic("t", &[(1, 5), (2, 5)])])
}

fn brief(change: &Change<'_>) -> String {
    let id = |id: &Option<NodeId>| id.map_or(-1, NodeId::get);
    match change {
        Change::BrokerAdded { broker, .. } => format!("+broker {}", broker.id()),
        Change::BrokerRemoved { broker, .. } => format!("-broker {}", broker.id()),
        Change::BrokerMoved { to, .. } => format!("moved {to}"),
        Change::ControllerChanged { from, to, .. } => format!("controller {} {}", id(from), id(to)),
        Change::TopicAdded { topic, .. } => format!("+topic {}", topic.name()),
        Change::TopicRemoved { topic, .. } => format!("-topic {}", topic.name()),
        Change::PartitionsAdded { from, to, .. } => format!("partitions {from} {to}"),
        Change::LeaderChanged { partition, from, to, .. } => {
            format!("leader of {} {} {}", partition.id(), id(from), id(to))
        }
        Change::IsrChanged { to, .. } => format!("isr of {} {:?}", to.id(), ids(to.isr())),
        other => format!("{other:?}").split(' ').next().unwrap().to_owned(),
    }
}

fn changes(edit: impl FnOnce(&mut Reply)) -> Vec<String> {
    let mut edited = world();
    edit(&mut edited);
    let [old, new] = [world(), edited].map(|reply| Cluster::decode(&reply.body(12), 12).unwrap());
    new.changes_since(&old).iter().map(brief).collect()
}

#[test]
fn each_kind_of_change_has_its_event() {
    assert!(changes(|_| {}).is_empty());
    assert_eq!(changes(|r| r.cluster_id = Some("two".into())), ["ClusterIdChanged"]);
    assert_eq!(changes(|r| r.brokers[2].id = 4), ["-broker 3", "+broker 4"]);
    assert_eq!(changes(|r| r.brokers[2].port = 1), ["moved broker 3 at broker-3.test:1"]);
    assert_eq!(changes(|r| r.topics[0].name = "u".into()), ["-topic t", "+topic u"]);
    assert_eq!(changes(|r| r.topics[0] = topic("t", &[(3, 0)]).with_id(2)), ["TopicRecreated"]);
    assert_eq!(changes(|r| r.topics[0] = failed_topic("t", 3)), ["TopicErrorChanged", "-topic t"]);
    assert_eq!(
        changes(|r| r.topics[0] = topic("t", &[(1, 5), (-1, 6), (3, 0)])),
        ["partitions 2 3", "leader of 1 2 -1"]
    );
    assert_eq!(changes(|r| r.topics[0] = topic("t", &[(1, 6)])), ["PartitionsRemoved", "LeaderEpochChanged"]);
    assert_eq!(changes(|r| r.topics[0].partitions[1].isr = vec![2]), ["isr of 1 [2]"]);
    assert_eq!(changes(|r| r.topics[0].partitions[1].offline = vec![3]), ["ReplicasChanged"]);
    assert_eq!(changes(|r| r.topics[0].partitions[1].error = 9), ["PartitionErrorChanged"]);
}

#[test]
fn a_new_controller_is_an_event_only_when_the_old_one_has_left() {
    assert!(changes(|r| r.controller = 2).is_empty());
    assert_eq!(
        changes(|r| *r = Reply { controller: 2, ..world().with_brokers(&[2, 3]) }),
        ["-broker 1", "controller 1 2"]
    );
}

#[test]
fn a_slow_subscriber_gets_the_net_change_and_the_last_update_before_close() {
    let (mut sim, _handles) = Sim::following(config(), &world());
    let mut subscriber = sim.metadata.subscribe();
    assert_eq!(subscriber.next_update(ms(0)).unwrap_err().kind(), ErrorKind::TimedOut);
    for epoch in 6..100 {
        sim.refresh(&reply([topic("t", &[(epoch % 3 + 1, epoch), (2, 5)])]));
    }
    sim.refresh(&reply([topic("t", &[(3, 100), (2, 5)])]));
    sim.metadata.close();
    let update = at_once(subscriber.next_update_async(FOREVER)).unwrap();
    assert_eq!(update.changes().iter().map(brief).collect::<Vec<_>>(), ["leader of 0 1 3"]);
    assert_eq!(subscriber.next_update(FOREVER).unwrap_err().kind(), ErrorKind::Closed);
}

#[test]
fn a_listener_runs_after_publishing_may_call_anything_and_stalls_nobody() {
    let (mut sim, _handles) = Sim::following(config(), &world());
    let ((report, reports), (resume, resumed)) = (mpsc::channel(), mpsc::channel());
    let metadata = sim.metadata.clone();
    let listener = sim.metadata.on_update(move |update| {
        assert!(
            metadata.version() >= update.after().version() && !metadata.forget("needs the writers' lock")
        );
        report.send((update.before().version().get(), update.after().version().get())).unwrap();
        resumed.recv().unwrap()
    });

    sim.metadata.apply_leader_hints(&[LeaderHint::new("t", 0, NodeId::new(3), 6)], &[]).unwrap();
    assert_eq!(reports.recv_timeout(PATIENCE), Ok((2, 3)));
    (0..3).for_each(|_| _ = sim.refresh(&world()));
    resume.send(()).unwrap();
    assert_eq!(reports.recv_timeout(PATIENCE), Ok((3, 6)));

    drop(listener.unwrap());
    sim.refresh(&world());
    resume.send(()).unwrap();
    assert_eq!(reports.recv_timeout(PATIENCE), Err(mpsc::RecvTimeoutError::Disconnected));
}

#[test]
fn a_cluster_id_listener_hears_each_id_once_however_late_it_comes() {
    let mut sim = Sim::new(config().metadata_adopt_new_cluster(true));
    let listen = |sim: &Sim| {
        let (report, reports) = mpsc::channel();
        (sim.metadata.on_cluster_id(move |id| report.send(id.to_owned()).unwrap()).unwrap(), reports)
    };
    let early = listen(&sim);
    (0..3).for_each(|_| _ = sim.round(&world()));
    let listeners = [early, listen(&sim)];
    assert!(listeners.iter().all(|(_, reports)| reports.recv_timeout(PATIENCE).unwrap() == "one"));
    sim.metadata.rebootstrap();
    sim.round(&world().with_cluster_id("two"));
    sim.metadata.close();
    assert!(listeners.iter().all(|(_, reports)| reports.iter().eq(["two"])));
}
