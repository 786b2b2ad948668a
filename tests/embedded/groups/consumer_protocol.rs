//! KIP-848.

use kafka_protocol::messages::consumer_group_heartbeat_request::TopicPartitions;

use super::*;

fn beat(member: &str, epoch: i32) -> ConsumerGroupHeartbeatRequest {
    ConsumerGroupHeartbeatRequest::default()
        .with_group_id(group())
        .with_member_id(text(member))
        .with_member_epoch(epoch)
}

fn joining(member: &str) -> ConsumerGroupHeartbeatRequest {
    beat(member, 0)
        .with_rebalance_timeout_ms(FOREVER_MS)
        .with_subscribed_topic_names(Some(vec![topic_name("t")]))
        .with_topic_partitions(Some(Vec::new()))
}

fn owning(
    cluster: &EmbeddedCluster,
    member: &str,
    epoch: i32,
    partitions: &[i32],
) -> ConsumerGroupHeartbeatRequest {
    let id = cluster.view().unwrap().cluster().topic("t").unwrap().id().unwrap();
    let owned = TopicPartitions::default()
        .with_topic_id(uuid::Uuid::from_bytes(id.to_bytes()))
        .with_partitions(partitions.to_vec());
    beat(member, epoch).with_topic_partitions(Some(vec![owned]))
}

impl RawClient {
    /// The epoch and any assignment, or the error.
    fn step(&mut self, request: &ConsumerGroupHeartbeatRequest) -> Result<(i32, Option<Vec<i32>>), i16> {
        let response = self.call(request, 1);
        let assigned = response
            .assignment
            .map(|it| it.topic_partitions.into_iter().flat_map(|topic| topic.partitions).collect());
        if response.error_code == 0 {
            Ok((response.member_epoch, assigned))
        } else {
            Err(response.error_code)
        }
    }

    fn described(&mut self) -> (i16, String, usize) {
        let found = self
            .call(&ConsumerGroupDescribeRequest::default().with_group_ids(vec![group()]), 1)
            .groups
            .remove(0);
        (found.error_code, found.group_state.to_string(), found.members.len())
    }
}

fn two_partitions() -> EmbeddedClusterBuilder {
    EmbeddedCluster::builder().topic("t", 2, 3)
}

#[test]
fn a_partition_moves_only_once_it_is_let_go_also_across_a_change_of_coordinator() {
    let cluster = two_partitions().start().unwrap();
    let mut client = coordinator(&cluster);
    assert_eq!(client.step(&joining("a")), Ok((1, Some(vec![0, 1]))));
    assert_eq!(client.step(&joining("b")), Ok((2, Some(vec![]))));
    assert_eq!(client.step(&beat("a", 1)), Ok((1, Some(vec![0]))));
    cluster.restart_broker(cluster.leader_id(OFFSETS, PARTITION).unwrap().unwrap()).unwrap();
    let mut client = coordinator(&cluster);
    assert_eq!(client.step(&owning(&cluster, "a", 1, &[0, 1])), Ok((1, None)));
    assert_eq!(
        (client.step(&beat("b", 2)), client.described()),
        (Ok((2, None)), (0, "Reconciling".into(), 2))
    );
    assert_eq!(client.step(&owning(&cluster, "a", 1, &[0])), Ok((2, None)));
    assert_eq!(
        (client.step(&beat("b", 2)), client.described()),
        (Ok((2, Some(vec![1]))), (0, "Stable".into(), 2))
    );

    // After a lost reply, the epoch before passes only with what is still assigned.
    let late =
        [beat("a", 1), owning(&cluster, "a", 1, &[0, 1]), beat("a", 3), owning(&cluster, "a", 1, &[0])];
    assert_eq!(late.map(|request| client.step(&request)), [Err(110), Err(110), Err(110), Ok((2, None))]);
    let mut commit =
        |who: Who<'_>, version| client.call(&who.commit(1), version).topics[0].partitions[0].error_code;
    assert_eq!(
        [commit(Who("a", 2), 9), commit(Who("a", 1), 9), commit(Who("a", 2), 8), commit(OUTSIDER, 9)],
        [0, 113, 35, 25]
    );

    cluster.grow_topic("t", 4).unwrap();
    assert_eq!(client.step(&beat("b", -1)), Ok((-1, None)));
    assert_eq!(client.step(&beat("a", 2)).unwrap().1, Some(vec![0, 1, 2, 3]));
}

#[test]
fn members_that_are_silent_or_do_not_let_go_are_dropped() {
    for (session, rebalance_timeout) in [("600", FOREVER_MS), ("3600000", 50)] {
        let cluster = two_partitions().set("group.consumer.session.timeout.ms", session).start().unwrap();
        let mut client = coordinator(&cluster);
        client.step(&joining("a").with_rebalance_timeout_ms(rebalance_timeout)).unwrap();
        let (mut epoch, _) = client.step(&joining("b")).unwrap();
        client.step(&beat("a", 1)).unwrap();
        eventually("the other gets all", || {
            let assigned;
            (epoch, assigned) = client.step(&beat("b", epoch)).unwrap();
            assigned == Some(vec![0, 1])
        });
        assert_eq!(client.step(&beat("a", 1)), Err(25));
    }
}

#[test]
fn unfit_heartbeats_are_refused_and_only_an_empty_group_changes_its_protocol() {
    let cluster = two_partitions().start().unwrap();
    let mut client = coordinator(&cluster);
    for (request, code) in [
        (joining(""), 42),
        (joining("a").with_topic_partitions(None), 42),
        (joining("a").with_subscribed_topic_names(None), 42),
        (joining("a").with_server_assignor(Some(text("lottery"))), 112),
        (joining("a").with_subscribed_topic_regex(Some(text("("))), 128),
        (beat("a", 1), 69),
    ] {
        assert_eq!(client.step(&request), Err(code), "{request:?}");
    }
    let classic = client.found_group(&join("", &["range"]));
    assert_eq!(
        (client.commit(&who(&classic).commit(5)), client.step(&joining("a")), client.described().0),
        (0, Err(69), 69)
    );
    client.call(&who(&classic).leave(), 2);
    // In v0 the coordinator names the member.
    let id = client.call(&joining(""), 0).member_id.unwrap();
    let listed = client
        .call(&ListGroupsRequest::default().with_types_filter(vec![text("Consumer")]), 5)
        .groups
        .remove(0);
    assert_eq!((&*listed.group_state, client.call(&join("", &["range"]), 3).error_code), ("Stable", 23));
    client.step(&beat(&id, -1)).unwrap();
    client.found_group(&join("", &["range"]));
    cluster.restart_broker(cluster.leader_id(OFFSETS, PARTITION).unwrap().unwrap()).unwrap();
    let mut client = coordinator(&cluster);
    assert_eq!((&*client.state(), client.described().0, client.committed()), ("Stable", 69, 5));
}
