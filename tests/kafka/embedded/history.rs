//! One history of requests, for any cluster of three brokers. It notes the answers and judges none.

mod transactions;

use std::cell::RefCell;
use std::fmt::Debug;
use std::time::UNIX_EPOCH;

use bytes::Bytes;
use kafka_protocol::messages::create_topics_request::CreatableTopic;
use kafka_protocol::messages::{InitProducerIdRequest, InitProducerIdResponse};
use uuid::Uuid;

use crate::requests::*;
use crate::support::fake_broker::eventually;
use crate::support::raw_client::{Batch, decode_records};

/// The broker that dies and returns.
pub const MORTAL: i32 = 3;
const NO_SUCH_ID: Topic<'_> = Topic::Id(Uuid::from_u128(0x1234_5678_9abc));

pub struct History {
    brokers: Brokers,
    /// Starts each topic's name.
    prefix: String,
    answers: RefCell<Vec<(String, String)>>,
}

fn one() -> Bytes {
    Batch::of(["value"]).encode()
}

/// Each step and its answer.
pub fn run(
    bootstrap: &str,
    prefix: &str,
    kill: impl FnOnce(),
    revive: impl FnOnce(),
) -> Vec<(String, String)> {
    let history =
        History { brokers: Brokers::at(bootstrap), prefix: prefix.into(), answers: RefCell::default() };
    history.creating();
    history.expanding();
    history.looking_up();
    history.deleting();
    history.configuring();
    history.producing();
    history.producing_idempotently();
    history.reading();
    history.transacting(bootstrap.split(',').next().unwrap());
    history.losing_a_broker(kill, revive);
    history.answers.into_inner()
}

impl History {
    fn name(&self, suffix: &str) -> String {
        format!("{}-{suffix}", self.prefix)
    }

    fn note(&self, step: &str, error: i16, details: impl FnOnce() -> String) {
        self.note_value(
            step,
            format_args!("{}", if error == 0 { details() } else { format!("error {error}") }),
        );
    }

    fn note_error(&self, step: &str, error: i16) {
        self.note(step, error, || "ok".into());
    }

    fn note_value(&self, step: &str, value: impl Debug) {
        self.answers.borrow_mut().push((step.into(), format!("{value:?}")));
    }

    fn create(&self, step: &str, topic: CreatableTopic) {
        let (error, partitions, replicas) = self.brokers.create(&[topic], false)[0];
        self.note(&format!("create: {step}"), error, || format!("{partitions} x {replicas}"));
    }

    /// A topic for later steps.
    fn prepare(&self, suffix: &str, replicas: &[&[i32]], configs: &[(&str, &str)]) -> String {
        let name = self.name(suffix);
        assert_eq!(self.brokers.create(&[assigned(&name, replicas, configs)], false)[0].0, 0, "{name}");
        name
    }

    fn count_partitions(&self, step: &str, topic: Topic<'_>, may_create: bool) {
        let found = self.brokers.metadata(1, topic, may_create);
        self.note(&format!("metadata: {step}"), found.error_code, || {
            format!("{} partitions", found.partitions.len())
        });
    }

    fn produce(&self, step: &str, place: Place<'_>, acks: i16, records: Bytes) {
        let (step, answer) = (format!("produce: {step}"), self.brokers.produce(place, acks, records));
        self.note(&step, answer.error_code, || format!("offset {}", answer.base_offset));
        self.note_value(&format!("{step}: leader hint"), answer.current_leader.leader_id.0);
    }

    fn fetch(&self, step: &str, place: Place<'_>, offset: i64) {
        let answer = self.brokers.fetch(place, offset);
        self.note(&format!("fetch: {step}"), answer.error_code, || {
            let offsets = Vec::from_iter(decode_records(answer.records.unwrap()).iter().map(|it| it.offset));
            format!("{offsets:?} of {}..{}", answer.log_start_offset, answer.high_watermark)
        });
    }

    fn list_offset(&self, step: &str, place: Place<'_>, time: i64) {
        let answer = self.brokers.list_offset(place, time);
        self.note(&format!("list offsets: {step}"), answer.error_code, || {
            format!("offset {} in epoch {}", answer.offset, answer.leader_epoch)
        });
    }

    fn elect(&self, step: &str, kind: i8, topic: &str, partition: i32) {
        self.note_error(&format!("elect: {step}"), self.brokers.elect(kind, topic, partition));
    }

    fn creating(&self) {
        let (valid, bad) = (&self.name("a.b"), &self.name("refused"));
        self.create("valid", counted(valid, 4, 3));
        self.create("defaults", counted(&self.name("defaults"), -1, -1));
        self.create("assigned", assigned(&self.name("assigned"), &[&[1, 2], &[2, 3]], &[]));
        self.create("duplicate", counted(valid, 1, 1));
        self.create("colliding name", counted(&self.name("a_b"), 1, 1));
        for name in ["", ".", "..", "a b", "ü", &"x".repeat(250)] {
            self.create(&format!("name {name:.5}"), counted(name, 1, 1));
        }
        for (partitions, replicas) in [(0, 1), (-2, 1), (1, 0), (1, -2), (1, 4), (0, 0), (0, 4)] {
            self.create(&format!("{partitions} x {replicas}"), counted(bad, partitions, replicas));
        }
        let assignments: [&[&[i32]]; 5] = [&[&[1, 1]], &[&[1, 9]], &[&[-1]], &[&[]], &[&[1, 2], &[1]]];
        for replicas in assignments {
            self.create(&format!("assigned {replicas:?}"), assigned(bad, replicas, &[]));
        }
        self.create("assigned and counted", assigned(bad, &[&[1]], &[]).with_num_partitions(1));
        for (step, second) in [("assigned with a gap", 2), ("assigned twice", 0)] {
            let mut topic = assigned(bad, &[&[1], &[2]], &[]);
            topic.assignments[1].partition_index = second;
            self.create(step, topic);
        }
        for config in [
            ("nonsense", "1"),
            ("retention.ms", "soon"),
            ("cleanup.policy", "x"),
            ("min.insync.replicas", "0"),
        ] {
            self.create(&format!("{config:?}"), assigned(bad, &[&[1]], &[config]));
        }
        let mut null = assigned(bad, &[&[1]], &[("retention.ms", "")]);
        null.configs[0].value = None;
        self.create("null config", null);
        let (twice, brokers) = ([counted(bad, 1, 1), counted(bad, 2, 1)], &self.brokers);
        self.note_value("create: twice in a request", brokers.create(&twice, false));
        self.note_value("validate: valid", brokers.create(&[counted(bad, 5, 2)], true));
        self.note_value("validate: duplicate", brokers.create(&[counted(valid, 5, 2)], true));
        self.note_value("validate: too many replicas", brokers.create(&[counted(bad, 5, 4)], true));
        let small = assigned(bad, &[&[1]], &[("segment.bytes", "1000")]);
        self.note_error("validate: segments under 1 MiB", brokers.create(&[small], true)[0].0);
        self.count_partitions("created", Topic::Name(valid), false);
        self.count_partitions("refused or only validated", Topic::Name(bad), false);
    }

    fn expanding(&self) {
        let topic = &self.prepare("growing", &[&[1, 2], &[2, 3]], &[]);
        let expand = |step: &str, name, count, added: Option<&[&[i32]]>, validate_only| {
            self.note_error(
                &format!("expand: {step}"),
                self.brokers.expand(name, count, added, validate_only),
            );
            self.count_partitions(&format!("after expand: {step}"), Topic::Name(topic), false);
        };
        expand("valid", topic, 3, None, false);
        expand("assigned", topic, 4, Some(&[&[3, 1]]), false);
        expand("validate only", topic, 9, None, true);
        for count in [4, 3, 0, -1] {
            expand(&format!("to {count}"), topic, count, None, false);
        }
        let assignments: [&[&[i32]]; 5] = [&[], &[&[1]], &[&[1, 1]], &[&[1, 9]], &[&[1, 2], &[2, 3]]];
        for added in assignments {
            expand(&format!("assigned {added:?}"), topic, 5, Some(added), false);
        }
        expand("unknown topic", "unknown", 5, None, false);
        expand("bad name", "a b", 5, None, false);
    }

    fn looking_up(&self) {
        let (known, wanted) = (&self.prepare("known", &[&[1], &[2], &[3]], &[]), &self.name("wanted"));
        let id = self.brokers.metadata(1, Topic::Name(known), false).topic_id;
        self.count_partitions("by id", Topic::Id(id), false);
        self.count_partitions("unknown id", NO_SUCH_ID, true);
        self.count_partitions("unknown name", Topic::Name(wanted), false);
        self.count_partitions("bad name", Topic::Name("a b"), false);
        self.count_partitions("auto-creation of a bad name", Topic::Name("a b"), true);
        self.count_partitions("auto-creation", Topic::Name(wanted), true);
        self.brokers.await_topic(wanted, |topic| topic.error_code == 0);
        self.count_partitions("after auto-creation", Topic::Name(wanted), true);
    }

    fn deleting(&self) {
        let name = &self.prepare("doomed", &[&[1, 2], &[2, 3]], &[]);
        let (topic, place) = (Topic::Name(name), Place::of(name));
        let id = || Topic::Id(self.brokers.metadata(1, topic, false).topic_id);
        let delete =
            |step, topic| self.note_error(&format!("delete: {step}"), self.brokers.delete(topic, None));
        let first_id = id();
        self.produce("before deletion", place, -1, one());
        delete("by name", topic);
        delete("again", topic);
        delete("unknown id", first_id);
        delete("bad name", Topic::Name("a b"));
        self.count_partitions("deleted", topic, false);
        self.produce("deleted", place, -1, one());
        self.create("after deletion", assigned(name, &[&[1]], &[]));
        self.count_partitions("id before deletion", first_id, false);
        self.produce("id before deletion", Place { topic: first_id, ..place }, -1, one());
        self.produce("created again", place, -1, one());
        delete("by id", id());
    }

    fn configuring(&self) {
        let topic = &self.prepare("configured", &[&[1]], &[("retention.ms", "7200000")]);
        for key in ["retention.ms", "max.message.bytes", "segment.bytes", "nonsense"] {
            self.note_value(&format!("config: {key}"), self.brokers.config(topic, key));
        }
        for (edit, validate_only) in [
            ((SET, "retention.ms", "3600000"), false),
            ((SET, "retention.ms", "1"), true),
            ((SET, "retention.ms", "soon"), false),
            ((SET, "retention.ms", "-2"), false),
            ((SET, "nonsense", "1"), false),
            ((APPEND, "retention.ms", "1"), false),
            ((APPEND, "cleanup.policy", "nonsense"), false),
            ((APPEND, "cleanup.policy", "compact"), false),
            ((DELETE, "retention.ms", ""), false),
        ] {
            let step = format!("alter: {edit:?}");
            self.note_error(&step, self.brokers.alter(topic, edit, validate_only));
            self.note_value(&format!("config after {step}"), self.brokers.config(topic, edit.1));
        }
        for name in ["unknown", "a b"] {
            self.note_value(&format!("config: of {name}"), self.brokers.config(name, "retention.ms"));
            let error = self.brokers.alter(name, (SET, "retention.ms", "1"), false);
            self.note_error(&format!("alter: {name}"), error);
        }
    }

    fn producing(&self) {
        let topic = &self.prepare("plain", &[&[1, 2]], &[("max.message.bytes", "1000")]);
        let (place, id) = (Place::of(topic), self.brokers.metadata(1, Topic::Name(topic), false).topic_id);
        self.produce("acks 1", place, 1, one());
        self.produce("acks all", place, -1, Batch::of(["a", "b"]).encode());
        self.produce("by id", Place { topic: Topic::Id(id), ..place }, -1, one());
        self.produce("acks 2", place, 2, one());
        self.produce("acks -2", place, -2, one());
        for (step, place) in misplaced(place) {
            self.produce(step, place, -1, one());
            self.produce(&format!("{step}, acks 2"), place, 2, one());
        }
        let changed = |position: usize, change: fn(u8) -> u8| {
            let mut bytes = one().to_vec();
            bytes[position] = change(bytes[position]);
            Bytes::from(bytes)
        };
        self.produce("corrupt checksum", place, -1, changed(17, |byte| !byte));
        self.produce("base offset 5", place, -1, changed(7, |_| 5));
        self.produce("cut off", place, -1, one().slice(..65));
        self.produce("no batch", place, -1, Bytes::new());
        self.produce("two batches", place, -1, [one(), one()].concat().into());
        self.produce("too large", place, -1, Batch::of([[0; 1000]]).encode());
        self.produce("after the refusals", place, -1, one());
        let compacted = &self.prepare("compacted", &[&[1]], &[("cleanup.policy", "compact")]);
        self.produce("compacted, no key", Place::of(compacted), -1, one());
    }

    fn init_producer(&self, id: i64, epoch: i16) -> InitProducerIdResponse {
        let request = InitProducerIdRequest::default()
            .with_transactional_id(None)
            .with_producer_id(id.into())
            .with_producer_epoch(epoch);
        self.brokers.call(1, &request, 4)
    }

    fn producing_idempotently(&self) {
        // Kafka refuses until it has fetched its first block of ids.
        eventually("there are producer ids", || self.init_producer(-1, -1).error_code == 0);
        let [id, stranger] = [(); 2].map(|()| self.init_producer(-1, -1).producer_id.0);
        for (step, known) in [("new", (-1, -1)), ("again", (id, 0)), ("id without epoch", (id, -1))] {
            let answer = self.init_producer(known.0, known.1);
            self.note(&format!("init producer: {step}"), answer.error_code, || {
                format!("epoch {}, new id: {}", answer.producer_epoch, answer.producer_id.0 > stranger)
            });
        }

        let topic = &self.prepare("idempotent", &[&[1, 2], &[1, 2]], &[]);
        let send = |step: &str, partition, id, epoch, sequence| {
            let batch = Batch::of(["a", "b"]).producer(id, epoch, sequence);
            self.produce(step, Place { partition, ..Place::of(topic) }, -1, batch.encode());
        };
        send("unknown producer from 5, empty log", 1, id, 0, 5);
        send("first", 0, id, 0, 0);
        send("duplicate", 0, id, 0, 0);
        send("sequence gap", 0, id, 0, 3);
        send("overlap", 0, id, 0, 1);
        (1..=5).for_each(|batch| send(&format!("in sequence {batch}"), 0, id, 0, 2 * batch));
        send("duplicate of the fifth last", 0, id, 0, 2);
        send("duplicate of the sixth last", 0, id, 0, 0);
        send("new epoch from 12", 0, id, 1, 12);
        send("new epoch from 0", 0, id, 1, 0);
        send("old epoch", 0, id, 0, 12);
        send("duplicate in an old epoch", 0, id, 0, 10);
        send("no sequence", 0, id, 1, -1);
        send("unknown producer from 5, written log", 0, stranger, 0, 5);
    }

    fn reading(&self) {
        let topic = &self.prepare("read", &[&[1, 2]], &[]);
        let (place, start) = (Place::of(topic), UNIX_EPOCH.elapsed().unwrap().as_millis() as i64);
        let list_all = |when: &str| {
            for (step, time) in [("earliest", EARLIEST), ("latest", LATEST), ("greatest time", MAX_TIMESTAMP)]
            {
                self.list_offset(&format!("{step}, {when}"), place, time);
            }
            for after in [0, 10, 11, 31, 41] {
                self.list_offset(&format!("time {after}, {when}"), place, start + after);
            }
        };
        list_all("empty");
        self.fetch("empty", place, 0);
        for times in [[10, 30, 20], [5, 40, 40]] {
            let batch = Batch::of(["a", "b", "c"]).timestamps(times.map(|after| start + after));
            self.produce(&format!("times {times:?}"), place, -1, batch.encode());
        }
        list_all("written");
        for offset in [0, 4, 6, 7, -1] {
            self.fetch(&format!("from {offset}"), place, offset);
        }
        for (step, place) in misplaced(place) {
            // Only the error, since a follower learns the high watermark late.
            self.note_error(&format!("fetch: {step}"), self.brokers.fetch(place, 0).error_code);
            if let Topic::Name(_) = place.topic {
                self.list_offset(step, place, LATEST);
            }
        }
    }

    /// The errors, leaders and ISRs, and apart from those the epoch of each partition.
    fn describe(&self, when: &str, topic: &str) {
        let mut partitions = self.brokers.metadata(1, Topic::Name(topic), false).partitions;
        partitions.sort_by_key(|partition| partition.partition_index);
        for (mut found, role) in partitions.into_iter().zip(["leader", "follower"]) {
            found.isr_nodes.sort();
            let state = (found.error_code, found.leader_id, found.isr_nodes, found.offline_replicas);
            self.note_value(&format!("{when}: state where it was {role}"), state);
            self.note_value(&format!("{when}: epoch where it was {role}"), found.leader_epoch);
        }
    }

    fn losing_a_broker(&self, kill: impl FnOnce(), revive: impl FnOnce()) {
        let shared = &self.prepare("shared", &[&[MORTAL, 1, 2], &[1, 2, MORTAL]], &[]);
        let lonely = &self.prepare("lonely", &[&[MORTAL]], &[]);
        let strict = &self.prepare("strict", &[&[1, MORTAL]], &[("min.insync.replicas", "2")]);
        let stricter = &self.prepare("stricter", &[&[1, 2]], &[("min.insync.replicas", "3")]);
        let doomed = &self.prepare("half-deleted", &[&[1, MORTAL]], &[]);
        let (place, retried) = (Place::of(shared), Batch::of(["a", "b"]).producer(1 << 40, 0, 0).encode());
        self.describe("healthy", shared);
        self.produce("before the death", Place { broker: MORTAL, ..place }, -1, retried.clone());
        self.produce("enough in sync", Place::of(strict), -1, one());
        self.produce("min.insync.replicas above the replicas", Place::of(stricter), -1, one());
        for (name, kind) in [("preferred", PREFERRED), ("unclean", UNCLEAN)] {
            self.elect(&format!("{name}, not needed"), kind, shared, 0);
            self.elect(&format!("{name}, unknown topic"), kind, "unknown", 0);
            self.elect(&format!("{name}, unknown partition"), kind, shared, 9);
        }

        kill();
        self.brokers.dead.set(Some(MORTAL));
        self.brokers.await_topic(shared, |topic| topic.partitions.iter().all(|it| it.isr_nodes.len() == 2));
        self.brokers.await_topic(strict, |topic| topic.partitions[0].isr_nodes.len() == 1);
        self.describe("dead", shared);
        self.describe("dead, sole replica", lonely);
        self.produce("retry at the new leader", place, -1, retried);
        self.produce("at the new leader", place, -1, one());
        self.produce("no leader", Place::of(lonely), -1, one());
        self.produce("too few in sync, acks all", Place::of(strict), -1, one());
        self.produce("too few in sync, acks 1", Place::of(strict), 1, one());
        self.list_offset("too few in sync", Place::of(strict), LATEST);
        for (step, epoch) in [("old epoch", 0), ("current epoch", 1), ("future epoch", 2)] {
            self.fetch(step, Place { epoch, ..place }, 0);
            self.list_offset(step, Place { epoch, ..place }, LATEST);
        }
        self.list_offset("earliest, in an older epoch", place, EARLIEST);
        self.elect("preferred, dead", PREFERRED, shared, 0);
        self.elect("preferred, no leader", PREFERRED, lonely, 0);
        self.elect("unclean, no live replica", UNCLEAN, lonely, 0);
        self.create("more replicas than live brokers", counted(&self.name("wide"), 1, 3));
        self.create("assigned to a dead broker", assigned(&self.name("hopeful"), &[&[1, MORTAL]], &[]));
        let error = self.brokers.expand(stricter, 2, Some(&[&[1, MORTAL]]), false);
        self.note_error("expand: assigned to a dead broker", error);
        self.note_error("delete: a replica is dead", self.brokers.delete(Topic::Name(doomed), Some(3000)));
        self.count_partitions("deleted with a dead replica", Topic::Name(doomed), false);
        self.create("deleted with a dead replica", counted(doomed, 1, 1));

        revive();
        self.brokers.dead.set(None);
        self.brokers.await_topic(shared, |topic| topic.partitions.iter().all(|it| it.isr_nodes.len() == 3));
        self.brokers.await_topic(strict, |topic| topic.partitions[0].isr_nodes.len() == 2);
        self.brokers.await_topic(lonely, |topic| topic.partitions[0].leader_id == MORTAL);
        self.describe("back", shared);
        self.describe("back, sole replica", lonely);
        self.produce("enough in sync again", Place::of(strict), -1, one());
        self.elect("preferred, back", PREFERRED, shared, 0);
        self.brokers.await_topic(shared, |topic| topic.partitions.iter().any(|it| it.leader_id == MORTAL));
        self.produce("at the returned leader", Place { broker: MORTAL, ..place }, -1, one());
        self.fetch("at the returned leader", Place { broker: MORTAL, ..place }, 0);
    }
}

/// Ways to miss a partition whose replicas are 1 and 2.
fn misplaced(place: Place<'_>) -> [(&'static str, Place<'_>); 6] {
    [
        ("at a follower", Place { broker: 2, ..place }),
        ("at no replica", Place { broker: 3, ..place }),
        ("unknown topic", Place::of("unknown")),
        ("unknown partition", Place { partition: 9, ..place }),
        ("negative partition", Place { partition: -1, ..place }),
        ("unknown id", Place { topic: NO_SUCH_ID, ..place }),
    ]
}
