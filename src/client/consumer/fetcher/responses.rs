//! What a Fetch response does to its partitions.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use super::cursor::{Cursor, Cursors};
use super::session::Session;
use crate::client::consumer::feed::Piece;
use crate::client::consumer::place::Place;
use crate::client::consumer::prefetch::{Held, Prefetch};
use crate::client::consumer::types::TopicPartition;
use crate::client::engine::{Dispatcher, Response, errors};
use crate::metadata::LeaderHint;
use crate::records::{BatchFault, BatchHeader};
use crate::wire::messages::fetch::{FetchResponse, FetchedPartition};
use crate::{Error, ErrorCode, ErrorKind, IsolationLevel, Node};

/// Only an incremental request can get them, and a full one follows at once.
const SESSION_ERRORS: [ErrorCode; 4] = [
    ErrorCode::FETCH_SESSION_ID_NOT_FOUND,
    ErrorCode::INVALID_FETCH_SESSION_EPOCH,
    ErrorCode::FETCH_SESSION_TOPIC_ID_ERROR,
    ErrorCode::UNKNOWN_TOPIC_ID,
];

#[derive(Default)]
pub(super) struct Summary {
    pub(super) bytes: usize,
    pub(super) records: u64,
    pub(super) throttle: Duration,
}

/// Adds the cursors that must be planned again.
pub(super) fn on_fetched(
    session: &mut Session,
    response: &Response<FetchResponse>,
    changed: &mut Cursors,
    prefetch: &Arc<Prefetch>,
    dispatcher: &Dispatcher,
) -> Summary {
    let Response { body, broker, throttle, .. } = response;
    let bytes = body.topics.iter().flat_map(|topic| &topic.partitions).map(|it| it.records.len()).sum();
    let mut summary = Summary { bytes, records: 0, throttle: *throttle };
    let is_incremental = session.is_incremental();
    let mut unanswered = Vec::new();
    if body.error == ErrorCode::NONE {
        let held = (bytes > 0).then(|| Arc::new(prefetch.hold(bytes)));
        let reading = Reading { response, bytes, held, prefetch, dispatcher };
        summary.records = reading.read(session, changed);
        // A throttled response is empty.
        if body.throttle_ms == 0 || !body.topics.is_empty() {
            if is_incremental {
                session.confirm(|cursor, end| cursor.on_records(None, end));
            } else {
                session.release_if(&|_| true, &mut unanswered);
            }
        }
        changed.extend(session.go_on_in(body.session_id));
    } else if is_incremental && SESSION_ERRORS.contains(&body.error) {
        changed.extend(session.restart());
    } else {
        unanswered = session.restart();
    }
    if body.error == ErrorCode::FETCH_SESSION_ID_NOT_FOUND {
        session.go_on_in(0);
    }
    for mut cursor in unanswered {
        cursor.refuse(body.error.unless_none(), errors::unless_denied, broker, dispatcher);
        changed.push(cursor);
    }
    summary
}

struct Reading<'a> {
    response: &'a Response<FetchResponse>,
    bytes: usize,
    held: Option<Arc<Held>>,
    prefetch: &'a Arc<Prefetch>,
    dispatcher: &'a Dispatcher,
}

impl Reading<'_> {
    /// Gives the count of records.
    fn read(&self, session: &mut Session, changed: &mut Cursors) -> u64 {
        let Response { body, broker, .. } = self.response;
        let mut records = 0;
        let mut hints = Vec::new();
        for topic in &body.topics {
            let Some(name) = session.name_of(topic) else { continue };
            for fetched in &topic.partitions {
                let key = TopicPartition { topic: name.clone(), partition: fetched.partition };
                let end = (fetched.error == ErrorCode::NONE).then(|| self.end_of(fetched));
                let Some(mut cursor) = session.answer(&key, topic.id, end) else { continue };
                match end {
                    Some(_)
                        if fetched.preferred_replica >= 0
                            && fetched.preferred_replica != broker.id().get() =>
                    {
                        cursor.prefer(fetched.preferred_replica.into(), self.dispatcher)
                    }
                    Some(end) => records += self.on_records(&mut cursor, fetched, end),
                    None => {
                        hints.extend((fetched.current_leader.id >= 0).then_some((
                            key,
                            cursor.listed_id,
                            &fetched.current_leader,
                        )));
                        on_error(&mut cursor, fetched.error, broker, self.dispatcher);
                    }
                }
                changed.push(cursor);
            }
        }
        let hints = hints.iter().map(|(key, topic_id, leader)| {
            LeaderHint::new(key.topic(), key.partition, leader.id.into(), leader.epoch).topic_id(*topic_id)
        });
        self.dispatcher.follow_hints(&hints.collect::<Vec<_>>(), &body.endpoints);
        records
    }

    fn hides_aborted(&self) -> bool {
        self.dispatcher.context.config.isolation_level == IsolationLevel::ReadCommitted
    }

    fn end_of(&self, fetched: &FetchedPartition) -> i64 {
        let has_stable_end = self.hides_aborted() && fetched.last_stable_offset >= 0;
        if has_stable_end { fetched.last_stable_offset } else { fetched.high_watermark }
    }

    fn on_records(&self, cursor: &mut Cursor, fetched: &FetchedPartition, end: i64) -> u64 {
        if fetched.records.is_empty() {
            cursor.on_records(None, end);
            return 0;
        }
        let Skimmed { until, records, is_sound } = skim(&fetched.records, cursor.place());
        // A stream may be slow, and must not keep the other partitions' bytes alive.
        let (bytes, held) = if fetched.records.len() < self.bytes / 2 && cursor.feed.is_split() {
            (
                Bytes::copy_from_slice(&fetched.records),
                Some(Arc::new(self.prefetch.hold(fetched.records.len()))),
            )
        } else {
            (fetched.records.clone(), self.held.clone())
        };
        let aborted = fetched.aborted.clone().filter(|_| self.hides_aborted()).unwrap_or_default();
        cursor.is_damaged = !is_sound;
        cursor.served_at = Some(self.dispatcher.now());
        cursor.on_records(Some(Piece { bytes, aborted, until, topic_id: cursor.listed_id, held }), end);
        records
    }
}

struct Skimmed {
    /// The place after the whole batches.
    until: Place,
    records: u64,
    /// Whether the bytes are as a broker sends them: at least one batch, and then at most a cut-off one.
    is_sound: bool,
}

fn skim(mut bytes: &[u8], from: Place) -> Skimmed {
    let mut skimmed = Skimmed { until: from, records: 0, is_sound: false };
    while !bytes.is_empty() {
        match BatchHeader::parse_any_format(bytes) {
            Ok(header) if header.size <= bytes.len() => {
                bytes = &bytes[header.size..];
                skimmed.until = skimmed.until.past(&header);
                skimmed.records += if header.is_control() { 0 } else { header.count as u64 };
                skimmed.is_sound = true;
            }
            Ok(_) | Err(BatchFault::CutOff) => break,
            Err(_) => return Skimmed { is_sound: false, ..skimmed },
        }
    }
    skimmed
}

fn on_error(cursor: &mut Cursor, code: ErrorCode, broker: &Node, dispatcher: &Dispatcher) {
    let offset = cursor.place().offset;
    match code {
        // A follower may only be behind, or have dropped more. The leader knows.
        ErrorCode::OFFSET_OUT_OF_RANGE | ErrorCode::CORRUPT_MESSAGE if cursor.replica.is_some() => {
            cursor.refuse(Some(code), errors::unless_denied, broker, dispatcher)
        }
        ErrorCode::OFFSET_OUT_OF_RANGE => {
            cursor.reset(&format!("offset {offset} is not in the log"), dispatcher)
        }
        ErrorCode::CORRUPT_MESSAGE => {
            let message = format!("{}, at offset {offset}: the broker finds its log damaged", cursor.key());
            let error = Error::new(ErrorKind::Corrupt, message).with_code(Some(code)).at(broker);
            cursor.report(error, dispatcher);
        }
        _ => cursor.refuse(Some(code), errors::fetch, broker, dispatcher),
    }
}
