//! Logins and ACLs. `tests/kafka` has TLS, other clients, and the same ACLs on Kafka.

use std::time::Duration;

use kmeta::acl::{Acl, AclFilter, Operation, ResourceType};
use kmeta::admin::{Admin, ConfigChanges, ConfigResource, NewTopic};
use kmeta::embedded::EmbeddedClusterBuilder;
use kmeta::{Config, Error, Producer, Record, SaslMechanism, SecurityProtocol};
use tempfile::tempdir;

use crate::requests::*;

fn with_users() -> EmbeddedClusterBuilder {
    EmbeddedCluster::builder().brokers(1).user("al=ice,", "s3cret").user("bob", "hunter2").topic("t", 1, 1)
}

fn login(cluster: &EmbeddedCluster, mechanism: SaslMechanism, user: &str, password: &str) -> Config {
    let config = Config::new(cluster.bootstrap_servers()).security_protocol(SecurityProtocol::SaslPlaintext);
    config.sasl_mechanism(mechanism).sasl_username(user).sasl_password(password)
}

fn bob(cluster: &EmbeddedCluster) -> Config {
    login(cluster, SaslMechanism::Plain, "bob", "hunter2")
}

fn topics(config: Config) -> Result<Vec<String>, Error> {
    Admin::connect(config)?.list_topics(PATIENCE)
}

fn send(config: Config, topic: &str) -> Option<ErrorCode> {
    let sent =
        Producer::connect(config).unwrap().send(Record::new(topic).value("v")).and_then(|it| it.wait());
    sent.err().map(|error| error.code().unwrap())
}

#[test]
fn each_mechanism_takes_only_the_right_password() {
    let cluster = with_users().start().unwrap();
    for mechanism in [SaslMechanism::Plain, SaslMechanism::ScramSha256, SaslMechanism::ScramSha512] {
        assert_eq!(topics(login(&cluster, mechanism, "al=ice,", "s3cret")).unwrap(), ["t"]);
        for (user, password) in [("al=ice,", "hunter2"), ("eve", "s3cret")] {
            let error = topics(login(&cluster, mechanism, user, password)).unwrap_err();
            assert!(
                error.kind() == ErrorKind::Authentication && error.to_string().contains("is wrong"),
                "{error}"
            );
        }
    }
    assert!(!format!("{:?}", with_users()).contains("hunter2"));
}

#[test]
fn a_mechanism_that_is_off_or_a_listener_without_sasl_is_named_as_the_cause() {
    let scram_only = with_users().set("sasl.enabled.mechanisms", "SCRAM-SHA-512").start().unwrap();
    for cluster in [scram_only, three()] {
        let error = topics(bob(&cluster)).unwrap_err();
        assert!(error.kind() == ErrorKind::Authentication && error.to_string().contains("SASL"), "{error}");
    }
}

#[test]
fn nothing_is_served_before_a_login_or_after_a_malformed_one() {
    let cluster = with_users().start().unwrap();
    assert!(at(&cluster, 1).try_call(&metadata("t"), 12).is_err());
    let handshake = |mechanism| SaslHandshakeRequest::default().with_mechanism(text(mechanism));
    for (mechanism, tokens) in [
        ("PLAIN", &["", "\0bob", "\0bob\0hunter2\0", "al=ice,\0bob\0hunter2"][..]),
        ("SCRAM-SHA-256", &["", "n,,", "n,,n=bob", "p=x,,n=bob,r=a", "n,a=eve,n=bob,r=a", "n,,n=,r="]),
    ] {
        for token in tokens {
            let mut client = at(&cluster, 1);
            assert_eq!(client.call(&handshake(mechanism), 1).error_code, 0);
            let request = SaslAuthenticateRequest::default().with_auth_bytes(token.as_bytes().into());
            assert_eq!(
                client.call(&request, 2).error_code,
                ErrorCode::SASL_AUTHENTICATION_FAILED.get(),
                "{token:?}"
            );
            assert!(client.try_call(&metadata("t"), 12).is_err());
        }
    }
    // Half of SCRAM is no login.
    let mut client = at(&cluster, 1);
    client.call(&handshake("SCRAM-SHA-256"), 1);
    assert_eq!(
        client.call(&SaslAuthenticateRequest::default().with_auth_bytes("n,,n=bob,r=a".into()), 2).error_code,
        0
    );
    assert!(client.try_call(&metadata("t"), 12).is_err());
}

#[test]
fn a_login_that_expires_is_renewed_by_a_client_and_otherwise_ends_the_connection() {
    let cluster = with_users().set("connections.max.reauth.ms", "2000").start().unwrap();
    let mut lazy = at(&cluster, 1);
    lazy.call(&SaslHandshakeRequest::default().with_mechanism(text("PLAIN")), 1);
    let answer = lazy.call(&SaslAuthenticateRequest::default().with_auth_bytes("\0bob\0hunter2".into()), 1);
    assert_eq!(answer.session_lifetime_ms, 2000);

    let producer = Producer::connect(bob(&cluster)).unwrap();
    let mut logins = std::collections::HashMap::<_, u32>::new();
    eventually("one connection has logged in twice", || {
        producer.send(Record::new("t").value("v")).unwrap().wait().unwrap();
        for request in cluster.take_requests().iter().filter(|it| it.api() == Api::SaslAuthenticate) {
            *logins.entry(request.peer()).or_default() += 1;
        }
        logins.values().any(|count| *count > 1)
    });
    eventually("the other is hung up on", || {
        std::thread::sleep(Duration::from_millis(50));
        lazy.try_call(&metadata("t"), 12).is_err()
    });
}

#[test]
fn an_acl_closes_its_resource_to_all_whom_none_allows() {
    let cluster =
        with_users().topic("open", 1, 1).set("super.users", "User:root; User:al=ice,").start().unwrap();
    let write = |principal| Acl::allow(principal, Operation::Write, ResourceType::Topic, "t");
    let denied = Some(ErrorCode::TOPIC_AUTHORIZATION_FAILED);
    for (acls, expected) in [
        (vec![], None),
        (vec![write("User:carol")], denied),
        (vec![write("User:bob")], None),
        (vec![write("User:*").for_host("127.0.0.1")], None),
        (vec![write("User:bob").for_host("10.0.0.1")], denied),
        (vec![Acl::allow("User:bob", Operation::Read, ResourceType::Topic, "t")], denied),
        (
            vec![write("User:bob"), Acl::deny("User:*", Operation::All, ResourceType::Topic, "t").prefixed()],
            denied,
        ),
        (vec![write("User:bob"), Acl::deny("User:bob", Operation::Read, ResourceType::Topic, "t")], None),
    ] {
        acls.iter().for_each(|acl| cluster.create_acl(acl.clone()).unwrap());
        assert_eq!([send(bob(&cluster), "t"), send(bob(&cluster), "open")], [expected, None], "{acls:?}");
        assert_eq!(send(login(&cluster, SaslMechanism::Plain, "al=ice,", "s3cret"), "t"), None);
        let deleted = |filter| cluster.delete_acls(filter).unwrap();
        assert!(deleted(AclFilter::any().prefixed(true).name("t").allowed(true)).is_empty());
        let denials = deleted(AclFilter::any().allowed(false));
        assert!(denials.iter().all(|acl| !acl.is_allowed()));
        assert_eq!(deleted(AclFilter::any().allowed(true).prefixed(false)).len() + denials.len(), acls.len());
    }
}

#[test]
fn with_an_authorizer_named_all_is_denied_but_what_is_allowed_also_after_a_restart() {
    let folder = tempdir().unwrap();
    let builder =
        with_users().set("authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer");
    let builder = builder.data_dir(folder.path()).topic("bob.orders", 1, 1);
    drop(
        builder
            .clone()
            .acl(Acl::allow("User:bob", Operation::Write, ResourceType::Topic, "bob.").prefixed())
            .start()
            .unwrap(),
    );

    let cluster = builder.start().unwrap();
    assert_eq!(topics(bob(&cluster)).unwrap(), ["bob.orders"]);
    let denied = Some(ErrorCode::TOPIC_AUTHORIZATION_FAILED);
    assert_eq!(
        ["bob.orders", "bob.new", "t"].map(|topic| send(bob(&cluster), topic)),
        [None, denied, denied]
    );
    let admin = Admin::connect(bob(&cluster)).unwrap();
    let ensured =
        admin.create_topics_if_missing(["bob.new", "bob.orders"].map(NewTopic::new), PATIENCE).unwrap();
    assert_eq!(
        Vec::from_iter(ensured.into_iter().map(|(_, it)| it.err().and_then(|it| it.code()))),
        [denied, None]
    );
    assert_eq!(admin.topic_exists("t", PATIENCE).unwrap_err().code(), denied);
    let own = admin
        .create_acls([Acl::allow("User:bob", Operation::All, ResourceType::Topic, "*")], PATIENCE)
        .unwrap();
    assert_eq!(own.into_result().unwrap_err().code(), Some(ErrorCode::CLUSTER_AUTHORIZATION_FAILED));
}

#[test]
fn a_new_login_on_a_connection_must_be_the_same_users_by_the_same_mechanism() {
    let cluster = with_users().start().unwrap();
    let log_in = |client: &mut RawClient, mechanism, token: &'static str| {
        client.call(&SaslHandshakeRequest::default().with_mechanism(text(mechanism)), 1);
        client
            .try_call(&SaslAuthenticateRequest::default().with_auth_bytes(token.into()), 2)
            .is_ok_and(|it| it.error_code == 0)
    };
    for (mechanism, token, is_taken) in [
        ("PLAIN", "\0bob\0hunter2", true),
        ("PLAIN", "\0al=ice,\0s3cret", false),
        ("SCRAM-SHA-256", "n,,n=bob,r=a", false),
    ] {
        let mut client = at(&cluster, 1);
        assert!(log_in(&mut client, "PLAIN", "\0bob\0hunter2"));
        assert_eq!(log_in(&mut client, mechanism, token), is_taken, "{token:?}");
    }
}

#[test]
fn a_topic_that_may_not_be_described_is_not_matched_by_a_pattern_nor_shown_in_a_group() {
    let hide = |name| Acl::deny("User:bob", Operation::Describe, ResourceType::Topic, name);
    let all = Acl::allow("User:*", Operation::All, ResourceType::Topic, "*");
    let builder = with_users().topic("t.secret", 1, 1).acl(all).acl(hide("t.secret"));
    let cluster = builder.set("group.consumer.heartbeat.interval.ms", "50").start().unwrap();
    let alice = || login(&cluster, SaslMechanism::Plain, "al=ice,", "s3cret");
    let config = bob(&cluster).group_id("g").set("group.protocol", "consumer").unwrap();
    let mut consumer = kmeta::Consumer::connect(config).unwrap();
    consumer.subscribe_pattern("t.*").unwrap();
    eventually("it has a partition", || {
        consumer.poll(Duration::from_millis(5)).unwrap();
        consumer.assignment().count() > 0
    });
    let describe =
        |config| Admin::connect(config).unwrap().describe_groups(["g"], PATIENCE).unwrap().into_result();
    assert_eq!(describe(alice()).unwrap()["g"].members()[0].assignment(), [("t", 0).into()]);
    cluster.create_acl(Acl::deny("User:al=ice,", Operation::Describe, ResourceType::Topic, "t")).unwrap();
    assert_eq!(describe(alice()).unwrap_err().code(), Some(ErrorCode::TOPIC_AUTHORIZATION_FAILED));
}

#[test]
fn who_may_do_what_cannot_be_changed_as_a_setting_while_a_broker_runs() {
    let cluster = with_users().start().unwrap();
    let change = (ConfigResource::broker(1), ConfigChanges::new().set("super.users", "User:bob"));
    let outcomes = Admin::connect(bob(&cluster)).unwrap().alter_configs([change], PATIENCE).unwrap();
    assert!(outcomes.into_result().unwrap_err().to_string().contains("can't change while a broker runs"));
}
