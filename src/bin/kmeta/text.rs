//! Text for people. Names come from brokers, so nothing reaches a terminal unescaped.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use comfy_table::{Table, presets};

/// Control characters, and those that reorder or break the line around them.
pub fn is_unsafe(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub fn escaped(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if is_unsafe(c) {
            safe.extend(c.escape_default());
        } else {
            safe.push(c);
        }
    }
    safe
}

/// A message on stderr.
pub fn note(message: &str) {
    // With stderr gone too, there is nobody left to tell.
    let _ = writeln!(io::stderr(), "kmeta: {}", escaped(message));
}

/// Relaxed: it is set before any thread starts.
static IS_QUIET: AtomicBool = AtomicBool::new(false);

pub fn hush_warnings() {
    IS_QUIET.store(true, Ordering::Relaxed);
}

pub fn warn(message: impl Display) {
    if !IS_QUIET.load(Ordering::Relaxed) {
        note(&format!("warning: {message}"));
    }
}

pub fn or_dash(value: Option<impl Display>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| value.to_string())
}

pub fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    if items.is_empty() { "-".to_owned() } else { items.join(",") }
}

pub fn count(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn write_table<const COLUMNS: usize>(
    out: &mut impl Write,
    header: [&str; COLUMNS],
    rows: impl IntoIterator<Item = [String; COLUMNS]>,
) -> io::Result<()> {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header);
    table.add_rows(rows.into_iter().map(|row| row.map(|cell| escaped(&cell))));
    table.lines().try_for_each(|line| writeln!(out, " {}", line.trim_end()))
}

/// Takes milliseconds since 1970.
pub fn time(millis: i64) -> String {
    jiff::Timestamp::from_millisecond(millis).map_or_else(|_| millis.to_string(), |time| format!("{time:.3}"))
}
