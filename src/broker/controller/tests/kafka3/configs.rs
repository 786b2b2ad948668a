//! Dynamic settings, written by either side.

use std::collections::BTreeMap;
use std::sync::{Arc, mpsc};
use std::time::Instant;

use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
use kafka_protocol::messages::{DescribeConfigsRequest, IncrementalAlterConfigsRequest};

use super::super::rig::Logs;
use super::cluster::{BROKERS, Kafka, PATIENCE, PLAINTEXT, text, until_equal};
use crate::broker_side::cache::MetadataCache;
use crate::broker_side::controller::admin::Edit;
use crate::broker_side::controller::configs::{Configs, Entity, Source};
use crate::broker_side::controller::layout::{self, Registration};
use crate::broker_side::controller::store::{Notice, Store};
use crate::broker_side::controller::{Controller, Event, Shared, catalog};
use crate::time::unix_ms;
use crate::{Config, ErrorCode, Producer, Record};

/// One setting, as topics and as brokers name it.
const TOPIC_KEY: &str = "max.message.bytes";
const BROKER_KEY: &str = "message.max.bytes";
const DEFAULT: &str = "1048588";
const SET: i8 = 0;
const DELETE: i8 = 1;

/// A node that follows settings, but neither registers nor stands for controller.
struct Bystander {
    node: Controller,
    notices: mpsc::Receiver<Notice>,
}

impl Bystander {
    fn new(kafka: &Kafka) -> Self {
        let ((sender, notices), now) = (mpsc::channel(), Instant::now());
        let (store, configs) = (Box::new(kafka.store.clone()), Configs::new(BTreeMap::new()));
        let mut node = Controller::new(
            99,
            Registration::new(PLAINTEXT, "unregistered", 1, None),
            Arc::new(MetadataCache::new("")),
            Arc::new(Shared { store, configs, replicas: Arc::new(Logs::default()) }),
            Arc::new(move |notice| drop(sender.send(notice))),
            fastrand::Rng::new(),
            (now, unix_ms()),
        );
        node.session = Some(kafka.store.connect(node.watcher.clone()).unwrap());
        node.recover_at = None;
        node.on_config_changes(now).unwrap();
        Self { node, notices }
    }

    fn take_notice(&mut self) {
        let notice = self.notices.recv_timeout(PATIENCE).unwrap();
        // Another kind could make it stand.
        assert_eq!(notice, Notice::Children(layout::CONFIG_CHANGES.into()));
        self.node.handle(Event::Store(notice), Instant::now());
        assert!(self.node.is_in_step());
    }

    fn in_force(&self, topic: &str, broker: i32) -> (String, i8) {
        let settings = self.node.shared.configs.of_topic(topic, broker);
        let (source, _, value) = settings.values(catalog::of_topic(TOPIC_KEY).unwrap()).next().unwrap();
        (value.into(), source as i8)
    }
}

/// The type and name of its resource in Kafka's requests, and its key.
fn resource(entity: &Entity) -> (i8, String, &'static str) {
    match entity {
        Entity::Topic(name) => (2, name.clone(), TOPIC_KEY),
        Entity::Broker(id) => (4, id.to_string(), BROKER_KEY),
        Entity::AllBrokers => (4, String::new(), BROKER_KEY),
    }
}

fn describe(kafka: &Kafka, broker: i32, entity: &Entity) -> (String, i8) {
    let (kind, name, key) = resource(entity);
    let resource = DescribeConfigsResource::default()
        .with_resource_type(kind)
        .with_resource_name(text(&name))
        .with_configuration_keys(Some(vec![text(key)]));
    let request = DescribeConfigsRequest::default().with_resources(vec![resource]);
    let result = kafka.call(broker, &request, 4).results.remove(0);
    assert_eq!(result.error_code, 0, "{result:?}");
    (result.configs[0].value.as_ref().unwrap().to_string(), result.configs[0].config_source)
}

struct Step {
    entity: Entity,
    value: Option<&'static str>,
    /// What is then in force for the topic on each broker.
    in_force: [(String, i8); 2],
}

/// Each layer is put on and taken off again.
fn steps(topic: &str) -> [Step; 6] {
    let step = |entity, value, in_force: [(&str, Source); 2]| Step {
        entity,
        value,
        in_force: in_force.map(|(value, source)| (value.into(), source as i8)),
    };
    let (all, one) = (("2000000", Source::AllBrokers), ("3000000", Source::Broker));
    [
        step(Entity::AllBrokers, Some(all.0), [all, all]),
        step(Entity::Broker(1), Some(one.0), [one, all]),
        step(Entity::Topic(topic.into()), Some("1000"), [("1000", Source::Topic); 2]),
        step(Entity::Topic(topic.into()), None, [one, all]),
        step(Entity::Broker(1), None, [all, all]),
        step(Entity::AllBrokers, None, [(DEFAULT, Source::Default); 2]),
    ]
}

#[test]
#[ignore = "needs Kafka 3.9: scripts/kafka/older"]
fn settings_that_we_write_reach_the_brokers() {
    let kafka = Kafka::take();
    let (topic, ours) = (kafka.create("ours", &[&[1], &[2]]), Bystander::new(&kafka));
    let producer = Producer::connect(Config::new(&kafka.bootstrap)).unwrap();
    for Step { entity, value, in_force } in steps(&topic) {
        let edit = value.map_or(Edit::Delete, |value| Edit::Set(value.into()));
        ours.node.alter_config(&entity, &[(resource(&entity).2.into(), edit)], false).unwrap();
        for (broker, wanted) in BROKERS.into_iter().zip(in_force) {
            let what = format!("{value:?} for {entity:?} to reach broker {broker}");
            let is_topics = wanted.1 == Source::Topic as i8;
            let described = if is_topics { Entity::Topic(topic.clone()) } else { Entity::Broker(broker) };
            until_equal(&what, || (describe(&kafka, broker, &described), wanted.clone()));
            // Kafka describes a topic straight from ZooKeeper. Only its log shows that it was notified.
            until_equal(&what, || {
                let record = Record::new(&topic).partition(broker - 1).value(&[0; 2000]);
                let refusal = producer.send(record).unwrap().wait().err().map(|error| error.code());
                (refusal, is_topics.then_some(Some(ErrorCode::MESSAGE_TOO_LARGE)))
            });
        }
    }
}

#[test]
#[ignore = "needs Kafka 3.9: scripts/kafka/older"]
fn settings_that_kafka_writes_reach_us_through_its_notifications() {
    let kafka = Kafka::take();
    let (topic, mut ours) = (kafka.create("theirs", &[&[1, 2]]), Bystander::new(&kafka));
    for Step { entity, value, in_force } in steps(&topic) {
        let (kind, name, key) = resource(&entity);
        let edit = AlterableConfig::default()
            .with_config_operation(if value.is_some() { SET } else { DELETE })
            .with_name(text(key))
            .with_value(value.map(text));
        let resource = AlterConfigsResource::default()
            .with_resource_type(kind)
            .with_resource_name(text(&name))
            .with_configs(vec![edit]);
        let request = IncrementalAlterConfigsRequest::default().with_resources(vec![resource]);
        let result = kafka.call(1, &request, 1).responses.remove(0);
        assert_eq!(result.error_code, 0, "{result:?}");

        assert_ne!(BROKERS.map(|id| ours.in_force(&topic, id)), in_force, "{entity:?}");
        ours.take_notice();
        assert_eq!(BROKERS.map(|id| ours.in_force(&topic, id)), in_force, "{entity:?}");
    }
}
