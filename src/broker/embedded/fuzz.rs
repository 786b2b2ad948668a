//! Feeds request frames to a live node's handlers.

use std::cell::RefCell;
use std::net::SocketAddr;
use std::time::Duration;

use bytes::Bytes;
use tokio::runtime::{Builder, Runtime};

use super::EmbeddedCluster;
use crate::Cluster;
use crate::broker_side::cache::MetadataCache;
use crate::broker_side::server::call::Reaction;
use crate::broker_side::server::connection::Client;
use crate::broker_side::server::dispatch::dispatch;

/// What requests create stays, so the cluster is replaced now and then.
const REQUESTS_PER_CLUSTER: usize = 2000;

thread_local! {
    static TARGET: RefCell<Option<(EmbeddedCluster, Runtime, usize)>> = const { RefCell::new(None) };
}

/// `frame` has no size prefix. Whatever it is, the node must not panic, and must frame its answer right.
pub fn fuzz_request(frame: &[u8]) {
    as_update(frame);
    TARGET.with_borrow_mut(|target| {
        target.take_if(|(_, _, served)| *served >= REQUESTS_PER_CLUSTER);
        let (cluster, runtime, served) = target.get_or_insert_with(|| {
            let cluster = EmbeddedCluster::builder().brokers(1).topic("t", 2, 1).start().unwrap();
            (cluster, Builder::new_current_thread().enable_time().build().unwrap(), 0)
        });
        *served += 1;
        let (node, frame) = (cluster.running(1.into()).unwrap(), Bytes::copy_from_slice(frame));
        // A long poll is cut short.
        let answer = async {
            tokio::time::timeout(
                Duration::from_millis(2),
                dispatch(&node.server, &frame, &Client::anonymous(SocketAddr::from(([127, 0, 0, 1], 1)))),
            )
            .await
        };
        if let Ok(Ok(Reaction::Respond(response))) = runtime.block_on(answer) {
            assert_eq!(response[..4], (response.len() as u32 - 4).to_be_bytes());
            assert_eq!(response[4..8], frame[4..8], "the correlation id comes back");
        }
    });
}

/// An embedded node takes no UpdateMetadata from outside, so a cache of its own gets the bytes, after
/// one for the version. Whatever that accepts, it must be able to answer.
fn as_update(input: &[u8]) {
    let (Some((version, body)), cache) = (input.split_first(), MetadataCache::new("c")) else { return };
    // The second time, it merges with what it holds.
    if (0..2).all(|_| cache.apply(body, i16::from(version % 9)).is_ok()) {
        for (all_topics, version) in [(&[0; 4][..], 0), (&[0; 4], 12)] {
            let mut response = Vec::new();
            cache.view().answer(all_topics, version, "PLAINTEXT", &mut response).unwrap();
            Cluster::decode(&response, version).unwrap();
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::broker_side::server::versions::served_versions;
    use crate::embedded::Api;

    #[test]
    fn random_requests_are_answered_or_refused() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let api = Api::ALL[random.usize(..Api::ALL.len())];
            let mut frame = [
                api.key().to_be_bytes(),
                random.i16(served_versions(api).unwrap_or(0..=0)).to_be_bytes(),
                [0, 0],
                [0, 7],
                [0, 0],
            ]
            .concat();
            frame.extend(
                (0..random.usize(..80)).map(|_| [0, 0, 0, 0, 0, 1, 1, 2, b't', 0xff][random.usize(..10)]),
            );
            super::fuzz_request(&frame);
        }
        // The cluster's threads must end before this one's locals do.
        assert!(super::TARGET.take().is_some_and(|(cluster, ..)| cluster.view().is_ok()));
    }
}
