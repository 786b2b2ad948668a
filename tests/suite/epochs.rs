//! Leader epochs and topic ids.

use kmeta::{FetchReason, TopicHandle};

use crate::support::model::{Topic, reply, topic};
use crate::support::sim::{Sim, config, secs};

fn knowing(leaders: &[(i32, i32)]) -> (Sim, TopicHandle) {
    let (sim, mut handles) = Sim::following(config(), &reply([topic("t", leaders)]));
    (sim, handles.remove(0))
}

fn after(sim: &mut Sim, handle: &TopicHandle, answer: Topic) -> Vec<(i32, i32)> {
    sim.refresh(&reply([answer]));
    sim.leaders(handle).unwrap()
}

#[test]
fn an_equal_or_higher_epoch_is_taken_and_a_lower_one_keeps_its_whole_old_entry() {
    let (mut sim, t) = knowing(&[(1, 5), (1, 5), (1, 5)]);
    let mut answer = topic("t", &[(2, 6), (2, 5), (2, 4), (2, 0)]);
    answer.partitions.iter_mut().for_each(|partition| partition.isr = vec![2]);
    assert_eq!(after(&mut sim, &t, answer), [(2, 6), (2, 5), (1, 5), (2, 0)]);
    let isr_sizes =
        t.with_topic(|topic| topic.partitions().map(|partition| partition.isr().len()).collect::<Vec<_>>());
    assert_eq!(isr_sizes.unwrap(), [1, 1, 3, 1]);
}

#[test]
fn epochs_before_v9_are_not_trusted() {
    for version in [7, 8] {
        let (mut sim, t) = knowing(&[(1, 5)]);
        sim.api_version = version;
        assert_eq!(after(&mut sim, &t, topic("t", &[(2, 4)])), [(2, -1)]);
        sim.api_version = 12;
        assert_eq!(after(&mut sim, &t, topic("t", &[(3, 0)])), [(3, 0)]);
    }
}

#[test]
fn without_an_epoch_a_leader_is_taken_and_no_leader_keeps_the_floor() {
    let (mut sim, t) = knowing(&[(1, 5), (1, 5)]);
    assert_eq!(after(&mut sim, &t, topic("t", &[(2, -1), (-1, -1)])), [(2, -1), (-1, 5)]);
    assert_eq!(after(&mut sim, &t, topic("t", &[(3, 4), (3, 4)])), [(3, 4), (-1, 5)]);
}

#[test]
fn a_lower_epoch_is_refused_five_times_from_changing_brokers_and_then_taken() {
    let (mut sim, t) = knowing(&[(1, 5)]);
    let rewound = reply([topic("t", &[(2, 3)])]);
    let mut previous = sim.refresh(&rewound).broker;
    for _ in 0..5 {
        assert_eq!(sim.leaders(&t).unwrap(), [(1, 5)]);
        let round = sim.round(&rewound);
        assert!(round.reason == FetchReason::LaggingBroker && round.broker != previous);
        previous = round.broker;
    }
    assert_eq!(sim.leaders(&t).unwrap(), [(2, 3)]);
    assert!(sim.is_quiet_for(secs(60)));
}

#[test]
fn refusals_count_per_partition_and_only_in_a_row() {
    let (mut sim, t) = knowing(&[(1, 5), (1, 5)]);
    (0..5).for_each(|_| _ = after(&mut sim, &t, topic("t", &[(2, 3), (1, 5)])));
    assert_eq!(after(&mut sim, &t, topic("t", &[(1, 5), (2, 3)])), [(1, 5), (1, 5)]);
    assert_eq!(after(&mut sim, &t, topic("t", &[(2, 3), (1, 5)])), [(1, 5), (1, 5)]);
}

#[test]
fn a_kept_leader_that_left_the_list_is_no_route_until_it_returns() {
    let (mut sim, t) = knowing(&[(1, 5)]);
    sim.refresh(&reply([topic("t", &[(2, 4)])]).with_brokers(&[2, 3]));
    assert_eq!(sim.leaders(&t).unwrap(), [(-1, 5)]);
    assert_eq!(after(&mut sim, &t, topic("t", &[(2, 4)])), [(1, 5)]);
}

#[test]
fn an_epoch_seen_elsewhere_hides_the_leader_until_a_response_catches_up() {
    let (mut sim, t) = knowing(&[(1, 5), (1, -1)]);
    for (topic, partition, epoch) in [("t", 0, 5), ("t", 1, 7), ("t", 2, 7), ("other", 0, 7)] {
        assert!(!sim.metadata.observe_leader_epoch(topic, partition, epoch).unwrap());
    }
    assert!(sim.metadata.observe_leader_epoch("t", 0, 7).unwrap());
    assert_eq!(sim.round(&reply([topic("t", &[(1, 5), (1, -1)])])).reason, FetchReason::StaleRoute);
    assert_eq!(sim.leaders(&t).unwrap(), [(-1, 7), (1, -1)]);
    assert_eq!(after(&mut sim, &t, topic("t", &[(2, 7), (1, -1)])), [(2, 7), (1, -1)]);
}

#[test]
fn a_new_id_takes_any_epoch_and_count_and_drops_the_old_id() {
    let (mut sim, t) = knowing(&[(1, 5), (1, 5)]);
    let old_id = t.with_topic(|topic| topic.id().unwrap()).unwrap();
    assert_eq!(after(&mut sim, &t, topic("t", &[(2, 0)]).with_id(2)), [(2, 0)]);
    assert!(sim.metadata.snapshot().topic_by_id(old_id).is_none());
}

#[test]
fn a_zero_id_is_unknown_and_a_first_id_is_a_new_topic() {
    let (mut sim, t) = knowing(&[(1, 5)]);
    assert_eq!(after(&mut sim, &t, topic("t", &[(2, 0)]).with_id(0)), [(1, 5)]);
    assert!(t.with_topic(|topic| topic.id().is_some()).unwrap());

    let (mut sim, handles) = Sim::following(config(), &reply([topic("t", &[(1, 5)]).with_id(0)]));
    assert_eq!(after(&mut sim, &handles[0], topic("t", &[(2, 0)])), [(2, 0)]);
}

#[test]
fn a_topic_never_shrinks_under_its_id_but_does_without_one() {
    let (mut sim, t) = knowing(&[(1, 5), (1, 5)]);
    for _ in 0..10 {
        assert_eq!(after(&mut sim, &t, topic("t", &[(2, 6)])), [(2, 6), (1, 5)]);
    }
    assert_eq!(sim.round(&reply([topic("t", &[(2, 6)]).with_id(0)])).reason, FetchReason::LaggingBroker);
    assert_eq!(sim.leaders(&t).unwrap(), [(2, 6)]);
}
