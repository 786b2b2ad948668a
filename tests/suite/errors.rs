//! Errors inside a response.

use kmeta::{ErrorCode, ErrorKind, FetchReason, LookupError};

use crate::support::model::{Reply, failed_topic, reply, topic};
use crate::support::sim::{Sim, config, ms, secs};

fn world() -> Reply {
    reply([topic("t", &[(1, 5), (2, 5)])])
}

fn unavailable(code: i16) -> Result<Vec<(i32, i32)>, LookupError> {
    Err(LookupError::Unavailable(ErrorCode::new(code)))
}

#[test]
fn an_empty_broker_list_or_a_top_level_error_is_a_failed_attempt() {
    let moved = reply([topic("t", &[(3, 6), (3, 6)])]);
    for bad in [moved.clone().with_brokers(&[]), Reply { error: -1, ..moved }] {
        let (mut sim, _handles) = Sim::following(config(), &world());
        let (version, start) = (sim.metadata.request_update(), sim.now);
        let waits = [(); 6].map(|()| {
            let sent = sim.send();
            let waited = sent.waited;
            assert_eq!(sim.answer(sent, &bad).unwrap_err().kind(), ErrorKind::Broker);
            waited
        });
        assert!(waits[5] >= ms(800));
        assert_eq!((sim.metadata.version(), Reply::of(&sim.metadata.snapshot())), (version, world()));

        while sim.rebootstraps == 0 {
            let sent = sim.send();
            sim.answer(sent, &bad).unwrap_err();
        }
        assert!((secs(300)..secs(302)).contains(&(sim.now - start)));
    }
}

#[test]
fn routes_and_id_outlive_a_retriable_error_for_the_grace_period() {
    for code in [3, 5, -1] {
        let (mut sim, handles) = Sim::following(config(), &world());
        let failing = reply([failed_topic("t", code)]);
        sim.refresh(&failing);
        let since = sim.now;
        assert_eq!(
            handles[0].with_topic(|t| (t.error(), t.id().is_some())),
            Ok((Some(ErrorCode::new(code)), true))
        );
        while sim.now - since < secs(30) {
            assert_eq!(sim.leaders(&handles[0]), Ok(vec![(1, 5), (2, 5)]));
            sim.round(&failing);
        }
        assert!(sim.now - since <= secs(31));
        assert_eq!(sim.leaders(&handles[0]), unavailable(code));
    }
}

#[test]
fn a_clean_answer_restarts_the_grace_period() {
    let (mut sim, handles) = Sim::following(config(), &world());
    for _ in 0..3 {
        sim.refresh(&reply([failed_topic("t", 3)]));
        assert!(sim.leaders(&handles[0]).is_ok());
        sim.now += secs(29);
        sim.round(&world());
    }
}

#[test]
fn a_denial_or_a_bad_name_drops_the_routes_at_once_and_is_not_polled() {
    for code in [29, 17] {
        let (mut sim, handles) = Sim::following(config(), &world());
        sim.refresh(&reply([failed_topic("t", code)]));
        assert_eq!(sim.leaders(&handles[0]), unavailable(code));
        assert_eq!(sim.round(&world()).reason, FetchReason::MaxAge);
        assert!(sim.leaders(&handles[0]).is_ok());
    }
}

#[test]
fn a_partition_error_counts_is_fenced_and_keeps_the_refreshes_coming() {
    let (mut sim, handles) = Sim::following(config(), &world());
    let mut leaderless = reply([topic("t", &[(-1, 6), (-1, 4)])]);
    leaderless.topics[0].partitions.iter_mut().for_each(|partition| partition.error = 5);
    sim.refresh(&leaderless);
    assert_eq!(sim.leaders(&handles[0]), Ok(vec![(-1, 6), (2, 5)]));

    leaderless.topics[0].partitions[1].epoch = 6;
    sim.round(&leaderless);
    let waits = [(); 6].map(|()| sim.round(&leaderless).waited);
    assert!(waits[0] <= ms(120) && (ms(800)..=secs(1)).contains(&waits[5]), "{waits:?}");
}

#[test]
fn a_gap_in_the_partition_numbers_fails_only_that_topic() {
    let mut gappy = topic("t", &[(3, 6), (3, 6)]);
    gappy.partitions[1].id = 2;
    let answer = reply([gappy, topic("fine", &[(1, 0)])]);
    let (sim, handles) = Sim::following(config(), &answer);
    assert_eq!((sim.leaders(&handles[0]), sim.leaders(&handles[1])), (unavailable(5), Ok(vec![(1, 0)])));

    let (mut sim, handles) = Sim::following(config(), &world());
    sim.refresh(&answer);
    assert_eq!(sim.leaders(&handles[0]), Ok(vec![(1, 5), (2, 5)]));
}

#[test]
fn a_failed_lookup_keeps_its_code_and_its_prospects_as_an_error() {
    use LookupError::{ForeignHandle, Forgotten, Pending, Unavailable};
    let (missing, denied) = (ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, ErrorCode::TOPIC_AUTHORIZATION_FAILED);
    let errors = [Pending, Unavailable(missing), Unavailable(denied), Forgotten, ForeignHandle]
        .map(kmeta::Error::from);
    assert_eq!(
        errors.map(|error| (error.code(), error.is_retriable())),
        [(None, true), (Some(missing), true), (Some(denied), false), (None, false), (None, false)]
    );
}
