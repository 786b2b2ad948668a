//! Logins that fail after one has succeeded.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use kmeta::embedded::{Api, Fault};
use kmeta::{Config, ErrorCode, ErrorKind, OAuthToken, SaslMechanism};

use crate::rig::*;
use crate::support::sasl_front::SaslFront;

fn behind_sasl(lifetime_ms: i64) -> (Rig, Config, Arc<SaslFront>) {
    let rig = Rig::of(builder(1).topic("t", 1, 1).topic("later", 1, 1));
    rig.cap_version(Api::ApiVersions, 4);
    let (config, front) = SaslFront::before(rig.config(), lifetime_ms);
    (rig, config, front)
}

#[test]
fn a_first_login_that_is_refused_fails_the_records_at_once() {
    let (rig, config, front) = behind_sasl(0);
    front.to_refuse.store(usize::MAX, SeqCst);
    assert_eq!(failure(send(&rig.producer(config), 0, 0)).0, ErrorKind::Authentication);
}

#[test]
fn refused_logins_after_a_redial_fail_no_record() {
    let (rig, config, front) = behind_sasl(0);
    let producer = rig.warm(config);
    front.to_refuse.store(usize::MAX, SeqCst);
    rig.kill_broker(1).unwrap();
    rig.restart_broker(1).unwrap();
    let deliveries = vec![send(&producer, 0, 1), send_to(&producer, "later", 0, 2)];
    eventually("logins are refused", || front.to_refuse.load(SeqCst) < usize::MAX - 20);
    front.to_refuse.store(0, SeqCst);
    assert_eq!(offsets(deliveries), [1, 0]);
}

#[test]
fn refused_reauthentications_fail_no_record() {
    let (rig, config, front) = behind_sasl(1);
    let producer = rig.warm(config.batch_size(0));
    front.to_refuse.store(4, SeqCst);
    // So that requests are waiting whenever a session ends.
    rig.inject(Fault::delay_reply(Api::Produce, ms(5)));
    let mut sent = 1;
    eventually("the sessions have been refused", || {
        send_all(&producer, 0, sent..sent + 2);
        sent += 2;
        front.to_refuse.load(SeqCst) == 0
    });
    rig.clear_faults();
    producer.flush(PATIENCE).unwrap();
    rig.assert_log(0, 0..sent);
}

#[test]
fn a_login_that_stays_refused_is_named_when_the_record_expires() {
    let (rig, config, front) = behind_sasl(0);
    let producer = rig.warm(config.delivery_timeout(ms(2000)));
    front.to_refuse.store(usize::MAX, SeqCst);
    rig.inject(Fault::drop_request(Api::Produce).times(1));
    let expected = (ErrorKind::TimedOut, Some(ErrorCode::SASL_AUTHENTICATION_FAILED));
    assert_eq!(failure(send(&producer, 0, 1)), expected);
}

#[test]
fn a_failed_token_fetch_costs_neither_a_record_nor_the_connection() {
    let (rig, config, front) = behind_sasl(3000);
    let to_fail = Arc::new(AtomicUsize::new(0));
    let left = to_fail.clone();
    let config = config.sasl_mechanism(SaslMechanism::OAuthBearer).oauth_token_provider(move || {
        match left.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1)) {
            Ok(_) => Err("the issuer is down".into()),
            Err(_) => Ok(OAuthToken::new("token")),
        }
    });
    let producer = rig.warm(config);
    let logins = front.accepted.load(SeqCst);
    rig.take_requests();
    to_fail.store(3, SeqCst);
    let mut sent = 1;
    eventually("the sessions are renewed", || {
        assert_eq!(offset(send(&producer, 0, sent)), i64::from(sent));
        sent += 1;
        to_fail.load(SeqCst) == 0 && front.accepted.load(SeqCst) >= logins + 2
    });
    assert_eq!(rig.requests(Api::ApiVersions).len(), 0, "it dialled again");
}
