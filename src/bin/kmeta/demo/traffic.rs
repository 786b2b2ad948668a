//! What runs beside the demo's story: routing keys, and sending numbered records.

use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use kmeta::embedded::EmbeddedCluster;
use kmeta::{Error, Metadata, Producer, Record, TopicHandle};

use super::{PARTITIONS, TOPIC};

/// Records come in bursts, so that the routing threads keep the cores.
const BURST: u32 = 100;
const PAUSE: Duration = Duration::from_millis(1);

/// Returns how many keys were routed, and how many of them found no leader.
pub fn route_until(done: &AtomicBool, metadata: &Metadata, topic: &TopicHandle) -> (u64, u64) {
    let mut reader = metadata.reader();
    let (mut routed, mut failed) = (0_u64, 0);
    // Relaxed: it guards no data.
    while !done.load(Ordering::Relaxed) {
        let route = reader.route(topic, black_box(&routed.to_le_bytes()));
        failed += u64::from(!route.is_ok_and(|route| route.leader_id().is_some()));
        routed += 1;
    }
    (routed, failed)
}

/// Returns how many records were sent. Each has its number as its key and value.
pub fn send_until(done: &AtomicBool, producer: &Producer) -> Result<u32, Error> {
    let mut sent = 0_u32;
    // Relaxed: it guards no data.
    while !done.load(Ordering::Relaxed) {
        for number in (sent..sent + BURST).map(u32::to_be_bytes) {
            producer.send(Record::new(TOPIC).key(&number).value(&number))?;
        }
        sent += BURST;
        thread::sleep(PAUSE);
    }
    Ok(sent)
}

/// Reads every partition back, and returns how many records are lost and how many doubled.
pub fn audit(cluster: &EmbeddedCluster, sent: u32) -> Result<(usize, usize), Error> {
    let mut copies = vec![0_u32; sent as usize];
    for partition in 0..PARTITIONS {
        for record in cluster.records(TOPIC, partition)? {
            let number = record.value().and_then(|value| value.try_into().ok()).map(u32::from_be_bytes);
            number
                .and_then(|number| copies.get_mut(number as usize))
                .into_iter()
                .for_each(|count| *count += 1);
        }
    }
    Ok((
        copies.iter().filter(|count| **count == 0).count(),
        copies.iter().filter(|count| **count > 1).count(),
    ))
}
