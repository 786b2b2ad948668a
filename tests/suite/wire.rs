//! Requests, responses and frames, against the `kafka-protocol` crate.

use kafka_protocol::messages::api_versions_response::ApiVersion;
use kafka_protocol::messages::{ApiVersionsRequest, ApiVersionsResponse, RequestHeader};
use kafka_protocol::protocol::{Decodable, Encodable};
use kmeta::driver::{FrameDecoder, Handshake};
use kmeta::{Cluster, Error, ErrorCode, ErrorKind};

use crate::support::model::{Reply, Request, broker, frame, reply, topic};
use crate::support::sim::{Sim, config, ms, secs};
use crate::vectors;

fn complaint(body: &[u8], version: i16) -> String {
    let error = Cluster::decode(body, version).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Malformed);
    error.to_string()
}

#[test]
fn requests_say_what_is_meant_in_every_version() {
    for version in 0..=13 {
        let request = |config, names: &[&str], create: bool| -> Result<Request, Error> {
            let mut sim = Sim::new(config);
            for name in names {
                let handle = sim.metadata.track(name).unwrap();
                if create {
                    sim.metadata.request_creation(&handle);
                }
            }
            Ok(Request::decode(&sim.fetch_within(secs(1)).unwrap().request(version, 77)?[4..]))
        };
        let all = request(config().metadata_all_topics(true).client_id("mine"), &[], false).unwrap();
        assert_eq!(
            (all.version, all.correlation_id, &*all.client_id, all.topics),
            (version, 77, "mine", None)
        );

        let long = "n".repeat(249);
        let creating = request(config(), &["a", &long], true).unwrap();
        assert_eq!((creating.names(), creating.creates), (vec!["a", &long], true));

        match request(config(), &["a"], false) {
            Ok(named) => assert!(version >= 4 && named.names() == ["a"] && !named.creates),
            Err(error) => assert!(version < 4 && error.kind() == ErrorKind::UnsupportedVersion),
        }
        match request(config(), &[], false) {
            Ok(none) => assert!(version > 0 && none.names().is_empty()),
            Err(_) => assert_eq!(version, 0),
        }
    }
}

#[test]
fn every_truncation_names_a_field_and_an_offset() {
    for vector in vectors::responses().iter().filter(|vector| vector.body.len() < 2000) {
        for len in 0..vector.body.len() {
            let message = complaint(&vector.body[..len], vector.version);
            assert!(message.contains("response: `") && message.contains("` at offset "), "{message}");
        }
        assert!(complaint(&[&vector.body[..], &[0]].concat(), vector.version).contains("followed by 1 more"));
    }
}

#[test]
fn a_count_beyond_the_bytes_is_refused() {
    let message = complaint(&[0x7f, 0xff, 0xff, 0xff, 0, 0], 0);
    assert_eq!(
        message,
        "malformed Metadata v0 response: `brokers` at offset 0 claims 2147483647 entries, but 2 bytes are left"
    );
    assert!(
        complaint(&[0, 0, 0, 0, 0xff, 0xff, 0xff, 0xff, 0x0f], 12)
            .contains("`brokers` at offset 4 claims 4294967294")
    );
    assert!(complaint(&[0, 0, 0, 0, 0xff, 0xff, 0xff, 0xff, 0x1f], 12).contains("more than 32 bits"));
    assert!(complaint(&[0, 0, 0, 0, 0], 12).contains("`brokers` at offset 4 is null"));
}

#[test]
fn inconsistent_responses_are_refused() {
    let with_ids = |ids: [i32; 2]| {
        let mut topic = topic("t", &[(1, 0), (1, 0)]);
        topic.partitions.iter_mut().zip(ids).for_each(|(partition, id)| partition.id = id);
        reply([topic])
    };
    let cases = [
        (reply([]).with_brokers(&[1, 2, 1]), "repeats broker 1"),
        (reply([]).with_brokers(&[-1]), "`node_id` at offset 5 is out of range: -1"),
        (reply([topic("t", &[(1, 0)]), topic("t", &[(2, 0)])]), "repeats \"t\""),
        (with_ids([1, 1]), "repeats partition 1"),
        (with_ids([0, -1]), "out of range: -1"),
    ];
    for (bad, expected) in cases {
        let message = complaint(&bad.body(12), 12);
        assert!(message.contains(expected), "{message}");
        for all_topics in [false, true] {
            let mut sim = Sim::new(config().metadata_all_topics(all_topics));
            let _tracked = (!all_topics).then(|| sim.metadata.track("t"));
            let sent = sim.send();
            assert!(sim.answer(sent, &bad).unwrap_err().to_string().contains(expected));
        }
    }

    let mut message = reply([]).to_message();
    message.brokers[0].port = 65_536;
    let mut body = Vec::new();
    message.encode(&mut body, 12).unwrap();
    assert!(complaint(&body, 12).contains("`port`"));
    let mut body = reply([]).body(12);
    body[10] = 0xff;
    assert!(complaint(&body, 12).contains("`host` at offset 9 is not UTF-8"));
}

#[test]
fn a_bad_response_leaves_the_previous_snapshot() {
    let world = reply([topic("a", &[(1, 0)]), topic("b", &[(1, 0)])]);
    let (mut sim, _handles) = Sim::following(config(), &world);
    let moved = reply([topic("a", &[(2, 1)]), topic("b", &[(2, 1)])]);
    let good = moved.frame(13);
    for bad in [good[..good.len() - 1].to_vec(), frame(&moved.body(13), 13, 99), Vec::new()] {
        let version = sim.metadata.request_update();
        let sent = sim.send();
        let error = sim.metadata.update(sent.fetch, &bad, sim.now).unwrap_err();
        assert!(error.kind() == ErrorKind::Malformed && error.broker().unwrap().starts_with("broker "));
        assert_eq!((Reply::of(&sim.metadata.snapshot()), sim.metadata.version()), (world.clone(), version));
    }
    sim.round(&moved);
    assert_eq!(Reply::of(&sim.metadata.snapshot()), moved);
}

#[test]
fn only_versions_that_leave_it_to_the_client_throttle() {
    for (version, expected) in [(5, ms(0)), (6, ms(250)), (13, ms(250))] {
        let mut sim = Sim { api_version: version, ..Sim::new(config()) };
        let sent = sim.send();
        assert_eq!(sim.answer(sent, &Reply { throttle_ms: 250, ..reply([]) }).unwrap().throttle(), expected);
    }
}

#[test]
fn frames_are_cut_wherever_the_reads_fall() {
    let stream = [0, 0, 0, 2, 7, 8, 0, 0, 0, 0, 0, 0, 0, 1, 9];
    for read_size in 1..=stream.len() {
        let (mut decoder, mut frames) = (FrameDecoder::new(&config()), Vec::new());
        for read in stream.chunks(read_size) {
            decoder.push(read);
            frames.extend(std::iter::from_fn(|| decoder.next_frame().unwrap()).map(|frame| frame.to_vec()));
        }
        assert_eq!(frames, [vec![7, 8], vec![], vec![9]]);
    }
}

#[test]
fn oversized_frames_and_other_protocols_are_named() {
    let first_frame = |config, bytes: &[u8]| {
        let mut decoder = FrameDecoder::new(&config);
        decoder.push(bytes);
        decoder.next_frame().map_err(|error| (error.kind(), error.to_string()))
    };
    assert_eq!(first_frame(config(), &(256_u32 << 20).to_be_bytes()), Ok(None));
    let unlimited = || config().receive_message_max_bytes(usize::MAX);
    let cases: [(_, &[u8], _, _); 5] = [
        (config(), &[0x10, 0, 0, 1], ErrorKind::Malformed, "receive.message.max.bytes"),
        (config().receive_message_max_bytes(9), &[0, 0, 0, 10], ErrorKind::Malformed, "allows 9"),
        (unlimited(), &[0xff; 4], ErrorKind::Malformed, "claims"),
        (unlimited(), b"HTTP/1.1 400 Bad Request", ErrorKind::WrongProtocol, "speaks HTTP"),
        (unlimited(), &[0x15, 3, 3, 0, 2, 2, 0x50], ErrorKind::WrongProtocol, "speaks TLS"),
    ];
    for (config, bytes, kind, words) in cases {
        let error = first_frame(config, bytes).unwrap_err();
        assert!(error.0 == kind && error.1.contains(words), "{error:?}");
    }
}

fn api_versions(error: i16, ranges: &[(i16, i16, i16)], version: i16) -> Vec<u8> {
    let range = |&(key, min, max): &(i16, i16, i16)| {
        ApiVersion::default().with_api_key(key).with_min_version(min).with_max_version(max)
    };
    let response = ApiVersionsResponse::default().with_error_code(error).with_throttle_time_ms(9);
    let mut frame = vec![0; 4];
    response.with_api_keys(ranges.iter().map(range).collect()).encode(&mut frame, version).unwrap();
    frame
}

/// A handshake that a refusal has brought down to `version`, and its next request.
fn handshake_at(version: i16) -> (Handshake, Vec<u8>) {
    let mut handshake = Sim::new(config()).metadata.handshake(&broker(1).to_node());
    handshake.request(0);
    assert!(handshake.response(&api_versions(35, &[(18, 0, version)], 0)).unwrap().is_none());
    let request = handshake.request(0);
    (handshake, request)
}

#[test]
fn the_handshake_steps_down_to_the_version_offered() {
    for version in 0..=4 {
        let (mut handshake, request) = handshake_at(version);
        let mut request = &request[4..];
        let header = RequestHeader::decode(&mut request, if version >= 3 { 2 } else { 1 }).unwrap();
        let body = ApiVersionsRequest::decode(&mut request, version).unwrap();
        assert_eq!((header.request_api_key, header.request_api_version, request.len()), (18, version, 0));
        assert_eq!(body.client_software_name.as_str(), if version >= 3 { "kmeta" } else { "" });

        let versions =
            handshake.response(&api_versions(0, &[(0, 3, 11), (3, 0, 20)], version)).unwrap().unwrap();
        assert_eq!(
            (versions.metadata_version().unwrap(), versions.range(0), versions.range(1)),
            (13, Some(3..=11), None)
        );
        assert_eq!(versions.throttle(), ms(if version >= 2 { 9 } else { 0 }));
    }
}

#[test]
fn the_handshake_gives_up_when_no_lower_version_is_offered() {
    let (mut handshake, _) = handshake_at(3);
    assert_eq!(
        handshake.response(&api_versions(35, &[(18, 0, 3)], 0)).unwrap_err().kind(),
        ErrorKind::UnsupportedVersion
    );
    assert!(handshake.response(&api_versions(35, &[], 0)).unwrap().is_none());
    assert_eq!(handshake.request(0)[6..8], [0, 0]);
    assert!(!handshake.response(&api_versions(35, &[], 0)).unwrap_err().is_retriable());
    assert_eq!(
        handshake.response(&api_versions(42, &[], 0)).unwrap_err().code(),
        Some(ErrorCode::INVALID_REQUEST)
    );
}

#[test]
fn no_shared_metadata_version_is_a_clear_final_error() {
    for (ranges, words) in
        [(&[(3, 0, 3)][..], "speaks v0 to v3"), (&[(3, 14, 15)], "speaks v14 to v15"), (&[], "doesn't serve")]
    {
        let versions = handshake_at(4).0.response(&api_versions(0, ranges, 4)).unwrap().unwrap();
        let error = versions.metadata_version().unwrap_err();
        assert!(!error.is_retriable() && error.to_string().contains(words), "{error}");
    }
}

#[test]
fn only_learned_brokers_are_told_whom_we_expect() {
    let (nobody, broker_two) = (b"\0\xff\xff\xff\xff\0", b"\x04one\0\0\0\x02\0");
    let (sim, _) = Sim::following(config(), &reply([]));
    assert!(sim.metadata.handshake(&broker(2).to_node()).request(0).ends_with(broker_two));
    assert!(sim.metadata.handshake(&sim.metadata.seeds()[0]).request(0).ends_with(nobody));
    let (unchecked, _) = Sim::following(config().metadata_cluster_check_enable(false), &reply([]));
    assert!(unchecked.metadata.handshake(&broker(2).to_node()).request(0).ends_with(nobody));
}
