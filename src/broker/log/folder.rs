//! All logs of a cluster, in one folder laid out as one of Kafka's `log.dirs`.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use super::changes::{Changed, Changes};
use super::{CleanerSettings, Log, LogError, LogSettings, checkpoint};
use crate::sync::Mutex;
use crate::{ErrorCode, Topic, TopicId};

const CLEAN_SHUTDOWN: &str = ".kafka_cleanshutdown";
const RECOVERY_POINTS: &str = "recovery-point-offset-checkpoint";
const START_OFFSETS: &str = "log-start-offset-checkpoint";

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

impl State {
    /// The partition's log, open, and made if it is new.
    fn log(&mut self, folder: &Path, topic: &Topic, partition: i32) -> Result<&mut Log, LogError> {
        if topic.id().is_some_and(|id| self.deleted.contains(&id)) {
            return Err(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION.into());
        }
        let logs = self.topics.entry(topic.name().to_owned()).or_default();
        let new = || Log::new(folder.join(format!("{}-{partition}", topic.name())));
        let log = logs.entry(partition).or_insert_with(new);
        log.reopen_if_that_failed()?;
        Ok(log)
    }
}

impl Logs {
    /// Opens and recovers every log. `settings` gives a topic's.
    pub(crate) fn open(folder: PathBuf, settings: impl Fn(&str) -> LogSettings) -> io::Result<Self> {
        fs::create_dir_all(&folder)?;
        let was_clean = folder.join(CLEAN_SHUTDOWN).exists();
        if was_clean {
            fs::remove_file(folder.join(CLEAN_SHUTDOWN))?;
        }
        let points = read_offsets(&folder.join(RECOVERY_POINTS));
        let starts = read_offsets(&folder.join(START_OFFSETS));

        let mut state = State::default();
        for entry in fs::read_dir(&folder)? {
            let path = entry?.path();
            let Some((topic, partition)) = named_by(&path) else { continue };
            // A log that the last run didn't know, such as one copied from Kafka, is verified whole.
            let key = format!("{topic} {partition}");
            let synced_to = points.get(&key).map_or(0, |point| if was_clean { i64::MAX } else { *point });
            let mut log = Log::open(path.clone(), synced_to, settings(topic).index_interval)
                .map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", path.display())))?;
            log.deleted_before = starts.get(&key).map_or(0, |start| log.end_offset().min(*start));
            state.topics.entry(topic.to_owned()).or_default().insert(partition, log);
        }
        let logs = Self { folder, state: Mutex::new(state) };
        // A log that was cut has a lower point now.
        if !points.is_empty() || !starts.is_empty() {
            logs.store_checkpoints(&logs.state.lock())?;
        }
        Ok(logs)
    }

    fn store_checkpoints(&self, state: &State) -> io::Result<()> {
        let logs = state.topics.iter().flat_map(|(topic, logs)| logs.iter().map(move |log| (topic, log)));
        let written = logs.filter(|(_, (_, log))| !log.segments.is_empty());
        let lines = |offset: fn(&Log) -> Option<i64>| {
            let line = |(topic, (partition, log))| Some(format!("{topic} {partition} {}", offset(log)?));
            Vec::from_iter(written.clone().filter_map(line))
        };
        checkpoint::write(&self.folder.join(RECOVERY_POINTS), &lines(|log| Some(log.synced_to)))?;
        checkpoint::write(
            &self.folder.join(START_OFFSETS),
            &lines(|log| Some(log.deleted_before).filter(|it| *it > 0)),
        )
    }

    /// Lends the log of one of the topic's partitions.
    pub(crate) fn with<R>(
        &self,
        topic: &Topic,
        partition: i32,
        work: impl FnOnce(&mut Log) -> Result<R, LogError>,
    ) -> Result<R, LogError> {
        let mut state = self.state.lock();
        let log = state.log(&self.folder, topic, partition)?;
        let offsets = log.start_offset()..log.end_offset();
        let outcome = work(log);
        if (log.start_offset()..log.end_offset()) != offsets {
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
        Ok(self.store_checkpoints(&self.state.lock())?)
    }

    /// Deletes the records before `offset`, or with `None` all. Gives the log's start, which [`Logs::store_starts`] must then store.
    pub(crate) fn delete_records(
        &self,
        topic: &Topic,
        partition: i32,
        offset: Option<i64>,
    ) -> Result<i64, LogError> {
        self.with(topic, partition, |log| {
            let offset = offset.unwrap_or(log.end_offset());
            if !(0..=log.end_offset()).contains(&offset) {
                return Err(ErrorCode::OFFSET_OUT_OF_RANGE.into());
            }
            log.delete_before(offset)?;
            Ok(log.start_offset())
        })
    }

    pub(crate) fn store_starts(&self) -> Result<(), LogError> {
        Ok(self.store_checkpoints(&self.state.lock())?)
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    /// `settings` gives those of a topic that is to be compacted.
    pub(crate) fn compact(&self, settings: impl Fn(&str) -> Option<CleanerSettings>, now_ms: i64) {
        for (topic, logs) in &mut self.state.lock().topics {
            let Some(settings) = settings(topic) else { continue };
            for log in logs.values_mut() {
                if let Err(error) = log.compact_if_due(&settings, now_ms) {
                    tracing::warn!(log = %log.folder.display(), ?error, "can't compact");
                }
            }
        }
    }

    pub(crate) fn delete_topic(&self, name: &str, id: Option<TopicId>) -> io::Result<()> {
        let mut state = self.state.lock();
        state.deleted.extend(id);
        let folders = state.topics.get(name).into_iter().flat_map(BTreeMap::values).map(|log| &log.folder);
        folders.filter(|folder| folder.exists()).try_for_each(fs::remove_dir_all)?;
        let has_points = |log: &Log| log.synced_to > 0 || log.deleted_before > 0;
        let had_points = state.topics.remove(name).is_some_and(|logs| logs.values().any(has_points));
        if had_points { self.store_checkpoints(&state) } else { Ok(()) }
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
        self.store_checkpoints(&state)?;
        File::create(self.folder.join(CLEAN_SHUTDOWN)).map(drop)
    }
}

/// By topic and partition, with a space between them.
fn read_offsets(path: &Path) -> HashMap<String, i64> {
    let lines = checkpoint::read(path);
    let entries = lines.iter().filter_map(|line| line.rsplit_once(' '));
    entries.filter_map(|(key, offset)| Some((key.to_owned(), offset.parse().ok()?))).collect()
}

/// The topic and partition whose folder this is.
fn named_by(path: &Path) -> Option<(&str, i32)> {
    let (topic, digits) = path.file_name()?.to_str()?.rsplit_once('-')?;
    let partition = digits.parse().ok().filter(|partition: &i32| partition.to_string() == digits)?;
    path.is_dir().then_some((topic, partition))
}
