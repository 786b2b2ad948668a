//! Each admin call, against what Kafka's own tools show. The same steps run on Kafka and on the embedded cluster, with the
//! same expectations unless they ask which it is; each such difference is listed in `docs/embedded-cluster.md`.

mod acls;
mod groups;
mod records;
mod topics;

use std::fmt::Debug;
use std::thread;
use std::time::Instant;

use kmeta::admin::{Admin, Outcomes};
use kmeta::embedded::EmbeddedCluster;
use kmeta::{Config, Error, ErrorCode, Producer, Record};

use crate::cluster::{Kafka, fresh_name};
use crate::java::run_tool;
use crate::support::fake_broker::PATIENCE;
use crate::support::sim::ms;

const NONE: ErrorCode = ErrorCode::NONE;
const UNKNOWN: ErrorCode = ErrorCode::UNKNOWN_TOPIC_OR_PARTITION;

struct Target {
    admin: Admin,
    bootstrap: String,
    is_kafka: bool,
}

fn on_both(steps: fn(&Target)) {
    on_embedded_and(&Kafka::take().bootstrap, steps);
}

fn on_embedded_and(kafka: &str, steps: fn(&Target)) {
    let embedded = EmbeddedCluster::builder().set("offsets.topic.num.partitions", "3").start().unwrap();
    for (bootstrap, is_kafka) in [(kafka.to_owned(), true), (embedded.bootstrap_servers(), false)] {
        println!("on {}", if is_kafka { "Kafka" } else { "the embedded cluster" });
        steps(&Target { admin: Admin::connect(Config::new(&bootstrap)).unwrap(), bootstrap, is_kafka });
    }
}

impl Target {
    fn config(&self) -> Config {
        Config::new(&self.bootstrap)
    }

    /// A tool of `org.apache.kafka.tools`, and its lines with one space between words.
    fn tool(&self, class: &str, args: &str) -> Vec<String> {
        let args = args.replace("BROKERS", &format!("--bootstrap-server {}", self.bootstrap));
        let printed = run_tool(&format!("org.apache.kafka.tools.{class}"), &Vec::from_iter(args.split(' ')));
        printed.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" ")).collect()
    }

    /// Kafka's brokers learn of a change one after another.
    #[track_caller]
    fn await_line(&self, class: &str, args: &str, part: &str) {
        let mut lines = Vec::new();
        let is_shown = within_patience(|| {
            lines = self.tool(class, args);
            lines.iter().any(|line| line.contains(part))
        });
        assert!(is_shown, "{class} never showed {part:?}: {lines:#?}");
    }

    /// With two partitions on all brokers. The first has five records, a millisecond apart from the time that it gives.
    fn filled_topic(&self, purpose: &str) -> (String, i64) {
        let name = fresh_name(purpose);
        let topic = kmeta::admin::NewTopic::new(&name)
            .partitions(2)
            .replicas(self.bootstrap.split(',').count() as i32);
        assert_eq!(codes(self.admin.create_topics([topic], PATIENCE)), [NONE]);
        let start = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
        let producer = Producer::connect(self.config()).unwrap();
        for time in start..start + 5 {
            producer.send(Record::new(&name).partition(0).timestamp(time).value("v")).unwrap();
        }
        producer.close(PATIENCE).unwrap();
        (name, start)
    }
}

fn within_patience(mut holds: impl FnMut() -> bool) -> bool {
    let started = Instant::now();
    while !holds() {
        if started.elapsed() > PATIENCE {
            return false;
        }
        thread::sleep(ms(100));
    }
    true
}

#[track_caller]
fn becomes<T: PartialEq<E> + Debug, E: Debug>(mut read: impl FnMut() -> T, expected: E) {
    assert!(within_patience(|| read() == expected), "{:?} is not {expected:?}", read());
}

fn code<T>(result: Result<T, Error>) -> ErrorCode {
    result.map_or_else(|error| error.code().unwrap_or_else(|| panic!("{error}")), |_| NONE)
}

/// In the order of their keys.
fn codes<K, T>(outcomes: Result<Outcomes<K, T>, Error>) -> Vec<ErrorCode> {
    outcomes.unwrap().into_iter().map(|(_, result)| code(result)).collect()
}

fn values<K: Ord, T>(outcomes: Result<Outcomes<K, T>, Error>) -> Vec<T> {
    outcomes.unwrap().into_result().unwrap().into_values().collect()
}
