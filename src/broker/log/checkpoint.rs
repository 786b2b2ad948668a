//! Kafka's checkpoint files: a version, a count, and that many lines.

use std::path::Path;
use std::{fs, io};

pub(super) fn write(path: &Path, lines: &[String]) -> io::Result<()> {
    let text = lines.iter().fold(format!("0\n{}\n", lines.len()), |text, line| text + line + "\n");
    let draft = path.with_extension("tmp");
    fs::write(&draft, text).and_then(|()| fs::rename(&draft, path))
}

/// A file that is missing or damaged has no lines. No record is lost for that.
pub(super) fn read(path: &Path) -> Vec<String> {
    let text = fs::read_to_string(path).unwrap_or_default();
    match &text.lines().collect::<Vec<_>>()[..] {
        ["0", count, lines @ ..] if count.parse() == Ok(lines.len()) && text.ends_with('\n') => {
            lines.iter().map(|line| (*line).to_owned()).collect()
        }
        _ => Vec::new(),
    }
}
