//! Injected faults, capped versions and the request log.

use std::time::{Duration, Instant};

use crate::requests::*;
use crate::support::raw_client::CLIENT_ID;

const DENIED: ErrorCode = ErrorCode::TOPIC_AUTHORIZATION_FAILED;

#[test]
fn a_fault_of_the_request_stops_the_write_and_one_of_the_reply_does_not() {
    for (fault, answer, written) in [
        (Fault::fail_request(Api::Produce, DENIED), Some(29), 0),
        (Fault::fail_reply(Api::Produce, DENIED), Some(29), 1),
        (Fault::drop_request(Api::Produce), None, 0),
        (Fault::drop_reply(Api::Produce), None, 1),
    ] {
        let cluster = three();
        cluster.inject(fault.times(1));
        let response = at(&cluster, 1).try_call(&produce_one("a"), 12).ok();
        assert_eq!(response.map(|it| it.responses[0].partition_responses[0].error_code), answer);
        assert_eq!(at(&cluster, 1).append(&Batch::of(["b"])), (0, written));
    }
}

#[test]
fn every_kind_of_request_can_be_failed_and_then_changes_nothing() {
    let cluster = three();
    cluster.move_leader("t", 0, 2).unwrap();
    let mut client = at(&cluster, cluster.controller_id().unwrap().get());
    let mut check = |api, code: fn(&mut RawClient) -> i16| {
        cluster.inject(Fault::fail_request(api, DENIED).times(1));
        assert_eq!(code(&mut client), 29, "{api}");
    };
    check(Api::ApiVersions, |it| it.call(&ApiVersionsRequest::default(), 3).error_code);
    check(Api::Metadata, |it| it.call(&metadata("new"), 12).topics[0].error_code);
    check(Api::DescribeCluster, |it| it.call(&DescribeClusterRequest::default(), 1).error_code);
    check(Api::CreateTopics, |it| it.call(&create([new_topic("new", 1, 1)]), 7).topics[0].error_code);
    check(Api::CreatePartitions, |it| it.call(&expand("t", 2), 3).results[0].error_code);
    check(Api::DeleteTopics, |it| it.call(&delete(&["t"]), 5).responses[0].error_code);
    check(Api::ElectLeaders, |it| it.call(&elect("t", 0), 2).error_code);
    check(Api::DescribeConfigs, |it| {
        it.call(&describe_config(TOPIC, "t", "segment.ms"), 4).results[0].error_code
    });
    check(Api::IncrementalAlterConfigs, |it| {
        it.call(&alter_config(TOPIC, "t", 0, "segment.ms", "1"), 1).responses[0].error_code
    });
    check(Api::InitProducerId, |it| it.call(&init_producer_id(), 4).error_code);
    check(Api::Fetch, |it| it.fetch(&fetch(0)).error_code);
    check(Api::ListOffsets, |it| it.call(&list_offsets(LATEST), 7).topics[0].partitions[0].error_code);

    cluster.create_topic("new", 1, 1).unwrap();
    assert_eq!(
        (replicas(&cluster, "t").len(), leader(&cluster), client.config(TOPIC, "t", "segment.ms").1),
        (1, Some(2), 5)
    );
}

#[test]
fn a_delay_holds_up_only_its_connection_until_the_faults_are_cleared() {
    for (fault, written) in [
        (Fault::delay_request(Api::Produce, Duration::MAX), 0),
        (Fault::delay_reply(Api::Produce, Duration::MAX), 1),
    ] {
        let cluster = three();
        cluster.inject(fault);
        let mut client = at(&cluster, 1);
        client.send(&produce_one("a"), 12).unwrap();
        await_arrival(&cluster, Api::Produce);
        assert_eq!(at(&cluster, 1).offset_at(LATEST), written);
        cluster.clear_faults();
        assert_eq!(
            client.receive::<ProduceRequest>(12).unwrap().responses[0].partition_responses[0].base_offset,
            0
        );
        assert_eq!(client.append(&Batch::of(["b"])), (0, 1));
    }
}

#[test]
fn a_request_meets_every_delay_and_the_oldest_failure() {
    let (cluster, delay) = (three(), Duration::from_millis(100));
    cluster.inject(Fault::drop_request(Api::Produce).times(1));
    cluster.inject(Fault::fail_request(Api::Produce, DENIED).times(2));
    (0..2).for_each(|_| cluster.inject(Fault::delay_request(Api::Produce, delay).times(1)));
    let started = Instant::now();
    assert!(at(&cluster, 1).try_call(&produce_one("a"), 12).is_err());
    assert!(started.elapsed() >= 2 * delay);
    assert_eq!([(); 3].map(|()| at(&cluster, 1).append(&Batch::of(["a"])).0), [29, 29, 0]);
}

#[test]
fn a_fault_hits_only_its_broker_and_topic_and_outlives_a_restart() {
    let cluster = three();
    cluster.create_topic("other", 1, 1).unwrap();
    cluster.inject(Fault::fail_request(Api::Metadata, DENIED).broker(2).topic("t"));
    cluster.inject(Fault::drop_request(Api::Metadata).times(0));
    cluster.restart_broker(2).unwrap();
    let code = |(broker, topic)| at(&cluster, broker).call(&metadata(topic), 12).topics[0].error_code;
    assert_eq!([(1, "t"), (2, "other"), (2, "t"), (2, "t")].map(code), [0, 0, 29, 29]);
}

#[test]
fn a_capped_version_is_neither_advertised_nor_served() {
    let cluster = three();
    [(Api::Metadata, 7), (Api::Fetch, 3), (Api::Produce, 99)]
        .into_iter()
        .for_each(|(api, newest)| cluster.cap_version(api, newest));
    let mut client = at(&cluster, 1);
    let apis = client.call(&ApiVersionsRequest::default(), 3).api_keys;
    assert_eq!(
        [3, 1, 0].map(|key| apis.iter().find(|it| it.api_key == key).map(|it| it.max_version)),
        [Some(7), None, Some(13)]
    );
    assert_eq!([7, 8].map(|version| client.try_call(&metadata("t"), version).is_ok()), [true, false]);
    assert!(at(&cluster, 1).try_call(&fetch(0), 4).is_err());
}

#[test]
fn the_log_gives_each_request_once_and_names_topics_sent_by_id() {
    let cluster = three();
    let (mut client, mut request) = (at(&cluster, 2), fetch(0));
    request.topics[0].topic_id = topic_id(&cluster, "t");
    client.call(&metadata("t"), 9);
    client.call(&request, 13);
    let log = cluster.take_requests();
    assert_eq!(
        log.iter().map(|it| (it.api(), it.version())).collect::<Vec<_>>(),
        [(Api::Metadata, 9), (Api::Fetch, 13)]
    );
    for logged in &log {
        assert_eq!(
            (logged.broker().get(), logged.client_id(), logged.peer()),
            (2, CLIENT_ID, client.local_address())
        );
        assert_eq!(logged.topics(), ["t"]);
    }
    assert!(log[0].time() <= log[1].time() && cluster.take_requests().is_empty());
}
