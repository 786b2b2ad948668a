//! The metadata log from a node's files, as of any point that they still cover.

use std::path::Path;

use super::files::{Folder, LogFile};
use super::segment::{Next, SegmentReader};
use super::{Replay, SnapshotLoader, corrupt, located};
use crate::Error;

/// A point in the metadata log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LogPoint {
    /// The earliest from which the files have every later batch.
    Beginning,
    /// After the batch that holds this offset.
    Offset(i64),
    /// After the last batch of this time or before, in milliseconds since 1970.
    Timestamp(i64),
    /// After the last whole batch. Files don't say whether that was committed.
    End,
}

/// Replays the files of a controller or a broker. It writes nothing. Each [`seek`](Self::seek) lists the files anew; a node
/// that is running may delete one before it is read, which is an error.
///
/// ```no_run
/// use kmeta::kraft::{LogPoint, LogReader};
///
/// let mut log = LogReader::open("/var/lib/kafka", None)?;
/// log.seek(LogPoint::Timestamp(1_767_237_120_000))?;
/// println!("{:?}", log.replay().metadata().snapshot().leader("orders", 0));
/// # Ok::<(), kmeta::Error>(())
/// ```
#[derive(Debug)]
pub struct LogReader {
    folder: Folder,
    replay: Replay,
    /// The segment that is being read, or is next.
    segment: usize,
    reader: Option<SegmentReader>,
    has_started: bool,
    warnings: Vec<String>,
}

impl LogReader {
    /// Lists the files in a log dir, or in its `__cluster_metadata-0`, and reads none yet. For `listener`, see [`Replay::new`].
    ///
    /// # Errors
    /// If the folder can't be read, or has neither a segment nor a snapshot.
    pub fn open(folder: impl AsRef<Path>, listener: Option<&str>) -> Result<Self, Error> {
        let folder = Folder::list(folder.as_ref())?;
        let mut replay = Replay::new(listener);
        if let Some(id) = folder.cluster_id() {
            replay.set_cluster_id(&id);
        }
        Ok(Self { folder, replay, segment: 0, reader: None, has_started: false, warnings: Vec::new() })
    }

    /// Publishes the cluster as it was at that point, earlier or later than the present one.
    ///
    /// # Errors
    /// If the files no longer reach back that far, or are damaged on the way there. The error names file and offset.
    pub fn seek(&mut self, point: LogPoint) -> Result<(), Error> {
        self.warnings.clear();
        self.folder = Folder::list(&self.folder.path)?;
        self.has_started = true;
        self.start_before(point)?;
        let next_offset = self.replay.next_offset();
        self.segment =
            self.folder.segments.partition_point(|file| file.offset <= next_offset).saturating_sub(1);
        self.reader = None;
        let mut buffer = Vec::new();
        match point {
            LogPoint::Beginning => {}
            LogPoint::Offset(offset) => {
                while self.replay.next_offset() <= offset && self.advance(&mut buffer, i64::MAX)? {}
            }
            LogPoint::Timestamp(time) => while self.advance(&mut buffer, time)? {},
            LogPoint::End => while self.advance(&mut buffer, i64::MAX)? {},
        }
        self.replay.publish()
    }

    /// Applies the next batch, and publishes what it changes. False at the end.
    ///
    /// # Errors
    /// If it is damaged, or missing.
    pub fn step(&mut self) -> Result<bool, Error> {
        if !self.has_started {
            self.seek(LogPoint::Beginning)?;
        }
        let has_advanced = self.advance(&mut Vec::new(), i64::MAX)?;
        self.replay.publish().map(|()| has_advanced)
    }

    /// The state at the present point.
    pub fn replay(&self) -> &Replay {
        &self.replay
    }

    /// What it has done without since the last [`seek`](Self::seek): a torn tail, or a damaged snapshot.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Loads the snapshot that leaves the least to replay, or else starts at offset 0.
    fn start_before(&mut self, point: LogPoint) -> Result<(), Error> {
        let log_start = self.folder.segments.first().map_or(i64::MAX, |file| file.offset);
        let mut candidates = self.folder.snapshots.clone();
        if point != LogPoint::Beginning {
            candidates.reverse();
        } else if log_start == 0 {
            candidates.clear();
        } else {
            // The newest of those that precede the log will do only if no other does.
            let preceding = candidates.partition_point(|file| file.offset < log_start);
            candidates[..preceding].reverse();
            candidates.rotate_left(preceding);
        }
        let mut first_damage = None;
        for file in candidates {
            match self.load_unless_later(&file, point).map_err(|error| file.blame(&error)) {
                Ok(true) => return Ok(()),
                Ok(false) => {}
                Err(error) => {
                    self.warnings.push(format!("{error}; the snapshot is passed over"));
                    self.folder.snapshots.retain(|other| *other != file);
                    first_damage.get_or_insert(error);
                }
            }
        }
        if log_start == 0 {
            self.replay.start_over();
            return Ok(());
        }
        Err(first_damage.unwrap_or_else(|| self.too_early()))
    }

    fn load_unless_later(&mut self, file: &LogFile, point: LogPoint) -> Result<bool, Error> {
        if matches!(point, LogPoint::Offset(offset) if file.offset - 1 > offset) {
            return Ok(false);
        }
        let is_later = |snapshot: &SnapshotLoader| matches!(point, LogPoint::Timestamp(time) if snapshot.timestamp > Some(time));
        let snapshot = SnapshotLoader::read(file.open()?, |snapshot| !is_later(snapshot))?;
        if is_later(&snapshot) {
            return Ok(false);
        }
        self.replay.install(file.offset, snapshot).map(|()| true)
    }

    fn too_early(&self) -> Error {
        let folder = self.folder.path.display();
        match self.folder.snapshots.first() {
            Some(oldest) => Error::invalid_input(format!(
                "{folder}: the log has been pruned, and reaches back only to offset {}",
                oldest.offset - 1
            )),
            None => corrupt(format_args!("{folder}: the log doesn't start at offset 0, and has no snapshot")),
        }
    }

    /// Applies the next batch that is new, unless it was written after `latest`. False if there is none.
    fn advance(&mut self, buffer: &mut Vec<u8>, latest: i64) -> Result<bool, Error> {
        while let Some(file) = self.folder.segments.get(self.segment) {
            let reader = match &mut self.reader {
                Some(reader) => reader,
                None => self.reader.insert(SegmentReader::open(file).map_err(|error| file.blame(&error))?),
            };
            let next_offset = self.replay.next_offset();
            let next = reader.next(buffer, next_offset);
            let blame = |error: &Error| {
                file.blame(&located(format_args!("at offset {next_offset}, byte {}", reader.position), error))
            };
            match next.map_err(|error| blame(&error))? {
                Next::Earlier => continue,
                Next::Batch(batch)
                    if batch.header.max_timestamp > latest && batch.header.base_offset == next_offset =>
                {
                    // The next step reads up to here again.
                    self.reader = None;
                    return Ok(false);
                }
                Next::Batch(batch) => {
                    return self.replay.apply_batch(batch).map(|()| true).map_err(|error| file.blame(&error));
                }
                Next::Torn(error) if self.segment + 1 < self.folder.segments.len() => {
                    return Err(blame(&error));
                }
                Next::Torn(error) => self
                    .warnings
                    .push(format!("{}; the log's tail is torn, and what precedes it is used", blame(&error))),
                Next::End => {}
            }
            self.segment += 1;
            self.reader = None;
        }
        let next_offset = self.replay.next_offset();
        match self.folder.snapshots.iter().chain(&self.folder.segments).find(|file| file.offset > next_offset)
        {
            Some(later) => Err(later.blame(&corrupt(format_args!(
                "the batches before it are missing, from offset {next_offset} on"
            )))),
            None => Ok(false),
        }
    }
}
