//! OIDC, with tokens from NAV's mock-oauth2-server, whose signatures Kafka checks.

use std::collections::BTreeSet;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{self, Receiver};
use std::{fs, thread};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use kmeta::{Client, Config, Producer, Record};
use serde_json::{Value, json};

use super::broker::fresh_folder;
use crate::cluster::LoneBroker;
use crate::http_server::HttpServer;
use crate::java::{Java, TOPICS, java_command, run_tool};
use crate::support::fake_broker::{PATIENCE, eventually};
use crate::support::process::{Running, kafka_script, run};
use crate::support::sim::{ms, secs};

const PORTS_ABOVE: u16 = 11;
const TOKEN_SECONDS: u64 = 8;
const OAUTH: &str = "org.apache.kafka.common.security.oauthbearer";

#[derive(Clone, Copy)]
enum Port {
    Plaintext = 0,
    /// Takes the token server's tokens.
    Tokens = 4,
    /// Takes JWTs that the client's own keys have signed.
    Assertions,
    TokenServer,
}

fn port(port: Port) -> u16 {
    LoneBroker::port(PORTS_ABOVE) + port as u16
}

fn issuer() -> String {
    format!("http://127.0.0.1:{}/kafka", port(Port::TokenServer))
}

#[test]
#[ignore = "needs real Kafka, which it starts itself: Java 17, Maven, kcat and openssl"]
fn tokens_are_fetched_renewed_and_outlast_their_server() {
    let folder = fresh_folder("oidc");
    make_keys(&folder);
    let server = start_token_server();
    let keys = format!("file:{}", folder.join("jwks.json").display());
    let allowed_urls =
        format!("-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={0}/jwks,{0}/token,{keys}", issuer());
    let _broker = LoneBroker::start_with(PORTS_ABOVE, &broker_properties(&keys), &allowed_urls);

    vendors_files_work_in_java_and_on_the_command_line(&folder, &allowed_urls);
    kafka_accepts_the_signatures_of_assertions(&folder);
    an_https_endpoint_is_verified(&folder);
    no_record_is_lost_through_expiries_and_outages(server);
}

/// Its first signing key is the same at each start.
fn start_token_server() -> Running {
    let classpath = kafka_script(&["token-server-classpath"], "");
    let mapping =
        json!({"requestParam": "scope", "match": "kafka", "claims": {"sub": "orders", "aud": "kafka"}});
    let callback = json!({"issuerId": "kafka", "tokenExpiry": TOKEN_SECONDS, "requestMappings": [mapping]});
    let mut command = Command::new("java");
    command
        .args(["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", classpath.trim()])
        .arg("no.nav.security.mock.oauth2.StandaloneMockOAuth2ServerKt")
        .env("SERVER_HOSTNAME", "127.0.0.1")
        .env("SERVER_PORT", port(Port::TokenServer).to_string())
        .env("JSON_CONFIG", json!({"httpServer": "NettyWrapper", "tokenCallbacks": [callback]}).to_string());
    let server = Running::start(&mut command);
    eventually("the token server listens", || {
        TcpStream::connect(("127.0.0.1", port(Port::TokenServer))).is_ok()
    });
    server
}

fn make_keys(folder: &Path) {
    let shell = |commands: &str| run(Command::new("sh").args(["-ec", commands]).current_dir(folder), "");
    shell(
        "openssl genpkey -algorithm RSA -out rsa.key
        openssl pkcs8 -topk8 -v1 PBE-SHA1-3DES -in rsa.key -out rsa-encrypted.key -passout pass:hunter2
        openssl genpkey -algorithm RSA -out stranger.key
        openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out ec.key
        openssl pkey -in ec.key -pubout -outform der -out ec.der
        openssl req -x509 -key rsa.key -subj /CN=ca -out ca.pem
        openssl req -x509 -key stranger.key -subj /CN=other-ca -out other-ca.pem
        openssl req -x509 -key ec.key -subj /CN=endpoint -CA ca.pem -CAkey rsa.key \
            -addext subjectAltName=IP:127.0.0.1 | cat - ec.key >endpoint.pem
        keytool -importcert -noprompt -file ca.pem -keystore ca.jks -storetype JKS -storepass hunter2",
    );
    let modulus =
        hex::decode(shell("openssl rsa -in rsa.key -noout -modulus").trim().trim_start_matches("Modulus="))
            .unwrap();
    let public_key = fs::read(folder.join("ec.der")).unwrap();
    let (x, y) = public_key[public_key.len() - 64..].split_at(32);
    let [n, x, y] = [&modulus, x, y].map(|number| URL_SAFE_NO_PAD.encode(number));
    let keys = json!({"keys": [
        {"kty": "RSA", "kid": "rsa", "n": n, "e": "AQAB"},
        {"kty": "EC", "kid": "ec", "crv": "P-256", "x": x, "y": y},
    ]});
    fs::write(folder.join("jwks.json"), keys.to_string()).unwrap();
    for kid in ["rsa", "ec"] {
        let template =
            json!({"header": {"kid": kid}, "payload": {"sub": "orders", "aud": "old", "team": "billing"}});
        fs::write(folder.join(format!("{kid}.json")), template.to_string()).unwrap();
    }
}

fn broker_properties(client_keys: &str) -> String {
    let [plain, tokens, assertions] = [Port::Plaintext, Port::Tokens, Port::Assertions].map(port);
    let listeners = format!(
        "PLAINTEXT://127.0.0.1:{plain},TOKENS://127.0.0.1:{tokens},ASSERTIONS://127.0.0.1:{assertions}"
    );
    let validators = [
        ("tokens", format!("{}/jwks", issuer()), issuer()),
        ("assertions", client_keys.into(), "orders".into()),
    ];
    let validators = validators.map(|(listener, keys, issuer)| {
        format!(
            "listener.name.{listener}.sasl.enabled.mechanisms=OAUTHBEARER
            listener.name.{listener}.oauthbearer.sasl.jaas.config={OAUTH}.OAuthBearerLoginModule required;
            listener.name.{listener}.oauthbearer.sasl.server.callback.handler.class={OAUTH}.OAuthBearerValidatorCallbackHandler
            listener.name.{listener}.sasl.oauthbearer.jwks.endpoint.url={keys}
            listener.name.{listener}.sasl.oauthbearer.expected.issuer={issuer}\n"
        )
    });
    format!(
        "listeners={listeners},CONTROLLER://127.0.0.1:{}
        advertised.listeners={listeners}
        listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,TOKENS:SASL_PLAINTEXT,ASSERTIONS:SASL_PLAINTEXT
        sasl.oauthbearer.expected.audience=kafka
        sasl.oauthbearer.clock.skew.seconds=1
        connections.max.reauth.ms=600000
        {}",
        plain + 3,
        validators.concat()
    )
}

fn properties(listener: Port, endpoint: &str, settings: &str) -> String {
    format!(
        "bootstrap.servers=127.0.0.1:{}\nsecurity.protocol=SASL_PLAINTEXT\nsasl.mechanism=OAUTHBEARER\n\
         sasl.oauthbearer.token.endpoint.url={endpoint}\n{settings}\n",
        port(listener)
    )
}

const LIBRDKAFKAS: &str = "sasl.oauthbearer.method=oidc\nsasl.oauthbearer.client.id=orders\n\
    sasl.oauthbearer.client.secret=hunter2\nsasl.oauthbearer.scope=kafka\nsasl.oauthbearer.extensions=logicalCluster=lkc-1";

fn vendors_files_work_in_java_and_on_the_command_line(folder: &Path, allowed_urls: &str) {
    let handler = format!("sasl.login.callback.handler.class={OAUTH}.OAuthBearerLoginCallbackHandler");
    let module = format!("{handler}\nsasl.jaas.config={OAUTH}.OAuthBearerLoginModule required");
    let confluents = format!(
        "{module} \\\n  clientId='orders' scope='kafka' clientSecret='hunter2' extension_logicalCluster='lkc-1' \
         extension_identityPoolId='pool-1';"
    );
    let by_keys = format!(
        "{module};\nsasl.oauthbearer.client.credentials.client.id=orders\n\
         sasl.oauthbearer.client.credentials.client.secret=hunter2\nsasl.oauthbearer.scope=kafka"
    );
    let key = folder.join("rsa.key").display().to_string();
    let by_assertion = format!(
        "{module};\nsasl.oauthbearer.scope=kafka\nsasl.oauthbearer.assertion.private.key.file={key}\n\
         sasl.oauthbearer.assertion.claim.iss=orders\nsasl.oauthbearer.assertion.claim.sub=orders\n\
         sasl.oauthbearer.assertion.claim.aud={}",
        issuer()
    );
    let options = format!("{allowed_urls} -Dorg.apache.kafka.sasl.oauthbearer.allowed.files={key}");
    let java = Java::of(java_command("security/TryLogins", &[]).env("JDK_JAVA_OPTIONS", options));
    let file = folder.join("client.properties");
    let describe = |settings: &str| {
        fs::write(&file, properties(Port::Tokens, &format!("{}/token", issuer()), settings)).unwrap();
        let output = Command::new(env!("CARGO_BIN_EXE_kmeta"))
            .args(["describe", "-vv", "-F"])
            .arg(&file)
            .output()
            .unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(!text.contains("hunter2") && !text.contains("eyJ"), "{text}");
        (output.status.success(), text)
    };
    for settings in [&confluents, &by_keys, &by_assertion] {
        let (succeeded, text) = describe(settings);
        java.tell(file.to_str().unwrap());
        assert_eq!((succeeded, java.output.next_line().as_str()), (true, "connected"), "{settings}\n{text}");
    }
    assert!(describe(LIBRDKAFKAS).0);
    // Another scope gives a token for another audience.
    let (succeeded, text) = describe(&LIBRDKAFKAS.replace("scope=kafka", "scope=other"));
    assert!(!succeeded && text.contains("invalid_token"), "{text}");
}

/// The token server checks no assertion's signature. Here an endpoint hands each back as the token, for Kafka to check.
fn kafka_accepts_the_signatures_of_assertions(folder: &Path) {
    let endpoint = HttpServer::start(|request| {
        let assertion = request.field("client_assertion").or_else(|| request.field("assertion"));
        (200, json!({"access_token": assertion}).to_string())
    });
    let log_in = |key: &str, kid: &str, more: &str| {
        let folder = folder.display();
        let settings = format!(
            "sasl.oauthbearer.assertion.private.key.file={folder}/{key}\nsasl.oauthbearer.assertion.template.file={folder}/{kid}.json\n\
             sasl.oauthbearer.assertion.claim.iss=orders\nsasl.oauthbearer.assertion.claim.aud=kafka\n{more}"
        );
        let config =
            Config::default().properties(properties(Port::Assertions, &endpoint.url("/token"), &settings))?;
        Client::connect(config)?.metadata().refresh(PATIENCE).map(drop)
    };
    for provider in ["ssl.provider=ring", "ssl.provider=aws-lc-rs"] {
        log_in("rsa.key", "rsa", provider).unwrap();
        log_in("ec.key", "ec", provider).unwrap();
    }
    log_in("rsa-encrypted.key", "rsa", "sasl.oauthbearer.assertion.private.key.passphrase=hunter2").unwrap();
    let by_grant = "sasl.oauthbearer.grant.type=urn:ietf:params:oauth:grant-type:jwt-bearer\n\
        sasl.oauthbearer.assertion.claim.jti.include=true\nsasl.oauthbearer.assertion.claim.exp.seconds=77";
    log_in("ec.key", "ec", by_grant).unwrap();
    let jwt = endpoint.requests().last().unwrap().field("assertion").unwrap();
    let claims: Value =
        serde_json::from_slice(&URL_SAFE_NO_PAD.decode(jwt.split('.').nth(1).unwrap()).unwrap()).unwrap();
    let [iat, exp, nbf] = ["iat", "exp", "nbf"].map(|name| claims[name].as_i64().unwrap());
    assert!(
        (exp - iat, iat - nbf) == (77, 60) && claims["team"] == "billing" && claims["jti"].is_string(),
        "{claims}"
    );

    for (key, more, words) in [
        ("stranger.key", "", "invalid_token"),
        ("rsa-encrypted.key", "", "set sasl.oauthbearer.assertion.private.key.passphrase"),
        ("rsa.key", "sasl.oauthbearer.assertion.algorithm=ES256", "ES256 one on P-256"),
        ("rsa.json", "", "neither PEM"),
    ] {
        let message = log_in(key, "rsa", more).unwrap_err().to_string();
        assert!(message.contains(words), "{message}");
    }
}

fn an_https_endpoint_is_verified(folder: &Path) {
    let endpoint = HttpServer::start_with_tls(&folder.join("endpoint.pem"), |request| {
        (200, json!({"access_token": request.field("client_assertion")}).to_string())
    });
    let log_in_with = |trust: &str, variables: &[(&str, &str)]| {
        let settings = format!(
            "sasl.oauthbearer.assertion.private.key.file=@/ec.key\nsasl.oauthbearer.assertion.template.file=@/ec.json\n\
             sasl.oauthbearer.assertion.claim.iss=orders\nsasl.oauthbearer.assertion.claim.aud=kafka\n{trust}"
        );
        let file = folder.join("https.properties");
        fs::write(
            &file,
            properties(
                Port::Assertions,
                &endpoint.url("/"),
                &settings.replace('@', folder.to_str().unwrap()),
            ),
        )
        .unwrap();
        // Without the variables that name a proxy.
        let output = Command::new(env!("CARGO_BIN_EXE_kmeta"))
            .args(["describe", "-F"])
            .arg(file)
            .env_clear()
            .envs(variables.iter().copied())
            .output()
            .unwrap();
        (output.status.success(), String::from_utf8(output.stderr).unwrap())
    };
    let log_in = |trust: &str| log_in_with(trust, &[]);
    // The brokers' CA isn't the endpoint's.
    let (succeeded, errors) = log_in("https.ca.location=@/other-ca.pem\nssl.ca.location=@/ca.pem");
    assert!(
        !succeeded
            && errors.contains("the server's certificate is from an unknown CA")
            && endpoint.requests().is_empty(),
        "{errors}"
    );
    let in_jaas =
        "ssl.truststore.location='@/ca.jks' ssl.truststore.password=hunter2 ssl.truststore.type=JKS";
    for trust in [
        "https.ca.location=@/ca.pem",
        &format!("sasl.jaas.config=OAuthBearerLoginModule required {in_jaas};"),
    ] {
        assert_eq!(log_in(trust), (true, String::new()));
    }

    let (proxy, asked) = tunnel_once_to(&endpoint);
    let outcome =
        log_in_with("https.ca.location=@/ca.pem", &[("HTTPS_PROXY", &format!("http://me:pw@{proxy}"))]);
    assert_eq!(outcome, (true, String::new()));
    let asked = asked.try_recv().unwrap();
    assert!(
        asked.starts_with(&format!("CONNECT {} ", endpoint.address)) && asked.contains("Basic bWU6cHc="),
        "{asked}"
    );
}

/// An HTTP proxy's address, and what it is asked.
fn tunnel_once_to(server: &HttpServer) -> (SocketAddr, Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let proxy = listener.local_addr().unwrap();
    let server = server.address;
    let (sender, asked) = mpsc::channel();
    thread::spawn(move || {
        let (client, _) = listener.accept()?;
        let head = BufReader::new(&client).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        sender.send(head.collect()).unwrap();
        (&client).write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
        let server = TcpStream::connect(server)?;
        thread::scope(|scope| {
            scope.spawn(|| io::copy(&mut &client, &mut &server));
            io::copy(&mut &server, &mut &client)
        })
    });
    (proxy, asked)
}

/// Kafka closes a connection that sends a request after its token's end.
fn no_record_is_lost_through_expiries_and_outages(server: Running) {
    let settings = properties(Port::Tokens, &format!("{}/token", issuer()), LIBRDKAFKAS)
        + "sasl.login.retry.backoff.max.ms=500";
    let producer = Producer::connect(Config::default().properties(settings).unwrap()).unwrap();
    let seed = format!("127.0.0.1:{}", port(Port::Plaintext));
    run_tool(TOPICS, &["--bootstrap-server", &seed, "--create", "--topic", "orders"]);
    producer.partitions_for("orders").unwrap();
    let is_done = AtomicBool::new(false);
    let delivered = || producer.stats().delivered();
    let await_deliveries = || {
        let before = delivered();
        eventually("records are delivered", || delivered() > before + 1000);
    };
    let deliveries = thread::scope(|scope| {
        let sender = scope.spawn(|| {
            let mut deliveries = Vec::new();
            // The count bounds it, should the test fail.
            while !is_done.load(SeqCst) && deliveries.len() < 400_000 {
                for _ in 0..20 {
                    deliveries.push(
                        producer.send(Record::new("orders").value(&deliveries.len().to_string())).unwrap(),
                    );
                }
                thread::sleep(ms(10));
            }
            deliveries
        });
        thread::sleep(secs(3 * TOKEN_SECONDS));
        await_deliveries();

        drop(server);
        thread::sleep(secs(TOKEN_SECONDS + 3));
        let stalled_at = delivered();
        thread::sleep(secs(1));
        assert_eq!(delivered(), stalled_at, "no token has outlived the outage");
        let _server = start_token_server();
        await_deliveries();
        thread::sleep(secs(TOKEN_SECONDS));
        await_deliveries();
        is_done.store(true, SeqCst);
        let deliveries = sender.join().unwrap();
        producer.flush(PATIENCE).unwrap();
        deliveries
    });

    let sent = deliveries.len();
    let failures: BTreeSet<_> =
        deliveries.into_iter().filter_map(|it| it.wait().err()).map(|it| it.to_string()).collect();
    assert_eq!(failures, BTreeSet::new());
    let stored = run(Command::new("kcat").args(["-b", &seed, "-C", "-e", "-q", "-t", "orders"]), "");
    assert!(
        stored.lines().map(|line| line.parse::<usize>().unwrap()).eq(0..sent),
        "{} of {sent}",
        stored.lines().count()
    );
    println!("{sent} records, {} retries", producer.stats().retries());
}
