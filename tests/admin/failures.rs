//! Wrong arguments, brokers that fail or move, and old ones.

use kmeta::acl::{Acl, AclFilter, Operation, ResourceType};

use crate::rig::*;

const NONE: ErrorCode = ErrorCode::NONE;

#[test]
fn wrong_arguments_are_refused_before_anything_is_sent() {
    let rig = Rig::new();
    let admin = &rig.admin;
    let long = "x".repeat(40_000);
    let create = |topics: &[NewTopic]| admin.create_topics(topics.to_vec(), PATIENCE).map(drop);
    let new = || NewTopic::new("new");
    let long_value = [(ConfigResource::topic("t"), ConfigChanges::new().set("k", &long))];
    for (outcome, cause) in [
        (create(&[new().partitions(1), new().partitions(2)]), "named twice"),
        (create(&[new().partitions(1).assignment([[1]])]), "both counts and an assignment"),
        (create(&[new().assignment([[1]; 0])]), "without partitions"),
        (create(&[new().replicas(65_537)]), "out of range"),
        (create(&[new().config("k", &long)]), "over the limit"),
        (admin.delete_topics([&long], PATIENCE).map(drop), "over the limit"),
        (admin.group_offsets(&long, PATIENCE).map(drop), "over the limit"),
        (admin.alter_configs(long_value, PATIENCE).map(drop), "the value of \"k\""),
        (admin.list_acls(AclFilter::any().name(&long), PATIENCE).map(drop), "over the limit"),
        (admin.delete_records([(("t", 0), Position::Offset(-1))], PATIENCE).map(drop), "is negative"),
        (admin.list_offsets([(("t", -1), Position::End)], PATIENCE).map(drop), "is negative"),
    ] {
        let error = outcome.unwrap_err();
        assert!(error.kind() == ErrorKind::InvalidInput && error.to_string().contains(cause), "{error}");
    }
    assert!(rig.take_requests().iter().all(|it| [Api::ApiVersions, Api::Metadata].contains(&it.api())));
    assert_eq!(codes(admin.delete_topics([""; 0], PATIENCE).unwrap()), []);
}

#[test]
fn with_no_broker_a_call_times_out_and_names_the_cause() {
    let rig = Rig::new();
    (1..=3).for_each(|id| rig.kill_broker(id).unwrap());
    let admin = Admin::connect(Config::new(rig.bootstrap_servers())).unwrap();
    let error = admin.delete_topics(["t"], ms(300)).unwrap_err();
    assert!(error.kind() == ErrorKind::TimedOut && error.to_string().contains("refused"), "{error}");
}

#[test]
fn calls_follow_the_controller_the_coordinator_and_the_leader() {
    let rig = Rig::new();
    let admin = &rig.admin;
    rig.seed("t", [("a", "1"), ("b", "2"), ("c", "3")]).unwrap();
    let ends = || {
        admin
            .list_offsets([0, 1].map(|it| (("t", it), Position::End)), PATIENCE)
            .unwrap()
            .into_result()
            .unwrap()
    };
    admin
        .reset_group_offsets("g", [(("t", 0), Position::Beginning)], PATIENCE)
        .unwrap()
        .into_result()
        .unwrap();
    for victim in 1..=3 {
        rig.kill_broker(victim).unwrap();
        assert_eq!(ends().values().sum::<i64>(), 3);
        assert_eq!(admin.list_groups(PATIENCE).unwrap().len(), 1);
        assert_eq!(admin.group_offsets("g", PATIENCE).unwrap().len(), 1);
        admin
            .create_topics([NewTopic::new(format!("without-{victim}"))], PATIENCE)
            .unwrap()
            .into_result()
            .unwrap();
        rig.restart_broker(victim).unwrap();
        let elected = admin.elect_leaders(Election::Preferred, [("t", 0), ("t", 1)], PATIENCE).unwrap();
        assert_eq!(codes(elected), [NONE, NONE]);
    }
}

#[test]
fn codes_that_pass_are_retried_and_others_are_results() {
    let rig = Rig::new();
    let admin = &rig.admin;
    for code in [ErrorCode::NOT_CONTROLLER, ErrorCode::THROTTLING_QUOTA_EXCEEDED] {
        rig.inject(Fault::fail_request(Api::CreateTopics, code).times(2));
        assert_eq!(
            codes(admin.create_topics([NewTopic::new(code.get().to_string())], PATIENCE).unwrap()),
            [NONE]
        );
        assert_eq!(rig.count(Api::CreateTopics), 3);
    }
    rig.inject(Fault::fail_request(Api::ListGroups, ErrorCode::COORDINATOR_LOAD_IN_PROGRESS).times(4));
    assert_eq!(admin.list_groups(PATIENCE).unwrap(), []);
    rig.inject(Fault::fail_request(Api::DeleteRecords, ErrorCode::NOT_LEADER_OR_FOLLOWER).times(2));
    assert_eq!(codes(admin.delete_records([(("t", 0), Position::End)], PATIENCE).unwrap()), [NONE]);

    rig.take_requests();
    assert_eq!(
        codes(admin.delete_topics(["missing"], PATIENCE).unwrap()),
        [ErrorCode::UNKNOWN_TOPIC_OR_PARTITION]
    );
    assert_eq!(rig.count(Api::DeleteTopics), 1);
}

#[test]
fn after_a_lost_answer_the_topic_counts_as_there() {
    let rig = Rig::new();
    rig.inject(Fault::drop_reply(Api::CreateTopics).times(1));
    let outcomes = rig.admin.create_topics_if_missing([NewTopic::new("new")], PATIENCE).unwrap();
    assert!(!outcomes.into_result().unwrap()["new"]);
    assert!(rig.client.metadata().snapshot().topic("new").is_some());
}

#[test]
fn a_partition_without_a_leader_fails_alone_and_leaves_its_lag_unknown() {
    let rig = Rig::new();
    let admin = &rig.admin;
    admin
        .create_topics([NewTopic::new("frail").assignment([[1], [2]])], PATIENCE)
        .unwrap()
        .into_result()
        .unwrap();
    let both = || [0, 1].map(|it| (("frail", it), Position::End));
    admin.reset_group_offsets("g", both(), PATIENCE).unwrap().into_result().unwrap();
    rig.kill_broker(2).unwrap();

    let ends = admin.list_offsets(both(), ms(1500)).unwrap();
    assert_eq!(ends.get(&("frail", 0).into()).unwrap().as_ref().ok(), Some(&0));
    let error = ends.into_result().unwrap_err();
    assert!(error.kind() == ErrorKind::TimedOut && error.to_string().contains("partition 1 of"), "{error}");

    // Its share of the time leaves some for the others' next steps.
    let starts = || [0, 1].map(|it| (("frail", it), Position::Timestamp(0)));
    for outcomes in
        [admin.reset_group_offsets("g", starts(), ms(3000)), admin.delete_records(starts(), ms(3000))]
    {
        assert_eq!(Vec::from_iter(outcomes.unwrap().into_iter().map(|(_, it)| it.ok())), [Some(0), None]);
    }

    let group = admin.describe_groups(["g"], ms(2000)).unwrap().into_result().unwrap().remove("g").unwrap();
    assert_eq!(Vec::from_iter(group.partitions().values().map(GroupPartition::lag)), [Some(0), None]);
    assert_eq!(group.lag(), None);

    let error =
        admin.describe_configs([ConfigResource::broker(2)], PATIENCE).unwrap().into_result().unwrap_err();
    assert_eq!(error.to_string(), "the cluster has no live broker 2");
}

#[test]
fn an_unclean_election_gives_a_partition_any_live_replica() {
    let rig = Rig::new();
    rig.admin
        .create_topics([NewTopic::new("frail").assignment([[2, 3]])], PATIENCE)
        .unwrap()
        .into_result()
        .unwrap();
    rig.shrink_isr("frail", 0, 3).unwrap();
    rig.kill_broker(2).unwrap();
    let elect = |election| rig.admin.elect_leaders(election, [("frail", 0)], PATIENCE).unwrap();
    assert_eq!(codes(elect(Election::Preferred)), [ErrorCode::PREFERRED_LEADER_NOT_AVAILABLE]);
    assert_eq!(Vec::from_iter(elect(Election::Unclean).into_result().unwrap().into_values()), [true]);
    assert_eq!(rig.leader_id("frail", 0).unwrap(), Some(3.into()));
}

#[test]
fn a_topic_deleted_behind_the_snapshot_is_missing_and_not_late() {
    let rig = Rig::new();
    rig.client.metadata().await_topic("t", PATIENCE).unwrap();
    rig.delete_topic("t").unwrap();
    let ends = rig.admin.list_offsets([(("t", 0), Position::End)], PATIENCE).unwrap();
    assert_eq!(codes(ends), [ErrorCode::UNKNOWN_TOPIC_OR_PARTITION]);
}

/// With each version that an admin speaks as the newest, as older brokers have them.
#[test]
fn each_version_of_each_request_works() {
    for newest in 0..=7 {
        let rig = Rig::new();
        let admin = Admin::connect(Config::new(rig.bootstrap_servers()).retry_backoff(ms(1))).unwrap();
        for (oldest, apis) in [
            (
                0,
                &[Api::CreatePartitions, Api::DeleteRecords, Api::IncrementalAlterConfigs, Api::ElectLeaders]
                    [..],
            ),
            (0, &[Api::ListGroups, Api::DescribeGroups, Api::DeleteGroups, Api::AlterPartitionReassignments]),
            (
                1,
                &[
                    Api::DeleteTopics,
                    Api::DescribeConfigs,
                    Api::CreateAcls,
                    Api::DescribeAcls,
                    Api::DeleteAcls,
                ],
            ),
            (2, &[Api::CreateTopics, Api::OffsetFetch, Api::OffsetCommit]),
        ] {
            apis.iter().for_each(|api| rig.cap_version(*api, newest.max(oldest)));
        }
        rig.cap_version(Api::ConsumerGroupDescribe, newest - 1);

        let with_defaults =
            admin.validate_topics([NewTopic::new("new")], PATIENCE).map(codes).map_err(|it| it.kind());
        assert_eq!(
            with_defaults,
            if newest < 4 { Err(ErrorKind::UnsupportedVersion) } else { Ok(vec![NONE]) }
        );
        let topic = ConfigResource::topic("new");
        let acl = Acl::allow("User:a", Operation::Read, ResourceType::Topic, "other");
        let outcomes = [
            codes(admin.create_topics([NewTopic::new("new").partitions(1).replicas(1)], PATIENCE).unwrap()),
            codes(admin.grow_topics([("new", 2)], PATIENCE).unwrap()),
            codes(
                admin
                    .alter_configs([(topic.clone(), ConfigChanges::new().set("retention.ms", "9"))], PATIENCE)
                    .unwrap(),
            ),
            codes(admin.elect_leaders(Election::Preferred, [("new", 1)], PATIENCE).unwrap()),
            codes(admin.reassign_partitions([(("new", 1), [3, 1])], PATIENCE).unwrap()),
            codes(admin.delete_records([(("new", 1), Position::End)], PATIENCE).unwrap()),
            codes(admin.reset_group_offsets("g", [(("new", 1), Position::End)], PATIENCE).unwrap()),
            codes(admin.create_acls([acl.clone()], PATIENCE).unwrap()),
        ];
        assert_eq!(outcomes.concat(), [NONE; 8], "v{newest}");
        let configs = admin.describe_configs([topic.clone()], PATIENCE).unwrap().into_result().unwrap();
        assert_eq!(configs[&topic]["retention.ms"].value(), Some("9"));
        assert_eq!(admin.list_groups(PATIENCE).unwrap()[0].id(), "g");
        assert_eq!(
            admin.describe_groups(["g"], PATIENCE).unwrap().into_result().unwrap()["g"].lag(),
            Some(0)
        );
        assert_eq!(admin.list_acls(AclFilter::any(), PATIENCE).unwrap(), std::slice::from_ref(&acl));
        assert_eq!(codes(admin.delete_acls([acl], PATIENCE).unwrap()), [NONE]);
        assert_eq!(codes(admin.delete_groups(["g"], PATIENCE).unwrap()), [NONE]);
        assert_eq!(codes(admin.delete_topics(["new"], PATIENCE).unwrap()), [NONE]);
    }
}
