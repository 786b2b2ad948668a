//! Fetch requests, within the prefetch limit, and what comes back.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use super::errors::{ends_fetch, is_denial};
use super::{Asked, Batch, Fetcher};
use crate::client::consumer::mailbox::News;
use crate::client::consumer::place::{Place, Start};
use crate::client::consumer::prefetch::Held;
use crate::client::consumer::types::{TopicPartition, by_topic};
use crate::client::engine::{ClientRequest, Link, follow_hints};
use crate::metadata::LeaderHint;
use crate::records::{BatchFault, BatchHeader};
use crate::time::{FAR_FUTURE, after};
use crate::wire::messages::fetch::{
    FetchRequest, FetchResponse, FetchedPartition, PartitionToFetch, TopicToFetch,
};
use crate::wire::messages::millis;
use crate::{Error, ErrorCode, ErrorKind, IsolationLevel, Node};

const FIRST_WITH_IDS: i16 = 13;

fn capped(count: usize) -> i32 {
    count.try_into().unwrap_or(i32::MAX)
}

/// The place after the whole batches, and whether the bytes are as a broker sends them: at least one, and then at most a cut-off one.
fn skim(mut bytes: &[u8], mut place: Place) -> (Place, bool) {
    let mut is_sound = bytes.is_empty();
    loop {
        match BatchHeader::parse_any_format(bytes) {
            Ok(header) if header.size <= bytes.len() => {
                (bytes, place, is_sound) = (&bytes[header.size..], place.past(&header), true);
            }
            Ok(_) | Err(BatchFault::CutOff) => return (place, is_sound),
            Err(_) => return (place, false),
        }
    }
}

impl Fetcher {
    pub(super) fn fetch(&mut self, link: Rc<Link>, mut batch: Batch, leaders: usize) {
        let (config, used) = (self.config(), self.prefetch.used());
        // Half is for responses under way, in equal shares, so that idle brokers' long polls can't take all.
        let max_bytes = (config.prefetch_max_bytes / 2 / leaders.max(1))
            .min(config.fetch_max_bytes)
            .min(config.receive_message_max_bytes / 2)
            .max(1);
        if used > 0 && used + max_bytes > config.prefetch_max_bytes {
            return;
        }
        batch.sort_by_key(|(_, asked)| asked.served);
        let wanted = |partition, asked: &Asked| PartitionToFetch {
            partition,
            current_leader_epoch: asked.leader_epoch,
            offset: asked.place().offset,
            max_bytes: capped(config.max_partition_fetch_bytes),
            ..Default::default()
        };
        let request = FetchRequest {
            max_wait_ms: millis(config.fetch_max_wait),
            min_bytes: capped(config.fetch_min_bytes.min(max_bytes)),
            max_bytes: capped(max_bytes),
            isolation_level: config.isolation_level as i8,
            topics: by_topic(&batch, wanted, |name, asked, partitions| TopicToFetch {
                name,
                id: asked.topic_id,
                partitions,
            }),
            ..Default::default()
        };
        let reserved = self.prefetch.hold(max_bytes);
        self.ask(link, request, batch, move |fetcher, batch, response, broker, version| {
            fetcher.on_fetched(batch, &response, broker, version);
            drop(reserved);
        });
    }

    fn on_fetched(&mut self, batch: &Batch, response: &FetchResponse, broker: &Node, version: i16) {
        let all = response.topics.iter().flat_map(|topic| {
            topic.partitions.iter().map(move |fetched| ((&*topic.name, topic.id, fetched.partition), fetched))
        });
        let (fetched, mut hints): (BTreeMap<_, _>, _) = (all.collect(), Vec::new());
        let held = Arc::new(self.prefetch.hold(fetched.values().map(|fetched| fetched.records.len()).sum()));
        let pause = FetchRequest::throttle(response, version);
        self.responses += 1;
        for (key, asked) in batch {
            let place = if version >= FIRST_WITH_IDS {
                ("", asked.topic_id, key.partition)
            } else {
                (key.topic(), None, key.partition)
            };
            match fetched.get(&place) {
                Some(fetched) if fetched.error == ErrorCode::NONE => {
                    self.on_records(key, asked, fetched, &held)
                }
                Some(fetched) if fetched.error == ErrorCode::OFFSET_OUT_OF_RANGE => {
                    self.reset(key, asked, &format!("offset {} is not in the log", asked.place().offset));
                }
                // A producer may retry this code, but a damaged log stays damaged.
                Some(fetched) if fetched.error == ErrorCode::CORRUPT_MESSAGE => {
                    let message = format!(
                        "{key}, at offset {}: the broker finds its log damaged",
                        asked.place().offset
                    );
                    self.report(
                        key,
                        asked,
                        Error::new(ErrorKind::Corrupt, message).with_code(Some(fetched.error)).at(broker),
                    );
                }
                Some(FetchedPartition { error, current_leader: leader, .. }) => {
                    hints.extend((leader.id >= 0).then(|| {
                        LeaderHint::new(key.topic(), key.partition, leader.id.into(), leader.epoch)
                            .topic_id(asked.topic_id)
                    }));
                    self.refuse(key, asked, broker, Some(*error), ends_fetch);
                }
                // A throttled response is empty.
                None if response.throttle_ms > 0 && response.error == ErrorCode::NONE => {}
                None => self.refuse(key, asked, broker, response.error.unless_none(), is_denial),
            }
            if let Some(feed) = self.feed(key, asked).filter(|_| !pause.is_zero()) {
                feed.retry = feed.retry.max(Some((after(Instant::now(), pause), asked.leader_epoch)));
            }
        }
        follow_hints(&self.metadata, &hints, &response.endpoints);
    }

    fn on_records(
        &mut self,
        key: &TopicPartition,
        asked: &Asked,
        fetched: &FetchedPartition,
        held: &Arc<Held>,
    ) {
        let (hides_aborted, response) =
            (self.config().isolation_level == IsolationLevel::ReadCommitted, self.responses);
        let end = if hides_aborted && fetched.last_stable_offset >= 0 {
            fetched.last_stable_offset
        } else {
            fetched.high_watermark
        };
        let Some(feed) = self.feed(key, asked) else { return };
        let (place, is_sound) = skim(&fetched.records, asked.place());
        (feed.start, feed.checked_in, feed.failures) = (Start::At(place), Some(asked.leader_epoch), 0);
        // The caller meets the damage, reports it and starts the partition again.
        feed.retry = (!is_sound).then(|| (after(Instant::now(), FAR_FUTURE), i32::MAX));
        if !fetched.records.is_empty() {
            feed.served = response;
        }
        if feed.end.replace(end) != Some(end) || !fetched.records.is_empty() {
            let aborted = fetched.aborted.clone().filter(|_| hides_aborted).unwrap_or_default();
            self.mailbox.post(
                key,
                asked.token,
                News::Fetched {
                    bytes: fetched.records.clone(),
                    aborted,
                    end,
                    topic_id: asked.topic_id,
                    held: held.clone(),
                },
            );
        }
    }
}
