//! Records on stdout.

use std::io::{self, BufWriter, IsTerminal, Stdout, Write};

use kmeta::{ConsumedRecord, Metadata};

use super::template::{Style, Template};
use crate::args::Consume;
use crate::{json, record_json};

enum Format {
    Text(Template, Style),
    /// The metadata has each record's broker, and the bytes end the record.
    Json(Metadata, Vec<u8>),
}

pub struct Output {
    stdout: BufWriter<Stdout>,
    format: Format,
    is_broken: bool,
}

impl Output {
    pub fn new(args: &Consume, metadata: &Metadata) -> Self {
        let delimiter = args.delimiter.as_ref().map_or(&b"\n"[..], |it| it.as_bytes());
        let format = if args.json {
            Format::Json(metadata.clone(), delimiter.to_vec())
        } else {
            let template = args
                .format
                .clone()
                .unwrap_or_else(|| Template::plain(args.key_separator.as_ref(), delimiter));
            Format::Text(
                template,
                Style { is_terminal: io::stdout().is_terminal(), shows_null: args.shows_null },
            )
        };
        Self { stdout: BufWriter::new(io::stdout()), format, is_broken: false }
    }

    pub fn print(&mut self, record: &ConsumedRecord) -> io::Result<()> {
        let printed = match &self.format {
            Format::Text(template, style) => template.write(&mut self.stdout, record, *style),
            Format::Json(metadata, delimiter) => {
                let leader = metadata.snapshot().leader(record.topic(), record.partition()).map(|it| it.id());
                json::write(&mut self.stdout, &record_json::describe(record, leader))
                    .and_then(|()| self.stdout.write_all(delimiter))
            }
        };
        printed.inspect_err(|_| self.is_broken = true)
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.stdout.flush()
    }

    /// Whether a record was handed out whose line may not be whole.
    pub fn is_broken(&self) -> bool {
        self.is_broken
    }
}
