//! Writing records.

use kafka_protocol::records::Compression;

use crate::requests::*;

#[test]
fn acks_0_gets_no_answer_and_a_failure_hangs_up() {
    let cluster = three();
    let mut client = at(&cluster, 1);
    client.send(&produce_one("a").with_acks(0), 12).unwrap();
    let produced = [1, -1, 2].map(|acks| client.produce(&produce_one("b").with_acks(acks)));
    assert_eq!(produced.map(|it| (it.error_code, it.base_offset)), [(0, 1), (0, 2), (21, -1)]);
    assert!(at(&cluster, 2).try_call(&produce_one("c").with_acks(0), 12).is_err());
    assert_eq!(stored(&cluster), ["a", "b", "b"]);
}

#[test]
fn only_acks_all_needs_min_insync_replicas() {
    let cluster = three();
    cluster.set_topic_config("t", "min.insync.replicas", "3").unwrap();
    cluster.shrink_isr("t", 0, 3).unwrap();
    let mut client = at(&cluster, 1);
    assert_eq!(client.produce(&produce_one("refused")).error_code, 19);
    assert_eq!(client.produce(&produce_one("a").with_acks(1)).error_code, 0);
    cluster.restore_isr("t", 0).unwrap();
    assert_eq!(client.produce(&produce_one("b")).error_code, 0);
    assert_eq!(stored(&cluster), ["a", "b"]);
}

#[test]
fn a_resent_batch_is_written_once_even_through_a_new_leader() {
    let cluster = three();
    let batches = [Batch::of(["a", "b"]).producer(7, 0, 0), Batch::of(["c"]).producer(7, 0, 2)];
    let send_all = |broker| batches.each_ref().map(|batch| at(&cluster, broker).append(batch));
    assert_eq!([send_all(1), send_all(1)], [[(0, 0), (0, 2)]; 2]);
    cluster.kill_broker(1).unwrap();
    assert_eq!(send_all(2), [(0, 0), (0, 2)]);
    assert_eq!(stored(&cluster), ["a", "b", "c"]);
}

#[test]
fn a_gap_in_the_sequence_or_an_old_producer_epoch_is_refused() {
    let cluster = three();
    let mut client = at(&cluster, 1);
    let sent = [(0, 0), (0, 2), (0, 1), (1, 2), (1, 0), (0, 2)];
    let codes = sent.map(|(epoch, sequence)| client.append(&Batch::of(["a"]).producer(7, epoch, sequence)).0);
    assert_eq!((codes, stored(&cluster).len()), ([0, 45, 0, 45, 0, 47], 3));
}

#[test]
fn producer_ids_differ_between_brokers() {
    let cluster = three();
    let id = |broker| at(&cluster, broker).call(&init_producer_id(), 4).producer_id.0;
    let mut ids = std::collections::BTreeSet::from([1, 2, 3, 1].map(id));
    cluster.restart_broker(1).unwrap();
    ids.insert(id(1));
    assert_eq!(ids.len(), 5);
}

#[test]
fn a_follower_names_the_leader_and_its_address() {
    let cluster = three();
    cluster.move_leader("t", 0, 3).unwrap();
    let response = at(&cluster, 1).call(&produce_one("a"), 10);
    let (refused, endpoint) = (&response.responses[0].partition_responses[0], &response.node_endpoints[0]);
    assert_eq!(
        (refused.error_code, refused.current_leader.leader_id.0, refused.current_leader.leader_epoch),
        (6, 3, 1)
    );
    assert_eq!(
        (endpoint.node_id.0, format!("{}:{}", endpoint.host, endpoint.port)),
        (3, cluster.address(3).unwrap().to_string())
    );
    assert_eq!(at(&cluster, 1).call(&produce_one("a"), 9).responses[0].partition_responses[0].error_code, 6);
}

#[test]
fn a_deposed_leader_that_lags_cannot_write() {
    let cluster = three();
    cluster.hold_metadata(1).unwrap();
    cluster.move_leader("t", 0, 2).unwrap();
    let codes = [(1, "before"), (2, "a"), (1, "after")]
        .map(|(broker, value)| at(&cluster, broker).append(&Batch::of([value])).0);
    assert_eq!((codes, stored(&cluster)), ([6, 0, 6], vec!["a".into()]));
}

#[test]
fn a_leader_that_lags_but_still_leads_can_write() {
    let cluster = three();
    cluster.hold_metadata(1).unwrap();
    cluster.kill_broker(3).unwrap();
    assert_eq!((epoch(&cluster), at(&cluster, 1).append(&Batch::of(["a"]))), (1, (0, 0)));
}

#[test]
fn a_recreated_topic_starts_empty_and_takes_nothing_meant_for_the_old_one() {
    let cluster = three();
    let mut by_old_id = produce_one("by id");
    by_old_id.topic_data[0].topic_id = topic_id(&cluster, "t");
    at(&cluster, 1).append(&Batch::of(["old"]).producer(7, 0, 0));
    cluster.hold_metadata(1).unwrap();
    cluster.delete_topic("t").unwrap();
    cluster.create_topic("t", 1, 3).unwrap();
    assert_eq!(at(&cluster, 1).append(&Batch::of(["lagging"])).0, 3);

    cluster.release_metadata(1).unwrap();
    let mut client = at(&cluster, leader(&cluster).unwrap());
    assert_eq!(client.call(&by_old_id, 13).responses[0].partition_responses[0].error_code, 100);
    assert_eq!(client.append(&Batch::of(["new"]).producer(7, 0, 0)), (0, 0));
    assert_eq!(stored(&cluster), ["new"]);
}

#[test]
fn a_bad_batch_is_refused_and_its_neighbour_written() {
    let cluster = three();
    cluster.set_topic_config("t", "max.message.bytes", "200").unwrap();
    let (good, mut client) = (Batch::of(["a"]).encode(), at(&cluster, 1));
    let mut flipped = good.to_vec();
    *flipped.last_mut().unwrap() ^= 1;
    let cases = [
        (produce("missing", 0, good.clone()), 3),
        (produce("t", 1, good.clone()), 3),
        (produce("t", -1, good.clone()), 3),
        (produce("t", 0, flipped.into()), 2),
        (produce("t", 0, good.slice(..0)), 87),
        (produce("t", 0, good.slice(..good.len() - 1)), 87),
        (produce("t", 0, good.repeat(2).into()), 87),
        (produce("t", 0, Batch::of([[0; 200]]).encode()), 10),
    ];
    for (mut request, code) in cases {
        request.topic_data.extend(produce_one("b").topic_data);
        let topics = client.call(&request, 12).responses;
        assert_eq!(
            topics.iter().map(|it| it.partition_responses[0].error_code).collect::<Vec<_>>(),
            [code, 0]
        );
    }
    assert_eq!(stored(&cluster), ["b"; 8]);
}

#[test]
fn records_come_back_whole_with_each_codec() {
    let cluster = three();
    let mut client = at(&cluster, 1);
    let codecs =
        [Compression::None, Compression::Gzip, Compression::Snappy, Compression::Lz4, Compression::Zstd];
    for (codec, offset) in codecs.into_iter().zip(0..) {
        let mut batch = Batch::of(["value"]).timestamps([1234]).codec(codec);
        batch.records[0].key = Some("key".into());
        batch.records[0].headers.insert(text("header"), None);
        assert_eq!(client.append(&batch), (0, offset));

        let (fetched, sent) =
            (decode_records(client.fetch(&fetch(offset)).records.unwrap()).remove(0), &batch.records[0]);
        assert_eq!((&fetched.key, &fetched.value, &fetched.headers), (&sent.key, &sent.value, &sent.headers));
        let kept = cluster.records("t", 0).unwrap().pop().unwrap();
        assert_eq!(
            (kept.offset(), kept.timestamp(), kept.key(), kept.value()),
            (offset, 1234, Some(&b"key"[..]), Some(&b"value"[..]))
        );
        assert_eq!(kept.headers().collect::<Vec<_>>(), [kmeta::Header::null("header")]);
        assert_eq!(format!("{:?}", kept.compression()), format!("{codec:?}"));
    }
    let zstd = produce("t", 0, Batch::of(["a"]).codec(Compression::Zstd).encode());
    assert_eq!(client.call(&zstd, 6).responses[0].partition_responses[0].error_code, 76);
}

#[test]
fn log_append_time_replaces_the_producers() {
    let cluster = three();
    cluster.set_topic_config("t", "message.timestamp.type", "LogAppendTime").unwrap();
    let time = at(&cluster, 1)
        .produce(&produce("t", 0, Batch::of(["a"]).timestamps([5]).encode()))
        .log_append_time_ms;
    assert!(time > 5);
    assert_eq!(cluster.records("t", 0).unwrap()[0].timestamp(), time);
}
