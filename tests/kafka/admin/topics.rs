//! Topics, settings, leaders, replicas and the cluster.

use kmeta::NodeId;
use kmeta::admin::{ConfigChanges, ConfigResource, ConfigSource, Election, NewTopic};

use super::*;

fn ids(ids: impl IntoIterator<Item = NodeId>) -> String {
    Vec::from_iter(ids.into_iter().map(|id| id.to_string())).join(",")
}

#[test]
#[ignore = "needs Kafka: scripts/kafka/cluster start"]
fn topics_are_created_described_grown_and_deleted() {
    on_both(|target| {
        let admin = &target.admin;
        let stem = fresh_name("admin");
        let [assigned, counted, plain] = ["a", "b", "c"].map(|suffix| format!("{stem}-{suffix}"));
        let topics = [
            NewTopic::new(&assigned).assignment([[3, 1], [2, 3]]),
            NewTopic::new(&counted).partitions(4).replicas(3).config("retention.ms", "1234567"),
            NewTopic::new(&plain),
        ];
        assert_eq!(codes(admin.validate_topics(topics.clone(), PATIENCE)), [NONE; 3]);
        assert!(!admin.topic_exists(&plain, PATIENCE).unwrap());
        assert_eq!(codes(admin.create_topics(topics[..2].to_vec(), PATIENCE)), [NONE; 2]);
        assert_eq!(values(admin.create_topics_if_missing(topics.clone(), PATIENCE)), [false, false, true]);
        let refused = [
            NewTopic::new("!"),
            NewTopic::new(&assigned),
            NewTopic::new(format!("{stem}-d")).replicas(4),
            NewTopic::new(format!("{stem}-e")).config("retention.ms", "soon"),
            NewTopic::new(format!("{stem}-f")).assignment([[9]]),
        ];
        assert_eq!(
            Vec::from_iter(codes(admin.create_topics(refused, PATIENCE)).into_iter().map(ErrorCode::get)),
            [17, 36, 38, 40, 39]
        );

        let grown = admin.grow_topics([(&assigned, 1), (&counted, 6), (&format!("{stem}-z"), 2)], PATIENCE);
        assert_eq!(codes(grown), [ErrorCode::INVALID_PARTITIONS, NONE, UNKNOWN]);
        let described = values(admin.describe_topics([&assigned, &counted, &plain], PATIENCE));
        assert_eq!(Vec::from_iter(described.iter().map(|topic| topic.partition_count())), [2, 6, 1]);
        assert_eq!(Vec::from_iter(described[0].partitions().map(|it| ids(it.replicas()))), ["3,1", "2,3"]);
        for topic in &described {
            let shown = target
                .tool("TopicCommand", &format!("BROKERS --describe --topic {}", topic.name()))
                .join("\n");
            assert!(shown.contains(&format!(
                "TopicId: {} PartitionCount: {} ",
                topic.id().unwrap(),
                topic.partition_count()
            )));
            for it in topic.partitions() {
                let leader = it.leader_id().unwrap();
                let line = format!(
                    "Partition: {} Leader: {leader} Replicas: {} Isr: {}",
                    it.id(),
                    ids(it.replicas()),
                    ids(it.isr())
                );
                assert!(shown.contains(&line), "{line} is not in {shown}");
            }
            assert_eq!(shown.contains("retention.ms=1234567"), topic.name() == counted);
        }

        assert_eq!(
            codes(admin.delete_topics([&assigned, &plain, &format!("{stem}-z")], PATIENCE)),
            [NONE, NONE, UNKNOWN]
        );
        assert_eq!(codes(admin.describe_topics([&assigned, &counted], PATIENCE)), [UNKNOWN, NONE]);
        let ours =
            |names: Vec<String>| Vec::from_iter(names.into_iter().filter(|name| name.starts_with(&stem)));
        assert_eq!(ours(admin.list_topics(PATIENCE).unwrap()), [&*counted]);
        assert_eq!(ours(target.tool("TopicCommand", "BROKERS --list")), [&*counted]);
    });
}

#[test]
#[ignore = "needs Kafka: scripts/kafka/cluster start"]
fn settings_of_topics_and_brokers_are_read_and_changed() {
    on_both(|target| {
        let admin = &target.admin;
        let (name, _) = target.filled_topic("settings");
        let topic = ConfigResource::topic(&name);
        let alter = |resource: &ConfigResource, changes| {
            codes(admin.alter_configs([(resource.clone(), changes)], PATIENCE))[0]
        };
        let read = |resource: &ConfigResource, key: &str| {
            let configs = values(admin.describe_configs([resource.clone()], PATIENCE)).remove(0);
            configs.get(key).map(|entry| (entry.value().unwrap().to_owned(), entry.source()))
        };
        let of_topic = format!("BROKERS --describe --entity-type topics --entity-name {name}");

        assert_eq!(
            alter(
                &topic,
                ConfigChanges::new().set("retention.ms", "7654321").append("cleanup.policy", "compact")
            ),
            NONE
        );
        target.await_line("ConfigCommand", &of_topic, "retention.ms=7654321 ");
        target.await_line("ConfigCommand", &of_topic, "cleanup.policy=delete,compact ");
        assert_eq!(
            alter(&topic, ConfigChanges::new().reset("retention.ms").subtract("cleanup.policy", "delete")),
            NONE
        );
        becomes(|| read(&topic, "retention.ms"), Some(("604800000".into(), ConfigSource::Default)));
        becomes(|| read(&topic, "cleanup.policy"), Some(("compact".into(), ConfigSource::Topic)));
        assert_eq!(alter(&topic, ConfigChanges::new().set("no.such.key", "1")), ErrorCode::INVALID_CONFIG);
        let missing = ConfigResource::topic(fresh_name("missing"));
        assert_eq!(alter(&missing, ConfigChanges::new().set("retention.ms", "1")), UNKNOWN);
        assert_eq!(codes(admin.describe_configs([missing, topic], PATIENCE)), [UNKNOWN, NONE]);

        let key = "log.index.interval.bytes";
        for (resource, entity, source) in [
            (ConfigResource::broker(2), "--entity-name 2", ConfigSource::Broker),
            (ConfigResource::AllBrokers, "--entity-default", ConfigSource::AllBrokers),
        ] {
            assert_eq!(alter(&resource, ConfigChanges::new().set(key, "4097")), NONE);
            target.await_line(
                "ConfigCommand",
                &format!("BROKERS --describe --entity-type brokers {entity}"),
                &format!("{key}=4097 "),
            );
            becomes(|| read(&resource, key), Some(("4097".into(), source)));
            assert_eq!(alter(&resource, ConfigChanges::new().reset(key)), NONE);
            becomes(|| read(&ConfigResource::broker(2), key), Some(("4096".into(), ConfigSource::Default)));
        }
        let broker = ConfigResource::broker(3);
        assert_eq!(read(&broker, "node.id"), Some(("3".into(), ConfigSource::Static)));
        assert_eq!(
            alter(&broker, ConfigChanges::new().set("num.partitions", "2")),
            ErrorCode::INVALID_REQUEST
        );
    });
}

#[test]
#[ignore = "needs Kafka: scripts/kafka/cluster start"]
fn replicas_are_moved_and_leaders_elected() {
    on_both(|target| {
        let admin = &target.admin;
        let name = &*fresh_name("moving");
        assert_eq!(
            codes(admin.create_topics([NewTopic::new(name).assignment([[1, 2], [1, 2]])], PATIENCE)),
            [NONE]
        );
        let shows =
            |line| target.await_line("TopicCommand", &format!("BROKERS --describe --topic {name}"), line);

        let moves = [(0, vec![3, 1]), (1, vec![9]), (2, vec![1])]
            .map(|(partition, brokers)| ((name, partition), brokers));
        assert_eq!(
            codes(admin.reassign_partitions(moves, PATIENCE)),
            [NONE, ErrorCode::INVALID_REPLICA_ASSIGNMENT, UNKNOWN]
        );
        shows("Partition: 0 Leader: 1 Replicas: 3,1 Isr: 1,3");
        assert_eq!(admin.list_reassignments(PATIENCE).unwrap(), [].into());
        assert_eq!(
            codes(admin.cancel_reassignments([(name, 0)], PATIENCE)),
            [ErrorCode::NO_REASSIGNMENT_IN_PROGRESS]
        );

        assert_eq!(
            values(admin.elect_leaders(Election::Preferred, [(name, 0), (name, 1)], PATIENCE)),
            [true, false]
        );
        shows("Partition: 0 Leader: 3 Replicas: 3,1");
        assert_eq!(
            codes(admin.elect_leaders(Election::Unclean, [(name, 0), (name, 2)], PATIENCE)),
            [NONE, UNKNOWN]
        );
    });
}

/// The embedded cluster has nothing to copy, and so nothing to list.
#[test]
#[ignore = "needs Kafka: scripts/kafka/cluster start"]
fn a_reassignment_that_is_under_way_is_listed_and_cancelled() {
    let kafka = Kafka::take();
    let admin = Admin::connect(Config::new(&kafka.bootstrap)).unwrap();
    let target = Target { admin: admin.clone(), bootstrap: kafka.bootstrap.clone(), is_kafka: true };
    let name = &*fresh_name("throttled");
    let topic = NewTopic::new(name).assignment([[1]]).config("follower.replication.throttled.replicas", "*");
    assert_eq!(codes(admin.create_topics([topic], PATIENCE)), [NONE]);
    let throttle = |changes| {
        assert_eq!(codes(admin.alter_configs([(ConfigResource::broker(2), changes)], PATIENCE)), [NONE])
    };
    throttle(ConfigChanges::new().set("follower.replication.throttled.rate", "1"));
    let producer = Producer::connect(target.config()).unwrap();
    (0..8).for_each(|_| drop(producer.send(Record::new(name).value(&vec![0; 900_000])).unwrap()));
    producer.close(PATIENCE).unwrap();

    assert_eq!(codes(admin.reassign_partitions([((name, 0), [2])], PATIENCE)), [NONE]);
    let moving = admin.list_reassignments(PATIENCE).unwrap().remove(&(name, 0).into()).unwrap();
    let [replicas, adding, removing] =
        [moving.replicas(), moving.adding(), moving.removing()].map(|it| ids(it.to_vec()));
    assert_eq!([&*adding, &*removing], ["2", "1"]);
    let line = format!("{name}-0: replicas: {replicas}. adding: 2. removing: 1.");
    target.await_line("reassign.ReassignPartitionsCommand", "BROKERS --list", &line);

    assert_eq!(codes(admin.cancel_reassignments([(name, 0)], PATIENCE)), [NONE]);
    target.await_line(
        "reassign.ReassignPartitionsCommand",
        "BROKERS --list",
        "No partition reassignments found",
    );
    throttle(ConfigChanges::new().reset("follower.replication.throttled.rate"));
    assert_eq!(codes(admin.delete_topics([name], PATIENCE)), [NONE]);
}

#[test]
#[ignore = "needs Kafka: scripts/kafka/cluster start"]
fn the_cluster_and_its_features_are_described() {
    on_both(|target| {
        let cluster = target.admin.describe_cluster(PATIENCE).unwrap();
        assert_eq!(
            target.tool("ClusterTool", "cluster-id BROKERS"),
            [format!("Cluster ID: {}", cluster.id().unwrap())]
        );
        assert_eq!(
            Vec::from_iter(cluster.brokers().iter().map(|it| it.address())).join(","),
            target.bootstrap
        );
        assert!(cluster.controller_id().is_some_and(|id| (1..=3).contains(&id.get())));

        let shown = target.tool("FeatureCommand", "BROKERS describe");
        assert_eq!(cluster.features().len(), shown.len());
        assert_eq!(cluster.features().contains_key("metadata.version"), target.is_kafka);
        // The tool spells the levels of that one as releases.
        for (name, feature) in cluster.features().iter().filter(|(name, _)| *name != "metadata.version") {
            let (min, max) = feature.supported().into_inner();
            let level = feature.level();
            let line = format!(
                "Feature: {name} SupportedMinVersion: {min} SupportedMaxVersion: {max} FinalizedVersionLevel: {level} "
            );
            assert!(shown.iter().any(|it| it.starts_with(&line)), "{line} is not in {shown:#?}");
        }
        assert_eq!(cluster.features()["transaction.version"].supported(), 0..=2);
    });
}
