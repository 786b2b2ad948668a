//! The dispatcher alone. Each message takes a millisecond.

use std::time::Duration;

use super::brokers::{BROKERS, Health, node};
use super::groups::GROUP;
use super::world::{Fault, World, config, now};
use super::{TOPIC, ms, secs};
use crate::client::engine::{Caller, Calls, Channel, Destination, Dispatcher, Pending, Request, Response};
use crate::wire::messages::Api;
use crate::wire::messages::fetch::{FetchRequest, PartitionToFetch, TopicToFetch};
use crate::wire::messages::init_producer_id::InitProducerIdRequest;
use crate::wire::messages::membership::HeartbeatRequest;
use crate::{BrokerStats, Config, ConnectionState, Error, ErrorCode, ErrorKind};

/// Its one client has fetched the metadata.
fn world_with(config: Config) -> (World, Caller) {
    let mut world = World::new(1, 3);
    let caller = world.start(config, |context| {
        let (caller, calls) = Caller::new(&context);
        (caller, Calls::new(calls))
    });
    world.run_for(secs(1));
    world.log.clear();
    (world, caller)
}

fn world() -> World {
    world_with(config()).0
}

impl World {
    fn dispatcher(&mut self) -> &mut Dispatcher {
        // A turn tells it the time.
        self.client(0).engine.dispatcher.context.waker.wake_by_ref();
        self.run_for(Duration::ZERO);
        let dispatcher = &mut self.client(0).engine.dispatcher;
        dispatcher.context.waker.wake_by_ref();
        dispatcher
    }

    fn send<R: Request>(&mut self, request: R, to: Destination) -> Pending<R> {
        self.dispatcher().send(request, to, now() + secs(600))
    }

    /// A request that is answered at once, with a rising number.
    fn ask(&mut self, broker: i32) -> Pending<InitProducerIdRequest> {
        self.send(InitProducerIdRequest::default(), Destination::Broker(node(broker)))
    }

    fn outcome<R: Request>(
        &mut self,
        pending: &Pending<R>,
    ) -> (Result<Response<R::Response>, Error>, Duration) {
        let mut outcome = None;
        let took = self.run_until(|_| {
            outcome = pending.take();
            outcome.is_some()
        });
        (outcome.unwrap(), took)
    }

    fn answer<R: Request>(&mut self, pending: &Pending<R>) -> Response<R::Response> {
        self.outcome(pending).0.unwrap()
    }

    fn failure<R: Request>(&mut self, pending: &Pending<R>) -> (Error, Duration) {
        let (outcome, took) = self.outcome(pending);
        (outcome.err().expect("it should fail"), took)
    }

    /// Opens the connection to broker 1, and forgets that request.
    fn warmed(mut self) -> Self {
        let pending = self.ask(1);
        self.answer(&pending);
        self.log.clear();
        self
    }

    fn stats(&mut self, broker: i32) -> BrokerStats {
        let all = self.dispatcher().context.broker_stats();
        all.into_iter().find(|stats| stats.broker().id().get() == broker).unwrap()
    }
}

fn coordinator() -> Destination {
    Destination::GroupCoordinator(GROUP.into())
}

#[test]
fn requests_go_out_as_submitted_also_while_their_connection_is_being_opened() {
    let mut world = world();
    let mut all = vec![world.ask(1), world.ask(1)];
    world.run_for(ms(1));
    all.extend([world.ask(1), world.ask(1)]);
    let ids: Vec<_> = all.iter().rev().map(|pending| world.answer(pending).body.producer_id).collect();
    assert_eq!(ids, [4, 3, 2, 1]);
}

#[test]
fn a_request_that_a_broker_holds_keeps_no_other_waiting() {
    let mut world = world().warmed();
    let partitions = vec![PartitionToFetch::default()];
    let topics = vec![TopicToFetch { name: TOPIC.into(), id: None, partitions }];
    let fetch = FetchRequest { max_wait_ms: 100_000, topics, ..Default::default() };
    let held = world.send(fetch, Destination::Broker(node(1)));
    world.run_for(secs(1));
    let quick = world.ask(1);
    assert_eq!(world.outcome(&quick).1, ms(2));
    // Its hold is added to request.timeout.ms.
    assert!(world.outcome(&held).0.is_ok());
}

#[test]
fn a_timeout_fails_all_in_flight_and_the_next_request_gets_a_new_connection() {
    let mut world = world().warmed();
    world.faults.push((Api::InitProducerId, Fault::DelayReply(secs(3600))));
    let first = world.ask(1);
    world.run_for(secs(20));
    let second = world.ask(1);
    let (error, took) = world.failure(&second);
    assert_eq!((error.kind(), took), (ErrorKind::TimedOut, secs(10)));
    assert!(
        error.to_string().contains("b1:9092") && error.to_string().contains("request.timeout.ms"),
        "{error}"
    );
    assert_eq!(world.failure(&first).1, Duration::ZERO);

    let third = world.ask(1);
    world.answer(&third);
    let sent = world.sent(Api::InitProducerId);
    assert!(sent[0].connection == sent[1].connection && sent[1].connection != sent[2].connection);
}

#[test]
fn a_throttle_holds_requests_back_never_shortens_and_is_no_fault_of_those_in_flight() {
    let mut world = world().warmed();
    let faults = [Fault::Throttle(secs(40)), Fault::Throttle(secs(1)), Fault::DelayReply(secs(60))];
    world.faults.extend(faults.map(|fault| (Api::InitProducerId, fault)));
    let in_flight = [world.ask(1), world.ask(1), world.ask(1)];
    world.run_for(secs(1));
    assert_eq!(world.stats(1).state(), ConnectionState::Throttled);
    let later = world.ask(1);
    world.answer(&later);
    assert!(in_flight.iter().all(|pending| pending.take().unwrap().is_ok()));
    let sent = world.sent(Api::InitProducerId);
    assert_eq!(sent[3].at - sent[0].at, secs(40) + ms(2));
    assert_eq!((world.stats(1).throttle_time(), world.stats(1).state()), (secs(41), ConnectionState::Ready));
}

#[test]
fn an_idle_connection_closes_without_a_refresh_and_a_broken_one_brings_one() {
    let mut world = world_with(config().metadata_max_age(secs(100_000))).0.warmed();
    world.run_for(secs(539));
    assert_eq!(world.open_connections(), 1);
    world.run_for(secs(2));
    assert_eq!((world.open_connections(), world.log.len()), (0, 0));

    let mut world = world.warmed();
    world.set_health(1, Health::Down);
    world.run_for(secs(1));
    assert!(!world.sent(Api::Metadata).is_empty());
}

#[test]
fn a_new_login_waits_for_what_is_in_flight_and_holds_back_the_rest_in_order() {
    let mut world = world().warmed();
    world.faults.push((Api::InitProducerId, Fault::DelayRequest(secs(5))));
    let first = world.ask(1);
    world.run_for(secs(1));
    world.expire_logins(Channel::Leader);
    let all = [first, world.ask(1), world.ask(1)];
    assert_eq!(all.map(|pending| world.answer(&pending).body.producer_id), [2, 3, 4]);
    let sent = world.sent(Api::InitProducerId);
    // The reply, and then two messages for the login.
    assert_eq!(sent[1].at - sent[0].at, secs(5) + ms(3));
    assert_eq!(sent[0].connection, sent[2].connection);
}

#[test]
fn what_was_held_back_is_never_sent_if_the_login_fails() {
    let mut world = world().warmed();
    world.refuses_logins = true;
    world.expire_logins(Channel::Leader);
    let held_back = world.ask(1);
    assert_eq!(world.failure(&held_back).0.kind(), ErrorKind::Authentication);
    assert!(world.sent(Api::InitProducerId).is_empty());
}

#[test]
fn a_request_that_is_dropped_is_not_sent_or_takes_its_connection_with_it() {
    let mut world = world().warmed();
    drop(world.ask(1));
    world.run_for(secs(1));
    assert_eq!((world.log.len(), world.open_connections()), (0, 1));

    world.faults.push((Api::InitProducerId, Fault::DelayReply(secs(20))));
    let in_flight = world.ask(1);
    world.run_for(secs(1));
    drop(in_flight);
    let next = world.ask(1);
    world.dispatcher();
    assert!(world.outcome(&next).1 < secs(1));
}

#[test]
fn any_broker_is_the_connected_one_and_then_another() {
    let mut world = world().warmed();
    for _ in 0..10 {
        let pending = world.send(InitProducerIdRequest::default(), Destination::AnyBroker);
        assert_eq!(world.answer(&pending).broker, node(1));
    }
    world.faults.extend([Fault::LoseRequest].map(|fault| (Api::InitProducerId, fault)));
    let pending = world.send(InitProducerIdRequest::default(), Destination::AnyBroker);
    assert_ne!(world.answer(&pending).broker, node(1));
}

#[test]
fn a_code_is_retried_until_the_deadline_if_its_table_says_so_and_is_otherwise_the_outcome() {
    let (mut world, caller) = world_with(config());
    let refusals = |code, times| vec![(Api::InitProducerId, Fault::Refuse(code)); times];
    let mut call = |faults| {
        world.faults = faults;
        let awaited = caller.script(secs(20), async |script| {
            script.ask(InitProducerIdRequest::default(), Destination::AnyBroker).await
        });
        let start = now();
        (world.block_on(awaited.wait_async(Duration::MAX)).unwrap().map(|it| it.body.error), now() - start)
    };
    assert_eq!(call(refusals(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS, 3)).0.unwrap(), ErrorCode::NONE);
    let denied = ErrorCode::CLUSTER_AUTHORIZATION_FAILED;
    assert_eq!(call(refusals(denied, 1)).0.unwrap(), denied);
    let (outcome, took) = call(refusals(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS, 1000));
    let error = outcome.unwrap_err();
    assert_eq!((error.kind(), took), (ErrorKind::TimedOut, secs(20)));
    assert!(error.to_string().contains("COORDINATOR_LOAD_IN_PROGRESS"), "{error}");
}

#[test]
fn a_request_follows_the_controller() {
    let mut world = world();
    let pending = world.send(InitProducerIdRequest::default(), Destination::Controller);
    assert_eq!(world.answer(&pending).broker, node(1));
    world.brokers.controller = 3;
    world.faults.push((Api::InitProducerId, Fault::Refuse(ErrorCode::NOT_CONTROLLER)));
    let pending = world.send(InitProducerIdRequest::default(), Destination::Controller);
    assert_eq!(world.answer(&pending).broker, node(3));
}

#[test]
fn the_coordinator_is_found_once_and_again_when_it_moves_or_dies() {
    let mut world = world();
    let reach = |world: &mut World| {
        let both = [(); 2].map(|()| world.send(HeartbeatRequest::default(), coordinator()));
        let [first, second] = both.map(|pending| world.answer(&pending));
        assert_eq!((first.body.error, &first.broker), (ErrorCode::UNKNOWN_MEMBER_ID, &second.broker));
        first.broker.id().get()
    };
    assert_eq!([reach(&mut world), reach(&mut world)], [1, 1]);
    assert_eq!(world.sent(Api::FindCoordinator).len(), 1);
    world.brokers.move_coordinator(3);
    assert_eq!(reach(&mut world), 3);
    assert_eq!(world.sent(Api::FindCoordinator).len(), 2);
    world.set_health(3, Health::Down);
    assert_eq!(reach(&mut world), 1);
}

#[test]
fn a_lookup_that_is_denied_fails_its_requests_and_one_that_hangs_is_given_up_within_the_session() {
    let mut world = world();
    world.faults.push((Api::FindCoordinator, Fault::Refuse(ErrorCode::GROUP_AUTHORIZATION_FAILED)));
    let denied = world.send(HeartbeatRequest::default(), coordinator());
    assert_eq!(world.failure(&denied).0.code(), Some(ErrorCode::GROUP_AUTHORIZATION_FAILED));

    world.faults.push((Api::FindCoordinator, Fault::DelayRequest(secs(3600))));
    let hasty = world.dispatcher().send(HeartbeatRequest::default(), coordinator(), now() + secs(2));
    let patient = world.send(HeartbeatRequest::default(), coordinator());
    assert_eq!(world.failure(&hasty).1, secs(2));
    let (outcome, took) = world.outcome(&patient);
    assert!(outcome.is_ok() && took < secs(14), "{took:?}");
}

#[test]
fn a_request_that_gives_up_leaves_the_lookup_to_the_others() {
    let mut world = world();
    let patient = world.send(HeartbeatRequest::default(), coordinator());
    for _ in 0..20 {
        let hasty = world.dispatcher().send(
            HeartbeatRequest::default(),
            Destination::GroupCoordinator(GROUP.into()),
            now(),
        );
        world.failure(&hasty);
        world.run_for(ms(1));
    }
    assert!(patient.take().is_some_and(|outcome| outcome.is_ok()));
}

#[test]
fn another_broker_is_asked_when_one_has_named_the_wrong_coordinator_or_none() {
    let mut world = world();
    world.faults = vec![(Api::Heartbeat, Fault::Refuse(ErrorCode::NOT_COORDINATOR)); 3];
    world.faults.extend([(Api::FindCoordinator, Fault::Refuse(ErrorCode::COORDINATOR_NOT_AVAILABLE)); 3]);
    let pending = world.send(HeartbeatRequest::default(), coordinator());
    world.answer(&pending);
    let asked = Vec::from_iter(world.sent(Api::FindCoordinator).iter().map(|sent| sent.connection.broker));
    assert!(asked.len() == 7 && asked.windows(2).all(|pair| pair[0] != pair[1]), "{asked:?}");
}

#[test]
fn finalized_features_are_those_of_the_newest_epoch() {
    let mut world = world();
    assert_eq!(world.dispatcher().finalized_feature("transaction.version"), None);
    world.brokers.features = [(5, 1), (9, 2), (7, 1)];
    for (broker, level) in BROKERS.zip([1, 2, 2]) {
        let pending = world.ask(broker);
        world.answer(&pending);
        assert_eq!(world.dispatcher().finalized_feature("transaction.version"), Some(level));
    }
    assert_eq!(world.dispatcher().finalized_feature("group.version"), None);
}

#[test]
fn the_figures_count_what_went_over_the_wire_and_quantiles_age() {
    let mut world = world();
    let faults =
        [Fault::DelayReply(ms(499)), Fault::Refuse(ErrorCode::UNKNOWN_SERVER_ERROR), Fault::LoseReply];
    world.faults.extend(faults.map(|fault| (Api::InitProducerId, fault)));
    let before = world.stats(2);
    for _ in 0..10 {
        let pending = world.ask(2);
        world.outcome(&pending).0.ok();
    }
    let stats = world.stats(2);
    let sent = Vec::from_iter(world.log.iter().filter(|logged| logged.connection.broker.get() == 2));
    assert_eq!(stats.requests() - before.requests(), sent.len() as u64);
    assert_eq!(
        stats.bytes_sent() - before.bytes_sent(),
        sent.iter().map(|logged| logged.bytes as u64).sum::<u64>()
    );
    assert!(stats.bytes_received() >= 9 * 26, "{stats:?}");
    assert_eq!((stats.errors(), stats.round_trips().count()), (2, stats.requests() - 1));
    let trips = stats.round_trips();
    let in_ms = |time: Option<Duration>| time.unwrap().as_millis();
    assert_eq!(in_ms(trips.p50()), 2);
    assert!((500..=505).contains(&in_ms(trips.p99())) && trips.p99() == trips.max(), "{trips:?}");

    world.run_for(secs(61));
    let later = world.stats(2).round_trips();
    assert_eq!((later.count(), later.sum(), later.p50()), (trips.count(), trips.sum(), None));
}

#[test]
fn a_throttle_that_ends_within_a_turn_brings_another() {
    let mut world = world().warmed();
    world.faults.push((Api::InitProducerId, Fault::Throttle(secs(1))));
    let throttled = world.ask(1);
    world.answer(&throttled);
    let engine = &mut world.client(0).engine;
    assert!(engine.turn(now(), 0).is_continue());
    assert!(engine.dispatcher.connect(&node(1), Channel::Leader).unwrap().is_none());
    let later = now() + secs(1);
    assert_eq!(engine.dispatcher.flush(later).1, later);
}

#[test]
fn a_response_that_cannot_be_read_brings_a_refresh() {
    let mut world = world().warmed();
    world.faults.push((Api::InitProducerId, Fault::CutReply));
    let pending = world.ask(1);
    assert_eq!(world.failure(&pending).0.kind(), ErrorKind::Malformed);
    world.run_for(secs(1));
    assert_eq!(world.sent(Api::Metadata).len(), 1);
}

#[test]
fn every_broker_is_disconnected_once_the_engine_has_ended() {
    let mut world = world().warmed();
    let context = world.dispatcher().context.clone();
    world.end(0);
    let states = Vec::from_iter(context.broker_stats().iter().map(BrokerStats::state));
    assert_eq!(states, [ConnectionState::Disconnected; 3]);
}

#[test]
fn an_idle_client_takes_no_turns() {
    let mut world = world().warmed();
    world.run_for(secs(5));
    let turns = world.client(0).turns;
    world.run_for(secs(200));
    assert_eq!(world.client(0).turns, turns);
}
