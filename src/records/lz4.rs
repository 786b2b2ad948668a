//! Writes LZ4's frame as Java does: independent blocks of 64 KiB, with no checksums.

use std::io;

use lz4_flex::block::{CompressTable, compress_into_with_table};

/// The magic number, the flags, the size of blocks, and the checksum of those two.
const HEADER: [u8; 7] = [0x04, 0x22, 0x4d, 0x18, 0x60, 0x40, 0x82];
/// Just under 64 KiB, which the small table can index.
const BLOCK_BYTES: usize = u16::MAX as usize - 1;
const IS_STORED: u32 = 1 << 31;

/// With a level it uses the slow compressor. `output` must have room for a tenth more than `input`.
pub(super) fn compress(
    table: &mut CompressTable,
    level: Option<i32>,
    input: &[u8],
    output: &mut [u8],
) -> io::Result<usize> {
    output[..HEADER.len()].copy_from_slice(&HEADER);
    let mut end = HEADER.len();
    for block in input.chunks(BLOCK_BYTES) {
        let (prefix, room) = output[end..].split_at_mut(4);
        let len = match level {
            #[cfg(feature = "lz4-levels")]
            Some(level) => {
                let mode = lz4::block::CompressionMode::HIGHCOMPRESSION(level);
                lz4::block::compress_to_buffer(block, Some(mode), false, room)?
            }
            _ => compress_into_with_table(block, room, table).map_err(io::Error::other)?,
        };
        let is_stored = len >= block.len();
        if is_stored {
            room[..block.len()].copy_from_slice(block);
        }
        let len = len.min(block.len());
        prefix.copy_from_slice(&(len as u32 | if is_stored { IS_STORED } else { 0 }).to_le_bytes());
        end += 4 + len;
    }
    // The end mark.
    output[end..end + 4].fill(0);
    Ok(end + 4)
}
