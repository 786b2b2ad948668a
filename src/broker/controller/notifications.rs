//! Kafka's way to broadcast through ZooKeeper: numbered nodes in a watched folder.

use std::time::Duration;

use super::layout::{self, Stored};
use super::store::{Mode, Op, Session, StoreResult, Watch, Znode};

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
        let mut fresh = Vec::new();
        let mut oldest = None;
        session.with_children(self.folder, Watch::Yes, &mut |names| {
            let numbered = names.iter().filter_map(|name| self.numbered(name));
            oldest = numbered.clone().next();
            fresh = numbered.rev().take_while(|(number, _)| Some(*number) > self.last_seen).collect();
        })?;
        let (numbers, paths): (Vec<u64>, Vec<_>) = fresh.into_iter().rev().unzip();
        let nodes = session.read(&paths, Watch::No)?;
        let items =
            paths.iter().zip(&nodes).filter_map(|(path, node)| T::from_node(path, node.as_ref())).collect();
        let last = numbers.last().copied();

        let is_young = |path: &str| -> StoreResult<bool> {
            let is_young = |node: Znode| now_ms - node.created_at_ms <= self.keep.as_millis() as i64;
            Ok(!self.keep.is_zero() && session.read_one(path, Watch::No)?.is_some_and(is_young))
        };
        let mut purge = Vec::new();
        if !oldest.map_or(Ok(true), |(_, path)| is_young(&path))? {
            let names = session.children(self.folder, Watch::No)?.unwrap_or_default();
            // They are in order of age, so the first that is young, or has come since the reading, ends the search.
            for (number, path) in names.iter().filter_map(|name| self.numbered(name)) {
                if Some(number) > last.max(self.last_seen) || is_young(&path)? {
                    break;
                }
                purge.push(Op::delete(path));
            }
        }
        Ok(News { items, last, purge })
    }

    /// Its number and its path, if the name is a notification's.
    fn numbered(&self, name: &str) -> Option<(u64, String)> {
        Some((name.strip_prefix(self.prefix)?.parse().ok()?, layout::child(self.folder, name)))
    }

    /// Call it once the news has been acted on, so that a failure before that loses nothing.
    pub(super) fn acknowledge<T>(&mut self, news: &News<T>) {
        self.last_seen = self.last_seen.max(news.last);
    }
}
