//! Reads the files of certificates, keys and tokens.

use std::fs::File;
use std::io::Read;
use std::path::Path;

/// The bundle of all public roots has about 200 KiB.
const MAX_BYTES: u64 = 16 << 20;

pub(super) fn read(path: &Path) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes));
    if read.map_err(|error| error.to_string())? as u64 > MAX_BYTES {
        return Err(format!("larger than the limit of {} MiB", MAX_BYTES >> 20));
    }
    Ok(bytes)
}

pub(super) fn problem_with(path: &Path, problem: String) -> String {
    // A key or token that was pasted in place of its path must not be repeated.
    match path.to_string_lossy() {
        text if text.contains("-----BEGIN") => "expected a path, got PEM text".into(),
        text if text.starts_with("eyJ") => "expected a path, got a JWT".into(),
        text => format!("{text}: {problem}"),
    }
}
