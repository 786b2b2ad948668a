//! Subscriptions by pattern, under both protocols.

use kmeta::GroupProtocol;

use crate::rig::*;

fn await_topics(consumer: &mut Consumer, expected: &[&str]) {
    eventually("it has the topics that match", || {
        consumer.poll(ms(1)).unwrap();
        let mut topics = Vec::from_iter(consumer.assignment().map(|key| key.topic()));
        topics.dedup();
        topics == expected
    });
}

#[test]
fn a_pattern_matches_whole_names_as_topics_come_and_go() {
    for protocol in [GroupProtocol::Classic, GroupProtocol::Consumer] {
        let cluster = builder(1).set("group.consumer.heartbeat.interval.ms", "20");
        let rig = Rig::of(cluster.topic("t", 1, 1).topic("at", 1, 1).topic("t1", 1, 1));
        rig.write(0, 0..1);
        let mut consumer = rig.consumer(rig.grouped().group_protocol(protocol).metadata_max_age(ms(50)));
        consumer.subscribe_pattern("t|x.*").unwrap();
        expect(&mut consumer, 0..1);
        await_topics(&mut consumer, &["t"]);
        rig.create_topic("x1", 2, 1).unwrap();
        await_topics(&mut consumer, &["t", "x1"]);
        rig.delete_topic("x1").unwrap();
        await_topics(&mut consumer, &["t"]);
        consumer.subscribe(["at"]).unwrap();
        await_topics(&mut consumer, &["at"]);
    }
}

#[test]
fn internal_topics_match_only_if_they_are_asked_for() {
    let rig = Rig::new(1, 1);
    rig.coordinator();
    for (excludes, expected) in [(true, &["t"][..]), (false, &["__consumer_offsets", "t"])] {
        let mut consumer = rig.consumer(rig.grouped().exclude_internal_topics(excludes));
        consumer.subscribe_pattern(".*").unwrap();
        await_topics(&mut consumer, expected);
        consumer.close(PATIENCE).unwrap();
    }
}

#[test]
fn a_pattern_that_cannot_be_used_is_refused_and_the_subscription_stays() {
    let rig = Rig::filled(1);
    let mut consumer = rig.member(rig.grouped()).0;
    for pattern in ["", "(", "*", "a)|(b", &"a".repeat(40_000), &"(".repeat(10_000), "((a{999}){999}){999}"] {
        assert_eq!(consumer.subscribe_pattern(pattern).unwrap_err().kind(), ErrorKind::InvalidInput);
    }
    expect(&mut consumer, 0..1);
}
