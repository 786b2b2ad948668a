//! Where kmeta differs from Java on purpose. `docs/coming-from-kafka.md` gives the reasons.

use crate::replay::{Replay, View, in_java};
use crate::support::model::{Reply, Topic, failed_topic, reply, topic};
use crate::support::sim::{config, ms};

fn t(leaders: &[(i32, i32)]) -> Topic {
    topic("t", leaders)
}

impl Replay {
    fn knowing(first: Topic) -> Self {
        let mut replay = Self::new(config(), 12);
        replay.track("t");
        replay.gets(first);
        replay
    }

    fn gets(&mut self, topic: Topic) -> &mut Self {
        self.gets_reply(&reply([topic]))
    }

    fn gets_reply(&mut self, reply: &Reply) -> &mut Self {
        self.request();
        self.begin().unwrap();
        self.respond(reply);
        self
    }

    /// kmeta's view and Java's after the last step.
    fn ends(&self) -> [View; 2] {
        [self.views.last().unwrap().clone(), in_java([self].into_iter()).remove(0).pop().unwrap()]
    }

    /// Each side's leaders and epochs for topic "t".
    fn routes(&self) -> [String; 2] {
        self.ends().map(|view| {
            let leaders = view.routes.split([' ', ';']).filter(|word| word.contains('/'));
            leaders.collect::<Vec<_>>().join(" ").replace("@9092", "")
        })
    }
}

#[test]
#[ignore = "needs Java and Maven"]
fn a_lower_epoch_is_accepted_after_five_refusals() {
    let mut replay = Replay::knowing(t(&[(1, 5)]));
    (0..6).for_each(|_| _ = replay.gets(t(&[(2, 3)])));
    assert_eq!(replay.routes(), ["2/3", "1/5"]);
}

#[test]
#[ignore = "needs Java and Maven"]
fn a_refusal_brings_another_fetch() {
    let mut replay = Replay::knowing(t(&[(1, 5)]));
    replay.gets(t(&[(2, 3)])).begin();
    assert_eq!(replay.ends().map(|view| view.request), ["full [t]", ""]);
}

#[test]
#[ignore = "needs Java and Maven"]
fn a_topic_never_shrinks_under_its_id() {
    assert_eq!(Replay::knowing(t(&[(1, 5), (2, 5)])).gets(t(&[(1, 5)])).routes(), ["1/5 2/5", "1/5"]);
}

#[test]
#[ignore = "needs Java and Maven"]
fn routes_outlive_a_retriable_topic_error() {
    assert_eq!(Replay::knowing(t(&[(1, 5)])).gets(failed_topic("t", 3)).routes(), ["1/5", ""]);
}

#[test]
#[ignore = "needs Java and Maven"]
fn no_leader_and_no_epoch_keeps_the_known_epoch() {
    assert_eq!(
        Replay::knowing(t(&[(1, 5)])).gets(t(&[(-1, -1)])).gets(t(&[(2, 3)])).routes(),
        ["none/5", "2/3"]
    );
}

#[test]
#[ignore = "needs Java and Maven"]
fn epochs_go_when_their_partitions_go() {
    let mut replay = Replay::new(config().topic_metadata_propagation_max(ms(0)), 9);
    replay.track("t");
    assert_eq!(replay.gets(t(&[(1, 5)])).gets(failed_topic("t", 3)).gets(t(&[(2, 0)])).routes(), ["2/0", ""]);

    let mut replay = Replay::knowing(t(&[(1, 5), (1, 5)]));
    replay.gets(t(&[(2, 0)]).with_id(2)).gets(t(&[(2, 0), (3, 0)]).with_id(2));
    assert_eq!(replay.routes(), ["2/0 3/0", "2/0"]);
}

#[test]
#[ignore = "needs Java and Maven"]
fn a_response_without_a_topic_id_does_not_erase_it() {
    assert_eq!(
        Replay::knowing(t(&[(1, 5)])).gets(t(&[(1, 5)]).with_id(0)).gets(t(&[(2, 3)])).routes(),
        ["1/5", "2/3"]
    );
}

#[test]
#[ignore = "needs Java and Maven"]
fn a_gap_in_the_partition_numbers_fails_the_topic() {
    let mut gappy = t(&[(1, 5), (2, 5)]);
    gappy.partitions[1].id = 2;
    assert_eq!(Replay::knowing(gappy).routes(), ["", "1/5 none/-1"]);
}

#[test]
#[ignore = "needs Java and Maven"]
fn another_cluster_id_is_refused() {
    assert_eq!(
        Replay::knowing(t(&[(1, 5)])).gets_reply(&reply([t(&[(2, 6)])]).with_cluster_id("two")).routes(),
        ["1/5", "2/6"]
    );
}

#[test]
#[ignore = "needs Java and Maven"]
fn a_hint_about_a_topics_previous_life_is_dropped() {
    let mut replay = Replay::knowing(t(&[(1, 5)]));
    replay.gets(t(&[(2, 0)]).with_id(2)).hint("t", 1, 0, (3, 6), None);
    assert_eq!(replay.routes(), ["2/0", "3/6"]);
}

#[test]
#[ignore = "needs Java and Maven"]
fn a_hint_makes_a_version() {
    let mut replay = Replay::knowing(t(&[(1, 5)]));
    replay.hint("t", 1, 0, (3, 6), None);
    assert_eq!(replay.ends().map(|view| view.version), [3, 2]);
}

#[test]
#[ignore = "needs Java and Maven"]
fn an_observed_epoch_also_makes_the_partition_unavailable() {
    let mut replay = Replay::knowing(t(&[(1, 5), (2, 5)]));
    replay.observe("t", 0, 6);
    assert_eq!(replay.ends().map(|view| view.available), ["[1]", "[0, 1]"]);
}

#[test]
#[ignore = "needs Java and Maven"]
fn a_request_during_a_fetch_brings_another() {
    let mut replay = Replay::knowing(t(&[(1, 5)]));
    replay.request();
    replay.begin();
    replay.request();
    replay.respond(&reply([t(&[(1, 5)])]));
    replay.begin();
    assert_eq!(replay.ends().map(|view| view.request), ["full [t]", ""]);
}

#[test]
#[ignore = "needs Java and Maven"]
fn an_ordinary_fetch_creates_nothing() {
    let mut replay = Replay::knowing(t(&[(1, 5)]));
    replay.request();
    replay.begin();
    assert_eq!(replay.ends().map(|view| view.creates), [false, true]);
}

#[test]
#[ignore = "needs Java and Maven"]
fn routes_outlive_a_rebootstrap() {
    let mut replay = Replay::knowing(t(&[(1, 5)]));
    replay.rebootstrap();
    assert_eq!(replay.routes(), ["1/5", ""]);
}
