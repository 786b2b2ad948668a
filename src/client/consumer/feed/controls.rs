//! What the caller does to a partition, and reads of it.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use super::{Feed, FeedEvent, Stage};
use crate::client::consumer::mailbox::FetcherCommand;
use crate::client::consumer::place::{Place, Start};
use crate::client::consumer::run::Run;
use crate::client::consumer::stats::PartitionStats;
use crate::client::consumer::transacting::Progress;
use crate::{Cluster, Error};

impl Feed {
    pub(in crate::client::consumer) fn start(self: &Arc<Self>) {
        let state = &mut *self.state.lock();
        if state.stage == Stage::New {
            state.stage = Stage::Started;
            self.restart(state, Duration::ZERO);
        }
    }

    /// It gives no more records, and its stream ends.
    pub(in crate::client::consumer) fn stop(&self) {
        let mut state = self.state.lock();
        state.stage = Stage::Stopped;
        if std::mem::take(&mut state.has_cursor) {
            self.token.fetch_add(1, Ordering::Relaxed);
            self.mailbox.fetcher.send(FetcherCommand::Stop(self.key.clone()));
        }
        state.discard();
        state.run.set_halted(true);
        self.signal.notify();
    }

    pub(in crate::client::consumer) fn is_stopped(&self) -> bool {
        self.state.lock().stage == Stage::Stopped
    }

    pub(in crate::client::consumer) fn seek(self: &Arc<Self>, start: Start) {
        let state = &mut *self.state.lock();
        state.move_to(start, start.place().map(|place| place.offset));
        state.end = None;
        state.is_used = true;
        state.discard();
        // Also while it is being given up, since a commit may wait to learn where this leads.
        if state.stage != Stage::New {
            self.send_start(state, Duration::ZERO);
        }
    }

    /// `None` while a seek to the beginning, the end or a time is being looked up.
    pub(in crate::client::consumer) fn seek_outcome(&self) -> Option<Result<(), Error>> {
        let mut state = self.state.lock();
        if state.run.position().is_some() || state.start == Start::Committed {
            return Some(Ok(()));
        }
        match state.events.pop_front() {
            Some(FeedEvent::Failed(error)) => Some(Err(error)),
            _ => self.mailbox.ensure_running().err().map(Err),
        }
    }

    /// Back to the committed offset, unless it hasn't been read: a seek or `auto.offset.reset` may have chosen its start.
    pub(in crate::client::consumer) fn rewind(self: &Arc<Self>) {
        let state = &mut *self.state.lock();
        if state.progress.rewind() {
            state.move_to(Start::Committed, None);
            self.restart(state, Duration::ZERO);
        }
    }

    pub(in crate::client::consumer) fn pause(&self) {
        let mut state = self.state.lock();
        state.paused_at.get_or_insert_with(self.mailbox.context.clock);
        state.run.set_halted(true);
    }

    pub(in crate::client::consumer) fn resume(self: &Arc<Self>) {
        let state = &mut *self.state.lock();
        if state.paused_at.take().is_some() {
            self.tell_reader(state);
            self.tell_fetcher(state);
            self.mailbox.signal.notify();
        }
    }

    /// False if it is split off already. The consumer's own reader must have given its chunk back.
    pub(in crate::client::consumer) fn split(&self) -> bool {
        let mut state = self.state.lock();
        let was_split = std::mem::replace(&mut state.is_split, true);
        if !was_split {
            state.run.finish();
            state.taken_at = (self.mailbox.context.clock)();
        }
        !was_split
    }

    /// A task may have ended within its last record, and then the consumer must give that again.
    pub(in crate::client::consumer) fn unsplit(self: &Arc<Self>) {
        let state = &mut *self.state.lock();
        state.is_split = false;
        state.is_stalled = false;
        let stores_by_hand = !self.config().enable_auto_offset_store;
        let finished =
            [state.run.finished(), state.run.stored()].into_iter().flatten().max_by_key(|place| place.offset);
        // Other tasks may yet store offsets of a partition that is being given up.
        let is_settled = stores_by_hand && state.stage == Stage::Stopped;
        if let Some(place) = finished.filter(|place| Some(place.offset) < state.run.position() && !is_settled)
        {
            let topic_id = state.topic_id;
            state.move_to(Start::At(place), Some(place.offset));
            state.topic_id = topic_id;
            self.restart(state, Duration::ZERO);
        }
        self.tell_reader(state);
        self.tell_fetcher(state);
        self.mailbox.signal.notify();
    }

    pub(in crate::client::consumer) fn run(&self) -> Arc<Run> {
        self.state.lock().run.clone()
    }

    /// What a commit covers. A position in a topic that has been recreated would make the next reader
    /// skip the new topic's records.
    pub(in crate::client::consumer) fn place_to_commit(&self, cluster: &Cluster) -> Option<Place> {
        let state = self.state.lock();
        let listed_id = cluster.topic(self.key.topic()).and_then(|topic| topic.id());
        if state.topic_id.zip(listed_id).is_some_and(|(read, listed)| read != listed) || !state.is_used {
            None
        } else if !self.config().enable_auto_offset_store {
            state.run.stored()
        } else if state.is_split {
            state.run.finished()
        } else {
            state.run.place()
        }
    }

    pub(in crate::client::consumer) fn note_committed(&self, offset: i64) {
        self.state.lock().committed = Some(offset);
    }

    pub(in crate::client::consumer) fn with_progress<T>(&self, work: impl FnOnce(&mut Progress) -> T) -> T {
        work(&mut self.state.lock().progress)
    }

    pub(in crate::client::consumer) fn stats(&self) -> PartitionStats {
        let state = self.state.lock();
        PartitionStats {
            partition: self.key.clone(),
            position: state.run.position(),
            // The position is about to jump, and isn't in the log that this is the end of.
            end: state.end.filter(|_| state.queued_moves == 0),
            committed: state.committed,
            is_paused: state.paused_at.is_some(),
        }
    }
}
