//! ACLs: administering them, and what they let each request do.

use kmeta::acl::{Acl, AclFilter, Operation, ResourceType};
use kmeta::admin::{ConfigChanges, ConfigResource, NewTopic};
use kmeta::{Consumer, OffsetReset, Position, TransactionalProducer};

use super::*;
use crate::cluster::LoneBroker;

/// A quorum with an authorizer needs the anonymous user as a super user, so these have a broker of their own.
#[test]
#[ignore = "needs Java"]
fn acls_work_as_on_kafka() {
    let kafka = LoneBroker::start(
        30,
        "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
        allow.everyone.if.no.acl.found=true
        offsets.topic.replication.factor=1
        transaction.state.log.replication.factor=1
        transaction.state.log.min.isr=1",
    );
    on_embedded_and(&kafka.bootstrap, |target| {
        acls_are_created_listed_and_deleted(target);
        an_operation_on_a_topic_allows_the_same_requests(target);
        an_operation_on_a_group_or_a_transactional_id_allows_the_same_requests(target);
    });
}

fn acls_are_created_listed_and_deleted(target: &Target) {
    let admin = &target.admin;
    let name = &*fresh_name("guarded");
    let acls = [
        Acl::allow("User:reader", Operation::Read, ResourceType::Topic, name),
        Acl::deny("User:writer", Operation::Write, ResourceType::Topic, name).prefixed().for_host("10.0.0.1"),
        Acl::allow("User:reader", Operation::All, ResourceType::Group, name),
    ];
    for _ in 0..2 {
        assert_eq!(codes(admin.create_acls(acls.clone(), PATIENCE)), [NONE; 3]);
    }
    let invalid = [
        Acl::allow("nobody", Operation::Read, ResourceType::Topic, name),
        Acl::allow("User:reader", Operation::Describe, ResourceType::Cluster, name),
    ];
    assert_eq!(codes(admin.create_acls(invalid, PATIENCE)), [ErrorCode::INVALID_REQUEST; 2]);

    let list = |filter: &AclFilter| admin.list_acls(filter.clone(), PATIENCE).unwrap();
    let named = AclFilter::any().name(name);
    for (filter, expected) in [
        (named.clone(), &acls[..]),
        (named.clone().resource_type(ResourceType::Group), &acls[2..]),
        (named.clone().principal("User:writer").host("10.0.0.1"), &acls[1..2]),
        (named.clone().operation(Operation::Read), &acls[..1]),
        (AclFilter::any().affecting(ResourceType::Topic, format!("{name}-longer")), &acls[1..2]),
        (acls[0].clone().into(), &acls[..1]),
    ] {
        becomes(|| list(&filter), expected);
    }
    let of_topic = format!("BROKERS --list --topic {name} --resource-pattern-type any");
    target.await_line(
        "AclCommand",
        &of_topic,
        "(principal=User:reader, host=*, operation=READ, permissionType=ALLOW)",
    );
    target.await_line(
        "AclCommand",
        &of_topic,
        "(principal=User:writer, host=10.0.0.1, operation=WRITE, permissionType=DENY)",
    );

    assert_eq!(values(admin.delete_acls([acls[1].clone()], PATIENCE)), [&acls[1..2]]);
    becomes(|| target.tool("AclCommand", &of_topic).concat().contains("User:writer"), false);
    assert_eq!(values(admin.delete_acls([named.clone()], PATIENCE)), [[acls[0].clone(), acls[2].clone()]]);
    becomes(|| list(&named), []);
}

/// Each resource gets one ACL, which so is all that the client may do with it.
fn allow_only(target: &Target, operation: Operation, resource_type: ResourceType, name: &str) {
    let acl = Acl::allow("User:ANONYMOUS", operation, resource_type, name);
    assert_eq!(codes(target.admin.create_acls([acl], PATIENCE)), [NONE]);
    // Once each broker shows a later change, it has this one too.
    assert_eq!(codes(target.admin.create_topics([NewTopic::new(fresh_name("mark"))], PATIENCE)), [NONE]);
}

/// The names of those that aren't refused with `denied`.
fn allowed<const N: usize>(denied: ErrorCode, outcomes: [(&'static str, ErrorCode); N]) -> String {
    Vec::from_iter(outcomes.into_iter().filter(|(_, code)| *code != denied).map(|(name, _)| name)).join(" ")
}

fn an_operation_on_a_topic_allows_the_same_requests(target: &Target) {
    let admin = &target.admin;
    // Or a cluster without ACLs would let anyone delete any topic.
    let all_but_deleting =
        [Operation::Alter, Operation::ClusterAction, Operation::Create, Operation::IdempotentWrite];
    let acls =
        all_but_deleting.map(|it| Acl::allow("User:ANONYMOUS", it, ResourceType::Cluster, "kafka-cluster"));
    assert_eq!(codes(admin.create_acls(acls, PATIENCE)), [NONE; 4]);
    for (operation, expected) in [
        (Operation::Describe, "describe offsets"),
        (Operation::Read, "describe offsets fetch commit"),
        (Operation::Write, "describe offsets produce"),
        (Operation::Alter, "describe offsets grow"),
        (Operation::DescribeConfigs, "settings"),
        (Operation::AlterConfigs, "settings configure"),
        (Operation::Delete, "describe offsets trim delete"),
    ] {
        let name = &*target.filled_topic("guarded").0;
        allow_only(target, operation, ResourceType::Topic, name);
        let mut consumer =
            Consumer::connect(target.config().auto_offset_reset(OffsetReset::Earliest)).unwrap();
        consumer.assign([(name, 0)]).unwrap();
        let producer = Producer::connect(target.config()).unwrap();
        let end = [((name, 0), Position::End)];
        let topic = ConfigResource::topic(name);
        let outcomes = [
            ("describe", codes(admin.describe_topics([name], PATIENCE))[0]),
            ("offsets", codes(admin.list_offsets(end, PATIENCE))[0]),
            ("fetch", code(consumer.poll(PATIENCE))),
            ("commit", codes(admin.reset_group_offsets(&fresh_name("group"), end, PATIENCE))[0]),
            ("produce", code(producer.send(Record::new(name).value("v")).and_then(|it| it.wait()))),
            ("grow", codes(admin.grow_topics([(name, 3)], PATIENCE))[0]),
            ("settings", codes(admin.describe_configs([topic.clone()], PATIENCE))[0]),
            (
                "configure",
                codes(admin.alter_configs([(topic, ConfigChanges::new().reset("flush.ms"))], PATIENCE))[0],
            ),
            ("trim", codes(admin.delete_records(end, PATIENCE))[0]),
            ("delete", codes(admin.delete_topics([name], PATIENCE))[0]),
        ];
        assert_eq!(allowed(ErrorCode::TOPIC_AUTHORIZATION_FAILED, outcomes), expected, "{operation:?}");
        assert_eq!(codes(admin.delete_acls([AclFilter::any().name(name)], PATIENCE)), [NONE]);
    }
}

fn an_operation_on_a_group_or_a_transactional_id_allows_the_same_requests(target: &Target) {
    let admin = &target.admin;
    let topic = &*target.filled_topic("read").0;
    for (operation, expected) in [
        (Operation::AlterConfigs, ""),
        (Operation::Describe, "describe offsets"),
        (Operation::Read, "describe offsets commit join"),
        (Operation::Delete, "describe offsets forget delete"),
    ] {
        let id = &*fresh_name("guarded");
        allow_only(target, operation, ResourceType::Group, id);
        let mut consumer = Consumer::connect(target.config().group_id(id)).unwrap();
        let outcomes = [
            ("describe", codes(admin.describe_groups([id], PATIENCE))[0]),
            ("offsets", code(admin.group_offsets(id, PATIENCE))),
            (
                "commit",
                code(
                    admin
                        .reset_group_offsets(id, [((topic, 0), Position::Beginning)], PATIENCE)
                        .and_then(Outcomes::into_result),
                ),
            ),
            ("join", code(consumer.subscribe([topic]).and_then(|()| consumer.poll(PATIENCE)))),
            ("forget", code(admin.delete_group_offsets(id, [(topic, 0)], PATIENCE))),
            ("delete", codes(admin.delete_groups([id], PATIENCE))[0]),
        ];
        assert_eq!(allowed(ErrorCode::GROUP_AUTHORIZATION_FAILED, outcomes), expected, "{operation:?}");
    }
    for (operation, expected) in [(Operation::Describe, "describe"), (Operation::Write, "init describe")] {
        let id = &*fresh_name("guarded");
        allow_only(target, operation, ResourceType::TransactionalId, id);
        let mut producer = TransactionalProducer::connect(target.config().transactional_id(id)).unwrap();
        let outcomes = [
            ("init", code(producer.init(PATIENCE).map_err(Error::from))),
            ("describe", codes(admin.describe_transactions([id], PATIENCE))[0]),
        ];
        assert_eq!(allowed(ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED, outcomes), expected);
    }
}
