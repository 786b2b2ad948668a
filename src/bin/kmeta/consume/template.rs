//! The format of `-f`, with kcat's fields.

use std::ffi::OsString;
use std::io::{self, Write};

use kmeta::ConsumedRecord;

use crate::separator::{Separator, printed_escape};
use crate::text::escaped;

#[derive(Clone)]
enum Part {
    Text(Vec<u8>),
    Topic,
    Partition,
    Offset,
    Timestamp,
    Key,
    KeyLength,
    Value,
    ValueLength,
    BinaryValueLength,
    Headers,
}

#[derive(Clone)]
pub struct Template(Vec<Part>);

/// How a record's own bytes are printed.
#[derive(Clone, Copy)]
pub struct Style {
    pub is_terminal: bool,
    pub shows_null: bool,
}

impl Template {
    pub fn parse(text: OsString) -> Result<Self, String> {
        let mut template = Self(Vec::new());
        let mut text = text.as_encoded_bytes();
        while let [first, rest @ ..] = text {
            text = match (first, rest) {
                (b'%', [b'%', rest @ ..]) => template.push_byte((b'%', rest)),
                (b'%', [letter, rest @ ..]) => {
                    template.0.push(field(*letter)?);
                    rest
                }
                (b'%', []) => return Err("it ends in a lone %; write %% for that sign".into()),
                (b'\\', _) => template.push_byte(printed_escape(rest).unwrap_or((b'\\', rest))),
                _ => template.push_byte((*first, rest)),
            };
        }
        Ok(template)
    }

    /// What is printed without `-f`.
    pub fn plain(key_separator: Option<&Separator>, delimiter: &[u8]) -> Self {
        let key = key_separator.into_iter().flat_map(|it| [Part::Key, Part::Text(it.as_bytes().to_vec())]);
        Self(key.chain([Part::Value, Part::Text(delimiter.to_vec())]).collect())
    }

    /// Hands back what follows the byte.
    fn push_byte<'a>(&mut self, (byte, rest): (u8, &'a [u8])) -> &'a [u8] {
        match self.0.last_mut() {
            Some(Part::Text(text)) => text.push(byte),
            _ => self.0.push(Part::Text(vec![byte])),
        }
        rest
    }

    pub fn write(&self, out: &mut impl Write, record: &ConsumedRecord, style: Style) -> io::Result<()> {
        let length = |bytes: Option<&[u8]>| bytes.map_or(-1, |bytes| bytes.len() as i32);
        self.0.iter().try_for_each(|part| match part {
            Part::Text(text) => out.write_all(text),
            Part::Topic => style.write(out, record.topic().as_bytes()),
            Part::Partition => write!(out, "{}", record.partition()),
            Part::Offset => write!(out, "{}", record.offset()),
            Part::Timestamp => write!(out, "{}", record.timestamp()),
            Part::Key => style.write_field(out, record.key()),
            Part::KeyLength => write!(out, "{}", length(record.key())),
            Part::Value => style.write_field(out, record.value()),
            Part::ValueLength => write!(out, "{}", length(record.value())),
            Part::BinaryValueLength => style.write(out, &length(record.value()).to_be_bytes()),
            Part::Headers => record.headers().enumerate().try_for_each(|(index, header)| {
                let comma: &[u8] = if index == 0 { b"" } else { b"," };
                let pieces = [comma, header.raw_key(), b"=", header.value().unwrap_or(b"NULL")];
                pieces.into_iter().try_for_each(|piece| style.write(out, piece))
            }),
        })
    }
}

fn field(letter: u8) -> Result<Part, String> {
    Ok(match letter {
        b't' => Part::Topic,
        b'p' => Part::Partition,
        b'o' => Part::Offset,
        b'T' => Part::Timestamp,
        b'k' => Part::Key,
        b'K' => Part::KeyLength,
        b's' => Part::Value,
        b'S' => Part::ValueLength,
        b'R' => Part::BinaryValueLength,
        b'h' => Part::Headers,
        _ => return Err(format!("%{} is none of %t %p %o %T %k %K %s %S %R %h %%", letter.escape_ascii())),
    })
}

impl Style {
    fn write_field(self, out: &mut impl Write, bytes: Option<&[u8]>) -> io::Result<()> {
        match bytes.unwrap_or_default() {
            [] if self.shows_null => out.write_all(b"NULL"),
            bytes => self.write(out, bytes),
        }
    }

    /// Pipes and files get the bytes as they are.
    fn write(self, out: &mut impl Write, bytes: &[u8]) -> io::Result<()> {
        if self.is_terminal {
            out.write_all(escaped(&String::from_utf8_lossy(bytes)).as_bytes())
        } else {
            out.write_all(bytes)
        }
    }
}
