//! A bad request is an error, and changes nothing.

use std::sync::Arc;

use kmeta::ErrorKind;
use kmeta::broker::MetadataCache;

use crate::peer::{
    METADATA_VERSIONS, UPDATE_VERSIONS, accept, all_topics, body, by_entry, by_name, everything, holding,
    update,
};
use crate::support::model::{reply, topic};
use crate::updates::{FULL, PLAINTEXT, Update};

#[test]
fn every_truncation_or_extension_of_an_update_is_an_error_that_changes_nothing() {
    let topics = [topic("t", &[(2, 1), (-2, 0)]), topic("u", &[(1, 0)])];
    // Brokers that are as before take a shorter way through the decoder.
    for brokers in [&[1, 2, 3][..], &[2, 4]] {
        let sent = Update {
            controller_epoch: 9,
            kind: FULL,
            ..Update::of(&reply(topics.clone()).with_brokers(brokers))
        };
        for version in UPDATE_VERSIONS {
            let (cache, whole) = (MetadataCache::new("one"), sent.body(version));
            accept(&cache, &update([topic("t", &[(1, 0), (1, 0)])]), version);
            let (before, longer) = (cache.view(), [&whole[..], &[0]].concat());
            for bad in (0..whole.len()).map(|len| &whole[..len]).chain([&longer[..]]) {
                let error = cache.apply(bad, version).unwrap_err();
                assert_eq!(error.kind(), ErrorKind::Malformed, "v{version}, {} bytes", bad.len());
                assert!(Arc::ptr_eq(&before, &cache.view()));
            }
            accept(&cache, &Update { controller_epoch: 1, ..sent.clone() }, version);
            assert_eq!(everything(&cache).brokers, reply([]).with_brokers(brokers).brokers);
        }
    }
}

#[test]
fn every_truncation_of_a_metadata_request_is_an_error_that_writes_nothing() {
    let view = holding(&update([topic("t", &[(1, 0)])])).view();
    for version in METADATA_VERSIONS {
        let by_id = (version >= 12).then(|| by_entry(&[(None, 1)]));
        for request in [all_topics(version), by_name(&["t", "u"])].into_iter().chain(by_id) {
            let (whole, mut response) = (body(&request, version), b"head".to_vec());
            for len in 0..whole.len() {
                let kind = view
                    .answer(&whole[..len], version, PLAINTEXT, &mut response)
                    .map_err(|error| error.kind());
                assert_eq!(
                    (kind, &response[..]),
                    (Err(ErrorKind::Malformed), &b"head"[..]),
                    "v{version}, {len} bytes"
                );
            }
        }
    }
}

#[test]
fn an_update_with_one_wrong_byte_changes_nothing_or_leaves_a_cache_that_answers() {
    for version in UPDATE_VERSIONS {
        let whole = update([topic("t", &[(2, 1), (-2, 0)])]).body(version);
        for (position, byte) in
            (0..whole.len()).flat_map(|position| [0, 0x7f, 0xff].map(|byte| (position, byte)))
        {
            let (cache, mut bad) = (holding(&update([topic("t", &[(1, 0); 3])])), whole.clone());
            bad[position] = byte;
            let before = cache.view();
            let is_accepted = cache.apply(&bad, version).is_ok_and(|receipt| receipt.refusal().is_none());
            assert_eq!(Arc::ptr_eq(&before, &cache.view()), !is_accepted);
            assert!(everything(&cache).topics.iter().any(|topic| topic.name == "t"));
        }
    }
}

#[test]
fn a_topic_with_neither_name_nor_id_is_invalid() {
    let request = body(&by_entry(&[(Some("t"), 0), (None, 0)]), 12);
    let error = holding(&update([])).view().answer(&request, 12, PLAINTEXT, &mut Vec::new()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Malformed);
}

#[test]
fn unknown_versions_are_unsupported() {
    let cache = MetadataCache::new("one");
    for (of_update, of_metadata) in [(-1, -1), (9, 14)] {
        let answer = cache.view().answer(&body(&all_topics(13), 13), of_metadata, PLAINTEXT, &mut Vec::new());
        let errors = [cache.apply(&update([]).body(8), of_update).unwrap_err(), answer.unwrap_err()];
        assert_eq!(errors.map(|error| error.kind()), [ErrorKind::UnsupportedVersion; 2]);
    }
}
