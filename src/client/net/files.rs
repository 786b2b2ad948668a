//! Reads the files of certificates, keys and tokens.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

/// The bundle of all public roots has about 200 KiB.
const MAX_BYTES: u64 = 16 << 20;

/// For files that are read again and again. A pipe gives its bytes only once, so they are kept.
#[derive(Clone, Default)]
pub(super) struct Files(BTreeMap<PathBuf, Vec<u8>>);

impl Files {
    pub(super) fn read(&mut self, path: &Path) -> Result<Vec<u8>, String> {
        if let Some(bytes) = self.0.get(path) {
            return Ok(bytes.clone());
        }
        let is_pipe = is_pipe(path);
        let bytes = File::open(path).and_then(read_bounded).map_err(|error| error.to_string())?;
        if is_pipe {
            self.0.insert(path.into(), bytes.clone());
        }
        Ok(bytes)
    }
}

pub(super) fn read_bounded(source: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if source.take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_BYTES {
        return Err(io::Error::other(format!("larger than the limit of {} MiB", MAX_BYTES >> 20)));
    }
    Ok(bytes)
}

/// Or a device, such as `/dev/stdin`.
pub(super) fn is_pipe(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir())
}

pub(super) fn problem_with(path: &Path, problem: String) -> String {
    // A key or token that was pasted in place of its path must not be repeated.
    match path.to_string_lossy() {
        text if text.contains("-----BEGIN") => "expected a path, got PEM text".into(),
        text if text.starts_with("eyJ") => "expected a path, got a JWT".into(),
        text => format!("{text}: {problem}"),
    }
}
