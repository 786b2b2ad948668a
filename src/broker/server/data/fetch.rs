//! Fetch, with long polling.

use super::partition::{Hints, topic_name};
use crate::acl::Operation;
use crate::broker_side::cache::View;
use crate::broker_side::fetch_session::FetchSession;
use crate::broker_side::log::LogError;
use crate::broker_side::server::Server;
use crate::broker_side::server::call::{Call, Handler, Reaction};
use crate::records::BatchHeader;
use crate::time::from_millis;
use crate::wire::messages::fetch::{
    EpochEnd, FetchRequest, FetchResponse, FetchedPartition, PartitionToFetch,
};
use crate::{Cluster, ErrorCode, IsolationLevel, Partition};

/// Kafka's `fetch.max.bytes`.
const MAX_RESPONSE_BYTES: i32 = 55 << 20;

impl FetchRequest {
    /// The response as of now, and whether it is worth sending before the wait is over.
    fn read_all(&self, session: &mut FetchSession, call: &Call<'_>, view: &View) -> (bool, FetchResponse) {
        let max_bytes = self.max_bytes.clamp(0, MAX_RESPONSE_BYTES) as usize;
        // A new snapshot may have moved any partition, and a refusal is for all.
        let version = view.cluster().version();
        let seen = session.seen.filter(|(seen, _)| *seen == version && call.refusal.is_none());
        let (count, changes) = call.server.record_state().logs.changes_since(seen.map(|(_, count)| count));
        session.seen = Some((version, count));
        session.wake(changes);
        let mut hints = Hints::default();
        let mut bytes = 0;
        let mut is_urgent = session.is_empty();
        let topics = session.read(|(name, id), wanted| {
            let topic = call.topic_for(Operation::Read, view.cluster(), name, *id);
            let room = max_bytes.saturating_sub(bytes).min(wanted.max_bytes.max(0) as usize);
            let led = call.led(topic, wanted.partition, wanted.current_leader_epoch).map_err(LogError::from);
            let fetched = led
                .and_then(|partition| self.read(call, partition, wanted, room, bytes == 0))
                .unwrap_or_else(|LogError { code, .. }| FetchedPartition {
                    error: code,
                    current_leader: hints.beside(code, topic, wanted.partition),
                    ..Default::default()
                });
            bytes += fetched.records.len();
            // A read ends with its segment or its room, and waiting wouldn't make it longer.
            let end =
                if self.reads_committed() { fetched.last_stable_offset } else { fetched.high_watermark };
            let is_behind = offset_after(&fetched.records).unwrap_or(wanted.offset) < end;
            is_urgent |= is_behind
                || fetched.error != ErrorCode::NONE
                || fetched.diverging_epoch != EpochEnd::default();
            FetchedPartition { partition: wanted.partition, ..fetched }
        });
        let response = FetchResponse { topics, endpoints: hints.endpoints(view), ..Default::default() };
        (is_urgent || bytes >= (self.min_bytes.max(0) as usize).min(max_bytes.max(1)), response)
    }
}

/// One above the last offset of the whole batches.
fn offset_after(mut batches: &[u8]) -> Option<i64> {
    let offsets = std::iter::from_fn(|| {
        let header = BatchHeader::parse(batches).ok()?;
        batches = batches.get(header.size..)?;
        Some(header.last_offset() + 1)
    });
    offsets.last()
}

impl FetchRequest {
    fn reads_committed(&self) -> bool {
        self.isolation_level == IsolationLevel::ReadCommitted as i8
    }

    /// The first batch of a response is sent whatever its size, so that a consumer can't get stuck.
    fn read(
        &self,
        call: &Call<'_>,
        partition: Partition<'_>,
        wanted: &PartitionToFetch,
        room: usize,
        is_first: bool,
    ) -> Result<FetchedPartition, LogError> {
        call.server.with_log(partition, |log| {
            // All replicas share the log, so whatever is in it is replicated.
            let (end, log_start_offset) = (log.end_offset(), log.start_offset());
            let mut fetched = FetchedPartition {
                high_watermark: end,
                last_stable_offset: log.last_stable_offset(),
                log_start_offset,
                ..Default::default()
            };
            let last_epoch =
                (wanted.last_fetched_epoch >= 0).then(|| log.end_of_epoch(wanted.last_fetched_epoch));
            match last_epoch.filter(|(epoch, end)| *epoch < wanted.last_fetched_epoch || *end < wanted.offset)
            {
                Some((epoch, end_offset)) => fetched.diverging_epoch = EpochEnd { epoch, end_offset },
                None if self.reads_committed() => {
                    let (records, aborted) = log.read_stable(wanted.offset, room, is_first)?;
                    fetched.records = records.into();
                    fetched.aborted = Some(aborted);
                }
                None => fetched.records = log.read(wanted.offset, room, is_first)?.into(),
            }
            Ok(fetched)
        })
    }
}

impl Handler for FetchRequest {
    fn topics(&self, cluster: &Cluster) -> Vec<String> {
        self.topics.iter().map(|topic| topic_name(cluster, &topic.name, topic.id)).collect()
    }

    fn implied_topics(&self, server: &Server) -> Vec<String> {
        let Some(session) = server.record_state().fetch_sessions.get(self) else { return Vec::new() };
        let view = server.cache.view();
        let is_named = |name: &str, id| self.topics.iter().any(|topic| topic.name == name && topic.id == id);
        let session = session.lock();
        let implied = session.topics().filter(|(name, id)| !is_named(name, *id));
        implied.map(|(name, id)| topic_name(view.cluster(), name, *id)).collect()
    }

    async fn handle(&self, call: &Call<'_>) -> Reaction {
        let sessions = &call.server.record_state().fetch_sessions;
        let slots = call
            .server
            .shared
            .configs
            .of_broker(call.server.id)
            .number("max.incremental.fetch.session.cache.slots");
        let entered = match call.refusal {
            Some(_) => Ok(sessions.copy(self, call.version)),
            None => sessions.enter(self, call.version, slots as usize),
        };
        let (session_id, session) = match entered {
            Ok(entered) => entered,
            Err(error) => return call.reply::<Self>(&FetchResponse { error, ..Default::default() }),
        };
        let read = |view: &View| self.read_all(&mut session.lock(), call, view);
        let response = call.server.watch(from_millis(self.max_wait_ms), read).await;
        if session_id != 0 {
            session.lock().note_sent(&response.topics);
        }
        call.reply::<Self>(&FetchResponse { session_id, ..response })
    }
}
