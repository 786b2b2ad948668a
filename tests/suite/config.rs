//! Settings as strings.

use kmeta::{Config, ErrorKind, Metadata, RecoveryStrategy, SaslMechanism, SecurityProtocol};

use crate::support::sim::{config, ms};

#[test]
fn keys_set_what_the_builder_sets() {
    let settings = [
        ("metadata.broker.list", "a:1"),
        ("metadata.max.age.ms", " 5 "),
        ("allow.auto.create.topics", "FALSE"),
        ("metadata.recovery.strategy", "None"),
        ("receive.message.max.bytes", "9"),
    ];
    let by_key =
        settings.iter().fold(Config::default(), |config, (key, value)| config.set(key, value).unwrap());
    let built = Config::new("a:1")
        .metadata_max_age(ms(5))
        .allow_auto_create_topics(false)
        .metadata_recovery_strategy(RecoveryStrategy::None)
        .receive_message_max_bytes(9);
    assert_eq!(format!("{by_key:?}"), format!("{built:?}"));
}

#[test]
fn a_bad_setting_names_its_key() {
    let bad = [
        ("retry.backoff.ms", "-1"),
        ("retry.backoff.ms", "1s"),
        ("metadata.all.topics", "yes"),
        ("request.timeout.ms", "0"),
        ("bootstrap.servers", ""),
    ];
    for (key, value) in bad {
        let error = config().set(key, value).and_then(Metadata::new).unwrap_err();
        assert!(error.kind() == ErrorKind::InvalidInput && error.to_string().contains(key), "{error}");
    }
}

#[test]
fn librdkafkas_security_keys_set_what_the_builder_sets() {
    let settings = [
        ("security.protocol", "sasl_ssl"),
        ("sasl.mechanisms", "scram-sha-512"),
        ("sasl.username", "me"),
        ("ssl.ca.location", "ca.pem"),
        ("ssl.endpoint.identification.algorithm", "NONE"),
    ];
    let by_key = settings.iter().fold(config(), |config, (key, value)| config.set(key, value).unwrap());
    let built = config()
        .security_protocol(SecurityProtocol::SaslSsl)
        .sasl_mechanism(SaslMechanism::ScramSha512)
        .sasl_username("me")
        .ssl_truststore_location("ca.pem")
        .ssl_verify_host_name(false);
    assert_eq!(format!("{by_key:?}"), format!("{built:?}"));
}

#[test]
fn an_unknown_key_warns_with_the_nearest_and_other_clients_keys_are_passed_over() {
    let warnings = |key| config().set(key, "1").unwrap().warnings();
    assert_eq!(
        warnings("metadata.max.age"),
        [r#"unknown setting "metadata.max.age"; did you mean metadata.max.age.ms?"#]
    );
    assert!(warnings("BOOTSTRAP_SERVERS")[0].ends_with("did you mean bootstrap.servers?"));
    assert_eq!(warnings("my.own.key"), [r#"unknown setting "my.own.key""#]);
    for known in [
        "key.serializer",
        "schema.registry.url",
        "basic.auth.user.info",
        "acks",
        "group.id",
        "sasl.kerberos.service.name",
    ] {
        assert_eq!(warnings(known), [""; 0]);
    }
    assert!(warnings("sasl.username")[0].contains("not used with this security.protocol"));
}

#[test]
fn an_unsupported_security_setting_is_an_error() {
    let cases = [
        (
            "sasl.jaas.config",
            "com.sun.security.auth.module.Krb5LoginModule required useKeyTab=true;",
            "GSSAPI",
        ),
        ("sasl.jaas.config", r#"ScramLoginModule required tokenauth="true";"#, "delegation tokens"),
        ("sasl.mechanism", "DIGEST-MD5", "expected PLAIN or"),
        ("security.protocol", "TLS", "SASL_SSL"),
        ("security.protocl", "SSL", "did you mean security.protocol"),
        ("securty.protocol", "SSL", "did you mean security.protocol"),
        ("ssl.cipher.suites", "TLS_AES_256_GCM_SHA384", "not supported"),
        ("ssl.crl.location", "revoked.pem", "not supported"),
        ("ssl.enabled.protocols", "TLSv1.1", "neither"),
        ("ssl.keystore.type", "PKCS11", "no other is supported"),
        ("enable.ssl.certificate.verification", "false", "no other is supported"),
        ("sasl.login.callback.handler.class", "com.example.Mine", "oauth_token_provider"),
    ];
    for (key, value, words) in cases {
        let message = config().set(key, value).unwrap_err().to_string();
        assert!(message.contains(key) && message.contains(words), "{message}");
    }
}

#[test]
fn no_secret_shows_in_debug_or_in_a_complaint() {
    let jaas = r#"PlainLoginModule required username="me" password="hunter2";"#;
    let secrets = [
        "sasl.password",
        "ssl.key.password",
        "ssl.keystore.password",
        "ssl.truststore.password",
        "ssl.key.pem",
        "sasl.oauthbearer.client.secret",
        "sasl.oauthbearer.token.endpoint.url",
        "sasl.oauthbearer.assertion.private.key.pem",
        "sasl.oauthbearer.assertion.private.key.passphrase",
    ];
    let config = secrets.iter().fold(config().set("sasl.jaas.config", jaas).unwrap(), |config, key| {
        config.set(key, "hunter2").unwrap()
    });
    let mut shown = format!("{config:?} {:?}", kmeta::OAuthToken::new("hunter2").extension("a", "hunter2"));
    let mistakes = [
        ("sasl.jaas.config", "hunter2"),
        ("sasl.jaas.config", "hunter2 hunter2"),
        ("sasl.jaas.config", "hunter2 required;"),
        ("sasl.jaas.config", r#"PlainLoginModule required password="hunter2"#),
        ("sasl.jaas.config", r#"PlainLoginModule required password="a"hunter2=b;"#),
        ("sasl.jaas.config", r#"OAuthBearerLoginModule required clientSecret="a"hunter2=b;"#),
        ("sasl.oauthbearer.extensions", "hunter2"),
        ("sasl.login.callback.handler.class", "a.Handler sasl.password=a.hunter2"),
        ("sasl.pasword", "hunter2"),
        ("sasl.mechanism", "PLAINsasl.password=hunter2"),
        ("bootstrap.servers", "a:1sasl.password=hunter2"),
        ("password", "hunter2"),
        ("hunter2", ""),
        ("bootstrap.servers", "me:hunter2@host:9092"),
    ];
    for (key, value) in mistakes {
        shown += &config
            .clone()
            .set(key, value)
            .map_or_else(|error| format!("{error:?}"), |config| config.warnings().concat());
    }
    assert!(!shown.contains("hunter2"), "{shown}");
}

#[cfg(feature = "client")]
#[test]
fn security_that_cannot_be_had_stops_the_client_from_starting() {
    // Nothing listens on port 1, and no client here gets as far as connecting.
    let complaint = |config: Config| kmeta::Client::connect(config).unwrap_err().to_string();
    let with = |protocol| Config::new("127.0.0.1:1").security_protocol(protocol);
    let downgraded = Config::new("SSL://127.0.0.1:1").security_protocol(SecurityProtocol::Plaintext);
    assert!(Metadata::new(config()).unwrap().set_bootstrap_servers("SSL://a:1").is_err());
    assert!(complaint(downgraded).contains("no TLS, but a prefix"));

    let missing_file = complaint(with(SecurityProtocol::Ssl).ssl_truststore_location("no/such/file"));
    assert!(
        missing_file.contains(if cfg!(feature = "tls") { "no/such/file" } else { "feature `tls`" }),
        "{missing_file}"
    );
    let sasl = || with(SecurityProtocol::SaslPlaintext);
    let jaas = r#"PlainLoginModule required username="me" password="a";"#;
    for (config, words) in [
        (Config::new("SASL_PLAINTEXT://127.0.0.1:1"), "GSSAPI"),
        (sasl().sasl_mechanism(SaslMechanism::Plain).set("sasl.mechanism", "gssapi").unwrap(), "GSSAPI"),
        // Overriding the seeds keeps what their prefix said.
        (
            config()
                .set("bootstrap.servers", "SASL_PLAINTEXT://a:1")
                .unwrap()
                .bootstrap_servers("127.0.0.1:1"),
            "GSSAPI",
        ),
        (sasl().sasl_mechanism(SaslMechanism::Plain).sasl_username("me"), "sasl.password"),
        (sasl().sasl_mechanism(SaslMechanism::OAuthBearer), "token provider"),
        (
            sasl()
                .sasl_mechanism(SaslMechanism::Plain)
                .sasl_password("b")
                .set("sasl.jaas.config", jaas)
                .unwrap(),
            "gives another",
        ),
    ] {
        let message = complaint(config);
        assert!(message.contains(if cfg!(feature = "sasl") { words } else { "feature `sasl`" }), "{message}");
    }
}
