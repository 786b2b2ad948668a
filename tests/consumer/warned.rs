//! Topics and partitions that can't be read, and what the consumer says of them.

use crate::rig::*;
use crate::warnings::Warnings;

#[test]
fn a_name_that_no_topic_can_have_is_refused() {
    let rig = Rig::filled(1);
    let (mut consumer, _) = rig.member(rig.grouped());
    let long = "n".repeat(250);
    for name in ["", ".", "..", "a b", "orders,payments", "^orders.*", "größe", &long] {
        for outcome in [consumer.subscribe(["t", name]), consumer.assign([(name, 0)])] {
            let error = outcome.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::InvalidInput);
            assert_eq!(error.code(), Some(ErrorCode::INVALID_TOPIC_EXCEPTION));
        }
    }
    expect(&mut consumer, 0..1);
    consumer.subscribe(["a-Z_0.9", &long[1..]]).unwrap();
}

#[test]
fn a_topic_or_partition_that_stays_missing_is_warned_of_once() {
    let warnings = ["\"unsubscribable\"", "\"unassignable\"", "\"slender\""].map(Warnings::about);
    let rig = Rig::of(builder(1).topic("slender", 2, 1));
    let (mut member, mut reader) = (rig.consumer(rig.grouped()), rig.consumer(rig.config()));
    member.subscribe(["unsubscribable"]).unwrap();
    reader.assign([("unassignable", 0), ("unassignable", 1), ("slender", 0), ("slender", 7)]).unwrap();
    idle_until(&mut member, "all are warned of", |_| warnings.iter().all(|of| !of.lines().is_empty()));
    assert!(member.poll(ms(300)).unwrap().is_none());
    let lines = warnings.map(|of| of.lines().join("\n"));
    assert!(lines.iter().all(|line| line.contains("doesn't exist") && !line.contains('\n')), "{lines:?}");
    assert!(lines[2].contains("partition 7"), "{lines:?}");
}
