//! The consumer on Kafka, beside Java's clients.

use std::thread;

use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::{FetchRequest, FindCoordinatorRequest};
use kmeta::admin::{Admin, NewTopic};
use kmeta::{Config, Consumer, Position};

use crate::cluster::{Kafka, LoneBroker, fresh_name};
use crate::java::Java;
use crate::members::{Numbers, PARTITIONS, Polling, Process, await_commits, settings};
use crate::requests::{Place, Topic, assigned, counted};
use crate::support::fake_broker::{PATIENCE, eventually};
use crate::support::raw_client::{RawClient, text, topic_name};
use crate::support::sim::ms;

/// In the order of their ids.
const CODECS: [&str; 5] = ["none", "gzip", "snappy", "lz4", "zstd"];

fn coordinator(kafka: &Kafka, group: &str) -> i32 {
    let found = kafka.brokers().call(1, &FindCoordinatorRequest::default().with_key(text(group)), 3);
    assert_eq!(found.error_code, 0);
    found.node_id.0
}

#[test]
#[ignore = "needs real Kafka: scripts/kafka/cluster start"]
fn kmeta_and_java_share_a_group_through_joins_a_killed_member_and_a_killed_coordinator() {
    let (kafka, [topic, group, other_group]) = (Kafka::take(), ["shared", "mixed", "other"].map(fresh_name));
    let java = Process::java(&kafka.bootstrap, &group, &topic);
    assert_eq!(kafka.brokers().create(&[counted(&topic, PARTITIONS as i32, 3)], false)[0].0, 0);
    let mut numbers = Numbers::new(&kafka.bootstrap, &topic);
    let other = Polling::start(&settings(&kafka.bootstrap, &other_group, "kmeta"), &topic);

    // The oldest member leads.
    let doomed = Process::kmeta(&kafka.bootstrap, &group, &topic);
    let first = doomed.printed.clone();
    numbers.write_until_shared("kmeta reads alone", &[&first]);
    numbers.await_read("kmeta catches up", &[&first]);
    let before_java = numbers.written;
    java.join();
    numbers.write_until_shared("kmeta gives Java a share", &[&first, &java.printed]);
    assert!(java.printed.has("follows with 3"));
    assert!(java.printed.numbers()[0] >= before_java, "Java didn't start at kmeta's commits");

    numbers.write(100);
    drop(doomed);
    numbers.write_until_shared("Java takes over", &[&java.printed]);
    numbers.await_read("no record dies with the member", &[&first, &java.printed]);

    let (before_second, second) =
        (numbers.written, Polling::start(&settings(&kafka.bootstrap, &group, "kmeta"), &topic));
    let (pair, all) = ([&java.printed, &second.printed], [&first, &java.printed, &second.printed]);
    numbers.write_until_shared("Java gives kmeta a share", &pair);
    assert!(java.printed.has("leads with 3"));
    assert!(second.printed.numbers()[0] >= before_second, "kmeta didn't start at Java's commits");

    let victim = coordinator(&kafka, &group);
    numbers.write(100);
    kafka.kill(victim);
    numbers.write_until_shared("both outlive the coordinator", &pair);
    numbers.await_read("no record dies with the coordinator", &all);

    // Only kmeta reads the last records, so the commits that the tool shows are its own.
    java.leave();
    numbers.write_until_shared("kmeta takes over", &[&second.printed]);
    numbers.await_read("the group reads every record", &all);
    assert_eq!(await_commits(&kafka.bootstrap, &group, numbers.end()), ["kmeta"; PARTITIONS]);
    second.close();

    numbers.await_read("the other group reads every record", &[&other.printed]);
    other.close();
    assert_eq!(await_commits(&kafka.bootstrap, &other_group, numbers.end()), ["-"; PARTITIONS]);
}

/// One batch, of more than one of snappy's and LZ4's blocks.
struct Transaction {
    codec: &'static str,
    records: Vec<(i64, String)>,
}

impl Transaction {
    fn begin(java: &Java, codec: &'static str, label: &str) -> Self {
        let values: Vec<_> = (0..100).map(|n| format!("{codec}-{label}-{n};").repeat(60)).collect();
        java.tell(&format!("{codec} begin {}", values.join(" ")));
        let first: i64 = java.output.next_line().parse().unwrap();
        Self { codec, records: (first..).zip(values).collect() }
    }

    fn end(&self, java: &Java, how: &str) {
        java.tell(&format!("{} {how}", self.codec));
        assert_eq!(java.output.next_line(), "ended");
    }
}

fn assert_next<'a>(consumer: &mut Consumer, expected: impl IntoIterator<Item = &'a Transaction>) {
    for (offset, value) in expected.into_iter().flat_map(|transaction| &transaction.records) {
        let record = consumer.poll(PATIENCE).unwrap().unwrap_or_else(|| panic!("{offset} never came"));
        assert_eq!((record.offset(), str::from_utf8(record.value().unwrap()).unwrap()), (*offset, &**value));
    }
}

#[test]
#[ignore = "needs real Kafka: scripts/kafka/cluster start"]
fn javas_aborted_and_open_transactions_show_only_under_read_uncommitted_in_each_codec() {
    let (kafka, topic) = (Kafka::take(), fresh_name("transactions"));
    let (brokers, java) = (kafka.brokers(), Java::start("ProduceTransactions", &[&kafka.bootstrap, &topic]));
    assert_eq!(brokers.create(&[assigned(&topic, &[&[1, 2, 3]], &[])], false)[0].0, 0);

    // Five transactions overlap. Some producers commit and then abort, and the others the reverse.
    let mut ended = Vec::new();
    for round in 0..2 {
        let begun = CODECS.map(|codec| Transaction::begin(&java, codec, &round.to_string()));
        for (id, transaction) in begun.into_iter().enumerate() {
            let stored = brokers.fetch(Place::of(&topic), transaction.records[0].0).records.unwrap();
            assert_eq!(usize::from(stored[22] & 7), id, "{}", transaction.codec);
            let commits = (id + round) % 2 == 0;
            transaction.end(&java, if commits { "commit" } else { "abort" });
            ended.push((transaction, commits));
        }
    }
    let [open, behind] = ["lz4", "zstd"].map(|codec| Transaction::begin(&java, codec, "last"));
    behind.end(&java, "commit");
    let committed = || ended.iter().filter(|(_, commits)| *commits).map(|(transaction, _)| transaction);

    let reader = |settings: &str| {
        let config = Config::new(&kafka.bootstrap).properties(settings).unwrap();
        let mut consumer = Consumer::connect(config).unwrap();
        consumer.assign([(&*topic, 0)]).unwrap();
        consumer.seek((&*topic, 0), Position::Beginning).unwrap();
        consumer
    };
    let everything = ended.iter().map(|(transaction, _)| transaction).chain([&open, &behind]);
    assert_next(&mut reader("isolation.level=read_uncommitted"), everything);

    // The second gets one batch at a time, so a transaction's records and its marker come apart.
    let mut readers = ["", "max.partition.fetch.bytes=1"]
        .map(|limit| reader(&format!("isolation.level=read_committed\n{limit}")));
    for consumer in &mut readers {
        assert_next(consumer, committed());
        eventually("the reader reaches the open transaction", || {
            assert!(consumer.poll(ms(200)).unwrap().is_none());
            consumer.position((&*topic, 0)) == Some(open.records[0].0)
        });
    }
    open.end(&java, "abort");
    for consumer in &mut readers {
        assert_next(consumer, [&behind]);
        // From the middle of an aborted transaction.
        consumer.seek((&*topic, 0), Position::Offset(ended[1].0.records[50].0)).unwrap();
        assert_next(consumer, committed().skip(1).chain([&behind]));
    }
    assert_eq!(brokers.delete(Topic::Name(&topic), None), 0);
}

#[test]
#[ignore = "needs real Kafka: scripts/kafka/cluster start"]
fn a_client_with_a_rack_reads_from_the_follower_there_and_from_the_leader_once_that_is_dead() {
    let (kafka, topic) = (Kafka::take(), fresh_name("racks"));
    assert_eq!(
        kafka.brokers().create(&[assigned(&topic, &[&[1, 2, 3][..]; PARTITIONS], &[])], false)[0].0,
        0
    );
    let mut numbers = Numbers::new(&kafka.bootstrap, &topic);
    let config =
        Config::new(&kafka.bootstrap).client_rack("rack-3").set("auto.offset.reset", "earliest").unwrap();
    let mut consumer = Consumer::connect(config).unwrap();
    consumer.assign((0..PARTITIONS as i32).map(|partition| (&*topic, partition))).unwrap();
    // By broker.
    let mut bytes_of_next_records = || {
        let received = |consumer: &Consumer, id: i32| {
            consumer
                .broker_stats()
                .iter()
                .find(|it| it.broker().id() == id.into())
                .map_or(0, |it| it.bytes_received())
        };
        let before = [1, 3].map(|id| received(&consumer, id));
        let written = numbers.write(5000);
        let mut read = Vec::from_iter(written.clone().map(|_| {
            str::from_utf8(consumer.poll(PATIENCE).unwrap().unwrap().value().unwrap())
                .unwrap()
                .parse::<usize>()
                .unwrap()
        }));
        read.sort_unstable();
        assert!(read.into_iter().eq(written));
        [received(&consumer, 1) - before[0], received(&consumer, 3).saturating_sub(before[1])]
    };
    // A follower is named only once the leader has heard from it.
    bytes_of_next_records();
    let [leader, follower] = bytes_of_next_records();
    assert!(follower > 10 * leader, "{follower} bytes from the follower, {leader} from the leader");
    kafka.kill(3);
    let [leader, follower] = bytes_of_next_records();
    assert!(leader > 10 * follower, "{follower} bytes from the follower, {leader} from the leader");
    kafka.revive();
    assert_eq!(kafka.brokers().delete(Topic::Name(&topic), None), 0);
}

#[test]
#[ignore = "needs real Kafka: scripts/kafka/cluster start"]
fn kafka_keeps_a_fetch_session_through_seeks_pauses_and_a_smaller_assignment() {
    let (kafka, topic) = (Kafka::take(), fresh_name("sessions"));
    assert_eq!(kafka.brokers().create(&[assigned(&topic, &[&[1][..]; 60], &[])], false)[0].0, 0);
    let mut numbers = Numbers::new(&kafka.bootstrap, &topic);
    let mut consumer = Consumer::connect(Config::new(&kafka.bootstrap).fetch_max_wait(ms(100))).unwrap();
    let key = |partition| (&*topic, partition);
    consumer.assign((0..60).map(key)).unwrap();
    eventually("all are fetched", || (0..60).all(|partition| consumer.lag(key(partition)) == Some(0)));
    let read = |consumer: &mut Consumer| {
        let records = std::iter::from_fn(|| consumer.poll(ms(1000)).unwrap());
        let mut read = Vec::from_iter(records.map(|record| (record.partition(), record.offset())));
        read.sort_unstable();
        read
    };
    let traffic = |consumer: &Consumer| {
        consumer.broker_stats().iter().map(|it| it.bytes_sent() + it.bytes_received()).sum::<u64>()
    };
    consumer.assign((2..60).map(key)).unwrap();
    consumer.pause(key(2)).unwrap();
    numbers.write(1);
    numbers.flush();
    assert_eq!(read(&mut consumer), [(3, 0), (4, 0), (5, 0)]);
    consumer.resume(key(2)).unwrap();
    consumer.seek(key(4), Position::Beginning).unwrap();
    assert_eq!(read(&mut consumer), [(2, 0), (4, 0)]);
    // Ten idle fetches take less than one that names all partitions.
    let before = traffic(&consumer);
    assert_eq!(read(&mut consumer), []);
    assert!(traffic(&consumer) - before < 60 * 33, "{} bytes", traffic(&consumer) - before);
    let watermarks = consumer.handle().watermarks([key(0), key(6)], PATIENCE).unwrap();
    assert_eq!(Vec::from_iter(watermarks.into_values()), [0..1, 0..0]);
    assert_eq!(kafka.brokers().delete(Topic::Name(&topic), None), 0);
}

/// Kafka has eight shards of sessions, which it gives in turn. A session that is left behind keeps its slot for two minutes.
#[test]
#[ignore = "needs Java"]
fn consumers_that_have_closed_leave_kafkas_fetch_sessions_free() {
    let kafka = LoneBroker::start(30, "max.incremental.fetch.session.cache.slots=8");
    let config = || Config::new(&kafka.bootstrap).fetch_max_wait(ms(100));
    let admin = Admin::connect(config()).unwrap();
    admin
        .create_topics([NewTopic::new("t").partitions(8).replicas(1)], PATIENCE)
        .unwrap()
        .into_result()
        .unwrap();
    let partition = FetchPartition::default().with_partition_max_bytes(1000);
    let topic = FetchTopic::default().with_topic(topic_name("t")).with_partitions(vec![partition]);
    let opening = FetchRequest::default().with_session_epoch(0).with_topics(vec![topic]);
    let free_slots = || {
        let mut client = RawClient::connect(&kafka.bootstrap);
        let ids = [(); 8].map(|()| client.call(&opening, 12).session_id);
        for id in ids {
            client.call(&FetchRequest::default().with_session_id(id).with_session_epoch(-1), 12);
        }
        ids.into_iter().filter(|id| *id != 0).count()
    };

    let mut consumer = Consumer::connect(config()).unwrap();
    consumer.assign((0..8).map(|partition| ("t", partition))).unwrap();
    eventually("the consumer has a session", || {
        thread::sleep(ms(500));
        free_slots() == 7
    });
    consumer.close(PATIENCE).unwrap();
    eventually("it is free again", || free_slots() == 8);
}
