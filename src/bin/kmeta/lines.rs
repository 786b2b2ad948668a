//! Lines of input, as bytes.

use std::io::{BufRead, BufReader, Read};

use crate::failure::Failure;
use crate::separator::Separator;

/// Brokers refuse whole records above 1 MiB by default.
const MAX_LINE_BYTES: u64 = 16 << 20;

/// JSON spells a control character with six bytes.
const MAX_ESCAPE_BYTES: u64 = 6;

pub struct Lines<R> {
    max_bytes: u64,
    input: BufReader<R>,
    line: Vec<u8>,
    number: u64,
    /// What ends a record, if no line does. It isn't empty.
    delimiter: Option<Vec<u8>>,
}

impl<R: Read> Lines<R> {
    pub fn new(input: R) -> Self {
        Self {
            max_bytes: MAX_LINE_BYTES,
            input: BufReader::with_capacity(64 * 1024, input),
            line: Vec::new(),
            number: 0,
            delimiter: None,
        }
    }

    /// With a delimiter, all other bytes are kept as they are.
    pub fn ending_with(self, delimiter: Option<&Separator>) -> Self {
        Self { delimiter: delimiter.map(|it| it.as_bytes().to_vec()), ..self }
    }

    /// Leaves room for the escapes of JSON.
    pub fn escaped(self, is_json: bool) -> Self {
        Self { max_bytes: if is_json { MAX_LINE_BYTES * MAX_ESCAPE_BYTES } else { MAX_LINE_BYTES }, ..self }
    }

    /// Whether the next line can be had without waiting for the input.
    pub fn is_ready(&self) -> bool {
        self.input.buffer().contains(&b'\n')
    }

    /// The next line and its number, without its LF or CRLF, and the first without a BOM.
    pub fn next(&mut self) -> Result<Option<(u64, &[u8])>, Failure> {
        self.line.clear();
        self.number += 1;
        let end = self.delimiter.as_deref().unwrap_or(b"\n");
        let mut input = self.input.by_ref().take(self.max_bytes + 1);
        while input.read_until(end[end.len() - 1], &mut self.line)? > 0 && !self.line.ends_with(end) {}
        if self.line.is_empty() {
            return Ok(None);
        }
        if self.line.len() as u64 > self.max_bytes {
            return Err(Failure::Failed(format!(
                "line {} is longer than {} MiB",
                self.number,
                self.max_bytes >> 20
            )));
        }
        if self.delimiter.is_some() {
            return Ok(Some((self.number, self.line.strip_suffix(end).unwrap_or(&self.line))));
        }
        if self.number == 1 && matches!(self.line[..], [0xff, 0xfe, ..] | [0xfe, 0xff, ..]) {
            crate::text::warn(
                "the input starts as UTF-16 does, but is taken as bytes; if it is text, save it as UTF-8",
            );
        }
        let line = self.line.strip_suffix(b"\r\n").or(self.line.strip_suffix(b"\n")).unwrap_or(&self.line);
        Ok(Some((
            self.number,
            line.strip_prefix("\u{feff}".as_bytes()).filter(|_| self.number == 1).unwrap_or(line),
        )))
    }
}
