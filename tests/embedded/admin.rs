//! Topics, settings and elections, over the wire.

use kafka_protocol::messages::create_partitions_request::CreatePartitionsAssignment;
use kafka_protocol::messages::create_topics_request::{
    CreatableReplicaAssignment, CreatableTopic, CreatableTopicConfig,
};
use kafka_protocol::messages::delete_topics_request::DeleteTopicState;
use uuid::Uuid;

use crate::requests::*;

fn ids(brokers: &[i32]) -> Vec<BrokerId> {
    brokers.iter().copied().map(BrokerId).collect()
}

fn assigned(partitions: &[(i32, &[i32])]) -> CreatableTopic {
    let assignments = partitions.iter().map(|(number, brokers)| {
        CreatableReplicaAssignment::default().with_partition_index(*number).with_broker_ids(ids(brokers))
    });
    new_topic("new", -1, -1).with_assignments(assignments.collect())
}

fn configured(key: &str, value: Option<&str>) -> CreatableTopic {
    let config = CreatableTopicConfig::default().with_name(text(key)).with_value(value.map(text));
    new_topic("new", 1, 1).with_configs(vec![config])
}

#[test]
fn a_bad_topic_is_refused_with_kafkas_code_and_a_reason() {
    let cluster = three();
    cluster.create_topic("a.b", 1, 1).unwrap();
    let mut client = at(&cluster, 2);
    let cases = [
        (new_topic("t", 1, 1), 36),
        (new_topic("", 1, 1), 17),
        (new_topic("..", 1, 1), 17),
        (new_topic("a/b", 1, 1), 17),
        (new_topic(&"x".repeat(250), 1, 1), 17),
        (new_topic("a_b", 1, 1), 17),
        (new_topic("new", 0, 1), 37),
        (new_topic("new", i32::MAX, 1), 37),
        (new_topic("new", 1, 0), 38),
        (new_topic("new", 1, 4), 38),
        (assigned(&[(1, &[1])]), 39),
        (assigned(&[(0, &[])]), 39),
        (assigned(&[(0, &[1, 1])]), 39),
        (assigned(&[(0, &[9])]), 39),
        (assigned(&[(0, &[1]), (1, &[1, 2])]), 39),
        (assigned(&[(0, &[1])]).with_num_partitions(1), 42),
        (configured("no.such.key", Some("1")), 40),
        (configured(&"k".repeat(32_767), Some("1")), 40),
        (configured("retention.ms", Some("soon")), 40),
        (configured("retention.ms", None), 40),
    ];
    for (index, (topic, code)) in cases.into_iter().enumerate() {
        let refused = client.call(&create([topic]), 4).topics.remove(0);
        assert_eq!((refused.error_code, refused.error_message.is_some()), (code, true), "case {index}");
    }
    assert!(!has_topic(&cluster, "new"));
}

#[test]
fn a_request_with_repeats_or_too_much_creates_none_of_that() {
    let cluster = three();
    let codes = |request: CreateTopicsRequest| {
        at(&cluster, 1).call(&request, 7).topics.iter().map(|it| it.error_code).collect::<Vec<_>>()
    };
    let many = |count, partitions| create((0..count).map(|n| new_topic(&format!("n{n}"), partitions, 1)));
    assert_eq!(codes(create(["twice", "once", "twice"].map(|name| new_topic(name, 1, 1)))), [42, 0]);
    assert_eq!(codes(many(10_001, 1)), [44; 10_001]);
    assert_eq!(codes(many(7, 30_000)), [44; 7]);
    assert_eq!(["twice", "once", "n0"].map(|name| has_topic(&cluster, name)), [false, true, false]);
}

#[test]
fn validating_changes_nothing() {
    let cluster = three();
    let mut client = at(&cluster, 1);
    let created = client.call(&create([new_topic("new", 4, 2)]).with_validate_only(true), 7).topics.remove(0);
    assert_eq!((created.error_code, created.num_partitions, created.topic_id), (0, 4, Uuid::nil()));
    assert_eq!(client.call(&expand("t", 5).with_validate_only(true), 3).results[0].error_code, 0);
    let request = alter_config(TOPIC, "t", 0, "retention.bytes", "5").with_validate_only(true);
    assert_eq!(client.call(&request, 1).responses[0].error_code, 0);
    assert_eq!((has_topic(&cluster, "new"), replicas(&cluster, "t").len()), (false, 1));
    assert_eq!(client.config(TOPIC, "t", "retention.bytes"), ("-1".into(), 5));
}

#[test]
fn given_assignments_are_kept_and_checked_when_a_topic_grows() {
    let cluster = three();
    let mut client = at(&cluster, 1);
    assert_eq!(client.call(&create([assigned(&[(1, &[2, 1]), (0, &[3, 1])])]), 7).topics[0].error_code, 0);
    let with = |count, brokers: &[i32]| {
        let mut request = expand("new", count);
        request.topics[0].assignments =
            Some(vec![CreatePartitionsAssignment::default().with_broker_ids(ids(brokers))]);
        request
    };
    let requests = [
        expand("missing", 2),
        expand("new", 2),
        expand("new", -1),
        expand("new", 30_001),
        with(4, &[1, 2]),
        with(3, &[1]),
        with(3, &[1, 9]),
        with(3, &[2, 3]),
    ];
    assert_eq!(
        requests.map(|request| client.call(&request, 3).results[0].error_code),
        [3, 37, 37, 37, 39, 39, 39, 0]
    );
    assert_eq!(replicas(&cluster, "new"), [[3, 1], [2, 1], [2, 3]]);
}

#[test]
fn replicas_span_the_racks_and_leaders_are_spread() {
    let racks = ["a", "a", "b", "b", "c", "c"];
    let cluster = EmbeddedCluster::builder().brokers(6).racks(racks).topic("t", 6, 3).start().unwrap();
    cluster.grow_topic("t", 12).unwrap();
    let mut led = [0; 6];
    for replicas in replicas(&cluster, "t") {
        let mut used: Vec<_> = replicas.iter().map(|id| racks[*id as usize - 1]).collect();
        used.sort();
        assert_eq!(used, ["a", "b", "c"]);
        led[replicas[0] as usize - 1] += 1;
    }
    assert_eq!(led, [2; 6]);
}

#[test]
fn a_topic_is_auto_created_only_if_both_sides_allow_it() {
    for (broker_allows, client_allows) in [(false, true), (true, false), (true, true)] {
        let builder =
            EmbeddedCluster::builder().set("num.partitions", "4").set("default.replication.factor", "2");
        let cluster = builder.set("auto.create.topics.enable", broker_allows.to_string()).start().unwrap();
        let (mut client, is_created) = (at(&cluster, 2), broker_allows && client_allows);
        let request = metadata("new").with_allow_auto_topic_creation(client_allows);
        assert_eq!(client.call(&request, 12).topics[0].error_code, if is_created { 5 } else { 3 });
        // A control returns only once all earlier changes have taken effect.
        cluster.create_topic("later", 1, 1).unwrap();
        let partitions = client.call(&request, 12).topics.remove(0).partitions;
        assert_eq!(
            partitions.iter().map(|it| it.replica_nodes.len()).collect::<Vec<_>>(),
            vec![2; if is_created { 4 } else { 0 }]
        );
    }
}

#[test]
fn a_deletion_is_refused_with_kafkas_code() {
    let cluster = three();
    let mut client = at(&cluster, 1);
    let names = ["missing", "a/b", "t", "t"];
    assert_eq!(
        client.call(&delete(&names), 5).responses.iter().map(|it| it.error_code).collect::<Vec<_>>(),
        [3, 3, 42]
    );
    for (name, id, code) in
        [(None, Uuid::from_u128(7), 100), (None, Uuid::nil(), 42), (Some("t"), topic_id(&cluster, "t"), 42)]
    {
        let topic = DeleteTopicState::default().with_name(name.map(topic_name)).with_topic_id(id);
        assert_eq!(client.call(&delete(&[]).with_topics(vec![topic]), 6).responses[0].error_code, code);
    }
    assert!(has_topic(&cluster, "t"));

    let cluster =
        EmbeddedCluster::builder().topic("t", 1, 1).set("delete.topic.enable", "false").start().unwrap();
    assert_eq!(at(&cluster, 1).call(&delete(&["t"]), 5).responses[0].error_code, 73);
}

#[test]
fn topics_with_a_dead_replica_are_deleted_together_and_their_names_freed_on_its_return() {
    let cluster = three();
    // More than a client would sit out at a second each.
    let names: Vec<_> = (0..70).map(|n| format!("n{n}")).collect();
    let mut client = at(&cluster, 1);
    client.call(&create(names.iter().map(|name| new_topic(name, 1, 3))), 7);
    cluster.kill_broker(3).unwrap();
    let deleted = client.call(&delete(&names.iter().map(|name| &**name).collect::<Vec<_>>()), 5).responses;
    assert_eq!(deleted.iter().map(|it| it.error_code).collect::<Vec<_>>(), [0; 70]);
    assert!(!has_topic(&cluster, "n69"));
    assert_eq!(cluster.create_topic("n0", 1, 1).unwrap_err().code(), Some(ErrorCode::TOPIC_ALREADY_EXISTS));
    cluster.restart_broker(3).unwrap();
    cluster.create_topic("n0", 1, 1).unwrap();
}

#[test]
fn a_lagging_broker_stores_a_topic_but_times_out() {
    let cluster = three();
    cluster.hold_metadata(2).unwrap();
    assert_eq!(
        at(&cluster, 2).call(&create([new_topic("new", 1, 1)]).with_timeout_ms(20), 7).topics[0].error_code,
        7
    );
    eventually("the topic exists", || has_topic(&cluster, "new"));
}

#[test]
fn the_most_specific_setting_wins() {
    let cluster =
        EmbeddedCluster::builder().topic("t", 1, 1).set("log.retention.ms", "4000").start().unwrap();
    let mut client = at(&cluster, 1);
    assert_eq!(client.config(TOPIC, "t", "retention.ms"), ("4000".into(), 4));
    for (kind, name, operation, key, value, source) in [
        (BROKER, "", 0, "log.retention.ms", "3000", 3),
        (BROKER, "1", 0, "log.retention.ms", "2000", 2),
        (TOPIC, "t", 0, "retention.ms", "1000", 1),
        (TOPIC, "t", 1, "retention.ms", "2000", 2),
    ] {
        assert_eq!(
            client.call(&alter_config(kind, name, operation, key, value), 1).responses[0].error_code,
            0
        );
        assert_eq!(client.config(TOPIC, "t", "retention.ms"), (value.into(), source));
    }
}

#[test]
fn lists_are_edited_and_bad_edits_refused() {
    let cluster = three();
    let mut client = at(&cluster, 1);
    for (operation, item, list) in [(2, "compact", "delete,compact"), (3, "delete", "compact")] {
        client.call(&alter_config(TOPIC, "t", operation, "cleanup.policy", item), 1);
        assert_eq!(client.config(TOPIC, "t", "cleanup.policy").0, list);
    }
    for (kind, name, operation, key, value, code) in [
        (TOPIC, "missing", 0, "retention.ms", "1", 3),
        (TOPIC, "a/b", 0, "retention.ms", "1", 17),
        (TOPIC, "t", 0, "min.insync.replicas", "0", 40),
        (TOPIC, "t", 0, "no.such.key", "1", 40),
        (TOPIC, "t", 2, "retention.ms", "1", 40),
        (TOPIC, "t", 9, "retention.ms", "1", 42),
        (BROKER, "one", 0, "log.retention.ms", "1", 42),
        (BROKER, "1", 0, "num.partitions", "2", 42),
        (32, "group", 0, "key", "1", 42),
    ] {
        let request = alter_config(kind, name, operation, key, value);
        assert_eq!(client.call(&request, 1).responses[0].error_code, code, "{name} {key}");
    }
    assert_eq!(client.call(&describe_config(TOPIC, "missing", "retention.ms"), 4).results[0].error_code, 3);
}

#[test]
fn an_unknown_broker_setting_is_stored_but_never_shown() {
    let cluster = three();
    let mut client = at(&cluster, 1);
    client.call(&alter_config(BROKER, "1", 0, "plugin.password", "hunter2"), 1);
    let config =
        client.call(&describe_config(BROKER, "1", "plugin.password"), 4).results.remove(0).configs.remove(0);
    assert_eq!((config.value, config.is_sensitive), (None, true));
}

#[test]
fn an_election_says_why_it_was_not_held() {
    let cluster = three();
    let controller = cluster.controller_id().unwrap().get();
    let code = |broker, request: ElectLeadersRequest| {
        at(&cluster, broker).call(&request, 2).replica_election_results[0].partition_result[0].error_code
    };
    assert_eq!(code(controller % 3 + 1, elect("t", 0)), 41);
    let requests = [
        elect("t", 0),
        elect("t", 0).with_election_type(1),
        elect("t", 1),
        elect("missing", 0),
        elect("t", 0).with_election_type(-1),
    ];
    assert_eq!(requests.map(|request| code(controller, request)), [84, 84, 3, 3, 42]);
    cluster.move_leader("t", 0, 2).unwrap();
    cluster.shrink_isr("t", 0, 1).unwrap();
    assert_eq!(code(controller, elect("t", 0)), 80);
}

#[test]
fn a_replica_that_is_out_of_sync_leads_only_after_an_unclean_election() {
    let cluster = three();
    cluster.shrink_isr("t", 0, 2).unwrap();
    [3, 1].into_iter().for_each(|broker| cluster.kill_broker(broker).unwrap());
    assert_eq!(leader(&cluster), None);
    let response = at(&cluster, 2).call(&elect("t", 0).with_topic_partitions(None).with_election_type(1), 2);
    assert_eq!((response.error_code, leader(&cluster), isr(&cluster)), (0, Some(2), vec![2]));
}
