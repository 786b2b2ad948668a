//! Snappy as Kafka uses it: raw blocks in xerial's framing, or one raw block alone.

use std::io;

/// A magic string, the version, and the oldest version that can read it.
const XERIAL_HEADER: &[u8; 16] = b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01";
const MAGIC_BYTES: usize = 8;
/// No tag of three bytes gives more than 64.
const MAX_RATIO: usize = 22;

/// `output` must have room for a fifth more than `input`.
#[cfg(any(feature = "embedded", feature = "producer"))]
pub(super) fn compress(
    encoder: &mut snap::raw::Encoder,
    input: &[u8],
    output: &mut [u8],
) -> io::Result<usize> {
    /// As Java's.
    const BLOCK_BYTES: usize = 32 * 1024;
    output[..XERIAL_HEADER.len()].copy_from_slice(XERIAL_HEADER);
    let mut end = XERIAL_HEADER.len();
    for block in input.chunks(BLOCK_BYTES) {
        let (prefix, room) = output[end..].split_at_mut(4);
        let len = encoder.compress(block, room)?;
        prefix.copy_from_slice(&(len as u32).to_be_bytes());
        end += 4 + len;
    }
    Ok(end)
}

/// `None` if there is more than `limit`.
pub(super) fn decompress(bytes: &[u8], limit: usize) -> io::Result<Option<Vec<u8>>> {
    let mut inflated = Vec::new();
    if !bytes.starts_with(&XERIAL_HEADER[..MAGIC_BYTES]) {
        return Ok(append_block(bytes, &mut inflated, limit)?.then_some(inflated));
    }
    let mut rest = bytes.get(XERIAL_HEADER.len()..).ok_or(io::ErrorKind::UnexpectedEof)?;
    while !rest.is_empty() {
        let block = rest
            .split_first_chunk()
            .and_then(|(len, rest)| rest.split_at_checked(u32::from_be_bytes(*len) as usize));
        let (block, after) = block.ok_or(io::ErrorKind::UnexpectedEof)?;
        if !append_block(block, &mut inflated, limit)? {
            return Ok(None);
        }
        rest = after;
    }
    Ok(Some(inflated))
}

/// Whether it stays within the limit.
fn append_block(block: &[u8], inflated: &mut Vec<u8>, limit: usize) -> io::Result<bool> {
    let (start, len) = (inflated.len(), snap::raw::decompress_len(block)?);
    if len / MAX_RATIO > block.len() {
        return Err(io::Error::other("a block claims more than it can hold"));
    }
    if len > limit - start {
        return Ok(false);
    }
    inflated.resize(start + len, 0);
    snap::raw::Decoder::new().decompress(block, &mut inflated[start..])?;
    Ok(true)
}
