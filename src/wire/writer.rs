//! Writes Kafka's primitive types.

use bytes::BufMut;

/// A message in the making.
pub(crate) struct Writer {
    pub(crate) bytes: Vec<u8>,
    /// Whether lengths are varints and structures end in tagged fields (KIP-482).
    pub(super) flexible: bool,
}

impl Writer {
    /// Appends to `bytes`.
    pub(crate) fn new(bytes: Vec<u8>, flexible: bool) -> Self {
        Self { bytes, flexible }
    }

    #[inline]
    pub(super) fn varint(&mut self, mut value: usize) {
        while value >= 0x80 {
            self.bytes.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.bytes.push(value as u8);
    }

    /// The length of an array or of bytes; `None` for null.
    #[inline]
    pub(crate) fn count(&mut self, count: Option<usize>) {
        if self.flexible {
            self.varint(count.map_or(0, |count| count + 1));
        } else {
            self.bytes.extend_from_slice(&count.map_or(-1, |count| count as i32).to_be_bytes());
        }
    }

    /// Names are checked where they enter. Only an error message that quotes one can be too long, and is cut.
    pub(crate) fn string(&mut self, text: Option<&str>) {
        let text = text.map(|text| {
            let end = (0..=text.len().min(i16::MAX as usize)).rfind(|end| text.is_char_boundary(*end));
            &text[..end.unwrap_or(0)]
        });
        if self.flexible {
            self.count(text.map(str::len));
        } else {
            self.bytes.put_i16(text.map_or(-1, |text| text.len() as i16));
        }
        self.bytes.extend_from_slice(text.unwrap_or_default().as_bytes());
    }

    #[inline]
    pub(crate) fn no_tags(&mut self) {
        if self.flexible {
            self.bytes.push(0);
        }
    }

    /// Fills in the size prefix, for which the first four bytes were kept.
    pub(crate) fn into_frame(mut self) -> Vec<u8> {
        let size = self.bytes.len() as u32 - 4;
        self.bytes[..4].copy_from_slice(&size.to_be_bytes());
        self.bytes
    }
}
