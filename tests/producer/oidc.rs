//! Tokens from an endpoint that misbehaves on demand. tests/kafka has a real one.

use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering::SeqCst};
use std::{fs, thread};

use kmeta::embedded::Api;
use kmeta::{Client, Config, ErrorKind};
use serde_json::json;

use crate::http_server::HttpServer;
use crate::rig::*;
use crate::support::sasl_front::SaslFront;

const SECRET: &str = "hunter2 &+/é";

/// Its tokens are numbered from 1, and it fails while the status isn't 200.
fn issuer(lifetime_seconds: u64) -> (HttpServer, Arc<AtomicU16>) {
    let status = Arc::new(AtomicU16::new(200));
    let seen = status.clone();
    let mut issued = 0;
    let server = HttpServer::start(move |request| match seen.load(SeqCst) {
        200 => {
            issued += 1;
            (
                200,
                json!({"access_token": format!("token-{issued}"), "expires_in": lifetime_seconds})
                    .to_string(),
            )
        }
        status => {
            let description = format!("no {SECRET} in {}\x1b[2J", request.headers["authorization"]);
            (status, json!({"error": "invalid_client", "error_description": description}).to_string())
        }
    });
    (server, status)
}

fn behind_sasl(brokers: i32, session_ms: i64, url: &str, settings: &str) -> (Rig, Config, Arc<SaslFront>) {
    let rig = Rig::new(brokers, brokers);
    rig.cap_version(Api::ApiVersions, 4);
    let (config, front) = SaslFront::before(rig.config(), session_ms);
    let settings = format!(
        "sasl.mechanism=OAUTHBEARER\nsasl.oauthbearer.token.endpoint.url={url}\nsasl.oauthbearer.client.id=my app\n\
         sasl.oauthbearer.client.secret={SECRET}\nsasl.login.retry.backoff.max.ms=50\n{settings}"
    );
    (rig, config.properties(settings).unwrap(), front)
}

fn complaint(config: Config) -> String {
    let error = Client::connect(config).unwrap().metadata().refresh(PATIENCE).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Authentication, "{error}");
    error.to_string()
}

#[test]
fn one_token_serves_all_connections_with_the_extensions() {
    let (server, _) = issuer(3600);
    let settings = "sasl.oauthbearer.scope=read a&b=c+d\nsasl.oauthbearer.extensions=pool=p=1, tier=gold\n\
        sasl.jaas.config=OAuthBearerLoginModule required clientId=unused extension_logicalCluster='lkc-1';";
    let (rig, config, front) = behind_sasl(3, 0, &server.url("/token?tenant=a"), settings);
    let producer = rig.producer(config);
    offsets((0..3).map(|partition| send(&producer, partition, 0)).collect());

    let [request] = &server.requests()[..] else { panic!("{:?}", server.requests()) };
    assert_eq!(request.path, "/token?tenant=a");
    assert_eq!(request.body, "grant_type=client_credentials&scope=read+a%26b%3Dc%2Bd");
    assert_eq!(request.headers["authorization"], "Basic bXkgYXBwOmh1bnRlcjIgJisvw6k=");
    let logins = front.messages();
    let expected = "n,,\x01auth=Bearer token-1\x01logicalCluster=lkc-1\x01pool=p=1\x01tier=gold\x01\x01";
    assert!(logins.len() >= 3 && logins.iter().all(|login| login == expected), "{logins:?}");
}

#[test]
fn the_id_and_secret_are_url_encoded_on_request() {
    let (server, _) = issuer(3600);
    let (rig, config, _) = behind_sasl(1, 0, &server.url("/"), "sasl.oauthbearer.header.urlencode=true");
    rig.warm(config);
    // my+app:hunter2+%26%2B%2F%C3%A9
    assert_eq!(
        server.requests()[0].headers["authorization"],
        "Basic bXkrYXBwOmh1bnRlcjIrJTI2JTJCJTJGJUMzJUE5"
    );
}

#[test]
fn the_old_token_serves_while_a_failing_endpoint_is_retried() {
    let (server, status) = issuer(3600);
    let early = "sasl.login.refresh.window.factor=0\nsasl.login.refresh.window.jitter=0\nsasl.login.refresh.min.period.seconds=1";
    let (rig, config, front) = behind_sasl(1, 1, &server.url("/"), early);
    let producer = rig.warm(config);
    status.store(503, SeqCst);
    let asked = server.requests().len();
    eventually("the endpoint is retried", || server.requests().len() > asked + 3);
    front.messages();
    eventually("a session is renewed meanwhile", || !front.messages().is_empty());
    assert_eq!(offsets(vec![send(&producer, 0, 1)]), [1]);

    let last_login = || loop {
        if let Some(login) = front.messages().pop() {
            break login;
        }
        thread::sleep(ms(10));
    };
    let old = last_login();
    status.store(200, SeqCst);
    eventually("the next token is used", || last_login() != old);
    assert_eq!(producer.stats().retries(), 0);
}

#[test]
fn a_token_that_has_ended_is_not_sent_and_records_wait_for_the_next() {
    let (server, status) = issuer(1);
    let (rig, config, front) = behind_sasl(1, 0, &server.url("/"), "");
    let producer = rig.warm(config);
    status.store(401, SeqCst);
    let asked = server.requests().len();
    eventually("the token has ended", || server.requests().len() > asked + 3);
    rig.kill_broker(1).unwrap();
    front.messages();
    rig.restart_broker(1).unwrap();
    let delivery = send(&producer, 0, 1);
    eventually("logins fail", || {
        producer.metadata().last_failure().is_some_and(|it| it.to_string().contains("401"))
    });
    assert_eq!(front.messages(), [""; 0]);
    status.store(200, SeqCst);
    assert_eq!(offsets(vec![delivery]), [1]);
}

#[test]
fn the_first_login_waits_through_a_passing_failure() {
    let (server, status) = issuer(3600);
    status.store(503, SeqCst);
    let (rig, config, _) = behind_sasl(1, 0, &server.url("/"), "socket.connection.setup.timeout.ms=30000");
    let delivery = send(&rig.producer(config), 0, 0);
    eventually("the endpoint is retried", || server.requests().len() > 2);
    status.store(200, SeqCst);
    assert_eq!(offsets(vec![delivery]), [0]);
}

#[test]
fn each_failure_of_the_endpoint_is_named_without_a_secret() {
    let (refusing, status) = issuer(3600);
    status.store(401, SeqCst);
    let answering = |status, body: &str| {
        let body = body.to_owned();
        HttpServer::start(move |_| (status, body.clone()))
    };
    let silent = HttpServer::start(|_| {
        thread::sleep(PATIENCE);
        (200, String::new())
    });
    for (server, words) in [
        (refusing, "answered 401 Unauthorized, with invalid_client: no [hidden] in Basic [hidden] [2J"),
        (answering(200, "<html>hunter2"), "answered 200 OK, with no token"),
        (answering(200, &"[".repeat(100_000)), "with no token"),
        (answering(200, &" ".repeat(2 << 20)), "over the limit of 1 MiB"),
        (answering(307, ""), "answered 307"),
        (answering(500, r#"{"access_token":"hunter2"}"#), "answered 500"),
        (silent, "no answer within"),
    ] {
        let (_rig, config, _) =
            behind_sasl(1, 0, &server.url("/?key=hunter2"), "socket.connection.setup.timeout.ms=6000");
        let message = complaint(config.clone());
        assert!(message.contains(words) && !format!("{message}{config:?}").contains("hunter2"), "{message}");
        assert!(server.requests().iter().all(|request| request.path != "/moved"));
    }
}

#[test]
fn the_endpoint_is_left_alone_once_the_client_is_closed() {
    let (server, status) = issuer(3600);
    status.store(401, SeqCst);
    let (_rig, config, _) = behind_sasl(1, 0, &server.url("/"), "");
    complaint(config);
    eventually("the retries end", || {
        let asked = server.requests().len();
        thread::sleep(ms(500));
        server.requests().len() == asked
    });
}

#[test]
fn a_token_or_an_assertion_may_come_from_a_file_as_an_editor_saves_it() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("my token");
    fs::write(&file, "\u{feff}from-a-file\r\n").unwrap();
    let url = format!("file://{}", file.display()).replace(' ', "%20");
    let (rig, config, front) = behind_sasl(1, 0, &url, "");
    rig.warm(config);
    assert!(front.messages()[0].contains("auth=Bearer from-a-file\x01"));

    let (server, _) = issuer(3600);
    let (rig, config, _) =
        behind_sasl(1, 0, &server.url("/"), &format!("sasl.oauthbearer.assertion.file={}", file.display()));
    rig.warm(config);
    let request = &server.requests()[0];
    let fields = ["grant_type", "client_assertion_type", "client_assertion", "client_id"]
        .map(|name| request.field(name).unwrap());
    assert_eq!(
        fields,
        [
            "client_credentials",
            "urn:ietf:params:oauth:client-assertion-type:jwt-bearer",
            "from-a-file",
            "my app"
        ]
    );
    assert!(!request.headers.contains_key("authorization"));
}

#[test]
fn settings_that_cannot_work_stop_the_client_from_starting() {
    // Nothing listens on port 1, and no client here gets as far as connecting.
    let base = "bootstrap.servers=127.0.0.1:1\nsecurity.protocol=SASL_PLAINTEXT\nsasl.mechanism=OAUTHBEARER\n\
        sasl.oauthbearer.token.endpoint.url=http://127.0.0.1:1\nsasl.oauthbearer.client.id=a\nsasl.oauthbearer.client.secret=hunter2";
    for (setting, words) in [
        (
            "sasl.oauthbearer.token.endpoint.url=ftp://me:hunter2@127.0.0.1:1",
            "expected an https:, http: or file: URL",
        ),
        ("sasl.oauthbearer.token.endpoint.url=\nsasl.oauthbearer.method=oidc", "endpoint.url: OIDC needs it"),
        ("sasl.oauthbearer.method=default", "OAUTHBEARER needs"),
        ("sasl.oauthbearer.client.secret=", "sasl.oauthbearer.client.secret: OIDC needs it"),
        ("sasl.oauthbearer.extensions=auth=hunter2", "extension \"auth\""),
        ("sasl.oauthbearer.assertion.file=no/such/file", "assertion.file: no/such/file"),
        ("sasl.oauthbearer.assertion.file=eyJhunter2", "expected a path, got a JWT"),
        ("sasl.oauthbearer.jwt.retriever.class=JwtBearerJwtRetriever", "an assertion needs one of"),
        ("https.ca.location=no/such/file", "https.ca.location: no/such/file"),
        ("sasl.jaas.config=OAuthBearerLoginModule required ssl.cipher.suites=hunter2;", "(ssl.*)"),
        ("sasl.login.callback.handler.class=IAMOAuthBearerLoginCallbackHandler", "only one of"),
        ("sasl.login.callback.handler.class=com.example.Mine", "Config::oauth_token_provider"),
    ] {
        let message = Config::default()
            .properties(format!("{base}\n{setting}"))
            .and_then(Client::connect)
            .unwrap_err()
            .to_string();
        assert!(message.contains(words) && !message.contains("hunter2"), "{message}");
    }
    let unused = Config::default().properties(format!("{base}\nsasl.mechanism=PLAIN")).unwrap().warnings();
    assert!(unused.concat().contains("isn't by OIDC"), "{unused:?}");
}
