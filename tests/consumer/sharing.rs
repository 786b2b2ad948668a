//! Producers and consumers that are made from one client.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc;

use kmeta::{Client, Cluster, Partitioner, Producer, Record, Topic};

use crate::rig::*;
use crate::support::sasl_front::SaslFront;

fn send(producer: &Producer, number: i64) -> Result<Option<i64>, Error> {
    Ok(producer.send(Record::new("t").value(&number.to_string()))?.wait()?.offset())
}

fn member(client: &Client, config: Config) -> Consumer {
    let mut consumer = Consumer::from_client(client, config).unwrap();
    consumer.subscribe(["t"]).unwrap();
    consumer
}

#[test]
fn only_the_client_fetches_metadata_and_each_keeps_its_own_settings() {
    let rig = Rig::new(1, 1);
    let client = Client::connect(rig.config().client_id("client")).unwrap();
    let producer = Producer::from_client(&client, rig.config().client_id("producer")).unwrap();
    let mut first = member(&client, rig.grouped().client_id("first"));
    let mut second = member(&client, rig.config().group_id("other").client_id("second"));
    assert_eq!(send(&producer, 0).unwrap(), Some(0));
    expect(&mut first, 0..1);
    expect(&mut second, 0..1);
    assert!(client.metadata().route("t", b"").is_ok());

    let requests = rig.take_requests();
    let senders = |api| {
        let of_kind = requests.iter().filter(|request| request.api() == api);
        Vec::from_iter(BTreeSet::from_iter(of_kind.map(|request| request.client_id())))
    };
    assert_eq!(senders(Api::Metadata), ["client"]);
    assert_eq!(senders(Api::ApiVersions), ["client", "first", "producer", "second"]);
    assert_eq!(senders(Api::Produce), ["producer"]);
    assert_eq!(senders(Api::Fetch), ["first", "second"]);
    client.metadata().close();
}

#[test]
fn closing_or_dropping_one_leaves_the_others_running_until_the_last_has_gone() {
    let rig = Rig::new(1, 1);
    let client = Client::connect(rig.config()).unwrap();
    let metadata = client.metadata().clone();
    let [closed, dropped, producer] = [(); 3].map(|()| Producer::from_client(&client, rig.config()).unwrap());
    let mut leaving = member(&client, rig.grouped());
    let mut consumer = member(&client, rig.config().group_id("other"));
    send(&closed, 0).unwrap();
    expect(&mut leaving, 0..1);

    closed.close(PATIENCE).unwrap();
    leaving.close(PATIENCE).unwrap();
    drop((dropped, client));
    assert_eq!(send(&closed, 9).unwrap_err().kind(), ErrorKind::Closed);
    assert_eq!(rig.committed(0), 1);
    metadata.refresh(PATIENCE).unwrap();
    assert_eq!(send(&producer, 1).unwrap(), Some(1));
    expect(&mut consumer, 0..2);

    // One that is closed no longer counts, although its handle is still there.
    producer.close(PATIENCE).unwrap();
    drop(consumer);
    eventually("the metadata is closed", || {
        metadata.refresh(ms(10)).is_err_and(|error| error.kind() == ErrorKind::Closed)
    });
}

#[test]
fn closing_the_metadata_ends_all_who_share_it() {
    let rig = Rig::new(1, 1);
    let client = Client::connect(rig.config()).unwrap();
    let producer = Producer::from_client(&client, rig.config()).unwrap();
    let mut consumer = member(&client, rig.grouped());
    rig.inject(Fault::delay_request(Api::Produce, HOUR));
    let delivery = producer.send(Record::new("t")).unwrap();
    rig.await_requests(Api::Produce, 1);

    client.metadata().close();
    assert_eq!(delivery.wait().unwrap_err().kind(), ErrorKind::Closed);
    assert_eq!(failure(&mut consumer).kind(), ErrorKind::Closed);
}

#[test]
fn all_follow_a_failover_and_a_partitioner_of_ones_own_is_used() {
    struct Last;
    impl Partitioner for Last {
        fn partition(&mut self, topic: &Topic, _: Option<&[u8]>, _: Option<&[u8]>, _: &Cluster) -> i32 {
            topic.partition_count() as i32 - 1
        }
    }
    let rig = Rig::new(3, 2);
    let client = Client::connect(rig.config()).unwrap();
    let producer = Producer::from_client_with_partitioner(&client, rig.config(), || Last).unwrap();
    let mut consumer = Consumer::from_client(&client, rig.config()).unwrap();
    consumer.assign([T1]).unwrap();
    send(&producer, 0).unwrap();
    expect(&mut consumer, 0..1);

    rig.kill_broker(rig.leader_id("t", 1).unwrap().unwrap()).unwrap();
    assert_eq!(send(&producer, 1).unwrap(), Some(1));
    expect(&mut consumer, 1..2);
    client.metadata().close();
}

#[test]
fn a_setting_that_only_the_client_can_honour_must_be_the_clients() {
    let rig = Rig::new(1, 1);
    let client = Client::connect(rig.config()).unwrap();
    let cases = [
        (Config::default(), "bootstrap.servers: differs from the client's"),
        (rig.config().metadata_max_age(HOUR), "metadata.max.age.ms: differs"),
        (rig.config().allow_auto_create_topics(false), "allow.auto.create.topics: differs"),
        (rig.config().client_id("x".repeat(40_000)), "client.id"),
    ];
    for (config, expected) in cases {
        let of_producer = Producer::from_client(&client, config.clone()).unwrap_err();
        let of_consumer = Consumer::from_client(&client, config).unwrap_err();
        for error in [of_producer, of_consumer] {
            assert!(error.to_string().contains(expected), "{error}");
        }
    }
    client.metadata().refresh(PATIENCE).unwrap();
}

#[test]
fn a_login_that_has_never_worked_fails_records_at_once_although_the_clients_has() {
    let rig = Rig::new(1, 1);
    rig.cap_version(Api::ApiVersions, 4);
    let (config, front) = SaslFront::before(rig.config(), 0);
    let client = Client::connect(config.clone()).unwrap();
    client.metadata().await_topic("t", PATIENCE).unwrap();
    client.metadata().refresh(PATIENCE).unwrap();

    front.to_refuse.store(usize::MAX, SeqCst);
    let producer = Producer::from_client(&client, config.delivery_timeout(HOUR)).unwrap();
    producer.send(Record::new("t")).unwrap();
    let outcome = producer.flush(PATIENCE);
    client.metadata().close();
    assert_eq!(outcome.unwrap_err().kind(), ErrorKind::Authentication);
}

#[test]
fn a_callback_cannot_wait_for_shared_metadata() {
    let rig = Rig::new(1, 1);
    let client = Client::connect(rig.config()).unwrap();
    let producer =
        Producer::from_client(&client, rig.config().linger(HOUR).delivery_timeout(2 * HOUR)).unwrap();
    let metadata = client.metadata().clone();
    let (tell, told) = mpsc::channel();
    producer.send(Record::new("t")).unwrap().on_done(move |_| tell.send(metadata.refresh(PATIENCE)).unwrap());
    producer.close(PATIENCE).unwrap();
    assert_eq!(told.recv().unwrap().unwrap_err().kind(), ErrorKind::InvalidInput);
}

#[test]
fn a_consumed_record_is_forwarded_whole_in_one_statement() {
    let rig = Rig::new(1, 1);
    rig.create_topic("copy", 1, 1).unwrap();
    let producer = Producer::connect(rig.config()).unwrap();
    let headers = [kmeta::Header::new("h", "1"), kmeta::Header::null("h")];
    let whole = Record::new("t").key("k").value("v").headers(&headers).timestamp(7);
    let none = None::<&[u8]>;
    producer
        .send_many([whole, whole.optional_key(none).optional_value(Some("")), whole.optional_value(none)])
        .wait()
        .unwrap();
    let mut consumer = rig.reader(rig.config());
    for _ in 0..3 {
        // The first waits for its topic.
        producer.send(next(&mut consumer).forward_to("copy")).unwrap().wait().unwrap();
    }
    let copies = rig.records("copy", 0).unwrap();
    let (key, value) = (Some(&b"k"[..]), Some(&b"v"[..]));
    let fields = Vec::from_iter(copies.iter().map(|copy| (copy.key(), copy.value())));
    assert_eq!(fields, [(key, value), (None, Some(&b""[..])), (key, None)]);
    assert!(copies.iter().all(|copy| copy.timestamp() == 7 && copy.headers().count() == 2));
    assert_eq!(copies, rig.records("t", 0).unwrap());
}
