//! Which topics are followed: tracking, partial updates, creation, idling out and forgetting.

use kmeta::{ErrorCode, ErrorKind, FetchReason, LookupError};

use crate::support::model::{Reply, failed_topic, reply, topic};
use crate::support::sim::{Sim, config, ms, secs};

const UNKNOWN: LookupError = LookupError::Unavailable(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);

fn world() -> Reply {
    reply([topic("a", &[(1, 0)]), topic("b", &[(2, 0)]).with_id(2)])
}

fn names(sim: &Sim) -> Vec<String> {
    Reply::of(&sim.metadata.snapshot()).topics.into_iter().map(|topic| topic.name).collect()
}

#[test]
fn an_unknown_topic_is_a_typed_answer_and_looking_does_not_track_it() {
    let (mut sim, _) = Sim::following(config(), &reply([]));
    assert_eq!(sim.metadata.route("a", b""), Err(LookupError::Untracked));
    assert!(sim.is_quiet_for(secs(10)));
    let a = sim.metadata.track("a").unwrap();
    assert_eq!(sim.leaders(&a), Err(LookupError::Pending));
    sim.round(&world());
    assert_eq!(sim.leaders(&a), Ok(vec![(1, 0)]));
}

#[test]
fn a_partial_update_replaces_its_topics_and_the_brokers_and_shares_the_rest() {
    let (mut sim, _a) = Sim::following(config(), &reply([topic("a", &[(1, 0)])]));
    let (before, b) = (sim.metadata.snapshot(), sim.metadata.track("b").unwrap());
    let round = sim.round(&Reply { controller: 3, ..world() });
    assert_eq!(
        (round.reason, round.waited, round.request.names()),
        (FetchReason::NewTopic, ms(0), vec!["b"])
    );
    let after = sim.metadata.snapshot();
    assert!(std::ptr::eq(before.topic("a").unwrap(), after.topic("a").unwrap()));
    assert_eq!((sim.leaders(&b), after.controller_id().unwrap().get()), (Ok(vec![(2, 0)]), 3));

    let _c = sim.metadata.track("c").unwrap();
    sim.round(&world().with_brokers(&[2, 3]));
    assert_eq!(sim.metadata.route("a", b"").unwrap().leader_id(), None);
}

#[test]
fn a_new_topic_joins_a_pending_full_update() {
    let (mut sim, _a) = Sim::following(config(), &reply([topic("a", &[(1, 0)])]));
    sim.metadata.request_update();
    let _b = sim.metadata.track("b").unwrap();
    assert_eq!(sim.round(&world()).request.names(), ["a", "b"]);
    assert!(sim.is_quiet_for(secs(10)));
}

#[test]
fn a_topic_tracked_during_a_fetch_gets_its_own() {
    let (mut sim, _a) = Sim::following(config(), &reply([topic("a", &[(1, 0)])]));
    let sent = sim.send();
    let b = sim.metadata.track("b").unwrap();
    sim.answer(sent, &reply([topic("a", &[(1, 0)])])).unwrap();
    assert_eq!(sim.leaders(&b), Err(LookupError::Pending));
    assert_eq!(sim.round(&world()).request.names(), ["b"]);
}

#[test]
fn a_full_response_replaces_the_topics_and_untracked_ones_are_passed_over() {
    let (mut sim, handles) = Sim::following(config(), &world());
    let sent = sim.send();
    sim.answer(sent, &reply([topic("a", &[(1, 0)]), topic("stranger", &[(1, 0)])])).unwrap();
    assert_eq!(sim.leaders(&handles[1]), Err(UNKNOWN));
    assert_eq!(sim.metadata.route("stranger", b""), Err(LookupError::Untracked));
}

#[test]
fn an_unchanged_topic_stays_shared_and_follows_the_broker_list() {
    let (mut sim, handles) = Sim::following(config(), &world());
    let before = sim.metadata.snapshot();
    sim.refresh(&world());
    assert!(std::ptr::eq(before.topic("b").unwrap(), sim.metadata.snapshot().topic("b").unwrap()));

    sim.refresh(&world().with_brokers(&[1, 3]));
    assert_eq!(sim.leaders(&handles[1]), Ok(vec![(-1, 0)]));
    let mut moved = world();
    moved.brokers[1].port = 1234;
    sim.refresh(&moved);
    assert_eq!(handles[1].with_topic(|topic| topic.leader(0).unwrap().port()), Ok(1234));
    assert_eq!(before.leader("b", 0).unwrap().port(), 9092);
}

#[test]
fn all_topics_mode_follows_the_cluster_and_nothing_idles_out() {
    let mut sim = Sim::new(config().metadata_all_topics(true));
    for _ in 0..4 {
        let request = sim.round(&world()).request;
        assert_eq!(
            (request.topics, request.creates, names(&sim)),
            (None, false, vec!["a".into(), "b".into()])
        );
    }
    sim.round(&reply([topic("b", &[(2, 0)]).with_id(2), topic("c", &[(3, 0)])]));
    assert_eq!(names(&sim), ["b", "c"]);
    assert_eq!(sim.metadata.route("a", b""), Err(LookupError::Untracked));
}

#[test]
fn in_all_topics_mode_a_handle_outlives_deletion_and_a_denial_is_learned() {
    let (mut sim, handles) =
        Sim::following(config().metadata_all_topics(true).topic_metadata_propagation_max(ms(0)), &world());
    sim.round(&reply([]));
    assert_eq!(sim.leaders(&handles[0]), Err(UNKNOWN));
    sim.round(&world());
    assert_eq!(sim.leaders(&handles[0]), Ok(vec![(1, 0)]));

    let denied = sim.metadata.track("denied").unwrap();
    assert_eq!(sim.round(&reply([failed_topic("denied", 29)])).request.names(), ["denied"]);
    sim.round(&world());
    assert_eq!(sim.leaders(&denied), Err(LookupError::Unavailable(ErrorCode::TOPIC_AUTHORIZATION_FAILED)));
}

#[test]
fn topics_to_create_travel_alone_and_once() {
    let (mut sim, _handles) = Sim::following(config(), &world());
    let (wanted, _looked_at) =
        (sim.metadata.track("wanted").unwrap(), sim.metadata.track("looked-at").unwrap());
    sim.metadata.request_creation(&wanted);
    sim.metadata.request_update();
    assert!(sim.fail().request.creates);
    let requests = [(); 5].map(|()| sim.round(&world()).request);
    let creating: Vec<_> =
        requests.iter().filter(|request| request.creates).map(|request| request.names()).collect();
    assert_eq!(creating, [["wanted"]]);
}

#[test]
fn creating_does_not_starve_full_updates_and_can_be_switched_off() {
    for allowed in [true, false] {
        let (mut sim, _) = Sim::following(config().allow_auto_create_topics(allowed), &reply([]));
        let wanted = sim.metadata.track("wanted").unwrap();
        let creates = [(); 4].map(|()| {
            sim.metadata.request_creation(&wanted);
            sim.round(&reply([])).request.creates
        });
        assert_eq!(creates, [allowed, false, allowed, false]);
    }
}

#[test]
fn creating_a_denied_topic_again_and_again_does_not_starve_a_new_one() {
    let world = reply([failed_topic("denied", 29)]);
    let (mut sim, denied) = Sim::following(config(), &world);
    let _new = sim.metadata.track("a").unwrap();
    let reasons = [(); 2].map(|()| {
        sim.metadata.request_creation(&denied[0]);
        sim.round(&world).reason
    });
    assert_eq!(reasons, [FetchReason::CreateTopic, FetchReason::NewTopic]);
}

#[test]
fn a_topic_is_created_although_the_snapshot_has_not_heard_of_its_deletion() {
    let (mut sim, handles) = Sim::following(config(), &world());
    sim.metadata.request_creation(&handles[0]);
    assert!(sim.round(&world()).request.creates);
}

/// A later request could meet the topic's deletion, and would undo it.
#[test]
fn a_creation_is_not_sent_once_another_fetch_has_found_the_topic() {
    // It is asked for before that fetch, or during it. The driver may poll meanwhile, or not.
    for (is_early, polls) in [(true, false), (false, true), (false, false)] {
        let (mut sim, _) = Sim::following(config(), &reply([]));
        let wanted = sim.metadata.track("a").unwrap();
        sim.metadata.request_creation(&wanted);
        assert!(sim.round(&reply([])).request.creates);

        if is_early {
            sim.metadata.request_creation(&wanted);
        }
        let finding = sim.send();
        assert!(!finding.request.creates);
        if !is_early {
            sim.metadata.request_creation(&wanted);
        }
        if polls {
            sim.metadata.poll(sim.now);
        }
        sim.answer(finding, &world()).unwrap();
        assert!(sim.is_quiet_for(secs(60)), "early: {is_early}, polls: {polls}");
    }
}

#[test]
fn a_deleted_topic_is_created_although_a_lagging_broker_still_lists_it() {
    let (mut sim, handles) = Sim::following(config(), &world());
    sim.refresh(&reply([]));
    let lagging = sim.send();
    sim.metadata.request_creation(&handles[0]);
    sim.answer(lagging, &world()).unwrap();
    assert!(sim.round(&reply([])).request.creates);
}

#[test]
fn in_all_topics_mode_constant_refreshes_do_not_starve_a_new_topic() {
    let (mut sim, _) = Sim::following(config().metadata_all_topics(true), &reply([]));
    let missing = sim.metadata.track("missing").unwrap();
    (0..2).for_each(|_| _ = sim.refresh(&world()));
    assert_eq!(sim.leaders(&missing), Err(UNKNOWN));
}

#[test]
fn in_all_topics_mode_a_topic_in_use_outlives_one_brokers_omission() {
    let mut sim = Sim::new(config().metadata_all_topics(true));
    sim.round(&world());
    let route = sim.metadata.route("a", b"").unwrap();
    sim.round(&reply([]));
    assert_eq!((names(&sim), sim.metadata.route("a", b"")), (vec!["a".into()], Ok(route)));
}

#[test]
fn a_topic_idles_out_unless_it_is_looked_up_or_has_a_handle() {
    let world = reply(["held", "idle", "read", "shared"].map(|name| topic(name, &[(1, 0)])));
    let (mut sim, mut handles) = Sim::following(config().metadata_max_age(secs(100)), &world);
    handles.truncate(1);
    let (start, mut reader) = (sim.now, sim.metadata.reader());
    while names(&sim).len() == 4 {
        assert!(sim.now - start < secs(500));
        reader.route("read", b"").unwrap();
        sim.metadata.route("shared", b"").unwrap();
        sim.round(&world);
    }
    assert!(sim.now - start >= secs(300));
    assert_eq!(sim.round(&world).request.names(), ["held", "read", "shared"]);
    assert_eq!(reader.route("idle", b""), Err(LookupError::Untracked));
}

#[test]
fn an_expired_topic_loses_its_epochs_and_tracking_revives_it() {
    let (mut sim, _) = Sim::following(config(), &reply([topic("a", &[(3, 9)])]));
    (0..2).for_each(|_| _ = sim.round(&reply([topic("a", &[(3, 9)])])));
    assert!(names(&sim).is_empty());
    let revived = sim.metadata.track("a").unwrap();
    sim.round(&world());
    assert_eq!(sim.leaders(&revived), Ok(vec![(1, 0)]));
}

#[test]
fn a_topic_that_was_never_answered_does_not_expire() {
    let mut sim = Sim::new(config().metadata_max_idle(ms(1)));
    drop(sim.metadata.track("a"));
    (0..20).for_each(|_| _ = sim.fail());
    sim.round(&world());
    assert_eq!(names(&sim), ["a"]);
}

#[test]
fn a_forgotten_handle_never_routes_again_even_when_its_slot_is_reused() {
    let (mut sim, old) = Sim::following(config(), &reply([topic("a", &[(1, 0)])]));
    assert!(sim.metadata.forget("a") && !sim.metadata.forget("a"));
    assert_eq!(sim.metadata.route("a", b""), Err(LookupError::Untracked));
    let (b, a) = (sim.metadata.track("b").unwrap(), sim.metadata.track("a").unwrap());
    sim.round(&world());
    assert_eq!(sim.leaders(&old[0]), Err(LookupError::Forgotten));
    assert_eq!((sim.leaders(&a), sim.leaders(&b)), (Ok(vec![(1, 0)]), Ok(vec![(2, 0)])));
}

#[test]
fn a_topic_forgotten_during_a_fetch_stays_forgotten() {
    let (mut sim, _handles) = Sim::following(config(), &world());
    let sent = sim.send();
    sim.metadata.forget("a");
    let c = sim.metadata.track("c").unwrap();
    sim.answer(sent, &world()).unwrap();
    assert_eq!((names(&sim), sim.leaders(&c)), (vec!["b".into()], Err(LookupError::Pending)));
}

#[test]
fn a_handle_of_another_metadata_is_refused() {
    let ((ours, _held), (_theirs, foreign)) =
        (Sim::following(config(), &world()), Sim::following(config(), &world()));
    assert_eq!(ours.metadata.reader().route(&foreign[0], b""), Err(LookupError::ForeignHandle));
    assert_eq!(ours.metadata.route(&foreign[0], b""), Err(LookupError::ForeignHandle));
}

#[test]
fn handles_and_readers_outlive_their_metadata() {
    let (sim, handles) = Sim::following(config(), &world());
    let mut reader = sim.metadata.reader();
    drop(sim);
    let route = reader.route(&handles[0], b"").unwrap();
    drop(reader);
    assert_eq!(handles[0].route(b""), Ok(route));
}

#[test]
fn a_name_too_long_for_the_wire_fails_alone() {
    let mut sim = Sim::new(config());
    assert_eq!(sim.metadata.track(&"n".repeat(32_768)).unwrap_err().kind(), ErrorKind::InvalidInput);
    let _longest = sim.metadata.track(&"n".repeat(32_767)).unwrap();
    assert_eq!(sim.round(&world()).request.names().len(), 1);
}
