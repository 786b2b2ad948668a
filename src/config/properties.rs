//! Settings from a `.properties` file, however it was saved.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use encoding_rs::{Encoding, UTF_8, mem::decode_latin1};
use java_properties::{LineContent, PropertiesIter};

use super::{Config, MAX_FILE_BYTES};
use crate::Error;

pub(super) struct Entry {
    line: usize,
    pub(super) key: String,
    pub(super) value: String,
}

impl Config {
    /// Sets what a Java `client.properties` or a librdkafka configuration file says; see
    /// [`properties`](Self::properties).
    ///
    /// ```
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("client.properties");
    /// std::fs::write(&path, "bootstrap.servers=kafka-1:9092\nlinger.ms=20")?;
    /// let config = kmeta::Config::default().properties_file(&path)?;
    /// assert!(config.warnings().is_empty());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// If the file can't be read, or as for `properties`.
    pub fn properties_file(self, path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes))
            .map_err(|error| Error::invalid_input(format!("{}: {error}", path.display())))?;
        self.read_properties(&bytes, &format!("{}, ", path.display()))
    }

    /// [Sets](Self::set) each key of a text in Java's properties format, of up to 4 MiB. It may be
    /// UTF-8, Latin-1 or, with a BOM, UTF-16. Of a repeated key the last counts.
    ///
    /// # Errors
    /// As for `set`, naming the line too; or if a declared config provider gives no usable value.
    pub fn properties(self, text: impl AsRef<[u8]>) -> Result<Self, Error> {
        self.read_properties(text.as_ref(), "")
    }

    fn read_properties(mut self, bytes: &[u8], source: &str) -> Result<Self, Error> {
        let entries = entries(bytes).map_err(|problem| Error::invalid_input(format!("{source}{problem}")))?;
        let last_line: HashMap<_, _> = entries.iter().map(|entry| (entry.key.trim(), entry.line)).collect();
        for entry in entries.iter().filter(|entry| last_line[entry.key.trim()] == entry.line) {
            self.set_from(&format!("{source}line {}: ", entry.line), &entry.key, &entry.value)?;
        }
        self.expand_references();
        self.check_expansions()?;
        Ok(self)
    }
}

/// In the order of their lines. An error shows nothing of the text.
pub(super) fn entries(bytes: &[u8]) -> Result<Vec<Entry>, String> {
    if bytes.len() > MAX_FILE_BYTES {
        return Err(format!("longer than the limit of {} MiB", MAX_FILE_BYTES >> 20));
    }
    let text = tidy(&decode(bytes));
    if text.contains('\0') {
        return Err("not text, or UTF-16 without a BOM".into());
    }
    let mut entries = Vec::new();
    for parsed in PropertiesIter::new_with_encoding(text.as_bytes(), UTF_8) {
        let parsed = parsed.map_err(|error| {
            let line = error.line_number().unwrap_or_default();
            format!("line {line}: a \\u escape is malformed; write a backslash as \\\\")
        })?;
        let line = parsed.line_number();
        if let LineContent::KVPair(key, value) = parsed.consume_content() {
            entries.push(Entry { line, key, value });
        }
    }
    Ok(entries)
}

fn decode(bytes: &[u8]) -> Cow<'_, str> {
    match Encoding::for_bom(bytes) {
        Some((encoding, _)) => encoding.decode(bytes).0,
        None => str::from_utf8(bytes).map_or_else(|_| decode_latin1(bytes), Into::into),
    }
}

/// Drops the spaces around lines, also those after the backslash of a continued one. It also spares
/// the parser what it refuses and Java accepts: a `\u` in a comment, and escaped surrogate pairs.
fn tidy(text: &str) -> String {
    let (mut tidied, mut is_continued) = (String::with_capacity(text.len()), false);
    for line in text.replace("\r\n", "\n").split(['\n', '\r']).map(str::trim) {
        let mut rest = if line.starts_with(['#', '!']) && !is_continued { "" } else { line };
        is_continued = false;
        while let Some((before, escape)) = rest.split_once('\\') {
            tidied.push_str(before);
            let mut chars = escape.chars();
            rest = if let Some((c, after)) = surrogate_pair(escape) {
                tidied.push(c);
                after
            } else {
                is_continued = escape.is_empty();
                tidied.extend(['\\'].into_iter().chain(chars.next()));
                chars.as_str()
            };
        }
        tidied.extend([rest, "\n"]);
    }
    tidied
}

/// Reads `uD83D\uDE00`, and gives what follows it too.
fn surrogate_pair(escape: &str) -> Option<(char, &str)> {
    let (high, rest) = escape.strip_prefix('u')?.split_at_checked(4)?;
    let (low, rest) = rest.strip_prefix("\\u")?.split_at_checked(4)?;
    let units = [u16::from_str_radix(high, 16).ok()?, u16::from_str_radix(low, 16).ok()?];
    Some((char::decode_utf16(units).next()?.ok().filter(|c| c.len_utf16() == 2)?, rest))
}
