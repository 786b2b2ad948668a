//! One broker, with the partitions that are looked up or fetched there.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::cursor::{Cursor, Cursors};
use super::lane::{Lane, Room};
use super::locating::{Queue, on_listed, on_validated};
use crate::Node;
use crate::client::consumer::mailbox::Mailbox;
use crate::client::consumer::prefetch::Prefetch;
use crate::client::consumer::types::TopicPartition;
use crate::client::engine::{Channel, Dispatcher};
use crate::time::after;
use crate::wire::messages::leader_epoch::OffsetForLeaderEpochRequest;
use crate::wire::messages::list_offsets::ListOffsetsRequest;

pub(super) struct Source {
    pub(super) listing: Queue<ListOffsetsRequest>,
    pub(super) validating: Queue<OffsetForLeaderEpochRequest>,
    /// For their next Fetch.
    pub(super) waiting: Cursors,
    /// The long poll.
    main: Lane,
    /// A broker can't be told to end a long poll. Partitions that come meanwhile, after a seek or because their
    /// feeds have room again, are fetched on a second connection.
    prompt: Lane,
    /// When it last gave records.
    pub(super) served_at: Option<Instant>,
    /// A quota is the client's, so both lanes keep to it.
    throttled_until: Option<Instant>,
}

impl Default for Source {
    fn default() -> Self {
        Self {
            listing: Queue::default(),
            validating: Queue::default(),
            waiting: Vec::new(),
            main: Lane::new(Channel::Fetch),
            prompt: Lane::new(Channel::PromptFetch),
            served_at: None,
            throttled_until: None,
        }
    }
}

/// Short, so that the next seek needn't wait for this one either, and longer with many partitions, which it all names.
fn prompt_wait(max_wait: Duration, partitions: usize) -> Duration {
    let least = (max_wait / 50).clamp(Duration::from_millis(10), Duration::from_millis(100));
    least.saturating_mul(1 + (partitions / 100) as u32).min(max_wait)
}

impl Source {
    pub(super) fn is_idle(&self) -> bool {
        self.listing.is_empty()
            && self.validating.is_empty()
            && self.waiting.is_empty()
            && self.main.is_idle()
            && self.prompt.is_idle()
    }

    /// Only the long poll opens one.
    pub(super) fn session_id(&self) -> Option<i32> {
        self.main.session.id()
    }

    pub(super) fn reserved(&self) -> usize {
        self.main.reserved() + self.prompt.reserved()
    }

    /// Those that are being fetched, or wait to be.
    pub(super) fn fetching(&self) -> impl Iterator<Item = &Cursor> {
        self.waiting
            .iter()
            .map(Box::as_ref)
            .chain(self.main.session.cursors())
            .chain(self.prompt.session.cursors())
    }

    pub(super) fn forget(&mut self, key: &TopicPartition) {
        self.main.session.release(key);
        self.prompt.session.release(key);
    }

    /// Gives all that are in no request, and those of the fetches that `is_released`.
    pub(super) fn release_if(&mut self, is_released: &impl Fn(&Cursor) -> bool, released: &mut Cursors) {
        for waiting in [&mut self.listing.waiting, &mut self.validating.waiting, &mut self.waiting] {
            released.append(waiting);
        }
        self.main.session.release_if(is_released, released);
        self.prompt.session.release_if(is_released, released);
    }

    /// Acts on the requests that have ended, and says whether a fetch was among them.
    pub(super) fn finish(
        &mut self,
        changed: &mut Cursors,
        prefetch: &Arc<Prefetch>,
        mailbox: &Mailbox,
        dispatcher: &Dispatcher,
    ) -> bool {
        changed.extend(self.listing.finish(dispatcher, |cursors, it| on_listed(cursors, it, dispatcher)));
        changed
            .extend(self.validating.finish(dispatcher, |cursors, it| on_validated(cursors, it, dispatcher)));
        let mut has_fetched = false;
        for lane in [&mut self.main, &mut self.prompt] {
            let Some(summary) = lane.finish(changed, prefetch, dispatcher) else { continue };
            has_fetched = true;
            if summary.bytes > 0 {
                self.served_at = Some(dispatcher.now());
                let mut counts = mailbox.counts.lock();
                counts.fetched_bytes += summary.bytes as u64;
                counts.fetched_records += summary.records;
            }
            self.throttled_until = self.throttled_until.max(Some(after(dispatcher.now(), summary.throttle)));
        }
        has_fetched
    }

    fn can_use_main(&self) -> bool {
        !self.main.is_in_flight() && (!self.waiting.is_empty() || !self.main.is_idle())
    }

    fn can_use_prompt(&self) -> bool {
        !self.waiting.is_empty() && self.main.may_be_held() && !self.prompt.is_in_flight()
    }

    pub(super) fn needs_memory(&self, dispatcher: &mut Dispatcher) -> bool {
        let can_fetch = (self.can_use_main() || self.can_use_prompt()) && self.may_fetch(dispatcher);
        can_fetch || self.main.is_announced() || self.prompt.is_announced()
    }

    fn may_fetch(&self, dispatcher: &mut Dispatcher) -> bool {
        self.throttled_until.is_none_or(|time| dispatcher.is_due(time))
    }

    /// For a broker that has left. Its sockets aren't being read, so nothing else would end these requests.
    pub(super) fn give_up_announced(&mut self, changed: &mut Cursors, dispatcher: &mut Dispatcher) {
        for lane in [&mut self.main, &mut self.prompt].into_iter().filter(|lane| lane.is_announced()) {
            changed.extend(lane.give_up());
            dispatcher.wake_by(dispatcher.now());
        }
    }

    pub(super) fn admit(&mut self, room: &mut Room<'_>) {
        self.main.admit(room);
        self.prompt.admit(room);
    }

    pub(super) fn fetch(&mut self, node: &Node, room: &mut Room<'_>, dispatcher: &mut Dispatcher) {
        let max_wait = dispatcher.context.config.fetch_max_wait;
        if !self.may_fetch(dispatcher) {
            return;
        }
        if self.can_use_main() {
            // Or a quiet partition might stay in the prompt lane for good.
            if self.prompt.may_be_held() {
                self.prompt.session.release_if(&|_| true, &mut self.waiting);
            }
            self.main.send(&mut self.waiting, max_wait, node, room, dispatcher);
        } else if self.can_use_prompt() {
            let wait = prompt_wait(max_wait, self.waiting.len());
            self.prompt.send(&mut self.waiting, wait, node, room, dispatcher);
        }
    }
}
