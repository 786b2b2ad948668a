//! When the next fetch is due, and whether it is a full one.

use std::time::{Duration, Instant};

use super::FetchReason;
use crate::Config;
use crate::time::{Backoff, after};

pub(super) struct Schedule {
    backoff: Backoff,
    max_age: Duration,
    /// Why a full fetch is wanted that hasn't begun yet.
    full_wanted: Option<FetchReason>,
    last_full_update: Option<Instant>,
    failures: u32,
    /// Successes in a row that brought no news.
    repeats: u32,
    /// The two backoffs, each from the end of the last attempt.
    retry_at: Option<Instant>,
    repeat_at: Option<Instant>,
    skip_backoff: bool,
    counted_disconnect: bool,
    last_created: bool,
    /// Of the last fetch that didn't create.
    last_was_full: bool,
}

impl Schedule {
    pub(super) fn new(config: &Config) -> Self {
        Self {
            backoff: config.retry_delays(),
            max_age: config.metadata_max_age,
            full_wanted: Some(FetchReason::Bootstrap),
            last_full_update: None,
            failures: 0,
            repeats: 0,
            retry_at: None,
            repeat_at: None,
            skip_backoff: false,
            counted_disconnect: false,
            last_created: false,
            last_was_full: false,
        }
    }

    pub(super) fn last_full_update(&self) -> Option<Instant> {
        self.last_full_update
    }

    fn stale_at(&self) -> Option<Instant> {
        self.last_full_update.map(|then| after(then, self.max_age))
    }

    pub(super) fn want_full(&mut self, reason: FetchReason) {
        self.full_wanted.get_or_insert(reason);
    }

    pub(super) fn want_bootstrap(&mut self) {
        self.full_wanted = Some(FetchReason::Bootstrap);
        self.renew_interest();
    }

    /// A caller wants fresh metadata, however often the brokers have repeated themselves.
    pub(super) fn renew_interest(&mut self) {
        self.repeats = 0;
        self.repeat_at = None;
    }

    /// A new topic skips the backoff, but only once: an outage must still slow its retries.
    pub(super) fn topic_added(&mut self) {
        self.renew_interest();
        self.skip_backoff = true;
    }

    /// When to fetch next. `partial_wanted` says that some topics need a fetch of their own.
    pub(super) fn due_at(&self, partial_wanted: bool, now: Instant) -> Instant {
        if partial_wanted && self.skip_backoff {
            return now;
        }
        let stale_at = self.stale_at().unwrap_or(now);
        let wanted_at = if partial_wanted || self.full_wanted.is_some() {
            self.repeat_at.unwrap_or(now).min(stale_at)
        } else {
            stale_at
        };
        wanted_at.max(self.retry_at.unwrap_or(now))
    }

    /// Chooses the kind of the fetch that is due. Where kinds can't share a request they take
    /// turns, so that none starves another.
    pub(super) fn begin(
        &mut self,
        has_new: bool,
        has_to_create: bool,
        all_topics: bool,
        now: Instant,
    ) -> FetchReason {
        let is_stale = self.stale_at().is_none_or(|stale_at| now >= stale_at);
        if is_stale {
            self.renew_interest();
        }
        (self.skip_backoff, self.counted_disconnect) = (false, false);
        let full_reason = self.full_wanted.or(is_stale.then_some(FetchReason::MaxAge));

        // The flag that creates covers a whole request, so those topics travel alone.
        let must_yield = self.last_created && (has_new || full_reason.is_some());
        self.last_created = has_to_create && !must_yield;
        if self.last_created {
            return FetchReason::CreateTopic;
        }
        // Only a request by name says why a topic is missing from an all-topics response.
        let must_yield = all_topics && has_new && self.last_was_full;
        let full_reason = full_reason.filter(|_| !must_yield);
        self.last_was_full = full_reason.is_some();
        if self.last_was_full {
            // The fetch takes the wish with it, so one that is raised meanwhile brings another.
            self.full_wanted = None;
        }
        full_reason.unwrap_or(FetchReason::NewTopic)
    }

    /// If a fetch was due, the broken connection was probably an attempt at it. That counts once
    /// between fetches, or a stream of disconnects would put the fetch off for ever.
    pub(super) fn disconnected(&mut self, is_fetching: bool, now: Instant) {
        let was_due = !is_fetching && self.due_at(false, now) <= now;
        self.want_full(FetchReason::Disconnect);
        if was_due && !self.counted_disconnect {
            self.counted_disconnect = true;
            self.failed(now);
        }
    }

    pub(super) fn succeeded(&mut self, full: bool, brought_news: bool, now: Instant) {
        self.failures = 0;
        self.repeats = if brought_news { 0 } else { self.repeats.saturating_add(1) };
        self.retry_at = Some(after(now, self.backoff.delay(0)));
        self.repeat_at =
            self.repeats.checked_sub(1).map(|doublings| after(now, self.backoff.delay(doublings)));
        if full {
            self.last_full_update = Some(now);
        }
    }

    pub(super) fn failed(&mut self, now: Instant) {
        self.retry_at = Some(after(now, self.backoff.delay(self.failures)));
        self.failures = self.failures.saturating_add(1);
        self.renew_interest();
        self.want_full(FetchReason::Retry);
    }
}
