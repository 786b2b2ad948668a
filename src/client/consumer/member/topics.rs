//! The topics that a member subscribes to, by name or by pattern.

use std::time::{Duration, Instant};

use regex_lite::Regex;

use crate::assignors::whole_name_pattern;
use crate::client::asking::Round;
use crate::client::engine::{Dispatcher, MissingTopics};
use crate::time::after;
use crate::{Cluster, Error, ErrorCode, Metadata, Topic, TopicHandle, TopicId};

/// Listing all topics costs a broker much, so it is done no more often than this, unless `metadata.max.age.ms` is less.
const LEAST_LISTING_INTERVAL: Duration = Duration::from_secs(1);

pub(in crate::client::consumer) enum Topics {
    /// In order.
    Named(Vec<String>),
    Matching {
        pattern: String,
        whole_name: Regex,
    },
}

impl Topics {
    pub(in crate::client::consumer) fn matching(pattern: &str) -> Result<Self, Error> {
        if pattern.is_empty() || pattern.len() > i16::MAX as usize {
            return Err(Error::invalid_input("a pattern must have 1 to 32767 bytes"));
        }
        let whole_name = whole_name_pattern(pattern).map_err(|error| {
            Error::invalid_input(format!("the pattern {pattern:?} can't be used: {error}"))
        })?;
        Ok(Self::Matching { pattern: pattern.to_owned(), whole_name })
    }

    pub(in crate::client::consumer) fn includes(&self, topic: &str) -> bool {
        match self {
            Self::Named(names) => names.binary_search_by(|name| name.as_str().cmp(topic)).is_ok(),
            Self::Matching { whole_name, .. } => whole_name.is_match(topic),
        }
    }
}

/// Which of the cluster's topics a listing is for.
enum Search {
    None,
    Matches,
    /// The coordinator has matched these (KIP-848).
    Ids(Vec<TopicId>),
}

pub(super) struct Subscribed {
    pub(super) topics: Topics,
    /// In the order of their names. For a pattern, `None` until the first listing.
    tracked: Option<Vec<TopicHandle>>,
    /// Since `changed_names` was last called.
    has_listed: bool,
    search: Search,
    /// It has a connection of its own, and leaves the shared metadata alone.
    listing: Option<Round>,
    next_listing: Option<Instant>,
    earliest_listing: Instant,
    missing: MissingTopics,
}

impl Subscribed {
    pub(super) fn new(topics: Topics, metadata: &Metadata, now: Instant) -> Self {
        let tracked = match &topics {
            Topics::Named(names) => Some(names.iter().filter_map(|name| metadata.track(name).ok()).collect()),
            Topics::Matching { .. } => None,
        };
        Self {
            topics,
            tracked,
            has_listed: false,
            search: Search::None,
            listing: None,
            next_listing: None,
            earliest_listing: now,
            missing: MissingTopics::default(),
        }
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.tracked.iter().flatten().map(TopicHandle::name)
    }

    /// For the classic protocol: whether a listing has brought other names than these. `None` until there has been one.
    pub(super) fn changed_names(&mut self, known: &[String], dispatcher: &mut Dispatcher) -> Option<bool> {
        if matches!(self.topics, Topics::Matching { .. }) && !matches!(self.search, Search::Matches) {
            self.search = Search::Matches;
            self.list_soon(dispatcher);
        }
        self.tracked.as_ref()?;
        Some(std::mem::take(&mut self.has_listed) && !self.names().eq(known.iter().map(String::as_str)))
    }

    /// Has the metadata learn of these topics, some of which it lacks.
    pub(super) fn find(&mut self, ids: Vec<TopicId>, dispatcher: &mut Dispatcher) {
        dispatcher.context.metadata.report_error(ErrorCode::UNKNOWN_TOPIC_ID);
        if matches!(self.topics, Topics::Matching { .. }) {
            self.search = Search::Ids(ids);
            self.list_soon(dispatcher);
        }
    }

    fn list_soon(&mut self, dispatcher: &mut Dispatcher) {
        if self.listing.is_none() {
            dispatcher.wake_by(*self.next_listing.insert(self.earliest_listing));
        }
    }

    /// The error is one that a retry can't cure.
    pub(super) fn turn(&mut self, dispatcher: &mut Dispatcher) -> Result<(), Error> {
        let context = dispatcher.context.clone();
        let now = dispatcher.now();
        if self.next_listing.take_if(|time| dispatcher.is_due(*time)).is_some() {
            self.listing = Some(Round::new(None, None, context.config.request_timeout, now));
        }
        let Some(outcome) = self.listing.as_mut().and_then(|round| round.turn(dispatcher)) else {
            return Ok(());
        };
        self.listing = None;
        let max_age = context.config.metadata_max_age.max(context.config.retry_backoff);
        self.earliest_listing = after(now, LEAST_LISTING_INTERVAL.min(max_age));
        match outcome {
            Ok(response) => {
                self.track(response.cluster(), dispatcher);
                if matches!(self.search, Search::Matches) {
                    dispatcher.wake_by(*self.next_listing.insert(after(now, max_age)));
                }
                Ok(())
            }
            Err(error) => {
                self.list_soon(dispatcher);
                if error.is_retriable() { Ok(()) } else { Err(error) }
            }
        }
    }

    fn track(&mut self, all: &Cluster, dispatcher: &Dispatcher) {
        let context = &dispatcher.context;
        let is_wanted = |topic: &&Topic| match &self.search {
            Search::Ids(ids) => topic.id().is_some_and(|id| ids.contains(&id)),
            _ => {
                self.topics.includes(topic.name())
                    && !(topic.is_internal() && context.config.exclude_internal_topics)
            }
        };
        let mut tracked = Vec::from_iter(
            all.topics().filter(is_wanted).filter_map(|it| context.metadata.track(it.name()).ok()),
        );
        tracked.sort_by(|a, b| a.name().cmp(b.name()));
        self.tracked = Some(tracked);
        self.has_listed = true;
    }

    /// Keeps asking for a topic that doesn't exist yet. The error is that of one that may not be read.
    pub(super) fn check(&mut self, dispatcher: &mut Dispatcher) -> Result<(), Error> {
        let cluster = dispatcher.cluster();
        let tracked = self.tracked.as_deref().unwrap_or_default();
        if let Topics::Matching { .. } = self.topics {
            // One that has been deleted must drop out of the match.
            let is_refused =
                |topic: &TopicHandle| cluster.topic(topic.name()).is_some_and(|it| it.error().is_some());
            if matches!(self.search, Search::Matches) && tracked.iter().any(is_refused) {
                self.list_soon(dispatcher);
            }
            return Ok(());
        }
        if tracked.iter().any(|topic| topic.with_topic(|_| ()).is_err()) {
            dispatcher.context.metadata.report_error(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
        }
        self.missing.follow(&cluster);
        let mut outcome = Ok(());
        for topic in tracked.iter().filter_map(|topic| cluster.topic(topic.name())) {
            self.missing.note("consumer", Some(topic), 0, dispatcher.now());
            let error = topic.error().map(|code| Error::of_topic(topic.name(), code));
            outcome = outcome.and(error.filter(|error| !error.is_retriable()).map_or(Ok(()), Err));
        }
        outcome
    }
}
