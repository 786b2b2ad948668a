//! All logs of a cluster, in one folder laid out as one of Kafka's `log.dirs`.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use super::changes::{Changed, Changes};
use super::{Log, LogError, LogSettings, checkpoint};
use crate::sync::Mutex;
use crate::{ErrorCode, Topic, TopicId};

const CLEAN_SHUTDOWN: &str = ".kafka_cleanshutdown";
const RECOVERY_POINTS: &str = "recovery-point-offset-checkpoint";

pub(crate) struct Logs {
    folder: PathBuf,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    topics: HashMap<String, BTreeMap<i32, Log>>,
    /// A node whose metadata lags must not bring such a topic back, nor reach its successor's logs.
    deleted: HashSet<TopicId>,
    changes: Changes,
}

impl Logs {
    /// Opens and recovers every log. `settings` gives a topic's.
    pub(crate) fn open(folder: PathBuf, settings: impl Fn(&str) -> LogSettings) -> io::Result<Self> {
        fs::create_dir_all(&folder)?;
        let was_clean = folder.join(CLEAN_SHUTDOWN).exists();
        if was_clean {
            fs::remove_file(folder.join(CLEAN_SHUTDOWN))?;
        }
        let lines = checkpoint::read(&folder.join(RECOVERY_POINTS));
        let points: HashMap<_, _> = lines.iter().filter_map(|line| line.rsplit_once(' ')).collect();

        let mut state = State::default();
        for entry in fs::read_dir(&folder)? {
            let path = entry?.path();
            let Some((topic, partition)) = named_by(&path) else { continue };
            // A log that the last run didn't know, such as one copied from Kafka, is verified whole.
            let point = points.get(&*format!("{topic} {partition}")).and_then(|point| point.parse().ok());
            let synced_to = point.map_or(0, |point| if was_clean { i64::MAX } else { point });
            let log = Log::open(path.clone(), synced_to, settings(topic).index_interval)
                .map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", path.display())))?;
            state.topics.entry(topic.to_owned()).or_default().insert(partition, log);
        }
        let logs = Self { folder, state: Mutex::new(state) };
        // A log that was cut has a lower point now.
        if !lines.is_empty() {
            logs.store_recovery_points(&logs.state.lock())?;
        }
        Ok(logs)
    }

    fn store_recovery_points(&self, state: &State) -> io::Result<()> {
        let logs = state.topics.iter().flat_map(|(topic, logs)| logs.iter().map(move |log| (topic, log)));
        let written = logs.filter(|(_, (_, log))| !log.segments.is_empty());
        let lines: Vec<_> = written
            .map(|(topic, (partition, log))| format!("{topic} {partition} {}", log.synced_to))
            .collect();
        checkpoint::write(&self.folder.join(RECOVERY_POINTS), &lines)
    }

    /// Lends the log of one of the topic's partitions.
    pub(crate) fn with<R>(
        &self,
        topic: &Topic,
        partition: i32,
        work: impl FnOnce(&mut Log) -> Result<R, LogError>,
    ) -> Result<R, LogError> {
        let mut state = self.state.lock();
        if topic.id().is_some_and(|id| state.deleted.contains(&id)) {
            return Err(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION.into());
        }
        let logs = state.topics.entry(topic.name().to_owned()).or_default();
        let new = || Log::new(self.folder.join(format!("{}-{partition}", topic.name())));
        let log = logs.entry(partition).or_insert_with(new);
        let end = log.end_offset();
        let outcome = work(log);
        if log.end_offset() != end {
            state.changes.push(Changed { topic: topic.name().to_owned(), topic_id: topic.id(), partition });
        }
        outcome
    }

    /// See [`Changes::since`].
    pub(crate) fn changes_since(&self, seen: Option<u64>) -> (u64, Option<Vec<Changed>>) {
        self.state.lock().changes.since(seen)
    }

    /// See [`Log::truncate`].
    pub(crate) fn truncate(
        &self,
        topic: &Topic,
        partition: i32,
        offset: i64,
        settings: &LogSettings,
    ) -> Result<(), LogError> {
        self.with(topic, partition, |log| Ok(log.truncate(offset, settings)?))?;
        // What is written next is not on the disk, though it lies below the old point.
        Ok(self.store_recovery_points(&self.state.lock())?)
    }

    pub(crate) fn delete_topic(&self, name: &str, id: Option<TopicId>) -> io::Result<()> {
        let mut state = self.state.lock();
        state.deleted.extend(id);
        let folders = state.topics.get(name).into_iter().flat_map(BTreeMap::values).map(|log| &log.folder);
        folders.filter(|folder| folder.exists()).try_for_each(fs::remove_dir_all)?;
        let had_points =
            state.topics.remove(name).is_some_and(|logs| logs.values().any(|log| log.synced_to > 0));
        if had_points { self.store_recovery_points(&state) } else { Ok(()) }
    }

    pub(crate) fn apply_retention(&self, settings: impl Fn(&str) -> LogSettings, now_ms: i64) {
        for (topic, logs) in &mut self.state.lock().topics {
            let settings = settings(topic);
            for log in logs.values_mut() {
                if let Err(error) = log.apply_retention(&settings, now_ms) {
                    tracing::warn!(log = %log.folder.display(), %error, "can't delete old segments");
                }
            }
        }
    }

    /// Writes everything through to the disk, so that the next start needn't verify it.
    pub(crate) fn close(&self) -> io::Result<()> {
        let mut state = self.state.lock();
        state.topics.values_mut().flat_map(BTreeMap::values_mut).try_for_each(Log::close)?;
        self.store_recovery_points(&state)?;
        File::create(self.folder.join(CLEAN_SHUTDOWN)).map(drop)
    }
}

/// The topic and partition whose folder this is.
fn named_by(path: &Path) -> Option<(&str, i32)> {
    let (topic, digits) = path.file_name()?.to_str()?.rsplit_once('-')?;
    let partition = digits.parse().ok().filter(|partition: &i32| partition.to_string() == digits)?;
    path.is_dir().then_some((topic, partition))
}
