//! What an UpdateMetadata request does to the cache.

use bytes::Bytes;
use kafka_protocol_zk::protocol::Encodable;
use kmeta::NodeId;
use kmeta::broker::MetadataCache;

use crate::peer::{
    UPDATE_VERSIONS, accept, all_topics, ask, code_of, endpoint, everything, holding, only, removed, update,
};
use crate::support::model::{Reply, Topic, reply, topic};
use crate::updates::{DELETED, FULL, Update};

/// For tests of every version, since the early ones have no ids.
fn bare(name: &str, leaders: &[(i32, i32)]) -> Topic {
    topic(name, leaders).with_id(0)
}

fn migrating(topics: impl IntoIterator<Item = Topic>) -> MetadataCache {
    holding(&update(topics)).migrating(true)
}

fn full(topics: impl IntoIterator<Item = Topic>) -> Update {
    Update { from_kraft: true, kind: FULL, ..update(topics) }
}

#[test]
fn each_version_brings_the_fields_that_it_has() {
    let mut sent = update([topic("t", &[(1, 7)])]);
    sent.topics[0].partitions[0].offline = vec![3];
    sent.brokers[0].rack = Some("east".into());
    sent.brokers[0].endpoints.push(endpoint("OUTSIDE", 1, 9093));
    for version in UPDATE_VERSIONS {
        let cache = MetadataCache::new("one");
        accept(&cache, &sent, version);
        let mut expected = reply([topic("t", &[(1, 7)]).with_id((version >= 7).into())]);
        expected.brokers[0].rack = (version >= 2).then(|| "east".into());
        expected.topics[0].partitions[0].offline = if version >= 4 { vec![3] } else { vec![] };
        assert_eq!(everything(&cache), expected, "v{version}");
        assert_eq!(Reply::of(cache.view().cluster()), expected, "v{version}");

        let port = |listener| cache.view().node(NodeId::new(1), listener).map(|node| node.port());
        let ports = [(1..3).contains(&version), version >= 3].map(|has| has.then_some(9093));
        assert_eq!([port("SSL"), port("OUTSIDE")], ports, "v{version}");
    }
}

#[test]
fn unknown_tags_are_passed_over() {
    for version in 6..=8 {
        let mut message = update([bare("t", &[(1, 0)])]).to_message(version);
        let tags = || [(5, Bytes::from_static(b"new"))].into();
        message.unknown_tagged_fields = tags();
        message.topic_states[0].unknown_tagged_fields = tags();
        message.topic_states[0].partition_states[0].unknown_tagged_fields = tags();
        message.live_brokers[0].unknown_tagged_fields = tags();
        message.live_brokers[0].endpoints[0].unknown_tagged_fields = tags();
        let (cache, mut body) = (MetadataCache::new("one"), Vec::new());
        message.encode(&mut body, version).unwrap();
        cache.apply(&body, version).unwrap();
        assert_eq!(everything(&cache), reply([bare("t", &[(1, 0)])]));
    }
}

#[test]
fn named_partitions_are_overwritten_and_all_others_stay() {
    for version in UPDATE_VERSIONS {
        let cache = holding(&update([bare("t", &[(1, 0), (2, 0), (3, 0)]), bare("u", &[(1, 0)])]));
        let expected = reply([bare("t", &[(1, 0), (3, 1), (3, 0), (2, 0)]), bare("u", &[(1, 0)])]);
        accept(&cache, &update([only(&[1, 3], expected.topics[0].clone())]), version);
        assert_eq!(everything(&cache), expected, "v{version}");
        accept(&cache, &update([]), version);
        assert_eq!(everything(&cache), expected, "v{version}");
    }
}

#[test]
fn a_topic_with_a_gap_is_answered_but_not_routed_until_the_gap_closes() {
    let whole = topic("t", &[(1, 0), (2, 0), (3, 0)]);
    let cache = holding(&update([only(&[0, 2], whole.clone())]));
    assert_eq!(everything(&cache).topics, [only(&[0, 2], whole.clone())]);
    assert_eq!(Reply::of(cache.view().cluster()).topics, []);
    accept(&cache, &update([only(&[1], whole.clone())]), 8);
    assert_eq!(Reply::of(cache.view().cluster()), reply([whole]));
}

#[test]
fn every_request_replaces_the_brokers_and_the_controller() {
    for version in UPDATE_VERSIONS {
        let cache = holding(&update([]));
        for (brokers, sent, controller) in
            [(&[2, 4][..], 4, 4), (&[2, 4], -7, -1), (&[], 0, 0), (&[1], -1, -1)]
        {
            let world = reply([]).with_brokers(brokers);
            accept(&cache, &Update { controller: sent, ..Update::of(&world) }, version);
            assert_eq!(everything(&cache), Reply { controller, ..world }, "v{version}");
        }
    }
}

#[test]
fn the_last_endpoint_for_a_listener_wins() {
    let mut sent = update([]);
    sent.brokers[0].endpoints.extend([endpoint("OUTSIDE", 0, 1), endpoint("OUTSIDE", 0, 2)]);
    let ports: Vec<_> = holding(&sent).view().nodes("OUTSIDE").iter().map(|node| node.port()).collect();
    assert_eq!(ports, [2]);
}

#[test]
fn a_marker_removes_its_partition_and_the_last_takes_the_topic_and_its_id() {
    for version in UPDATE_VERSIONS {
        let cache = holding(&update([topic("t", &[(1, 4), (2, 4)])]));
        let marker = |number| update([only(&[number], topic("t", &[(DELETED, 0); 2]))]);
        assert_eq!(accept(&cache, &marker(0), version), [("t".into(), 0)]);
        assert_eq!(everything(&cache).topics[0].partitions, topic("t", &[(1, 4), (2, 4)]).partitions[1..]);
        assert_eq!(accept(&cache, &marker(1), version), [("t".into(), 1)]);
        assert_eq!(everything(&cache), reply([]));
        accept(&cache, &update([topic("t", &[(1, 0)])]), 4);
        assert_eq!(everything(&cache), reply([bare("t", &[(1, 0)])]));
    }
}

#[test]
fn a_marker_is_reported_even_if_its_partition_was_not_held_or_comes_back_at_once() {
    let cache = holding(&update([topic("t", &[(1, 4)])]));
    let reborn = topic("t", &[(2, 0)]).with_id(2);
    let sent = update([topic("t", &[(DELETED, 0)]), topic("unheld", &[(DELETED, 0)]), reborn.clone()]);
    assert_eq!(accept(&cache, &sent, 8), [("t".into(), 0), ("unheld".into(), 0)]);
    assert_eq!(everything(&cache), reply([reborn]));
}

#[test]
fn a_partition_without_a_leader_stays() {
    for version in UPDATE_VERSIONS {
        let (cache, mut leaderless) = (holding(&update([bare("t", &[(1, 4)])])), bare("t", &[(-1, 5)]));
        assert_eq!(accept(&cache, &update([leaderless.clone()]), version), []);
        leaderless.partitions[0].error = 5;
        assert_eq!(everything(&cache), reply([leaderless]));
    }
}

#[test]
fn the_last_request_wins_whatever_its_leader_epochs_and_partition_versions() {
    for version in UPDATE_VERSIONS {
        let cache = holding(&update([bare("t", &[(1, 9)])]));
        accept(&cache, &update([bare("t", &[(2, 3)])]), version);
        assert_eq!(everything(&cache), reply([bare("t", &[(2, 3)])]));
    }
}

#[test]
fn an_id_is_set_by_an_entry_that_has_one_and_erased_by_one_that_has_zero() {
    let cache = holding(&update([topic("t", &[(1, 0)])]));
    for (version, sent, kept) in [(7, 2, 2), (4, 0, 2), (8, 0, 0), (8, 3, 3), (5, 0, 0), (7, 4, 4), (6, 0, 0)]
    {
        accept(&cache, &update([topic("t", &[(1, 0)]).with_id(sent)]), version);
        assert_eq!(everything(&cache).topics[0].id, kept, "v{version}");
    }
    accept(&cache, &update([topic("t", &[]).with_id(5)]), 8);
    assert_eq!(everything(&cache), reply([topic("t", &[(1, 0)]).with_id(5)]));
}

#[test]
fn absence_deletes_only_in_a_full_v8_update_from_kraft_during_migration() {
    for (version, kind) in [(7, FULL), (8, 0), (8, 1), (8, FULL)] {
        for (from_kraft, is_migrating) in [(false, false), (false, true), (true, false), (true, true)] {
            let cache = holding(&update([topic("t", &[(1, 0)])])).migrating(is_migrating);
            let removed = accept(&cache, &Update { from_kraft, kind, ..update([]) }, version);
            let deletes = usize::from(version == 8 && kind == FULL && from_kraft && is_migrating);
            assert_eq!((removed.len(), everything(&cache).topics.len()), (deletes, 1 - deletes));
        }
    }
}

#[test]
fn a_full_update_deletes_the_absent_partitions_of_a_topic_that_it_names() {
    let cache = migrating([topic("t", &[(1, 0), (2, 0)])]);
    assert_eq!(accept(&cache, &full([topic("t", &[(1, 0)])]), 8), [("t".into(), 1)]);
    assert_eq!(everything(&cache), reply([topic("t", &[(1, 0)])]));
}

#[test]
fn a_full_update_reports_a_topic_whose_id_changed_but_not_one_that_gained_an_id() {
    let cache = migrating([topic("t", &[(1, 0)]), bare("u", &[(1, 0)])]);
    let topics = [topic("t", &[(2, 0)]).with_id(2), topic("u", &[(1, 0)]).with_id(3)];
    assert_eq!(accept(&cache, &full(topics.clone()), 8), [("t".into(), 0)]);
    assert_eq!(everything(&cache), reply(topics));
}

#[test]
fn a_broker_epoch_below_the_brokers_own_is_refused() {
    for version in UPDATE_VERSIONS {
        let cache = MetadataCache::new("one");
        cache.set_broker_epoch(1 << 40);
        let codes = [(1 << 40) - 1, 0, 1 << 40, i64::MAX, -1, 1 << 40].map(|broker_epoch| {
            code_of(
                &cache.apply(&Update { broker_epoch, ..update([]) }.body(version), version).unwrap(),
                version,
            )
        });
        assert_eq!(codes, if version >= 5 { [77, 77, 0, 0, 0, 0] } else { [0; 6] }, "v{version}");
    }
}

#[test]
fn a_controller_epoch_below_the_highest_accepted_is_refused() {
    for version in UPDATE_VERSIONS {
        let cache = MetadataCache::new("one");
        let codes = [-1, 0, 5, 4, 5, 6, 5].map(|controller_epoch| {
            code_of(
                &cache.apply(&Update { controller_epoch, ..update([]) }.body(version), version).unwrap(),
                version,
            )
        });
        assert_eq!(codes, [11, 0, 0, 11, 0, 0, 11], "v{version}");
    }
}

#[test]
fn a_fenced_request_changes_nothing_and_the_broker_fence_comes_first() {
    let cache = holding(&update([topic("t", &[(1, 0)])]));
    cache.set_broker_epoch(10);
    let (before, other) = (cache.view(), reply([topic("t", &[(DELETED, 0)])]).with_brokers(&[9]));
    for (broker_epoch, controller_epoch, code) in [(9, 0, 77), (9, 100, 77), (10, 0, 11)] {
        let receipt =
            cache.apply(&Update { broker_epoch, controller_epoch, ..Update::of(&other) }.body(8), 8).unwrap();
        assert_eq!((code_of(&receipt, 8), removed(&receipt)), (code, vec![]));
        assert!(std::sync::Arc::ptr_eq(&before, &cache.view()));
    }
    // Neither the refused epoch nor the refused brokers were remembered.
    accept(&cache, &Update::of(&other), 8);
    assert_eq!(everything(&cache), reply([]).with_brokers(&[9]));
}

#[test]
fn an_update_publishes_a_new_view_that_shares_the_untouched_topics() {
    let world = reply([topic("t", &[(1, 0)]), topic("u", &[(1, 0)]).with_id(2)]);
    let cache = holding(&Update::of(&world));
    let before = cache.view();
    accept(&cache, &update([topic("t", &[(2, 1)])]), 8);
    let after = cache.view();
    assert_eq!(ask(&before, &all_topics(13), 13, "PLAINTEXT"), world);
    assert_eq!(after.cluster().version().get(), before.cluster().version().get() + 1);
    assert!(std::ptr::eq(before.cluster().topic("u").unwrap(), after.cluster().topic("u").unwrap()));
}
