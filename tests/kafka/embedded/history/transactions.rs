//! The history's transactions. Producer ids differ between clusters, so it notes only epochs.

use kafka_protocol::messages::describe_producers_request::TopicRequest;
use kafka_protocol::messages::{DescribeProducersRequest, ListTransactionsRequest};

use super::History;
use crate::requests::LATEST;
use crate::support::raw_client::{Batch, text, topic_name};
use crate::support::raw_transactor::{Identity, NOBODY, Transactor};

struct Script<'a> {
    history: &'a History,
    name: &'a str,
    it: Transactor,
}

impl History {
    pub(super) fn transacting(&self, first_broker: &str) {
        let script = |name| {
            let topic = self.prepare(name, &[&[1]], &[]);
            Script { history: self, name, it: Transactor::new(first_broker, &topic, &topic) }
        };
        script("init").initializing();
        script("older").under_the_older_protocol();
        script("second").under_the_second_protocol();
        script("fence").fencing();
        script("offsets").committing_offsets();
    }
}

impl Script<'_> {
    fn note(&self, step: &str, value: impl std::fmt::Debug) {
        self.history.note_value(&format!("transactions, {}: {step}", self.name), value);
    }

    fn init(&self, step: &str, current: Identity, version: i16) {
        self.note(step, self.it.try_init(60_000, current, version).map(|(_, epoch)| epoch));
        self.it.await_markers();
    }

    fn end(&self, step: &str, identity: Identity, is_commit: bool, version: i16) {
        self.note(step, self.it.end(identity, is_commit, version).map(|(_, epoch)| epoch));
        self.it.await_markers();
    }

    fn look(&self, when: &str) {
        let state = self.it.describe();
        let topics = state.topics.iter().map(|topic| topic.topic.replace(&self.history.prefix, ""));
        let topics = std::collections::BTreeSet::from_iter(topics);
        let has_start = state.transaction_start_time_ms > 0;
        self.note(
            &format!("state {when}"),
            (state.error_code, state.transaction_state, state.producer_epoch, has_start, topics),
        );
        for level in [0, 1] {
            self.note(&format!("fetch at level {level} {when}"), self.it.fetch(0, level));
            self.note(
                &format!("offsets at level {level} {when}"),
                [LATEST, 0].map(|time| self.it.list_offset(time, level)),
            );
        }
        let topic =
            TopicRequest::default().with_name(topic_name(&self.it.topic)).with_partition_indexes(vec![0]);
        let described = self.it.call(&DescribeProducersRequest::default().with_topics(vec![topic]), 0);
        let producers = described.topics[0].partitions[0].active_producers.iter();
        let producers = producers.map(|it| {
            (it.producer_epoch, it.last_sequence, it.current_txn_start_offset, it.coordinator_epoch >= 0)
        });
        self.note(&format!("producers {when}"), Vec::from_iter(producers));
    }

    fn list(&self, step: &str, states: &[&str], id: i64, longer_than_ms: i64) {
        let request = ListTransactionsRequest::default()
            .with_state_filters(states.iter().map(|state| text(state)).collect())
            .with_producer_id_filters(vec![id.into()])
            .with_duration_filter(longer_than_ms);
        let listed = self.history.brokers.call(self.it.coordinator_id(), &request, 1);
        let found = Vec::from_iter(listed.transaction_states.iter().map(|it| &it.transaction_state));
        self.note(&format!("list {step}"), (listed.error_code, found, &listed.unknown_state_filters));
    }

    fn initializing(&self) {
        self.look("at first");
        self.note("add before init", self.it.add((1, 0)));
        self.end("end before init", (1, 0), true, 4);
        for timeout_ms in [0, 900_001] {
            self.note(&format!("timeout {timeout_ms}"), self.it.try_init(timeout_ms, NOBODY, 4));
        }
        let empty =
            kafka_protocol::messages::InitProducerIdRequest::default().with_transaction_timeout_ms(1000);
        self.note("empty id", self.it.call(&empty, 4).error_code);
        let (id, _) = self.it.init();
        self.look("after init");
        self.init("again", NOBODY, 4);
        self.init("bump", (id, 1), 4);
        self.init("the same bump again", (id, 1), 4);
        self.init("bump from a stale epoch", (id, 0), 4);
        self.init("the same in v3", (id, 0), 3);
        self.init("bump of another id", (id + 1, 2), 4);
    }

    fn under_the_older_protocol(&self) {
        let own @ (id, _) = self.it.init();
        self.end("commit of nothing", own, true, 4);
        self.end("abort of nothing", own, false, 4);
        for version in [10, 11] {
            self.note(&format!("produce v{version} without an add"), self.it.produce(own, 0, version));
        }
        self.note("add with an unknown partition", self.it.add_partitions(own, &[0, 9], 3));
        self.note("add for another id", self.it.add((id + 1, 0)));
        for version in [1, 2] {
            self.note(
                &format!("add v{version} in another epoch"),
                self.it.add_partitions((id, 1), &[0], version),
            );
        }
        self.note("add", [(); 2].map(|()| self.it.add(own)));
        self.note("produce in another epoch", self.it.produce((id, 1), 0, 11));
        self.note("produce", [0, 1, 1, 5].map(|sequence| self.it.produce(own, sequence, 11)));
        let mut batch = Batch::of(["plain"]).producer(id, 0, 2);
        self.note("a plain batch inside", self.it.produce_batch(&batch, None, 11));
        batch.records[0].transactional = true;
        self.note("a batch without the transactional id", self.it.produce_batch(&batch, None, 11));
        self.note("another's batch inside", self.it.produce_batch(&Batch::of(["other"]), None, 11));
        self.look("while open");
        self.list("all", &[], id, -1);
        self.list("by state", &["Ongoing", "Nonsense"], id, -1);
        self.list("by another state", &["Empty"], id, -1);
        self.list("by duration", &[], id, 3_600_000);
        self.end("commit in another epoch", (id, 1), true, 4);
        self.end("the same in v1", (id, 1), true, 1);
        self.end("commit", own, true, 4);
        self.end("commit again", own, true, 4);
        self.end("abort after the commit", own, false, 4);
        self.note("a late batch", self.it.produce(own, 2, 11));
        self.look("after the commit");

        self.it.add(own);
        self.note("produce in the next", [2, 3].map(|sequence| self.it.produce(own, sequence, 11)));
        self.end("abort", own, false, 4);
        self.end("abort again", own, false, 4);
        self.end("commit after the abort", own, true, 4);
        self.it.add(own);
        self.end("abort without records", own, false, 4);
        self.look("after the aborts");
        for offset in [5, 6, 7] {
            self.note(&format!("fetch from {offset}"), self.it.fetch(offset, 1));
        }
    }

    fn under_the_second_protocol(&self) {
        let (id, _) = self.it.init();
        self.end("commit of nothing", (id, 0), true, 5);
        self.end("abort of nothing", (id, 0), false, 5);
        self.end("the same again", (id, 0), false, 5);
        self.note("produce from sequence 3", self.it.produce((id, 1), 3, 12));
        self.note("produce", [0, 1].map(|sequence| self.it.produce((id, 1), sequence, 12)));
        self.look("while open");
        self.end("commit an epoch behind", (id, 0), true, 5);
        self.end("commit", (id, 1), true, 5);
        self.end("commit again", (id, 1), true, 5);
        self.end("abort after the commit", (id, 1), false, 5);
        self.end("commit two epochs behind", (id, 0), true, 5);
        self.end("commit of nothing in the next epoch", (id, 2), true, 5);
        self.note("a late batch", self.it.produce((id, 1), 2, 12));
        self.note("produce in the next", [2, 0].map(|sequence| self.it.produce((id, 2), sequence, 12)));
        self.end("abort", (id, 2), false, 5);
        self.end("commit after the abort", (id, 2), true, 5);
        self.look("after the abort");
    }

    fn fencing(&self) {
        let stale = self.it.init();
        self.it.add(stale);
        self.note("produce", self.it.produce(stale, 0, 11));
        self.init("init while open", NOBODY, 4);
        self.look("after the fence");
        self.note("produce when fenced", self.it.produce(stale, 1, 11));
        self.note("add when fenced", self.it.add(stale));
        self.end("abort when fenced", stale, false, 4);
        self.end("abort v5 when fenced", stale, false, 5);
        self.end("commit v5 when fenced", stale, true, 5);
        self.init("init again", NOBODY, 4);
        self.end("abort v5 after that", stale, false, 5);
        self.init("bump after that", stale, 4);
    }

    fn committing_offsets(&self) {
        let own @ (id, _) = self.it.init();
        let look = |when: &str| {
            self.note(&format!("offset {when}"), [false, true].map(|stable| self.it.committed_offset(stable)))
        };
        look("at first");
        for version in [3, 4] {
            self.note(&format!("commit v{version} without an add"), self.it.commit_offset(own, 1, version));
        }
        self.note("add in another epoch", [1, 3].map(|version| self.it.add_group((id, 1), version)));
        self.note("add", self.it.add_group(own, 3));
        self.note("commit in another epoch", self.it.commit_offset((id, 1), 1, 4));
        self.note("commit for a member of no group", self.it.commit_as_member(own, 1, ("m", 1), 4));
        self.note("commit", self.it.commit_offset(own, 2, 4));
        self.note("commit for an unknown member", self.it.commit_as_member(own, 1, ("m", 1), 4));
        look("while pending");
        self.look("while open");
        self.end("end", own, true, 4);
        look("after the commit");
        self.note("commit v5", self.it.commit_offset(own, 3, 5));
        look("while pending again");
        self.end("abort", own, false, 5);
        look("after the abort");
        self.note("a late commit", self.it.commit_offset(own, 4, 5));
    }
}
