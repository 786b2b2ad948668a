//! Cuts a stream of bytes into response frames.

use std::fmt;

use bytes::{Buf, Bytes, BytesMut};

use crate::{Config, Error, ErrorKind};

/// Cuts the bytes of one connection into frames.
///
/// Memory grows only with the bytes that arrive, never with the size that a peer claims.
///
/// ```
/// use kmeta::driver::FrameDecoder;
/// use kmeta::Config;
///
/// let mut frames = FrameDecoder::new(&Config::default());
/// frames.push(&[0, 0, 0, 3, b'a']);
/// assert_eq!(frames.next_frame()?, None);
/// frames.push(b"bc");
/// assert_eq!(frames.next_frame()?.as_deref(), Some(&b"abc"[..]));
/// # Ok::<(), kmeta::Error>(())
/// ```
pub struct FrameDecoder {
    buffer: BytesMut,
    limit: usize,
    saw_frame: bool,
}

impl FrameDecoder {
    /// A decoder for a new connection, limited by [`Config::receive_message_max_bytes`].
    pub fn new(config: &Config) -> Self {
        Self {
            buffer: BytesMut::new(),
            limit: config.receive_message_max_bytes.min(i32::MAX as usize),
            saw_frame: false,
        }
    }

    /// Adds bytes that were read from the connection.
    pub fn push(&mut self, bytes: &[u8]) {
        self.buffer.extend_from_slice(bytes);
    }

    /// The buffer, for a socket to append to without a copy.
    #[cfg(feature = "client")]
    pub(crate) fn spare(&mut self) -> &mut BytesMut {
        self.buffer.reserve(16 * 1024);
        &mut self.buffer
    }

    /// Of the frame that has begun.
    #[cfg(feature = "client")]
    pub(crate) fn claimed_size(&self) -> Option<usize> {
        self.buffer.first_chunk().map(|prefix| u32::from_be_bytes(*prefix) as usize)
    }

    /// As [`spare`](Self::spare), if the frame that has begun can be trusted with its `size`. It then never moves.
    #[cfg(feature = "client")]
    pub(crate) fn spare_for_whole(&mut self, size: usize) -> &mut BytesMut {
        self.buffer.reserve(4 + size - self.buffer.len());
        &mut self.buffer
    }

    /// The next whole frame, without its size prefix, or `None` until more bytes come.
    ///
    /// # Errors
    /// If the peer speaks HTTP or TLS, or the frame is over the limit. Close the connection then.
    pub fn next_frame(&mut self) -> Result<Option<Bytes>, Error> {
        let Some(prefix) = self.buffer.first_chunk::<4>().copied() else {
            return Ok(None);
        };
        if !self.saw_frame {
            check_protocol(prefix)?;
        }
        let size = u32::from_be_bytes(prefix) as usize;
        if size > self.limit {
            let limit = self.limit;
            let message =
                format!("a frame claims {size} bytes, but receive.message.max.bytes allows {limit}");
            return Err(Error::new(ErrorKind::Malformed, message));
        }
        if self.buffer.len() - 4 < size {
            return Ok(None);
        }
        self.saw_frame = true;
        self.buffer.advance(4);
        let frame = self.buffer.split_to(size).freeze();
        if self.buffer.is_empty() {
            // Otherwise the connection would keep the memory of its largest response.
            self.buffer = BytesMut::new();
        }
        Ok(Some(frame))
    }
}

/// Without the bytes, which may be many, or a SASL token.
impl fmt::Debug for FrameDecoder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FrameDecoder")
            .field("buffered", &self.buffer.len())
            .field("limit", &self.limit)
            .finish_non_exhaustive()
    }
}

/// A first response is small, so none starts like these.
fn check_protocol(prefix: [u8; 4]) -> Result<(), Error> {
    let message = match &prefix {
        b"HTTP" | [b'<', b'!' | b'h' | b'H', ..] => {
            "this port speaks HTTP, not the Kafka protocol; check the port number"
        }
        // An alert or handshake record.
        [0x15 | 0x16, 0x03, 0x00..=0x04, _] => {
            "this port speaks TLS, but the connection is plaintext; check security.protocol"
        }
        _ => return Ok(()),
    };
    Err(Error::new(ErrorKind::WrongProtocol, message))
}
