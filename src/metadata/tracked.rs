//! What the writer remembers of each tracked topic besides the snapshot.

use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::creation::Wish;
use super::merge::History;
use super::registry::{Arrivals, Entry};
use crate::Cluster;
use crate::cluster::Label;

pub(super) struct TopicState {
    pub(super) entry: Arc<Entry>,
    pub(super) slot: u32,
    pub(super) history: History,
    /// The last sweep that found it in use; `None` until a broker has answered for it.
    last_used: Option<Instant>,
    /// The last fetch whose response named it.
    pub(super) seen_in: u64,
    /// Whether any sweep found it in use. A topic that only an all-topics response brought may never be.
    pub(super) was_ever_used: bool,
    /// It came with the cluster that the `Metadata` was made from.
    pub(super) was_given: bool,
    creation: Option<Wish>,
}

impl TopicState {
    pub(super) fn is_answered(&self) -> bool {
        self.last_used.is_some()
    }

    pub(super) fn mark_answered(&mut self, now: Instant) {
        self.last_used.get_or_insert(now);
    }

    /// Samples the used flag, and says whether the topic has now gone unused for `max_idle`.
    pub(super) fn sweep(&mut self, now: Instant, max_idle: Duration) -> bool {
        if self.was_given {
            // Or a response that omits it would never count against it.
            self.mark_answered(now);
        }
        let Some(last_used) = &mut self.last_used else {
            return false;
        };
        if self.entry.has_handles() || self.entry.label.take_used() {
            (*last_used, self.was_ever_used) = (now, true);
            return false;
        }
        now.saturating_duration_since(*last_used) >= max_idle
    }
}

#[derive(Default)]
pub(super) struct Tracked {
    by_slot: Vec<Option<TopicState>>,
    /// Both lists may hold labels that no longer qualify, until `prune`.
    unanswered: Vec<Arc<Label>>,
    to_create: Vec<Arc<Label>>,
}

impl Tracked {
    /// Returns whether any topic is new.
    pub(super) fn adopt(&mut self, arrivals: Arrivals) -> bool {
        let known = self.unanswered.len();
        // A forgotten entry's slot may be another's by now.
        for entry in arrivals.tracked.iter().filter(|entry| !entry.is_forgotten()) {
            if !self.state(entry).is_answered() {
                self.unanswered.push(entry.label.clone());
            }
        }
        for (entry, wish) in arrivals.to_create.into_iter().filter(|(entry, _)| !entry.is_forgotten()) {
            match &mut self.state(&entry).creation {
                Some(earlier) if earlier.yields_to(&wish) => *earlier = wish,
                Some(_) => {}
                first @ None => {
                    *first = Some(wish);
                    self.to_create.push(entry.label.clone());
                }
            }
        }
        self.unanswered.len() > known
    }

    /// The state of an entry that is in the registry; made if this is the first that is seen of it.
    pub(super) fn state(&mut self, entry: &Arc<Entry>) -> &mut TopicState {
        let slot = entry.label.slot() as usize;
        if slot >= self.by_slot.len() {
            self.by_slot.resize_with(slot + 1, || None);
        }
        self.by_slot[slot].get_or_insert_with(|| TopicState {
            entry: entry.clone(),
            slot: slot as u32,
            history: History::default(),
            last_used: None,
            seen_in: 0,
            was_ever_used: false,
            was_given: false,
            creation: None,
        })
    }

    pub(super) fn in_slot(&mut self, slot: u32) -> Option<&mut TopicState> {
        self.by_slot.get_mut(slot as usize)?.as_mut()
    }

    /// `None` if the label's topic is no longer tracked, even if another has its slot.
    pub(super) fn get_mut(&mut self, label: &Arc<Label>) -> Option<&mut TopicState> {
        self.in_slot(label.slot()).filter(|state| Arc::ptr_eq(&state.entry.label, label))
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut TopicState> {
        self.by_slot.iter_mut().flatten()
    }

    pub(super) fn remove(&mut self, entry: &Entry) {
        if let Some(state) = self.by_slot.get_mut(entry.label.slot() as usize) {
            *state = None;
        }
    }

    pub(super) fn creation_was_sent(&mut self, labels: &[Arc<Label>]) {
        for label in labels {
            if let Some(state) = self.get_mut(label) {
                state.creation = None;
            }
        }
        self.prune();
    }

    pub(super) fn drop_lapsed_wishes(&mut self, cluster: &Cluster) {
        for label in self.to_create.clone() {
            let topic = cluster.topics.by_label(&label).map(Arc::as_ref);
            if let Some(state) = self.get_mut(&label) {
                state.creation.take_if(|wish| wish.has_lapsed(topic));
            }
        }
    }

    /// Brings both lists up to date.
    pub(super) fn prune(&mut self) {
        let (mut unanswered, mut to_create) =
            (mem::take(&mut self.unanswered), mem::take(&mut self.to_create));
        unanswered.retain(|label| self.get_mut(label).is_some_and(|state| !state.is_answered()));
        to_create.retain(|label| self.get_mut(label).is_some_and(|state| state.creation.is_some()));
        (self.unanswered, self.to_create) = (unanswered, to_create);
    }

    pub(super) fn unanswered(&self) -> &[Arc<Label>] {
        &self.unanswered
    }

    pub(super) fn awaiting_creation(&self) -> &[Arc<Label>] {
        &self.to_create
    }

    pub(super) fn labels(&self) -> Arc<[Arc<Label>]> {
        self.by_slot.iter().flatten().map(|state| state.entry.label.clone()).collect()
    }
}
