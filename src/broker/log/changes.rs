//! Which logs have changed lately, so that a fetch session needn't look at all its partitions.

use std::collections::VecDeque;

use crate::TopicId;

/// A session that has missed more than this many looks at all.
const KEPT: usize = 1024;

#[derive(Clone)]
pub(crate) struct Changed {
    pub(crate) topic: String,
    pub(crate) topic_id: Option<TopicId>,
    pub(crate) partition: i32,
}

#[derive(Default)]
pub(super) struct Changes {
    latest: VecDeque<Changed>,
    count: u64,
}

impl Changes {
    pub(super) fn push(&mut self, changed: Changed) {
        if self.latest.len() == KEPT {
            self.latest.pop_front();
        }
        self.latest.push_back(changed);
        self.count += 1;
    }

    /// The count so far, and those since the count was `seen`, if all of them are kept.
    pub(super) fn since(&self, seen: Option<u64>) -> (u64, Option<Vec<Changed>>) {
        let first =
            seen.and_then(|seen| self.latest.len().checked_sub(usize::try_from(self.count - seen).ok()?));
        (self.count, first.map(|first| self.latest.range(first..).cloned().collect()))
    }
}
