//! Topics that come and go, and leaders that move.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use kmeta::admin::{Admin, NewTopic};
use kmeta::{Change, Client, Config, ErrorCode, ErrorKind, Metadata, NodeId, Producer, Record};

use crate::cluster::fresh_name;
use crate::support::fake_broker::PATIENCE;
use crate::support::sim::{ms, secs};

/// Creates a topic, writes to it and deletes it, again and again. Returns how often.
pub fn churn(config: &Config, stop: &AtomicBool) -> usize {
    let config = config.clone().allow_auto_create_topics(false);
    let client = Client::connect(config.clone()).unwrap();
    let admin = Admin::from_client(&client);
    let producer = Producer::from_client(&client, config).unwrap();
    let mut count = 0;
    while !stop.load(SeqCst) {
        let name = &fresh_name("passing");
        admin
            .create_topics_if_missing([NewTopic::new(name).partitions(2).replicas(2)], PATIENCE)
            .unwrap()
            .into_result()
            .unwrap();
        assert_eq!(producer.send(Record::new(name).value("only")).unwrap().wait().unwrap().offset(), Some(0));
        if let Err(error) = admin.delete_topics([name], PATIENCE).unwrap().into_result() {
            // The first answer was lost.
            assert_eq!(error.code(), Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION), "{error}");
        }
        count += 1;
        thread::sleep(secs(3));
    }
    count
}

/// Follows a topic's leaders by events alone. Returns them, and how often they moved.
pub fn follow_leaders(metadata: &Metadata, topic: &str, stop: &AtomicBool) -> (Vec<Option<NodeId>>, usize) {
    let _kept_from_idling_out = metadata.await_topic(topic, PATIENCE).unwrap();
    let mut subscriber = metadata.subscribe();
    let mut leaders: Vec<_> =
        subscriber.cluster().topic(topic).unwrap().partitions().map(|it| it.leader_id()).collect();
    let mut moves = 0;
    while !stop.load(SeqCst) {
        let update = match subscriber.next_update(ms(100)) {
            Err(error) if error.kind() == ErrorKind::TimedOut => continue,
            update => update.unwrap(),
        };
        for change in update.changes() {
            if let Change::LeaderChanged { partition, from, to, .. } = change
                && partition.topic().name() == topic
            {
                assert_eq!(std::mem::replace(&mut leaders[partition.id() as usize], to), from);
                moves += 1;
            }
        }
    }
    (leaders, moves)
}
