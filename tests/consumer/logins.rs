//! Logins that fail after one has succeeded.

use std::sync::atomic::Ordering::SeqCst;

use crate::rig::*;
use crate::support::sasl_front::SaslFront;

#[test]
fn one_refused_login_is_retried_and_a_lasting_refusal_is_reported() {
    let rig = Rig::filled(1);
    rig.cap_version(Api::ApiVersions, 4);
    let (config, front) = SaslFront::before(rig.grouped(), 0);
    let mut consumer = rig.reader(config);
    expect(&mut consumer, 0..1);

    front.to_refuse.store(1, SeqCst);
    rig.inject(Fault::drop_request(Api::Fetch).times(1));
    idle_until(&mut consumer, "a login is refused", |_| front.to_refuse.load(SeqCst) == 0);
    rig.write(0, 1..2);
    expect(&mut consumer, 1..2);

    front.to_refuse.store(1, SeqCst);
    rig.inject(Fault::drop_request(Api::OffsetCommit).times(1));
    consumer.commit(PATIENCE).unwrap();
    assert_eq!((front.to_refuse.load(SeqCst), rig.committed(0)), (0, 2));

    front.to_refuse.store(usize::MAX, SeqCst);
    rig.inject(Fault::drop_request(Api::Fetch).times(1));
    assert_eq!(failure(&mut consumer).kind(), ErrorKind::Authentication);
}
