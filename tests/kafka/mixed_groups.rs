//! Cooperative groups, static members and KIP-848, with members of several makes, on Kafka and on the embedded cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::thread;

use kmeta::embedded::EmbeddedCluster;

use crate::cluster::{Kafka, fresh_name};
use crate::examples::example;
use crate::members::{Numbers, PARTITIONS, Polling, Printed, Process, await_commits, settings};
use crate::requests::counted;
use crate::support::sim::ms;

const COOPERATIVE: &str = "partition.assignment.strategy=cooperative-sticky";
const JAVA_COOPERATIVE: &str =
    "partition.assignment.strategy=org.apache.kafka.clients.consumer.CooperativeStickyAssignor";
const NEW_PROTOCOL: &str = "group.protocol=consumer";
/// kcat's times are those at which its lines have been read.
const KCAT_DELAY_MS: u64 = 250;

struct Change {
    at: u64,
    takes: bool,
    partition: usize,
}

fn changes(member: &Printed) -> Vec<Change> {
    let parse = |line: &String| match line.split(' ').collect::<Vec<_>>()[..] {
        [verb @ ("takes" | "drops"), partition, at] => Some(Change {
            at: at.parse().unwrap(),
            takes: verb == "takes",
            partition: partition.parse().unwrap(),
        }),
        _ => None,
    };
    member.lines().iter().filter_map(parse).collect()
}

fn owned(member: &Printed) -> BTreeSet<usize> {
    let last: BTreeMap<_, _> =
        changes(member).iter().map(|change| (change.partition, change.takes)).collect();
    last.into_iter().filter(|(_, takes)| *takes).map(|(partition, _)| partition).collect()
}

struct Group {
    bootstrap: String,
    id: String,
    topic: String,
    numbers: Numbers,
    /// All who have ever been members, and how late their drops may be told.
    members: Vec<(Printed, u64)>,
}

impl Group {
    fn new(bootstrap: &str, topic: &str) -> Self {
        let numbers = Numbers::new(bootstrap, topic);
        Self {
            bootstrap: bootstrap.into(),
            id: fresh_name("mixed"),
            topic: topic.into(),
            numbers,
            members: Vec::new(),
        }
    }

    fn settings(&self, client: &str, more: &str) -> String {
        format!("{}\n{more}", settings(&self.bootstrap, &self.id, client))
    }

    fn kmeta(&mut self, more: &str, topic_suffix: &str) -> Polling {
        let member = Polling::start(&self.settings("kmeta", more), &format!("{}{topic_suffix}", self.topic));
        self.members.push((member.printed.clone(), 0));
        member
    }

    fn java(&mut self, more: &str) -> Process {
        let member = Process::java_with(&self.settings("java", more), &self.topic);
        self.members.push((member.printed.clone(), 0));
        member.join();
        member
    }

    fn kcat(&mut self) -> Process {
        let member = Process::cooperative_kcat(&self.settings("kcat", COOPERATIVE), &self.id, &self.topic);
        self.members.push((member.printed.clone(), KCAT_DELAY_MS));
        member
    }

    /// Records flow until these share the partitions evenly. None has dropped a partition that it has in the end.
    fn settle(&mut self, what: &str, members: &[&Printed]) {
        let told = Vec::from_iter(members.iter().map(|member| changes(member).len()));
        self.numbers.write_until_shared(what, members);
        for (member, told) in members.iter().zip(told) {
            let kept = owned(member);
            assert!(
                changes(member)[told..].iter().all(|it| it.takes || !kept.contains(&it.partition)),
                "{what}"
            );
        }
    }

    fn note_death(member: &Printed) {
        owned(member).iter().for_each(|partition| member.note("drops", partition));
    }

    fn assert_nothing_missed_or_owned_twice(&self) {
        self.numbers.await_read(
            "the group reads every record",
            &Vec::from_iter(self.members.iter().map(|(it, _)| it)),
        );
        let mut spans = Vec::new();
        for (member, delay) in &self.members {
            let changes = changes(member);
            for (index, taken) in changes.iter().enumerate().filter(|(_, change)| change.takes) {
                let dropped = changes[index..].iter().find(|it| !it.takes && it.partition == taken.partition);
                spans.push((taken.partition, taken.at, dropped.map_or(u64::MAX, |it| it.at - delay)));
            }
        }
        spans.sort_unstable();
        assert!(spans.len() > PARTITIONS && spans.is_sorted_by(|a, b| a.0 != b.0 || a.2 <= b.1), "{spans:?}");
    }
}

/// The oldest member leads.
fn cooperate(mut group: Group) {
    let kmeta = group.kmeta(COOPERATIVE, "");
    group.settle("kmeta reads alone", &[&kmeta.printed]);
    let java = group.java(JAVA_COOPERATIVE);
    group.settle("kmeta gives Java a share", &[&kmeta.printed, &java.printed]);
    let mut kcat = group.kcat();
    group.settle("kmeta gives kcat a share", &[&kmeta.printed, &java.printed, &kcat.printed]);
    kcat.stop();
    group.settle("kcat has left", &[&kmeta.printed, &java.printed]);
    let dead = kmeta.printed.clone();
    group.numbers.write(100);
    kmeta.kill();
    Group::note_death(&dead);
    group.settle("Java takes over", &[&java.printed]);

    let kmeta = group.kmeta(COOPERATIVE, "");
    group.settle("Java gives kmeta a share", &[&kmeta.printed, &java.printed]);
    let kcat = group.kcat();
    group.settle("Java takes from kmeta", &[&kmeta.printed, &java.printed, &kcat.printed]);
    kmeta.close();
    let dead = java.printed.clone();
    group.settle("kmeta has left", &[&java.printed, &kcat.printed]);
    drop(java);
    Group::note_death(&dead);
    group.settle("kcat takes over", &[&kcat.printed]);

    let first = group.kmeta(COOPERATIVE, "");
    group.settle("kcat gives kmeta a share", &[&first.printed, &kcat.printed]);
    let second = group.kmeta(COOPERATIVE, ".*");
    group.settle("kcat takes from kmeta", &[&first.printed, &second.printed, &kcat.printed]);
    group.assert_nothing_missed_or_owned_twice();
    [first, second].into_iter().for_each(Polling::close);
}

fn use_the_new_protocol(mut group: Group) {
    let doomed = group.kmeta(NEW_PROTOCOL, "");
    group.settle("kmeta reads alone", &[&doomed.printed]);
    let java = group.java(NEW_PROTOCOL);
    group.settle("Java gets a share", &[&doomed.printed, &java.printed]);
    let kmeta = group.kmeta(NEW_PROTOCOL, ".*");
    group.settle("a pattern gets a share", &[&doomed.printed, &java.printed, &kmeta.printed]);
    let dead = doomed.printed.clone();
    group.numbers.write(100);
    doomed.kill();
    Group::note_death(&dead);
    group.settle("the others take over", &[&java.printed, &kmeta.printed]);
    java.leave();
    group.settle("kmeta takes over", &[&kmeta.printed]);
    group.assert_nothing_missed_or_owned_twice();
    assert_eq!(await_commits(&group.bootstrap, &group.id, group.numbers.end()), ["kmeta"; PARTITIONS]);
    let listed = crate::members::group_tool(&group.bootstrap, &["--list", "--type", "consumer"]);
    assert!(listed.contains(&group.id), "{listed}");
    kmeta.close();
}

/// The classic group is eager, so any rebalance would show.
fn restart_static_members(mut group: Group, protocol: &str) {
    let own = format!("{protocol}\ngroup.instance.id=k");
    let kmeta = group.kmeta(&own, "");
    group.numbers.write_until_shared("kmeta reads alone", &[&kmeta.printed]);
    let java = group.java(&format!("{protocol}\ngroup.instance.id=j"));
    group.numbers.write_until_shared("both read", &[&kmeta.printed, &java.printed]);
    let had = owned(&kmeta.printed);
    let told = changes(&java.printed).len();
    // The new protocol gives the place to no other until its holder has left or expired.
    if protocol == NEW_PROTOCOL {
        kmeta.close()
    } else {
        kmeta.kill()
    }
    let kmeta = group.kmeta(&own, "");
    group.numbers.write_until_shared("kmeta is back", &[&kmeta.printed, &java.printed]);
    assert_eq!((owned(&kmeta.printed), changes(&java.printed).len()), (had, told));
    java.leave();
    java.join();
    group.numbers.write_until_shared("Java is back", &[&kmeta.printed, &java.printed]);
    assert_eq!(changes(&kmeta.printed).len(), PARTITIONS / 2);
    kmeta.close();
}

fn run_all(bootstrap: &str, create: impl Fn(&str)) {
    let group = || {
        let topic = fresh_name("mixed");
        create(&topic);
        Group::new(bootstrap, &topic)
    };
    thread::scope(|scope| {
        let cooperative = group();
        scope.spawn(|| cooperate(cooperative));
        use_the_new_protocol(group());
        restart_static_members(group(), "group.protocol=classic");
        restart_static_members(group(), NEW_PROTOCOL);
    });
}

#[test]
#[ignore = "needs real Kafka: scripts/kafka/cluster start"]
fn on_kafka() {
    let kafka = Kafka::take();
    run_all(&kafka.bootstrap, |topic| {
        assert_eq!(kafka.brokers().create(&[counted(topic, PARTITIONS as i32, 3)], false)[0].0, 0);
        kafka.await_agreement(|cluster| cluster.topic(topic).is_some());
    });
}

fn embedded() -> EmbeddedCluster {
    let builder = EmbeddedCluster::builder().set("group.min.session.timeout.ms", "1000");
    builder.set("group.consumer.session.timeout.ms", "6000").start().unwrap()
}

#[test]
#[ignore = "needs kcat, Java and Kafka's jars"]
fn on_the_embedded_cluster() {
    let cluster = embedded();
    run_all(&cluster.bootstrap_servers(), |topic| cluster.create_topic(topic, PARTITIONS as i32, 3).unwrap());
}

#[test]
#[ignore = "builds the example, and needs Java and Kafka's jars"]
fn the_worker_example_misses_nothing_wherever_it_is_killed() {
    let program = example("worker", "consumer").get_program().to_owned();
    let cluster = embedded();
    let bootstrap = cluster.bootstrap_servers();
    cluster.create_topic("t", PARTITIONS as i32, 3).unwrap();
    let mut numbers = Numbers::new(&bootstrap, "t");
    let mut all = Vec::new();
    let mut start = || {
        let settings = [
            COOPERATIVE,
            "session.timeout.ms=1000",
            "heartbeat.interval.ms=50",
            "auto.commit.interval.ms=10",
        ];
        let worker =
            Process::start(std::process::Command::new(&program).args([&bootstrap, "g", "t"]).args(settings));
        all.push(worker.printed.clone());
        worker
    };
    let mut workers = [start(), start()];
    let mut kills_at_work = 0;
    while kills_at_work < 8 {
        numbers.write(200);
        thread::sleep(ms(fastrand::u64(..1800)));
        numbers.write(50);
        thread::sleep(ms(fastrand::u64(..60)));
        let victim = std::mem::replace(&mut workers[fastrand::usize(..2)], start());
        kills_at_work += usize::from(!victim.printed.numbers().is_empty());
    }
    numbers.await_read("every record is handled", &Vec::from_iter(&all));
    await_commits(&bootstrap, "g", numbers.end());
    let handled: usize = all.iter().map(|worker| worker.numbers().len()).sum();
    assert!(handled < numbers.written * 3 / 2, "{handled} were handled for {}", numbers.written);
}
