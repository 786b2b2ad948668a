//! One partition as the fetcher sees it, and what each answer does to it.

use std::rc::Weak;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::client::consumer::mailbox::{Mailbox, PartitionEvent, Token};
use crate::client::consumer::place::{Place, Start};
use crate::client::consumer::types::TopicPartition;
use crate::client::engine::{Dispatcher, Remedy};
use crate::time::after;
use crate::wire::messages::list_offsets::{EARLIEST, LATEST};
use crate::{Error, ErrorCode, ErrorKind, Node, OffsetReset, TopicHandle, TopicId};

/// The pause after a failure that the caller has been told of.
const FAILURE_BACKOFF: Duration = Duration::from_secs(1);

/// They move from list to list, so each is in one place: wherever it waits.
pub(super) type Cursors = Vec<Box<Cursor>>;

pub(super) struct Cursor {
    pub(super) key: TopicPartition,
    pub(super) mailbox: Arc<Mailbox>,
    pub(super) token: Token,
    /// Dead once the caller has stopped or restarted the partition.
    pub(super) wanted: Weak<()>,
    pub(super) start: Start,
    /// Where to start if no offset is committed.
    pub(super) first: Option<Place>,
    /// Then its offset is looked up, and nothing is fetched.
    pub(super) is_paused: bool,
    pub(super) _tracked: TopicHandle,
    /// Of the topic to which its offset belongs.
    pub(super) topic_id: Option<TopicId>,
    /// As the snapshot had them when it was last planned.
    pub(super) listed_id: Option<TopicId>,
    pub(super) leader_epoch: i32,
    /// The leader epoch under which its offset is known to be in the log.
    pub(super) validated_in: Option<i32>,
    /// The highest leader epoch that the metadata has been told of.
    pub(super) reported_epoch: i32,
    /// Not before this time, unless the leader epoch is above this one by then.
    pub(super) retry: Option<(Instant, i32)>,
    pub(super) failures: u32,
    /// The end of the log, as the caller was last told.
    pub(super) end: Option<i64>,
}

impl Cursor {
    pub(super) fn is_wanted(&self) -> bool {
        self.wanted.strong_count() > 0
    }

    pub(super) fn place(&self) -> Place {
        if let Start::At(place) = self.start { place } else { Place { offset: -1, epoch: -1 } }
    }

    /// `is_validated` if the place comes from the present leader.
    pub(super) fn move_to(&mut self, place: Place, is_validated: bool) {
        self.start = Start::At(place);
        self.validated_in = is_validated.then_some(self.leader_epoch);
        self.end = None;
        self.failures = 0;
        self.mailbox.post(&self.key, self.token, PartitionEvent::Moved(place));
    }

    pub(super) fn pass_validation(&mut self) {
        self.validated_in = Some(self.leader_epoch);
        self.failures = 0;
    }

    /// Goes by `auto.offset.reset`.
    pub(super) fn reset(&mut self, why: &str, dispatcher: &Dispatcher) {
        let config = &dispatcher.context.config;
        let setting = config.key("auto.offset.reset");
        let end = match config.auto_offset_reset {
            OffsetReset::Earliest => EARLIEST,
            OffsetReset::Latest => LATEST,
            OffsetReset::None => {
                let error =
                    Error::new(ErrorKind::NoOffset, format!("{}: {why}, and {setting} is none", self.key));
                return self.report(error, dispatcher);
            }
        };
        if self.start != Start::Committed {
            tracing::warn!("{}: {why}, so {setting} applies", self.key);
        }
        self.start = Start::Lookup(end);
    }

    /// Acts on an error code by its API's `table`. It is `None` if the response left the partition out.
    pub(super) fn refuse(
        &mut self,
        code: Option<ErrorCode>,
        table: fn(ErrorCode) -> Remedy,
        broker: &Node,
        dispatcher: &Dispatcher,
    ) {
        let code = code.unwrap_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
        dispatcher.context.metadata.report_error(code);
        let error = Error::from_broker(code, format!("{}: {code}", self.key)).at(broker);
        if table(code) == Remedy::Fail {
            self.report(error, dispatcher)
        } else {
            self.retry(&error, dispatcher)
        }
    }

    /// The caller is told only of what a retry can't cure.
    pub(super) fn fail(&mut self, error: &Error, dispatcher: &Dispatcher) {
        if dispatcher.may_pass(error, self.failures) {
            self.retry(error, dispatcher);
        } else {
            self.report(error.clone(), dispatcher);
        }
    }

    fn retry(&mut self, error: &Error, dispatcher: &Dispatcher) {
        let delay = dispatcher.context.config.retry_delays().delay(self.failures);
        self.retry = Some((after(dispatcher.now(), delay), self.leader_epoch));
        self.failures = self.failures.saturating_add(1);
        // An unusual failure may never pass, so it is told of, less and less often.
        if !error.is_retriable() && self.failures.is_power_of_two() {
            tracing::warn!("will retry: {error}");
        } else {
            tracing::debug!("will retry: {error}");
        }
    }

    pub(super) fn report(&mut self, error: Error, dispatcher: &Dispatcher) {
        self.retry = Some((dispatcher.now() + FAILURE_BACKOFF, i32::MAX));
        self.mailbox.post(&self.key, self.token, PartitionEvent::Failed(error));
    }
}
