//! The values of `-K` and `-D`, with kcat's escapes. kcat knows more of them in what it prints than in what it reads.

use std::ffi::OsString;

#[derive(Clone)]
pub struct Separator(Vec<u8>);

impl Separator {
    /// Knows `\t`, `\n` and `\xNN`. Any other backslash stands for itself.
    pub fn to_find(text: OsString) -> Self {
        Self(unescape(text.as_encoded_bytes(), basic_escape))
    }

    /// In what those leave, it also knows `\r` and numbers as in C, and drops any other backslash.
    pub fn to_print(text: OsString) -> Self {
        Self(unescape(&Self::to_find(text).0, other_escape))
    }

    /// It knows `\r` too.
    pub fn to_end_records(text: OsString) -> Result<Self, &'static str> {
        let bytes = unescape(text.as_encoded_bytes(), |escape| match escape {
            [b'r', rest @ ..] => Some((b'\r', rest)),
            _ => basic_escape(escape),
        });
        Some(Self(bytes)).filter(|it| !it.0.is_empty()).ok_or("it can't be empty")
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// At its first place in the line. An empty separator is in none.
    pub fn split<'a>(&self, line: &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
        if self.0.is_empty() {
            return None;
        }
        let at = line.windows(self.0.len()).position(|window| window == self.0)?;
        Some((&line[..at], &line[at + self.0.len()..]))
    }
}

fn basic_escape(escape: &[u8]) -> Option<(u8, &[u8])> {
    match escape {
        [b't', rest @ ..] => Some((b'\t', rest)),
        [b'n', rest @ ..] => Some((b'\n', rest)),
        [b'x', digits @ ..] => number(digits, 16),
        _ => None,
    }
}

fn other_escape(escape: &[u8]) -> Option<(u8, &[u8])> {
    match escape {
        [b'r', rest @ ..] => Some((b'\r', rest)),
        [b'0', ..] => number(escape, 8),
        [b'1'..=b'9', ..] => number(escape, 10),
        [] | [b'x', ..] => None,
        [other, rest @ ..] => Some((*other, rest)),
    }
}

/// Takes what follows a backslash in a format, and gives the byte and the rest.
pub fn printed_escape(escape: &[u8]) -> Option<(u8, &[u8])> {
    basic_escape(escape).or_else(|| other_escape(escape))
}

/// `read` gets what follows a backslash. If that starts with an escape, it gives the byte and the rest.
fn unescape(mut text: &[u8], read: impl Fn(&[u8]) -> Option<(u8, &[u8])>) -> Vec<u8> {
    let mut bytes = Vec::new();
    while let [first, rest @ ..] = text {
        let escaped = if *first == b'\\' { read(rest) } else { None };
        let (byte, rest) = escaped.unwrap_or((*first, rest));
        bytes.push(byte);
        text = rest;
    }
    bytes
}

/// As in kcat, it takes all the digits that follow, and keeps the number's lowest byte.
fn number(text: &[u8], radix: u8) -> Option<(u8, &[u8])> {
    let digits = text.iter().map_while(|byte| char::from(*byte).to_digit(radix.into()));
    let rest = &text[digits.clone().count()..];
    let byte =
        digits.map(|digit| digit as u8).reduce(|high, low| high.wrapping_mul(radix).wrapping_add(low))?;
    Some((byte, rest))
}
