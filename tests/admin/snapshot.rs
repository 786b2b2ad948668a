//! What the client's own snapshot shows once a call returns.

use futures_lite::future::block_on;
use kmeta::{LookupError, Producer, Record};

use crate::rig::*;

fn partitions(rig: &Rig, name: &str) -> Option<usize> {
    rig.client.metadata().snapshot().topic(name).map(|topic| topic.partition_count())
}

#[test]
fn a_send_after_a_creation_meets_no_unknown_topic() {
    let rig = Rig::new();
    let config = Config::new(rig.bootstrap_servers())
        .metadata_fail_on_unknown_topic(true)
        .allow_auto_create_topics(false);
    let client = Client::connect(config.clone().retry_backoff(ms(1))).unwrap();
    let admin = Admin::from_client(&client);
    let producer = Producer::from_client(&client, config.retry_backoff(ms(1))).unwrap();
    for number in 0..20 {
        let name = format!("new-{number}");
        // The snapshot then holds the verdict that the topic is missing.
        assert!(client.metadata().await_topic(&name, PATIENCE).is_err());
        block_on(admin.create_topics_async([NewTopic::new(&name).partitions(3)], PATIENCE))
            .unwrap()
            .into_result()
            .unwrap();
        assert_eq!(client.metadata().snapshot().topic(&name).unwrap().available_partitions(), [0, 1, 2]);
        producer.send(Record::new(&name).value("v")).unwrap().wait().unwrap();
    }
}

#[test]
fn growth_deletion_and_recreation_show_at_once_and_handles_live_on() {
    let rig = Rig::new();
    let handle = rig.client.metadata().await_topic("t", PATIENCE).unwrap();
    rig.admin.grow_topics([("t", 5)], PATIENCE).unwrap().into_result().unwrap();
    assert_eq!(partitions(&rig, "t"), Some(5));

    rig.admin.delete_topics(["t"], PATIENCE).unwrap().into_result().unwrap();
    let missing = ErrorCode::UNKNOWN_TOPIC_OR_PARTITION;
    assert_eq!(handle.route(b"k").unwrap_err(), LookupError::Unavailable(missing));
    assert_eq!(rig.client.metadata().await_topic("t", ms(20)).unwrap_err().code(), Some(missing));

    rig.admin.create_topics([NewTopic::new("t").partitions(1)], PATIENCE).unwrap().into_result().unwrap();
    assert_eq!(handle.route(b"k").unwrap().partition(), 0);
}

#[test]
fn brokers_that_lag_delay_a_creation_but_do_not_fail_it() {
    // Whichever of them the client has its metadata from.
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                let rig = Rig::new();
                for laggard in (1..=3).filter(|id| rig.controller_id() != Some((*id).into())) {
                    rig.hold_metadata(laggard).unwrap();
                }
                rig.admin
                    .create_topics([NewTopic::new("new").partitions(2)], PATIENCE)
                    .unwrap()
                    .into_result()
                    .unwrap();
                assert_eq!(partitions(&rig, "new"), Some(2));
            });
        }
    });
}

#[test]
fn a_change_that_never_shows_says_that_it_was_made() {
    let rig = Rig::new();
    rig.admin.describe_cluster(PATIENCE).unwrap();
    rig.inject(Fault::fail_request(Api::Metadata, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION));
    let error = rig.admin.create_topics([NewTopic::new("new")], ms(1500)).unwrap().into_result().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::TimedOut);
    assert!(error.to_string().starts_with("topic \"new\" was changed, but"), "{error}");

    let hasty = rig.admin.clone().awaiting_snapshot(false);
    hasty.create_topics([NewTopic::new("other")], PATIENCE).unwrap().into_result().unwrap();
    assert_eq!(partitions(&rig, "other"), None);
}

#[test]
fn whether_a_topic_exists_is_asked_of_a_broker_once_and_creates_nothing() {
    let rig = Rig::new();
    rig.client.metadata().await_topic("t", PATIENCE).unwrap();
    assert!(rig.admin.topic_exists("t", PATIENCE).unwrap());
    rig.delete_topic("t").unwrap();
    assert!(!rig.admin.topic_exists("t", PATIENCE).unwrap());
    rig.take_requests();
    assert!(!rig.admin.topic_exists("never", PATIENCE).unwrap());
    assert_eq!(rig.take_requests().iter().filter(|it| it.topics().contains(&"never".into())).count(), 1);
    assert_eq!(rig.admin.list_topics(PATIENCE).unwrap(), [""; 0]);
}

#[test]
fn an_admin_keeps_its_client_open_and_fails_once_that_is_closed() {
    let rig = Rig::new();
    let admin = Admin::connect(Config::new(rig.bootstrap_servers())).unwrap();
    assert_eq!(admin.clone().list_topics(PATIENCE).unwrap(), ["t"]);
    admin.metadata().close();
    assert_eq!(admin.list_topics(PATIENCE).unwrap_err().kind(), ErrorKind::Closed);
}
