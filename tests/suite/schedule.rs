//! When fetches are due, on a virtual clock.

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::task::Wake;
use std::time::Duration;

use kmeta::driver::Step;
use kmeta::{Error, ErrorCode, ErrorKind, FetchReason, TopicHandle};

use crate::support::model::{Reply, reply, topic};
use crate::support::sim::{Sim, config, ms, secs};

fn world() -> Reply {
    reply([topic("t", &[(1, 5)])])
}

fn settled() -> (Sim, Vec<TopicHandle>) {
    Sim::following(config(), &world())
}

#[track_caller]
fn assert_backoff(waited: Duration, nominal_ms: u64) {
    let allowed = ms(nominal_ms * 8 / 10)..=ms((nominal_ms * 12 / 10).min(1000));
    assert!(allowed.contains(&waited), "waited {waited:?}, not about {nominal_ms} ms");
}

fn after_stale_route(sim: &mut Sim, world: &Reply) -> Duration {
    assert!(sim.metadata.report_error(ErrorCode::NOT_LEADER_OR_FOLLOWER));
    sim.round(world).waited
}

#[test]
fn the_first_fetch_is_due_at_once_and_goes_to_a_seed() {
    let mut sim = Sim::new(config());
    assert_eq!(sim.metadata.version().get(), 1);
    let round = sim.round(&world());
    assert!(round.broker.is_seed() && round.request.names().is_empty());
    assert_eq!((round.reason, round.waited), (FetchReason::Bootstrap, ms(0)));
    assert!(!sim.metadata.snapshot().is_bootstrap());
}

#[test]
fn each_accepted_response_raises_the_version_by_one_and_a_failure_does_not() {
    let (mut sim, _handles) = settled();
    let seen = sim.metadata.request_update();
    sim.fail();
    assert_eq!(sim.metadata.version(), seen);
    sim.round(&world());
    assert_eq!(sim.metadata.version().get(), seen.get() + 1);
}

#[test]
fn max_age_counts_from_the_last_full_update() {
    let (mut sim, _handles) = settled();
    assert!(sim.is_quiet_for(secs(200)));
    let _new = sim.metadata.track("u").unwrap();
    let world = reply([topic("t", &[(1, 5)]), topic("u", &[(1, 0)])]);
    assert_eq!(sim.round(&world).reason, FetchReason::NewTopic);
    let round = sim.round(&world);
    assert_eq!(
        (round.reason, round.waited, round.request.names()),
        (FetchReason::MaxAge, secs(100), vec!["t", "u"])
    );
}

#[test]
fn triggers_merge_into_one_outstanding_fetch() {
    let (mut sim, _handles) = settled();
    sim.metadata.request_update();
    sim.metadata.report_error(ErrorCode::FENCED_LEADER_EPOCH);
    sim.metadata.request_update();
    let sent = sim.send();
    assert_backoff(sent.waited, 100);
    assert!(sim.is_quiet_for(secs(60)));
    sim.answer(sent, &world()).unwrap();
    assert!(sim.is_quiet_for(secs(299)));
}

#[test]
fn a_request_during_a_fetch_brings_another() {
    let triggers: [(fn(&Sim), _); 3] = [
        (|sim| _ = sim.metadata.request_update(), FetchReason::Requested),
        (|sim| _ = sim.metadata.report_error(ErrorCode::new(6)), FetchReason::StaleRoute),
        (|sim| sim.metadata.report_disconnect(), FetchReason::Disconnect),
    ];
    for (trigger, reason) in triggers {
        let (mut sim, _handles) = settled();
        let sent = sim.send();
        trigger(&sim);
        assert!(sim.is_quiet_for(ms(1)));
        sim.answer(sent, &world()).unwrap();
        let round = sim.round(&world());
        assert!(round.reason == reason && round.waited <= ms(120), "{round:?}");
    }
}

#[test]
fn only_stale_route_codes_ask_for_an_update() {
    for code in -1..=130 {
        let (mut sim, _handles) = settled();
        let is_stale = [3, 5, 6, 9, 13, 56, 72, 74, 100, 103].contains(&code);
        assert_eq!(sim.metadata.report_error(ErrorCode::new(code)), is_stale);
        assert_eq!(sim.is_quiet_for(secs(10)), !is_stale);
    }
}

#[test]
fn failures_back_off_exponentially_until_a_success() {
    let (mut sim, _handles) = settled();
    sim.fail();
    for nominal in [100, 200, 400, 800, 1000, 1000] {
        assert_backoff(sim.fail().waited, nominal);
    }
    sim.round(&world());
    assert_backoff(sim.refresh(&world()).waited, 100);
}

#[test]
fn a_dropped_fetch_counts_as_failed() {
    let (mut sim, _handles) = settled();
    drop(sim.send());
    let second = sim.send();
    assert_backoff(second.waited, 100);
    assert_eq!(second.fetch.reason(), FetchReason::Retry);
    drop(second);
    assert_backoff(sim.round(&world()).waited, 200);
}

#[test]
fn repeated_answers_slow_error_driven_fetches_until_there_is_news() {
    let (mut sim, _handles) = settled();
    for nominal in [100, 100, 200, 400, 800, 1000] {
        assert_backoff(after_stale_route(&mut sim, &world()), nominal);
    }
    let moved = reply([topic("t", &[(2, 6)])]);
    assert_backoff(after_stale_route(&mut sim, &moved), 1000);
    assert_backoff(after_stale_route(&mut sim, &moved), 100);
}

#[test]
fn fresh_interest_a_failure_a_new_id_and_max_age_end_that_slowdown() {
    let endings: [fn(&mut Sim); 4] = [
        |sim| _ = sim.metadata.request_update(),
        |sim| _ = sim.fail(),
        |sim| _ = sim.round(&reply([topic("t", &[(1, 0)]).with_id(2)])),
        |sim| assert_eq!(sim.round(&world()).reason, FetchReason::MaxAge),
    ];
    for ending in endings {
        let (mut sim, _handles) = settled();
        (0..6).for_each(|_| _ = after_stale_route(&mut sim, &world()));
        ending(&mut sim);
        assert_backoff(after_stale_route(&mut sim, &world()), 100);
    }
}

#[test]
fn without_epochs_no_answer_counts_as_a_repeat() {
    let (mut sim, _handles) = settled();
    sim.api_version = 8;
    (0..6).for_each(|_| assert_backoff(after_stale_route(&mut sim, &world()), 100));
}

#[test]
fn a_new_topic_skips_the_backoff_once() {
    let (mut sim, _handles) = settled();
    (0..6).for_each(|_| _ = sim.fail());
    let _new = sim.metadata.track("u").unwrap();
    assert_eq!(sim.fail().waited, ms(0));
    let _again = sim.metadata.track("u").unwrap();
    assert_backoff(sim.fail().waited, 1000);
}

#[test]
fn a_disconnect_asks_for_an_update_and_counts_as_a_failure_if_one_was_due() {
    let (mut sim, _handles) = settled();
    assert!(sim.is_quiet_for(secs(10)));
    sim.metadata.report_disconnect();
    let round = sim.round(&world());
    assert_eq!((round.reason, round.waited), (FetchReason::Disconnect, ms(0)));

    sim.now += secs(300);
    sim.metadata.report_disconnect();
    assert_backoff(sim.round(&world()).waited, 100);
}

#[test]
fn a_stream_of_disconnects_does_not_put_the_fetch_off_for_ever() {
    let (mut sim, _handles) = settled();
    let is_fetched = (0..500).any(|_| {
        sim.metadata.report_disconnect();
        sim.now += ms(1);
        !sim.is_quiet_for(ms(0))
    });
    assert!(is_fetched);
}

#[test]
fn the_waker_fires_when_a_fetch_becomes_due_sooner() {
    #[derive(Default)]
    struct Counter(AtomicUsize);
    impl Wake for Counter {
        fn wake(self: Arc<Self>) {
            self.0.fetch_add(1, Ordering::SeqCst);
        }
    }
    let triggers: [fn(&Sim, &TopicHandle); 7] = [
        |sim, _| _ = sim.metadata.request_update(),
        |sim, _| _ = sim.metadata.report_error(ErrorCode::new(6)),
        |sim, _| _ = sim.metadata.track("new"),
        |sim, topic| sim.metadata.request_creation(topic),
        |sim, _| sim.metadata.report_disconnect(),
        |sim, _| sim.metadata.rebootstrap(),
        |sim, _| sim.metadata.close(),
    ];
    for trigger in triggers {
        let ((sim, handles), wakes) = (settled(), Arc::<Counter>::default());
        sim.metadata.set_waker(wakes.clone().into());
        assert!(matches!(sim.metadata.poll(sim.now), Step::Wait(_)));
        wakes.0.store(0, Ordering::SeqCst);
        trigger(&sim, &handles[0]);
        trigger(&sim, &handles[0]);
        assert_eq!(wakes.0.load(Ordering::SeqCst), 1);
    }
}

#[test]
fn a_fetch_fits_only_its_own_metadata() {
    let (mut ours, mut theirs) = (Sim::new(config()), Sim::new(config()));
    let (own, foreign) = (ours.send(), theirs.send());
    assert_eq!(ours.answer(foreign, &world()).unwrap_err().kind(), ErrorKind::InvalidInput);
    ours.answer(own, &world()).unwrap();
}

#[test]
fn each_refresh_logs_its_reason() {
    #[derive(Clone, Default)]
    struct Log(Arc<Mutex<Vec<u8>>>);
    impl io::Write for Log {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0.lock().unwrap().write(bytes)
        }
        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let log = Log::default();
    let writer = log.clone();
    // With only one subscriber, tracing would ask other tests' threads whether a call site is wanted.
    let _second = tracing::Dispatch::new(tracing_subscriber::fmt().with_writer(io::sink).finish());
    let subscriber =
        tracing_subscriber::fmt().with_max_level(tracing::Level::DEBUG).with_writer(move || writer.clone());
    tracing::subscriber::with_default(subscriber.finish(), || {
        let (mut sim, _handles) = settled();
        let sent = sim.send();
        sim.metadata.failed_update(sent.fetch, Error::new(ErrorKind::Connection, "reset"), sim.now);
        sim.round(&world());
    });
    let log = String::from_utf8(log.0.lock().unwrap().clone()).unwrap();
    for words in [
        "refreshing metadata reason=bootstrap",
        "refreshing metadata reason=max_age",
        "address): reset",
        "reason=retry",
    ] {
        assert!(log.contains(words), "{words} is missing from:\n{log}");
    }
}
