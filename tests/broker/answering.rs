//! What the cache answers to a Metadata request.

use std::io::{Read, Seek};
use std::sync::Arc;

use kmeta::ErrorKind;
use kmeta::broker::MetadataCache;

use crate::peer::{
    METADATA_VERSIONS, NULL, accept, all_topics, as_of, ask, body, by_entry, by_name, endpoint, exchange,
    holding, only, plain, update,
};
use crate::support::model::{Broker, Partition, Reply, failed_topic, reply, topic};
use crate::support::workload;
use crate::updates::{PLAINTEXT, Update};

fn two_topics() -> Reply {
    reply([topic("t", &[(1, 4)]), topic("u", &[(2, 0), (3, 1)]).with_id(2)])
}

/// Only brokers 1 and 2 of three have the listener `OUTSIDE`.
fn partly_outside(leaders: &[(i32, i32)]) -> Update {
    let mut sent = update([topic("t", leaders)]);
    sent.brokers[..2].iter_mut().for_each(|broker| broker.endpoints.push(endpoint("OUTSIDE", 1, 9093)));
    sent
}

#[test]
fn a_response_lists_only_the_live_brokers_that_have_its_listener() {
    let view = holding(&partly_outside(&[(1, 0)])).view();
    let outside = [1, 2].map(|id| Broker { id, host: "other.test".into(), port: 9093, rack: None });
    for version in METADATA_VERSIONS {
        let brokers = |listener| ask(&view, &all_topics(version), version, listener).brokers;
        assert_eq!(brokers(PLAINTEXT), reply([]).brokers);
        assert_eq!(brokers("OUTSIDE"), outside);
        assert_eq!(brokers("NOWHERE"), []);
    }
}

#[test]
fn differing_listener_sets_are_logged() {
    let log_of = |sent: &Update| {
        let (file, mut log) = (Arc::new(tempfile::tempfile().unwrap()), String::new());
        // With a single subscriber, `tracing` lets whichever thread first reaches an event turn it off.
        let _second = tracing::Dispatch::new(tracing_subscriber::fmt().with_writer(std::io::sink).finish());
        let subscriber = tracing_subscriber::fmt().with_writer(file.clone()).finish();
        tracing::subscriber::with_default(subscriber, || holding(sent));
        (&*file).rewind().and_then(|()| (&*file).read_to_string(&mut log)).unwrap();
        log
    };
    let log = log_of(&partly_outside(&[]));
    assert!(log.contains("WARN") && log.contains("OUTSIDE") && !log.contains(PLAINTEXT), "{log}");
    assert_eq!(log_of(&update([])), "");
}

#[test]
fn a_leader_that_is_not_live_is_not_available_until_it_returns() {
    let world = reply([topic("t", &[(3, 7)])]);
    let (cache, mut expected) = (holding(&Update::of(&world)), world.clone().with_brokers(&[1, 2]));
    accept(&cache, &Update::of(&reply([]).with_brokers(&[1, 2])), 8);
    (expected.topics[0].partitions[0].error, expected.topics[0].partitions[0].leader) = (5, -1);
    for version in 1..=13 {
        assert_eq!(ask(&cache.view(), &all_topics(version), version, PLAINTEXT), as_of(&expected, version));
    }
    accept(&cache, &update([]), 8);
    assert_eq!(ask(&cache.view(), &all_topics(13), 13, PLAINTEXT), world);
}

#[test]
fn a_leader_without_the_listener_has_an_error_of_its_own_from_v6() {
    let view = holding(&partly_outside(&[(3, 7), (1, 7)])).view();
    for version in 1..=13 {
        let mut expected = reply([topic("t", &[(-1, 7), (1, 7)])]);
        expected.topics[0].partitions[0].error = if version >= 6 { 72 } else { 5 };
        assert_eq!(
            ask(&view, &all_topics(version), version, "OUTSIDE").topics,
            as_of(&expected, version).topics
        );
    }
}

#[test]
fn v0_cuts_unreachable_brokers_from_the_lists() {
    let mut sent = partly_outside(&[(1, 0), (3, 0), (2, 0)]);
    (sent.topics[0].partitions[2].replicas, sent.topics[0].partitions[2].isr) = (vec![1, 2], vec![1, 2]);
    let answer = ask(&holding(&sent).view(), &all_topics(0), 0, "OUTSIDE");
    let cut = |(id, error, leader)| Partition {
        id,
        error,
        leader,
        epoch: -1,
        replicas: vec![1, 2],
        isr: vec![1, 2],
        offline: vec![],
    };
    assert_eq!(answer.topics[0].partitions, [(0, 9, 1), (1, 5, -1), (2, 0, 2)].map(cut));
}

#[test]
fn later_versions_pass_the_lists_on_as_the_controller_sent_them() {
    let mut world = reply([topic("t", &[(1, 0)])]).with_brokers(&[1, 2]);
    world.topics[0].partitions[0].offline = vec![2];
    let view = holding(&Update::of(&world)).view();
    for version in 1..=13 {
        assert_eq!(ask(&view, &all_topics(version), version, PLAINTEXT), as_of(&world, version));
    }
}

#[test]
fn healthy_and_degraded_clusters_are_answered_as_they_were_sent() {
    let mut degraded = workload::degraded();
    degraded.topics.truncate(5);
    for world in [workload::small(), workload::healthy(3, 1, 5000), degraded] {
        let cache = MetadataCache::new(world.cluster_id.as_deref().unwrap());
        accept(&cache, &Update::of(&world), 8);
        for version in 1..=13 {
            assert_eq!(ask(&cache.view(), &all_topics(version), version, PLAINTEXT), as_of(&world, version));
        }
    }
}

#[test]
fn a_null_list_means_all_topics_and_so_does_an_empty_one_in_v0() {
    let view = holding(&Update::of(&two_topics())).view();
    for version in METADATA_VERSIONS {
        assert_eq!(ask(&view, &all_topics(version), version, PLAINTEXT), as_of(&two_topics(), version));
        assert_eq!(
            ask(&view, &by_name(&[]), version, PLAINTEXT).topics.len(),
            if version == 0 { 2 } else { 0 }
        );
    }
}

#[test]
fn each_name_is_answered_once_as_known_unknown_or_illegal() {
    let view = holding(&Update::of(&two_topics())).view();
    let (longest, too_long) = ("x".repeat(249), "x".repeat(250));
    let (unknown, illegal) = (["Az09._-", "...", &longest], ["", ".", "..", "a b", "a/b", "ü", &too_long]);
    let failed = unknown
        .map(|name| failed_topic(name, 3))
        .into_iter()
        .chain(illegal.map(|name| failed_topic(name, 17)));
    let expected = reply(failed.chain([topic("t", &[(1, 4)])]));
    let request = by_name(&[&["t"][..], &unknown, &illegal].concat().repeat(2));
    for version in METADATA_VERSIONS {
        assert_eq!(ask(&view, &request, version, PLAINTEXT), as_of(&expected, version));
    }
}

#[test]
fn a_topic_is_created_only_if_both_the_request_and_the_broker_allow_it() {
    for version in METADATA_VERSIONS {
        for (asks, allows) in [(false, false), (false, true), (true, false), (true, true)] {
            // Before v4, a request can't decline.
            let asks = asks || version < 4;
            let view = holding(&Update::of(&two_topics())).auto_create_topics(allows).view();
            let request = by_name(&["a b", "new", "new", "t"]).with_allow_auto_topic_creation(asks);
            let (response, to_create) = exchange(&view, &request, version, PLAINTEXT);
            let errors: Vec<_> = plain(&response).topics.iter().map(|topic| topic.error).collect();
            let expected =
                if asks && allows { (vec![17, 5, 0], vec!["new".into()]) } else { (vec![17, 3, 0], vec![]) };
            assert_eq!((errors, to_create), expected, "v{version}");
        }
    }
}

#[test]
fn an_id_or_a_null_name_is_invalid_before_v12() {
    let view = holding(&Update::of(&two_topics())).view();
    for (version, entry) in [10, 11]
        .into_iter()
        .flat_map(|version| [(Some("t"), 1), (None, 1), (None, 0)].map(|entry| (version, entry)))
    {
        let error = view
            .answer(&body(&by_entry(&[entry]), version), version, PLAINTEXT, &mut Vec::new())
            .unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Malformed);
    }
}

#[test]
fn any_id_makes_the_names_count_for_nothing() {
    let (mut world, gapped) = (two_topics(), only(&[1], topic("v", &[(1, 0); 2]).with_id(3)));
    world.topics.push(gapped.clone());
    let view = holding(&Update::of(&world)).auto_create_topics(true).view();
    let request =
        by_entry(&[(Some("t"), 0), (Some("new"), 0), (None, 0), (Some("t"), 2), (None, 2), (None, 3)]);
    for version in [12, 13] {
        let (response, to_create) = exchange(&view, &request, version, PLAINTEXT);
        assert_eq!((plain(&response), to_create), (reply([world.topics[1].clone(), gapped.clone()]), vec![]));
    }
}

#[test]
fn an_unknown_id_gets_an_error_and_a_null_name() {
    let view = holding(&Update::of(&two_topics())).view();
    for version in [12, 13] {
        let answer = ask(&view, &by_entry(&[(Some("t"), 9)]), version, PLAINTEXT);
        assert_eq!(answer.topics, [failed_topic(NULL, 100).with_id(9)]);
    }
}

#[test]
fn authorized_operations_are_given_only_when_asked_for() {
    let view = holding(&Update::of(&two_topics())).view();
    let bits =
        |asked: bool, codes: &[i32]| if asked { codes.iter().map(|code| 1 << code).sum() } else { i32::MIN };
    for version in 8..=13 {
        for (of_cluster, of_topics) in [(version <= 10, false), (false, true)] {
            let request = by_name(&["t"])
                .with_include_cluster_authorized_operations(of_cluster)
                .with_include_topic_authorized_operations(of_topics);
            let response = exchange(&view, &request, version, PLAINTEXT).0;
            assert_eq!(response.cluster_authorized_operations, bits(of_cluster, &[5, 7, 8, 9, 10, 11, 12]));
            assert_eq!(
                response.topics[0].topic_authorized_operations,
                bits(of_topics, &[3, 4, 5, 6, 7, 8, 10, 11])
            );
        }
    }
}

#[test]
fn a_response_is_appended_and_bytes_after_the_request_are_passed_over() {
    let view = holding(&Update::of(&two_topics())).view();
    for version in METADATA_VERSIONS {
        let (request, mut response) =
            ([body(&by_name(&["t", "u"]), version), vec![1, 0, 0]].concat(), b"head".to_vec());
        view.answer(&request, version, PLAINTEXT, &mut response).unwrap();
        assert_eq!(response, [&b"head"[..], &two_topics().body(version)].concat());
    }
}
