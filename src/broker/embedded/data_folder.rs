//! The folder that holds a cluster's metadata and logs.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::{Error, ErrorKind};

const FORMAT_FILE: &str = "kmeta.format";
/// Format 2 may have transactions, whose aborted records and offsets a reader of format 1 would take for committed.
const FORMAT: &str = "2";
const FORMATS_READ: [&str; 2] = ["1", FORMAT];
const LOCK_FILE: &str = ".lock";

pub(super) enum DataFolder {
    Temporary(TempDir),
    /// The lock ends with the process, however that ends.
    Kept {
        path: PathBuf,
        lock: File,
    },
}

pub(super) fn storage_error(path: &Path, error: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Storage, format!("{}: {error}", path.display()))
}

impl DataFolder {
    pub(super) fn open(path: Option<PathBuf>) -> Result<Self, Error> {
        match path {
            Some(path) => claim(&path)
                .map(|lock| Self::Kept { path: path.clone(), lock })
                .map_err(|error| storage_error(&path, error)),
            None => TempDir::with_prefix("kmeta-")
                .map(Self::Temporary)
                .map_err(|error| storage_error(&std::env::temp_dir(), error)),
        }
    }

    pub(super) fn path(&self) -> &Path {
        match self {
            Self::Temporary(folder) => folder.path(),
            Self::Kept { path, .. } => path,
        }
    }

    pub(super) fn is_kept(&self) -> bool {
        matches!(self, Self::Kept { .. })
    }
}

impl Drop for DataFolder {
    fn drop(&mut self) {
        // Closing isn't enough while a child that another thread is spawning has a copy of the descriptor.
        if let Self::Kept { lock, .. } = self {
            let _ = lock.unlock();
        }
    }
}

/// Locks the folder, and marks it with this format. Any other folder is left untouched.
fn claim(path: &Path) -> io::Result<File> {
    fs::create_dir_all(path)?;
    let marker = path.join(FORMAT_FILE);
    let format = if marker.try_exists()? { fs::read(&marker)? } else { Vec::new() };
    let format = String::from_utf8_lossy(&format);
    if format.is_empty() {
        // An empty marker, or the lock alone, is left by a start that was cut short.
        let is_foreign = |entry: fs::DirEntry| {
            ![FORMAT_FILE, LOCK_FILE, "lost+found"].iter().any(|own| entry.file_name() == *own)
        };
        if fs::read_dir(path)?.flatten().any(is_foreign) {
            return Err(io::Error::other(format!(
                "it has files, but no {FORMAT_FILE}; choose an empty folder"
            )));
        }
    } else if !FORMATS_READ.contains(&format.trim()) {
        return Err(io::Error::other(format!(
            "it has data format {:?}, but this kmeta reads only {}",
            format.trim(),
            FORMATS_READ.join(" and ")
        )));
    }

    let lock = File::create(path.join(LOCK_FILE))?;
    lock.try_lock().map_err(|error| match error {
        TryLockError::WouldBlock => io::Error::other("another cluster is using it"),
        TryLockError::Error(error) => error,
    })?;
    if format.trim() != FORMAT {
        // In place, so that a crash leaves no folder with files and an empty marker.
        let text = format!("{FORMAT}\n");
        let mut file = File::options().create(true).truncate(false).write(true).open(marker)?;
        file.write_all(text.as_bytes())?;
        file.set_len(text.len() as u64)?;
    }
    Ok(lock)
}
