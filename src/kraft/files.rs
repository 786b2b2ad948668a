//! The files in a node's `__cluster_metadata-0`.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use super::located;
use crate::{Error, ErrorKind};

const PARTITION_FOLDER: &str = "__cluster_metadata-0";
const MAX_PROPERTIES_BYTES: u64 = 1 << 16;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct LogFile {
    /// A segment's first, or the first after a snapshot.
    pub(super) offset: i64,
    pub(super) path: PathBuf,
}

impl LogFile {
    pub(super) fn open(&self) -> Result<BufReader<File>, Error> {
        Ok(BufReader::with_capacity(1 << 16, File::open(&self.path).map_err(unreadable)?))
    }

    pub(super) fn blame(&self, error: &Error) -> Error {
        located(self.path.display(), error)
    }
}

#[derive(Debug)]
pub(super) struct Folder {
    pub(super) path: PathBuf,
    /// Both are sorted.
    pub(super) segments: Vec<LogFile>,
    pub(super) snapshots: Vec<LogFile>,
}

impl Folder {
    /// `path` is the folder, or the log dir that holds it.
    pub(super) fn list(path: &Path) -> Result<Self, Error> {
        let inner = path.join(PARTITION_FOLDER);
        let path = if inner.is_dir() { &inner } else { path };
        let blame = |error| located(path.display(), &unreadable(error));
        let mut folder = Self {
            path: fs::canonicalize(path).map_err(blame)?,
            segments: Vec::new(),
            snapshots: Vec::new(),
        };
        for entry in fs::read_dir(path).map_err(blame)? {
            let path = entry.map_err(blame)?.path();
            let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
            let Some((offset, rest)) = name.split_at_checked(20) else { continue };
            let Ok(offset @ 0..) = offset.parse() else { continue };
            if rest == ".log" {
                folder.segments.push(LogFile { offset, path });
            // The snapshot at 0 only seeds a quorum.
            } else if rest.ends_with(".checkpoint") && offset > 0 {
                folder.snapshots.push(LogFile { offset, path });
            }
        }
        if folder.segments.is_empty() && folder.snapshots.is_empty() {
            let problem =
                format!("has no metadata log; name a KRaft node's log dir, or its {PARTITION_FOLDER}");
            return Err(Error::invalid_input(format!("{} {problem}", path.display())));
        }
        folder.segments.sort_unstable();
        folder.snapshots.sort_unstable();
        Ok(folder)
    }

    /// `None` if the folder was copied without the `meta.properties` beside it.
    pub(super) fn cluster_id(&self) -> Option<String> {
        let file = File::open(self.path.with_file_name("meta.properties")).ok()?;
        let mut lines = BufReader::new(file.take(MAX_PROPERTIES_BYTES)).lines().map_while(Result::ok);
        lines.find_map(|line| {
            Some(line.trim_start_matches('\u{feff}').strip_prefix("cluster.id=")?.trim().to_owned())
        })
    }
}

pub(super) fn unreadable(error: io::Error) -> Error {
    Error::new(ErrorKind::Storage, error.to_string())
}
