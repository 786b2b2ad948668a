//! Certificates that change on disk while a client runs.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;

use kmeta::Query;

use super::assert_works;
use super::broker::{Port, STORE_PASSWORD, SecureBroker};
use crate::support::fake_broker::{PATIENCE, eventually};
use crate::support::sim::ms;

pub fn rotated_files(broker: &SecureBroker) {
    broker.shell(
        "mkdir live-roots && cp ca.pem live-roots/one.pem && cp other-ca.pem live-roots/two.pem
        cp client.pem live.pem && cp client.key live.key && cp client-keytool.p12 live.p12",
    );
    let store = format!("ssl.keystore.location=@live.p12\nssl.keystore.password={STORE_PASSWORD}");
    let refused = Some("wants a client certificate");
    assert_follows(
        broker,
        "ssl.certificate.location=@live.pem\nssl.key.location=@live.key",
        &[
            ("head -c 300 stranger.pem >live.pem", None),
            // The certificate is new, and the key isn't yet.
            ("cp stranger.pem live.pem", None),
            ("rm live.key", None),
            ("cp stranger.key live.key", refused),
            ("ln -sf client.pem live.pem && ln -sf client.key live.key", None),
            ("head -c 200 other-ca.pem >live-roots/one.pem", None),
            (": >live-roots/one.pem", None),
            ("rm live-roots/one.pem", Some("unknown CA")),
            ("cp ca.pem live-roots/three.pem", None),
        ],
    );
    let export =
        format!("openssl pkcs12 -export -in stranger.pem -inkey stranger.key -passout pass:{STORE_PASSWORD}");
    let half = format!("{export} -out new.p12 && head -c 500 new.p12 >live.p12");
    assert_follows(
        broker,
        &store,
        &[(&half, None), ("mv new.p12 live.p12", refused), ("cp client-openssl.p12 live.p12", None)],
    );
}

/// After each command, a new connection works, or fails with these words.
fn assert_follows(broker: &SecureBroker, keys: &str, steps: &[(&str, Option<&str>)]) {
    let dials = Arc::new(AtomicUsize::new(0));
    let seen = dials.clone();
    let config = broker
        .config(Port::MutualTls, &format!("security.protocol=SSL\nssl.ca.location=@live-roots\n{keys}"));
    let client = assert_works(config.connections_max_idle(ms(50)).rewrite_address(move |_, _| {
        seen.fetch_add(1, SeqCst);
        None
    }));
    for (command, failure) in steps {
        broker.shell(command);
        let before = dials.load(SeqCst);
        let mut outcome = Ok(());
        eventually("the client dials again", || {
            thread::sleep(ms(200));
            outcome = client.query(Query::default(), PATIENCE).map(drop).map_err(|error| error.to_string());
            dials.load(SeqCst) > before
        });
        match failure {
            None => assert_eq!(outcome, Ok(()), "{command}"),
            Some(words) => {
                assert!(outcome.as_ref().is_err_and(|error| error.contains(words)), "{command}: {outcome:?}")
            }
        }
    }
}
