//! The fields that `--json` prints, and their types. A field that can be null is seen both ways.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::NamedTempFile;

use crate::release::{Facts, Release, todays_binary};
use crate::support::fake_broker::{FakeBroker, cluster};
use crate::support::model::{Broker, Reply, failed_topic, reply, topic};
use crate::support::process::Running;

#[test]
fn no_json_field_has_gone_or_changed_its_type() {
    let today = observe(todays_binary());
    for release in Release::all() {
        release.assert_kept("json.txt", &today);
    }
}

pub fn observe(binary: &Path) -> Facts {
    let mut observer = Observer { binary, types: BTreeMap::new() };
    observer.describe_and_route();
    observer.compare();
    observer.watch_snapshots();
    observer.watch_changes();
    let fact =
        |(field, types): (String, BTreeSet<_>)| format!("{field}: {}", Vec::from_iter(types).join(" or "));
    observer.types.into_iter().map(fact).collect()
}

/// Broker 2 has a rack and is the controller. Both ids are this one process, so that they never disagree.
fn start_broker(cluster_id: Option<&str>) -> FakeBroker {
    let broker = FakeBroker::start();
    let mut world =
        reply([topic("t", &[(1, 0)]), topic("leaderless", &[(-1, 0)]), topic("idless", &[(1, 0)])]);
    world.topics[1].partitions[0].offline = vec![3];
    world.topics[1].id = 2;
    world.topics[2].id = 0;
    world.brokers = vec![broker.listed_as(1), in_a_rack(broker.listed_as(2))];
    world.controller = 2;
    world.cluster_id = cluster_id.map(Into::into);
    broker.state().world = world;
    broker
}

fn in_a_rack(broker: Broker) -> Broker {
    Broker { rack: Some("east".into()), ..broker }
}

struct Observer<'a> {
    binary: &'a Path,
    types: BTreeMap<String, BTreeSet<&'static str>>,
}

impl Observer<'_> {
    fn describe_and_route(&mut self) {
        for cluster_id in [Some("one"), None] {
            let broker = start_broker(cluster_id);
            let seed = broker.seed();
            let mut saved = NamedTempFile::new().unwrap();
            saved.write_all(&broker.state().world.body(13)).unwrap();
            let file = saved.path().to_str().unwrap();

            self.run("describe", &["-b", &seed], b"");
            self.run("describe --problems", &["-b", &seed], b"");
            self.run("describe --from", &["1", "-b", &seed], b"");
            self.run("describe --file", &[file, "--api-version", "13"], b"");
            for topic in ["t", "leaderless"] {
                let keys = b"text\n\xff\n";
                self.run("route", &["-b", &seed, "-t", topic], keys);
                self.run("route --file", &[file, "--api-version", "13", "-t", topic], keys);
            }
        }
    }

    fn compare(&mut self) {
        let [first, second] = cluster(&reply([topic("t", &[(1, 0)])]));
        second.state().world.topics[0] = topic("t", &[(2, 1)]);
        self.run("describe --compare", &["-b", &first.seed()], b"");
    }

    fn watch_snapshots(&mut self) {
        for cluster_id in [Some("one"), None] {
            let broker = start_broker(cluster_id);
            self.await_events(&self.watch(&broker), &["snapshot"]);
        }
    }

    fn watch_changes(&mut self) {
        let broker = start_broker(None);
        let watch = self.watch(&broker);
        self.await_events(&watch, &["snapshot"]);
        let mut step = |events: &[&str], change: &dyn Fn(&mut Reply)| {
            change(&mut broker.state().world);
            self.await_events(&watch, events);
        };

        step(&["cluster_id_changed"], &|world| world.cluster_id = Some("one".into()));
        step(&["broker_added"; 2], &|world| {
            world.brokers.extend([broker.listed_as(3), in_a_rack(broker.listed_as(4))]);
        });
        step(&["broker_moved"; 2], &|world| {
            world.brokers[2].rack = world.brokers[3].rack.take();
        });
        step(&["broker_removed"; 2], &|world| world.brokers.truncate(2));

        step(&["topic_added"; 2], &|world| {
            world.topics.extend([topic("u", &[(1, 0)]).with_id(0), topic("v", &[(1, 0)]).with_id(3)]);
        });
        step(&["topic_recreated"], &|world| world.topics[4].id = 4);
        step(&["topic_removed"], &|world| world.topics.truncate(4));
        step(&["topic_error_changed"], &|world| world.topics.push(failed_topic("denied", 29)));
        step(&["partitions_added"], &|world| world.topics[0] = topic("t", &[(1, 0), (1, 0)]));

        step(&["leader_changed"], &|world| world.topics[0] = topic("t", &[(-1, 1), (1, 0)]));
        step(&["leader_epoch_changed"], &|world| world.topics[0].partitions[1].epoch = 1);
        step(&["isr_changed"], &|world| world.topics[0].partitions[1].isr = vec![1]);
        step(&["replicas_changed"], &|world| world.topics[0].partitions[1].offline = vec![2]);
        step(&["replicas_changed"], &|world| world.topics[0].partitions[1].offline = vec![3]);
        step(&["partition_error_changed"], &|world| world.topics[0].partitions[1].error = 9);

        // A new controller counts only once the old one has left.
        step(&["controller_changed"], &|world| {
            world.brokers.truncate(1);
            world.controller = 1;
        });
        // Within one cluster, partitions that a response lacks stay.
        step(&["cluster_id_changed", "partitions_removed"], &|world| {
            world.cluster_id = Some("two".into());
            world.topics[0].partitions.truncate(1);
        });

        broker.stop();
        self.await_events(&watch, &["unreachable"]);
        broker.restart();
        self.await_events(&watch, &["recovered"]);
    }

    fn watch(&self, broker: &FakeBroker) -> Running {
        let settings = ["-X", "metadata.max.age.ms=50", "-X", "metadata.adopt.new.cluster=true"];
        Running::start(
            Command::new(self.binary).args(["watch", "--json", "-b", &broker.seed()]).args(settings),
        )
    }

    /// Others are passed over, so that what is seen doesn't depend on timing.
    fn await_events(&mut self, watch: &Running, events: &[&str]) {
        for event in events {
            let line = watch.line_where(event, |line| parse(line)["event"] == *event);
            self.note(format!("kmeta watch, {event} $"), &parse(&line));
        }
    }

    fn run(&mut self, command: &str, more: &[&str], stdin: &[u8]) {
        let mut kmeta = Command::new(self.binary);
        kmeta.args(command.split(' ')).args(more).arg("--json");
        let mut child = kmeta.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(stdin).unwrap();
        let output = child.wait_with_output().unwrap();
        assert!(output.status.success(), "{kmeta:?} failed");
        for line in str::from_utf8(&output.stdout).unwrap().lines() {
            self.note(format!("kmeta {command} $"), &parse(line));
        }
    }

    fn note(&mut self, field: String, value: &Value) {
        let name = match value {
            Value::Null => "null",
            Value::Bool(_) => "boolean",
            Value::Number(number) if number.is_f64() => "fraction",
            Value::Number(_) => "integer",
            Value::String(_) => "string",
            Value::Array(elements) => {
                for element in elements {
                    self.note(format!("{field}[]"), element);
                }
                "array"
            }
            Value::Object(members) => {
                for (key, member) in members {
                    self.note(format!("{field}.{key}"), member);
                }
                "object"
            }
        };
        self.types.entry(field).or_default().insert(name);
    }
}

fn parse(line: &str) -> Value {
    serde_json::from_str(line).unwrap_or_else(|error| panic!("{line}: {error}"))
}
