//! TLS, SASL and ACLs. The scenarios share one broker, and so are one test that names each failure.

mod broker;
mod comparison;
mod oidc;
mod rotation;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Instant, SystemTime};
use std::{fs, thread};

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use kmeta::{Client, Config, ErrorCode, ErrorKind, OAuthToken, Producer, Query, Record};

use crate::examples::secure_service;
use crate::java::{TOPICS, run_tool};
use crate::requests::{Brokers, Place};
use crate::support::fake_broker::PATIENCE;
use crate::support::process::run;
use crate::support::raw_client::decode_records;
use crate::support::sim::secs;
use broker::{PASSWORD, Port, SCRAM_PASSWORD, SCRAM_USER, STORE_PASSWORD, SecureBroker};
use rotation::rotated_files;

const TLS: &str = "security.protocol=SSL\nssl.ca.location=@ca.pem\n";
const SASL: &str = "security.protocol=SASL_PLAINTEXT\n";
const SASL_TLS: &str = "security.protocol=SASL_SSL\nssl.ca.location=@ca.pem\n";

#[test]
#[ignore = "needs real Kafka, which it starts itself: Java 17, Maven and openssl"]
fn each_mechanism_works_and_each_failure_is_named() {
    macro_rules! named {
        ($($scenario:ident),*) => { [$((stringify!($scenario), $scenario as fn(&SecureBroker))),*] };
    }
    let scenarios = named!(
        trust_stores,
        client_certificates,
        bad_stores,
        tls_failures,
        tunnels,
        rotated_files,
        passwords,
        tokens,
        sasl_failures,
        sessions,
        acls,
        producing,
        command_line,
        example
    );
    let broker = SecureBroker::start();
    let failed = scenarios
        .iter()
        .filter(|(_, scenario)| catch_unwind(AssertUnwindSafe(|| scenario(&broker))).is_err());
    assert_eq!(failed.map(|(name, _)| *name).collect::<Vec<_>>(), [""; 0]);
}

/// Through the seed, and then through the advertised address.
#[track_caller]
fn assert_works(config: Config) -> Client {
    let client = Client::connect(config.clone()).unwrap_or_else(|error| panic!("{error} with {config:?}"));
    let outcome =
        client.metadata().await_topic("open", PATIENCE).and_then(|_| client.metadata().refresh(PATIENCE));
    assert!(
        outcome.is_ok() && client.stats().failures() == 0,
        "{outcome:?} {:?} with {config:?}",
        client.metadata().last_failure()
    );
    client
}

/// Every kind of waiter gets the cause, and not a timeout.
#[track_caller]
fn assert_fails(config: Config, kind: ErrorKind, words: &str) {
    let (client, start) = (Client::connect(config).unwrap(), Instant::now());
    let metadata = client.metadata();
    let errors = thread::scope(|scope| {
        let waiters = [
            scope.spawn(|| metadata.await_topic("open", PATIENCE).map(drop)),
            scope.spawn(|| futures_lite::future::block_on(metadata.refresh_async(PATIENCE)).map(drop)),
            scope.spawn(|| client.query(Query::default(), PATIENCE).map(drop)),
        ];
        waiters.map(|waiter| waiter.join().unwrap().unwrap_err())
    });
    println!("after {:?}: {}", start.elapsed(), errors[0]);
    for error in errors {
        let shown = format!("{error} {error:?}");
        assert!(error.kind() == kind && shown.contains(words) && !shown.contains("hunter2"), "{shown}");
    }
}

fn login(mechanism: &str, user: &str, password: &str) -> String {
    format!("sasl.mechanism={mechanism}\nsasl.username={user}\nsasl.password={password}\n")
}

/// As Java's files hold PEM: continued lines, whose breaks are lost.
fn inline(broker: &SecureBroker, file: &str) -> String {
    fs::read_to_string(broker.file(file)).unwrap().trim().replace('\n', " \\\n")
}

fn trust_stores(broker: &SecureBroker) {
    for settings in [
        "ssl.ca.location=@ca.pem".to_owned(),
        "ssl.ca.location=@roots".into(),
        "ssl.truststore.location=@ca.pem\nssl.truststore.type=PEM\nssl.enabled.protocols=TLSv1.2,TLSv1.1"
            .into(),
        format!(
            "ssl.truststore.location=@trust.PKCS12\nssl.truststore.password={STORE_PASSWORD}\nssl.enabled.protocols=TLSv1.3"
        ),
        "ssl.ca.location=@trust.JKS".into(),
        format!("ssl.truststore.certificates={}", inline(broker, "ca.pem")),
    ] {
        assert_works(broker.config(Port::Tls, &format!("security.protocol=SSL\n{settings}")));
    }
    assert_works(
        Config::new(format!("SSL://localhost:{}", broker.port(Port::Tls)))
            .ssl_truststore_location(broker.file("ca.pem")),
    );
}

fn client_certificates(broker: &SecureBroker) {
    let store = |file| {
        format!(
            "ssl.keystore.location=@{file}\nssl.keystore.password={STORE_PASSWORD}\nssl.key.password={STORE_PASSWORD}"
        )
    };
    let pair = |key| {
        format!(
            "ssl.certificate.location=@client.pem\nssl.key.location=@{key}\nssl.key.password={STORE_PASSWORD}"
        )
    };
    let text = format!(
        "ssl.keystore.key={}\nssl.keystore.certificate.chain={}",
        inline(broker, "client.key"),
        inline(broker, "client.pem")
    );
    let encrypted_text = format!(
        "ssl.key.pem={}\nssl.certificate.pem={}\nssl.key.password={STORE_PASSWORD}",
        inline(broker, "client-3des.key").replace(" \\\n", ""),
        inline(broker, "client.pem")
    );
    let stores = ["client-openssl.p12", "client-keytool.p12", "client-both.pem"].map(store);
    for settings in stores
        .into_iter()
        .chain(["client.key", "client-pkcs1.key", "client-encrypted.key"].map(pair))
        .chain([text, encrypted_text])
    {
        assert_works(broker.config(Port::MutualTls, &format!("{TLS}{settings}")));
    }
}

fn bad_stores(broker: &SecureBroker) {
    let complaint = |settings: &str| {
        Client::connect(broker.config(Port::Tls, &format!("{TLS}{settings}"))).unwrap_err().to_string()
    };
    // scrypt's N, r and p, with a cost of 0 in the place of 2.
    let mut key = fs::read(broker.file("scrypt.der")).unwrap();
    let cost = key.windows(9).position(|bytes| bytes == [2, 1, 2, 2, 1, 8, 2, 1, 1]).unwrap() + 2;
    key[cost] = 0;
    let key = STANDARD.encode(key);
    let no_cost = format!(
        "ssl.key.password=hunter2\nssl.key.pem=-----BEGIN ENCRYPTED PRIVATE KEY-----{key}-----END KEY-----"
    );
    for (settings, words) in [
        (&*no_cost, "its encryption is not supported"),
        (
            "ssl.ca.location=@trust.PKCS12\nssl.truststore.password=not-hunter2",
            "ssl.truststore.password is wrong",
        ),
        ("ssl.ca.location=@broker.properties", "neither PEM nor PKCS#12"),
        ("ssl.ca.location=@cut.JKS", "cut short"),
        ("ssl.ca.location=@cut.PKCS12", "cut short"),
        ("ssl.key.location=@costly.key\nssl.key.password=hunter2", "over the limit of 10000000 iterations"),
        ("ssl.ca.location=@ca.key", "no usable certificate"),
        ("ssl.keystore.location=@client-keytool.p12", "ssl.keystore.password is wrong or missing"),
        ("ssl.certificate.location=@client.pem", "no private key"),
        (
            "ssl.certificate.location=@client.pem\nssl.key.location=@broker.key",
            "can't be used with its certificate",
        ),
        ("ssl.key.location=@client-encrypted.key", "set ssl.key.password"),
        ("ssl.key.location=@client-encrypted.key\nssl.key.password=not-hunter2", "ssl.key.password is wrong"),
    ] {
        let message = complaint(settings);
        assert!(message.contains(words) && !message.contains("hunter2"), "{message}");
    }
}

fn tls_failures(broker: &SecureBroker) {
    let by_address =
        || broker.config(Port::Tls, TLS).bootstrap_servers(format!("127.0.0.1:{}", broker.port(Port::Tls)));
    assert_fails(by_address(), ErrorKind::Tls, "for another host name");
    assert_works(by_address().ssl_verify_host_name(false));
    for checks_name in [true, false] {
        let config = broker.config(Port::Tls, TLS).ssl_truststore_location(broker.file("other-ca.pem"));
        assert_fails(config.ssl_verify_host_name(checks_name), ErrorKind::Tls, "unknown CA");
    }
    for settings in [
        "",
        "ssl.enabled.protocols=TLSv1.2",
        "ssl.certificate.location=@stranger.pem\nssl.key.location=@stranger.key",
    ] {
        assert_fails(
            broker.config(Port::MutualTls, &format!("{TLS}{settings}")),
            ErrorKind::Tls,
            "wants a client certificate",
        );
    }
    assert_fails(broker.config(Port::Tls, ""), ErrorKind::WrongProtocol, "speaks TLS");
    for port in [Port::Plaintext, Port::Sasl] {
        assert_fails(broker.config(port, TLS), ErrorKind::WrongProtocol, "speaks Kafka in plaintext");
    }
}

fn tunnels(broker: &SecureBroker) {
    // The certificate isn't for the address dialled, but it is for the advertised name; and the reverse.
    let to = |host: &'static str| move |_: &str, port| Some((host.to_owned(), port));
    assert_works(broker.config(Port::Tls, TLS).rewrite_address(to("127.0.0.1")));
    let config =
        broker.config(Port::Tls, TLS).bootstrap_servers(format!("elsewhere.test:{}", broker.port(Port::Tls)));
    assert_fails(config.rewrite_address(to("localhost")), ErrorKind::Tls, "for another host name");
}

fn passwords(broker: &SecureBroker) {
    for (mechanism, user, password) in [
        ("PLAIN", "alice", PASSWORD),
        ("SCRAM-SHA-256", SCRAM_USER, SCRAM_PASSWORD),
        ("SCRAM-SHA-512", SCRAM_USER, SCRAM_PASSWORD),
    ] {
        assert_works(broker.config(Port::Sasl, &format!("{SASL}{}", login(mechanism, user, password))));
        let wrong = broker.config(Port::Sasl, &format!("{SASL}{}", login(mechanism, user, "not-hunter2")));
        assert_fails(wrong, ErrorKind::Authentication, &format!("SASL {mechanism} authentication failed"));
    }
    assert_works(
        broker.config(
            Port::SaslTls,
            &format!("{SASL_TLS}{}", login("SCRAM-SHA-512", SCRAM_USER, SCRAM_PASSWORD)),
        ),
    );
}

/// Unsigned, which the broker's default validator takes.
fn token(lifetime_seconds: i64) -> OAuthToken {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() as i64;
    let parts = [
        r#"{"alg":"none"}"#.into(),
        format!(r#"{{"sub":"bob","iat":{},"exp":{}}}"#, now - 100, now + lifetime_seconds),
    ];
    OAuthToken::new(parts.map(|part| URL_SAFE_NO_PAD.encode(part) + ".").concat())
}

fn oauth(broker: &SecureBroker) -> Config {
    broker.config(Port::Sasl, &format!("{SASL}sasl.mechanism=OAUTHBEARER"))
}

fn tokens(broker: &SecureBroker) {
    assert_works(oauth(broker).oauth_token_provider(|| Ok(token(600).extension("logicalCluster", "one"))));
    assert_fails(
        oauth(broker).oauth_token_provider(|| Ok(token(-50))),
        ErrorKind::Authentication,
        "invalid_token",
    );
    assert_fails(
        oauth(broker).oauth_token_provider(|| Ok(OAuthToken::new("hunter2"))),
        ErrorKind::Authentication,
        "invalid_token",
    );
    assert_fails(
        oauth(broker).oauth_token_provider(|| Err("the issuer is down".into())),
        ErrorKind::Authentication,
        "the issuer is down",
    );
}

fn sasl_failures(broker: &SecureBroker) {
    let stuck = oauth(broker)
        .socket_connection_setup_timeout(secs(2))
        .oauth_token_provider(|| (thread::sleep(secs(5)), Ok(token(600))).1);
    assert_fails(stuck, ErrorKind::Authentication, "gave no token");
    let scram = login("SCRAM-SHA-256", SCRAM_USER, SCRAM_PASSWORD);
    assert_fails(
        broker.config(Port::SaslTls, &format!("{SASL_TLS}{scram}")),
        ErrorKind::Authentication,
        "this port has only",
    );
    assert_fails(
        broker.config(Port::Plaintext, &format!("{SASL}{scram}")),
        ErrorKind::Authentication,
        "doesn't use SASL",
    );
    assert_fails(broker.config(Port::Sasl, ""), ErrorKind::Authentication, "requires SASL");
    assert_fails(broker.config(Port::SaslTls, TLS), ErrorKind::Authentication, "requires SASL");
}

/// The broker closes a connection that sends a request after its session of three seconds.
fn sessions(broker: &SecureBroker) {
    let counted = |config: Config| {
        let dials = Arc::new(AtomicUsize::new(0));
        let seen = dials.clone();
        (assert_works(config.rewrite_address(move |_, _| (seen.fetch_add(1, SeqCst), None).1)), dials)
    };
    let issued = Arc::new(AtomicUsize::new(0));
    let issuer = issued.clone();
    let clients = [
        counted(
            broker
                .config(Port::Sasl, &format!("{SASL}{}", login("SCRAM-SHA-256", SCRAM_USER, SCRAM_PASSWORD))),
        ),
        counted(oauth(broker).oauth_token_provider(move || (issuer.fetch_add(1, SeqCst), Ok(token(600))).1)),
    ];
    let start = Instant::now();
    while start.elapsed() < secs(8) {
        clients.iter().for_each(|(client, _)| _ = client.metadata().refresh(PATIENCE).unwrap());
    }
    // One connection to the seed and one to the broker, which has outlived two sessions.
    assert!(clients.iter().all(|(client, dials)| (client.stats().failures(), dials.load(SeqCst)) == (0, 2)));
    assert!(issued.load(SeqCst) >= 4);
}

fn acls(broker: &SecureBroker) {
    let client = assert_works(
        broker.config(Port::SaslTls, &format!("{SASL_TLS}{}", login("PLAIN", "alice", PASSWORD))),
    );
    let results = client.metadata().await_topics(&["denied", "open"], PATIENCE);
    assert_eq!(results[0].as_ref().unwrap_err().code(), Some(ErrorCode::TOPIC_AUTHORIZATION_FAILED));
    assert!(results[1].is_ok() && client.metadata().snapshot().unauthorized_topics().count() == 1);
}

/// One batch that spans many TLS records.
fn producing(broker: &SecureBroker) {
    let settings = format!("{SASL_TLS}{}", login("SCRAM-SHA-512", SCRAM_USER, SCRAM_PASSWORD));
    let config = broker.config(Port::SaslTls, &settings).batch_size(1_000_000).linger(PATIENCE);
    let (producer, mut random) = (Producer::connect(config).unwrap(), fastrand::Rng::with_seed(4));
    producer.partitions_for("open").unwrap();
    let values: Vec<Vec<_>> = (0..700).map(|_| (0..1000).map(|_| random.u8(..)).collect()).collect();
    values.iter().for_each(|value| _ = producer.send(Record::new("open").value(value)).unwrap());
    producer.close(PATIENCE).unwrap();
    assert_eq!(producer.stats().retries(), 0);

    // This asks for less than was sent, which only a first batch may exceed.
    let fetched =
        Brokers::at(&format!("127.0.0.1:{}", broker.port(Port::Plaintext))).fetch(Place::of("open"), 0);
    let stored = decode_records(fetched.records.unwrap());
    assert!(
        stored.iter().map(|record| record.value.as_deref().unwrap()).eq(&values),
        "{} records",
        stored.len()
    );
}

fn example(broker: &SecureBroker) {
    let settings = format!("{SASL_TLS}{}", login("SCRAM-SHA-512", SCRAM_USER, SCRAM_PASSWORD));
    let (file, plain) =
        (broker.file("service.properties"), format!("127.0.0.1:{}", broker.port(Port::Plaintext)));
    fs::write(&file, broker.client_properties(Port::SaslTls, &settings)).unwrap();
    let log = run(secure_service().args([&file, "service", "5"]), "");
    assert!(log.contains("first leader") && log.contains("delivered=5"), "{log}");
    let stored = run(Command::new("kcat").args(["-b", &plain, "-C", "-e", "-t", "service"]), "");
    assert_eq!(stored, "order 0\norder 1\norder 2\norder 3\norder 4\n");
}

/// Kafka's own tool reads the same file, and so shows that it is a real one.
fn command_line(broker: &SecureBroker) {
    let settings = format!(
        "security.protocol = SASL_SSL\r\nsasl.mechanism: PLAIN\r\n\
        sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required \\\r\n  username='alice' password=\"{PASSWORD}\";\r\n\
        ssl.truststore.location=@trust.PKCS12\r\nssl.truststore.password={STORE_PASSWORD}\r\n"
    );
    let (file, seed) =
        (broker.file("client.properties"), format!("localhost:{}", broker.port(Port::SaslTls)));
    fs::write(&file, broker.client_properties(Port::SaslTls, &settings)).unwrap();
    assert_eq!(run_tool(TOPICS, &["--list", "--bootstrap-server", &seed, "--command-config", &file]), "open");

    let describe = |args: &[&str], system_roots: &str| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_kmeta"));
        command
            .args(["describe", "-v", "-F", &file])
            .args(args)
            .env("SSL_CERT_FILE", broker.file(system_roots))
            .env_remove("SSL_CERT_DIR");
        let output = command.output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(!text.contains("hunter2"), "{text}");
        (output.status.code().unwrap(), text)
    };
    let only_system_roots = ["-X", "ssl.truststore.location="];
    for (args, system_roots, code, words) in [
        (&[][..], "other-ca.pem", 0, "Topic open: 1 partition"),
        (&["-t", "denied"], "other-ca.pem", 1, "TOPIC_AUTHORIZATION_FAILED"),
        (&only_system_roots, "ca.pem", 0, "authenticated"),
        (&only_system_roots, "other-ca.pem", 1, "unknown CA"),
    ] {
        let output = describe(args, system_roots);
        assert!(output.0 == code && output.1.contains(words), "{output:?}");
    }
}
