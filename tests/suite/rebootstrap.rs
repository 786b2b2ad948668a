//! Choosing brokers, going back to the seeds, and the cluster id.

use std::collections::BTreeSet;

use kmeta::driver::Step;
use kmeta::{ErrorKind, FetchReason, LookupError, RecoveryStrategy};

use crate::support::model::{Reply, reply, topic};
use crate::support::sim::{FOREVER, Sim, at_once, config, secs};

fn world() -> Reply {
    reply([topic("t", &[(1, 5)])])
}

fn failing_ids(sim: &mut Sim, count: usize) -> BTreeSet<i32> {
    (0..count).map(|_| sim.fail().broker.id().get()).collect()
}

#[test]
fn a_broker_that_answers_is_asked_again() {
    let (mut sim, _handles) = Sim::following(config(), &world());
    let asked = [(); 10].map(|()| sim.round(&world()).broker);
    assert!(asked.iter().all(|broker| *broker == asked[0] && !broker.is_seed()));
}

#[test]
fn once_all_brokers_have_failed_seeds_and_brokers_take_turns_and_routes_stay() {
    let (mut sim, handles) = Sim::following(config(), &world());
    let version = sim.metadata.version();
    for _ in 0..3 {
        assert_eq!(failing_ids(&mut sim, 3), [1, 2, 3].into());
        assert_eq!(failing_ids(&mut sim, 2), [-1, -2].into());
    }
    assert_eq!((sim.rebootstraps, sim.metadata.version().get()), (1, version.get() + 1));
    assert_eq!(sim.leaders(&handles[0]), Ok(vec![(1, 5)]));
}

#[test]
fn the_strategy_none_never_returns_to_the_seeds() {
    let (mut sim, _handles) =
        Sim::following(config().metadata_recovery_strategy(RecoveryStrategy::None), &world());
    let sent = sim.send();
    sim.answer(sent, &Reply { error: 129, ..world() }).unwrap_err();
    assert_eq!((failing_ids(&mut sim, 1000), sim.rebootstraps), ([1, 2, 3].into(), 0));
}

#[test]
fn rebootstrap_required_is_obeyed_and_its_response_is_not_applied() {
    let (mut sim, handles) = Sim::following(config(), &world());
    let sent = sim.send();
    sim.answer(sent, &Reply { error: 129, ..reply([topic("t", &[(2, 6)])]) }).unwrap_err();
    assert!(matches!(sim.metadata.poll(sim.now), Step::Rebootstrap));
    assert_eq!(sim.leaders(&handles[0]), Ok(vec![(1, 5)]));
    let round = sim.round(&world());
    assert!(round.broker.is_seed() && round.reason == FetchReason::Bootstrap);
}

#[test]
fn the_trigger_overtakes_a_fetch_that_hangs() {
    let (mut sim, handles) =
        Sim::following(config().metadata_recovery_rebootstrap_trigger(secs(20)), &world());
    let hanging = sim.send();
    let next = sim.send();
    assert!(next.fetch.broker().is_seed() && (secs(20)..secs(21)).contains(&next.waited));
    sim.answer(hanging, &reply([topic("t", &[(2, 6)])])).unwrap_err();
    assert!(sim.is_quiet_for(secs(10)));
    sim.answer(next, &world()).unwrap();
    assert_eq!(sim.leaders(&handles[0]), Ok(vec![(1, 5)]));
}

#[test]
fn seeds_can_be_replaced_before_and_after_the_first_answer() {
    let mut sim = Sim::new(config());
    sim.metadata.set_bootstrap_servers("second.test:1").unwrap();
    assert_eq!(sim.round(&world()).broker.address(), "second.test:1");
    assert!(sim.metadata.set_bootstrap_servers("").is_err());
    sim.metadata.set_bootstrap_servers("third.test:1").unwrap();
    assert!(!sim.round(&world()).broker.is_seed());
    sim.metadata.rebootstrap();
    assert_eq!(sim.round(&world()).broker.address(), "third.test:1");
}

#[test]
fn another_cluster_is_refused_from_a_broker_and_by_default_from_a_seed() {
    let (mut sim, handles) = Sim::following(config(), &world());
    let other = reply([topic("t", &[(2, 9)])]).with_cluster_id("two");
    for from_seed in [false, true] {
        let sent = sim.send();
        assert_eq!(sent.fetch.broker().is_seed(), from_seed);
        assert_eq!(sim.answer(sent, &other).unwrap_err().kind(), ErrorKind::WrongCluster);
    }
    let reported = at_once(sim.metadata.refresh_async(FOREVER)).unwrap_err();
    assert!(reported.to_string().contains(r#"cluster "two", not to "one""#) && !reported.is_retriable());
    assert_eq!(sim.leaders(&handles[0]), Ok(vec![(1, 5)]));
    sim.round(&world());
    assert!(sim.metadata.last_failure().is_none());
}

#[test]
fn adopting_another_cluster_wipes_epochs_and_ids_and_needs_a_seed() {
    let known = reply([topic("t", &[(1, 5), (1, 5)]), topic("only-here", &[(1, 0)])]);
    let (mut sim, handles) = Sim::following(config().metadata_adopt_new_cluster(true), &known);
    let other = reply([topic("t", &[(2, 0)]).with_id(0)]).with_cluster_id("two");
    let sent = sim.send();
    sim.answer(sent, &other).unwrap_err();
    assert!(sim.round(&other).broker.is_seed());
    assert_eq!(sim.metadata.snapshot().id(), Some("two"));
    assert_eq!((sim.leaders(&handles[0]), handles[0].with_topic(|t| t.id())), (Ok(vec![(2, 0)]), Ok(None)));
    assert!(matches!(sim.leaders(&handles[1]), Err(LookupError::Unavailable(_))));
}

#[test]
fn a_missing_cluster_id_is_no_change() {
    let (mut sim, _handles) = Sim::following(config(), &world());
    sim.round(&Reply { cluster_id: None, ..world() });
    assert_eq!(sim.metadata.snapshot().id(), Some("one"));
}
