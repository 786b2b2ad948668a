//! Fetch requests, within the prefetch limit, and what comes back.

use std::sync::Arc;

use ahash::AHashMap;

use super::cursor::{Cursor, Cursors};
use super::{Leader, by_topic};
use crate::client::consumer::mailbox::PartitionEvent;
use crate::client::consumer::place::{Place, Start};
use crate::client::consumer::prefetch::{Held, Prefetch};
use crate::client::engine::{Dispatcher, Response, errors};
use crate::metadata::LeaderHint;
use crate::records::{BatchFault, BatchHeader};
use crate::time::after;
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
    while !bytes.is_empty() {
        match BatchHeader::parse_any_format(bytes) {
            Ok(header) if header.size <= bytes.len() => {
                bytes = &bytes[header.size..];
                place = place.past(&header);
                is_sound = true;
            }
            Ok(_) | Err(BatchFault::CutOff) => break,
            Err(_) => return (place, false),
        }
    }
    (place, is_sound)
}

impl Leader {
    pub(super) fn fetch(
        &mut self,
        node: &Node,
        leaders: usize,
        prefetch: &Arc<Prefetch>,
        dispatcher: &mut Dispatcher,
    ) {
        let context = dispatcher.context.clone();
        let config = &context.config;
        // Half is for responses under way, in equal shares, so that idle brokers' long polls can't take all.
        let max_bytes = (config.prefetch_max_bytes / 2 / leaders)
            .min(config.fetch_max_bytes)
            .min(config.receive_message_max_bytes / 2)
            .max(1);
        let used = prefetch.used();
        if used > 0 && used + max_bytes > config.prefetch_max_bytes {
            return;
        }
        let wanted = |cursor: &Cursor| PartitionToFetch {
            partition: cursor.key.partition,
            current_leader_epoch: cursor.leader_epoch,
            offset: cursor.place().offset,
            max_bytes: capped(config.max_partition_fetch_bytes),
            ..Default::default()
        };
        self.fetching.send(node, dispatcher, |cursors| {
            self.reserved = Some(prefetch.hold(max_bytes));
            FetchRequest {
                max_wait_ms: millis(config.fetch_max_wait),
                min_bytes: capped(config.fetch_min_bytes.min(max_bytes)),
                max_bytes: capped(max_bytes),
                isolation_level: config.isolation_level as i8,
                topics: by_topic(cursors, wanted, |name, it, partitions| TopicToFetch {
                    name,
                    id: it.listed_id,
                    partitions,
                }),
                ..Default::default()
            }
        });
    }

    pub(super) fn finish_fetch(&mut self, prefetch: &Arc<Prefetch>, dispatcher: &Dispatcher) -> Cursors {
        let cursors = self.fetching.finish(dispatcher, |cursors, response| {
            let served = on_fetched(cursors, &response, prefetch, dispatcher);
            if !served.is_empty() {
                self.served_at = Some(dispatcher.now());
            }
            // Last, so that no partition is always at the end of a full response.
            cursors.extend(served);
        });
        self.reserved.take_if(|_| self.fetching.in_flight.is_none());
        cursors
    }
}

/// Takes out those that got records, and gives them.
fn on_fetched(
    cursors: &mut Cursors,
    response: &Response<FetchResponse>,
    prefetch: &Arc<Prefetch>,
    dispatcher: &Dispatcher,
) -> Cursors {
    let Response { body, broker, version, throttle } = response;
    let mut fetched = AHashMap::with_capacity(cursors.len());
    let mut bytes = 0;
    for topic in &body.topics {
        fetched.extend(topic.partitions.iter().map(|it| ((&*topic.name, topic.id, it.partition), it)));
        bytes += topic.partitions.iter().map(|it| it.records.len()).sum::<usize>();
    }
    let held = Arc::new(prefetch.hold(bytes));
    let mut hints = Vec::new();
    let has_records = |cursor: &mut Box<Cursor>| {
        let key = &cursor.key;
        let topic = if *version >= FIRST_WITH_IDS { ("", cursor.listed_id) } else { (key.topic(), None) };
        let found = fetched.get(&(topic.0, topic.1, key.partition)).copied();
        match found {
            Some(found) if found.error == ErrorCode::NONE => on_records(cursor, found, &held, dispatcher),
            Some(found) => {
                let leader = &found.current_leader;
                hints.extend((leader.id >= 0).then(|| (key.clone(), cursor.listed_id, leader)));
                on_error(cursor, found.error, broker, dispatcher);
            }
            // A throttled response is empty.
            None if body.throttle_ms > 0 && body.error == ErrorCode::NONE => {}
            None => cursor.refuse(body.error.unless_none(), errors::unless_denied, broker, dispatcher),
        }
        // It waits here, not in a request, so that it can move on to a new leader.
        if !throttle.is_zero() {
            cursor.retry = cursor.retry.max(Some((after(dispatcher.now(), *throttle), cursor.leader_epoch)));
        }
        found.is_some_and(|found| !found.records.is_empty())
    };
    let served = cursors.extract_if(.., has_records).collect();
    let hints = hints.iter().map(|(key, topic_id, leader)| {
        LeaderHint::new(key.topic(), key.partition, leader.id.into(), leader.epoch).topic_id(*topic_id)
    });
    dispatcher.follow_hints(&hints.collect::<Vec<_>>(), &body.endpoints);
    served
}

fn on_error(cursor: &mut Cursor, code: ErrorCode, broker: &Node, dispatcher: &Dispatcher) {
    let offset = cursor.place().offset;
    match code {
        ErrorCode::OFFSET_OUT_OF_RANGE => {
            cursor.reset(&format!("offset {offset} is not in the log"), dispatcher)
        }
        ErrorCode::CORRUPT_MESSAGE => {
            let message = format!("{}, at offset {offset}: the broker finds its log damaged", cursor.key);
            let error = Error::new(ErrorKind::Corrupt, message).with_code(Some(code)).at(broker);
            cursor.report(error, dispatcher);
        }
        _ => cursor.refuse(Some(code), errors::fetch, broker, dispatcher),
    }
}

fn on_records(cursor: &mut Cursor, fetched: &FetchedPartition, held: &Arc<Held>, dispatcher: &Dispatcher) {
    let hides_aborted = dispatcher.context.config.isolation_level == IsolationLevel::ReadCommitted;
    let has_stable_end = hides_aborted && fetched.last_stable_offset >= 0;
    let end = if has_stable_end { fetched.last_stable_offset } else { fetched.high_watermark };
    let (place, is_sound) = skim(&fetched.records, cursor.place());
    cursor.start = Start::At(place);
    cursor.pass_validation();
    // The caller meets the damage, reports it and starts the partition again.
    cursor.is_paused = !is_sound;
    if cursor.end.replace(end) != Some(end) || !fetched.records.is_empty() {
        let event = PartitionEvent::Fetched {
            bytes: fetched.records.clone(),
            aborted: fetched.aborted.clone().filter(|_| hides_aborted).unwrap_or_default(),
            end,
            topic_id: cursor.listed_id,
            held: held.clone(),
        };
        cursor.mailbox.post(&cursor.key, cursor.token, event);
    }
}
