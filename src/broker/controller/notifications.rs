//! Kafka's way to broadcast through ZooKeeper: numbered nodes in a watched folder.

use std::time::Duration;

use super::layout::{self, Stored};
use super::store::{Mode, Op, Session, StoreResult, Watch};

pub(super) struct Notifications {
    folder: &'static str,
    prefix: &'static str,
    /// How long a notification stays for other readers.
    keep: Duration,
    last_seen: Option<u64>,
}

/// What is new in the folder.
pub(super) struct News<T> {
    /// In order. Malformed ones were reported and left out.
    pub(super) items: Vec<T>,
    last: Option<u64>,
    /// Deletes those whose time is up.
    pub(super) purge: Vec<Op>,
}

impl Notifications {
    /// Only the controller reads these.
    pub(super) const ISR: Self =
        Self { folder: layout::ISR_CHANGES, prefix: "isr_change_", keep: Duration::ZERO, last_seen: None };
    /// Every broker reads these.
    pub(super) const CONFIG: Self = Self {
        folder: layout::CONFIG_CHANGES,
        prefix: "config_change_",
        keep: Duration::from_secs(15 * 60),
        last_seen: None,
    };

    pub(super) fn post(&self, content: String) -> Op {
        Op::create(layout::child(self.folder, self.prefix), content, Mode::Sequential)
    }

    /// Arms the watch, and reads what came since the last [`acknowledge`](Self::acknowledge).
    pub(super) fn read<T: Stored>(&self, session: &dyn Session, now_ms: i64) -> StoreResult<News<T>> {
        let names = session.children(self.folder, Watch::Yes)?.unwrap_or_default();
        let numbered = names.iter().filter_map(|name| {
            Some((name.strip_prefix(self.prefix)?.parse::<u64>().ok()?, layout::child(self.folder, name)))
        });
        let (numbers, paths): (Vec<u64>, Vec<_>) = numbered.unzip();
        let seen = numbers.partition_point(|number| Some(*number) <= self.last_seen);

        let nodes = session.read(&paths[seen..], Watch::No)?;
        let items = paths[seen..]
            .iter()
            .zip(&nodes)
            .filter_map(|(path, node)| T::from_node(path, node.as_ref()))
            .collect();
        let mut purge = Vec::new();
        for path in &paths {
            // They are in order of age, so the first young one ends the search.
            let is_young = |created_at_ms| now_ms - created_at_ms <= self.keep.as_millis() as i64;
            if !self.keep.is_zero()
                && session.read_one(path, Watch::No)?.is_some_and(|node| is_young(node.created_at_ms))
            {
                break;
            }
            purge.push(Op::delete(path));
        }
        Ok(News { items, last: numbers.last().copied(), purge })
    }

    /// Call it once the news has been acted on, so that a failure before that loses nothing.
    pub(super) fn acknowledge<T>(&mut self, news: &News<T>) {
        self.last_seen = self.last_seen.max(news.last);
    }
}
