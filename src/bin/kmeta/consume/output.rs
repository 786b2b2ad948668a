//! Records as lines on stdout.

use std::io::{self, BufWriter, IsTerminal, Stdout, Write};

use kmeta::ConsumedRecord;

use crate::separator::Separator;
use crate::text::escaped;

pub struct Output {
    stdout: BufWriter<Stdout>,
    is_terminal: bool,
    separator: Option<Separator>,
    is_broken: bool,
}

impl Output {
    pub fn new(separator: Option<Separator>) -> Self {
        Self {
            stdout: BufWriter::new(io::stdout()),
            is_terminal: io::stdout().is_terminal(),
            separator,
            is_broken: false,
        }
    }

    pub fn print(&mut self, record: &ConsumedRecord) -> io::Result<()> {
        self.line(record).inspect_err(|_| self.is_broken = true)
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.stdout.flush()
    }

    /// Whether a record was handed out whose line may not be whole.
    pub fn is_broken(&self) -> bool {
        self.is_broken
    }

    fn line(&mut self, record: &ConsumedRecord) -> io::Result<()> {
        if let Some(separator) = &self.separator {
            field(&mut self.stdout, record.key(), self.is_terminal)?;
            self.stdout.write_all(separator.as_bytes())?;
        }
        field(&mut self.stdout, record.value(), self.is_terminal)?;
        self.stdout.write_all(b"\n")
    }
}

/// Pipes and files get the bytes as they are.
fn field(out: &mut impl Write, bytes: Option<&[u8]>, is_terminal: bool) -> io::Result<()> {
    let bytes = bytes.unwrap_or_default();
    if is_terminal {
        out.write_all(escaped(&String::from_utf8_lossy(bytes)).as_bytes())
    } else {
        out.write_all(bytes)
    }
}
