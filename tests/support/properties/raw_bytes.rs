//! No bytes from a peer cause a panic, or take more memory than a fixed multiple of their size.
//! The binary must use the `Counting` allocator.

use kmeta::driver::FrameDecoder;
use kmeta::{Cluster, ErrorKind};

use super::super::counting::count;
use super::super::model::{Reply, broker, frame, reply, topic};
use super::super::sim::{Sim, config, leaders};

/// The worst input is all-topics mode with ten-byte topics, each of which needs its own entry.
const MEMORY_MULTIPLE: isize = 128;
const MEMORY_BASE: isize = 64 * 1024;

fn within_memory_bound<T>(input: &[u8], work: impl FnOnce() -> T) -> T {
    assert_eq!(count(|| std::hint::black_box(Box::new(0))).1.allocations, 1, "allocations aren't counted");
    let (result, counts) = count(work);
    let allowed = MEMORY_BASE + MEMORY_MULTIPLE * input.len() as isize;
    assert!(counts.peak_bytes <= allowed, "{} bytes took {}", input.len(), counts.peak_bytes);
    result
}

/// The first byte is the version, and the rest the body of a Metadata response.
pub fn response_survives(input: &[u8]) {
    let Some((version, body)) = input.split_first() else { return };
    let version = i16::from(version % 14);
    let decoded = within_memory_bound(body, || Cluster::decode(body, version));
    match &decoded {
        Ok(cluster) => {
            assert!(Reply::of(cluster).topics.iter().all(|topic| {
                leaders(cluster.topic(&topic.name).unwrap()).len() == topic.partitions.len()
            }))
        }
        Err(error) => assert!(
            error.kind() == ErrorKind::Broker || error.to_string().contains("` at offset "),
            "{error}"
        ),
    }

    // A live response may have stray bytes at its end.
    let stray = decoded.as_ref().err().and_then(|error| {
        error.to_string().split_once("is followed by ")?.1.split_once(' ')?.0.parse::<usize>().ok()
    });
    let decoded = stray.map_or(decoded, |stray| Cluster::decode(&body[..body.len() - stray], version));

    // The same bytes merged into a known topic, and then again, when they can be skipped.
    let mut sim = Sim::new(config().metadata_all_topics(true));
    sim.round(&Reply { cluster_id: None, ..reply([topic("orders", &[(1, 10), (2, 12), (3, 11), (1, 0)])]) });
    sim.api_version = version;
    let frame = frame(body, version, 0);
    for _ in 0..2 {
        let (before, fetch) = (sim.metadata.snapshot(), sim.request());
        let seen = sim.metadata.version();
        let outcome = within_memory_bound(body, || sim.metadata.update(fetch, &frame, sim.now));
        assert_eq!(
            outcome.is_ok(),
            decoded.as_ref().is_ok_and(|cluster| !cluster.nodes().is_empty()),
            "{outcome:?}"
        );
        let after = sim.metadata.snapshot();
        assert_eq!(after.version() > seen, outcome.is_ok());
        assert!(after.changes_since(&before).is_empty() || outcome.is_ok());
        after.topics().for_each(|topic| _ = (leaders(topic), topic.route(body)));
    }
}

/// The first byte is the size of each read, and the rest what a peer sends on a new connection.
pub fn connection_survives(input: &[u8]) {
    let Some((read_size, stream)) = input.split_first() else { return };
    let mut handshake = Sim::new(config()).metadata.handshake(&broker(1).to_node());
    let mut frames = FrameDecoder::new(&config());
    let _ = within_memory_bound(stream, || {
        let mut rounds = 0;
        for read in stream.chunks(usize::from(*read_size) + 1) {
            frames.push(read);
            while let Some(frame) = frames.next_frame()? {
                rounds += 1;
                assert!(rounds <= 6, "the handshake must step down or end");
                handshake.request(0);
                if let Some(versions) = handshake.response(&frame)? {
                    return versions.metadata_version().map(|version| assert!((4..=13).contains(&version)));
                }
            }
        }
        Ok(())
    });
}
