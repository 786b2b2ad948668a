//! The partitions of one topic in a Metadata response: nearly all of its bytes.
//!
//! `read_row` reads any partition, and is the only one to report faults. In flexible versions two
//! faster paths come first; each declines whatever it isn't sure of.

use super::cursor::{Cursor, Fault};
use super::metadata_request::FIRST_FLEXIBLE_VERSION;
use crate::ErrorCode;
use crate::cluster::{
    Leadership, NONE, Nodes, Partitions, PartitionsBuilder, ReplicaLists, Row, SHORT, ShortList, Word,
};

/// The shortest partition: a flexible one with three empty lists, or a v0 one with two.
const MIN_PARTITION_BYTES: usize = 18;
/// Error code, partition number, leader and epoch.
const HEAD_BYTES: usize = 14;
/// The longest partition whose lists are all short.
const SHORT_ROW_BYTES: usize = MIN_PARTITION_BYTES + 3 * 4 * SHORT;

#[derive(Default)]
pub(super) struct PartitionDecoder {
    builder: PartitionsBuilder,
    narrow_ids: Vec<u16>,
}

impl PartitionDecoder {
    /// `None` if the partition numbers have a gap.
    pub(super) fn read(
        &mut self,
        cursor: &mut Cursor<'_>,
        version: i16,
        nodes: &Nodes,
    ) -> Result<Option<Partitions>, Fault> {
        let count = cursor.count("partitions", MIN_PARTITION_BYTES)?;
        let is_flexible = version >= FIRST_FLEXIBLE_VERSION;
        if is_flexible && let Some(partitions) = self.read_healthy(cursor, count, nodes) {
            return Ok(Some(partitions));
        }
        self.builder.begin(count);
        let mut left = count;
        while left > 0 {
            if is_flexible {
                left -= self.read_short_rows(cursor, left)?;
            }
            if left > 0 {
                let offset = cursor.offset() + 2;
                let (partition, row) = read_row(cursor, version)?;
                let repeated =
                    |_| Fault::new("partition_index", offset, format_args!("repeats partition {partition}"));
                self.builder.put(partition, row).map_err(repeated)?;
                left -= 1;
            }
        }
        Ok(self.builder.finish(nodes))
    }

    /// Reads up to `most` partitions with short lists and no tagged fields. Returns how many.
    #[inline(never)]
    fn read_short_rows(&mut self, cursor: &mut Cursor<'_>, most: usize) -> Result<usize, Fault> {
        let (mut rest, mut read) = (cursor.rest(), 0);
        while read < most
            && let Some((partition, row, len)) = rest.first_chunk().and_then(short_row)
            && self.builder.put(partition, row).is_ok()
        {
            (rest, read) = (&rest[len..], read + 1);
        }
        cursor.take("partitions", cursor.rest().len() - rest.len())?;
        Ok(read)
    }

    /// Reads a topic whose partitions are in order, error-free, fully in sync and all of one shape.
    /// For any other it leaves the cursor where it was.
    fn read_healthy(&mut self, cursor: &mut Cursor<'_>, count: usize, nodes: &Nodes) -> Option<Partitions> {
        match cursor.rest().get(HEAD_BYTES)?.checked_sub(1)? {
            1 => self.read_shape::<1, 26>(cursor, count, nodes),
            2 => self.read_shape::<2, 34>(cursor, count, nodes),
            3 => self.read_shape::<3, 42>(cursor, count, nodes),
            4 => self.read_shape::<4, 50>(cursor, count, nodes),
            5 => self.read_shape::<5, 58>(cursor, count, nodes),
            _ => None,
        }
    }

    #[inline(never)]
    fn read_shape<const REPLICAS: usize, const BYTES: usize>(
        &mut self,
        cursor: &mut Cursor<'_>,
        count: usize,
        nodes: &Nodes,
    ) -> Option<Partitions> {
        const { assert!(BYTES == MIN_PARTITION_BYTES + 8 * REPLICAS) };
        let rows = cursor.rest().as_chunks::<BYTES>().0.get(..count)?;
        // A degraded topic nearly always shows in its last row, which has moved: don't allocate for it.
        if flaws::<REPLICAS, BYTES>(rows.last()?, count - 1) != 0 {
            return None;
        }

        self.narrow_ids.resize(count * REPLICAS, 0);
        let mut any_flaws = 0;
        let rows = rows.iter().zip(self.narrow_ids.as_chunks_mut::<REPLICAS>().0).enumerate();
        let leaders = rows.map(|(partition, (row, replicas))| {
            any_flaws |= flaws::<REPLICAS, BYTES>(row, partition);
            *replicas =
                std::array::from_fn(|replica| u16::from_be_bytes(at(row, HEAD_BYTES + 3 + 4 * replica)));
            leadership(row)
        });
        let leaders = leaders.collect();
        if any_flaws != 0 {
            return None;
        }
        cursor.take("partitions", count * BYTES).ok()?;
        Some(Partitions::new(leaders, &[], ReplicaLists::uniform_narrow(&self.narrow_ids, REPLICAS), nodes))
    }
}

fn read_row<'a>(cursor: &mut Cursor<'a>, version: i16) -> Result<(u32, Row<&'a [Word]>), Fault> {
    let error = ErrorCode::new(cursor.i16("partition error_code")?);
    let partition = cursor.i32_as("partition_index")?;
    let leader = cursor.i32("leader_id")?;
    let epoch = if version >= 7 { cursor.i32("leader_epoch")? } else { NONE };
    let replicas = cursor.i32_array("replica_nodes")?;
    let isr = cursor.i32_array("isr_nodes")?;
    let offline = if version >= 5 { cursor.i32_array("offline_replicas")? } else { &[] };
    cursor.skip_tags("partition tags")?;
    Ok((partition, Row { error, leadership: Leadership { leader, epoch }, replicas, isr, offline }))
}

/// The callers' offsets are bounded by constants, so the compiler drops every check.
#[inline(always)]
fn at<const N: usize>(row: &[u8], offset: usize) -> [u8; N] {
    let mut bytes = [0; N];
    bytes.copy_from_slice(&row[offset..offset + N]);
    bytes
}

#[inline(always)]
fn leadership(row: &[u8]) -> Leadership {
    Leadership { leader: i32::from_be_bytes(at(row, 6)), epoch: i32::from_be_bytes(at(row, 10)) }
}

/// The partition at the start of `bytes`: its number, its row and its length.
#[inline(always)]
fn short_row(bytes: &[u8; SHORT_ROW_BYTES]) -> Option<(u32, Row<ShortList<'_>>, usize)> {
    let list = |start: usize| {
        let len = Some(usize::from(bytes[start].wrapping_sub(1))).filter(|len| *len <= SHORT)?;
        Some((
            ShortList { padded: bytes[start + 1..].as_chunks().0.first_chunk()?, len },
            start + 1 + 4 * len,
        ))
    };
    let (replicas, end) = list(HEAD_BYTES)?;
    let (isr, end) = list(end)?;
    let (offline, end) = list(end)?;
    let partition = u32::try_from(i32::from_be_bytes(at(bytes, 2))).ok()?;
    let row = Row {
        error: ErrorCode::new(i16::from_be_bytes(at(bytes, 0))),
        leadership: leadership(bytes),
        replicas,
        isr,
        offline,
    };
    (bytes[end] == 0).then_some((partition, row, end + 1))
}

/// Zero if the row is this partition, healthy, with this many replicas, whose ids fit in 16 bits.
#[inline(always)]
fn flaws<const REPLICAS: usize, const BYTES: usize>(row: &[u8; BYTES], partition: usize) -> u64 {
    let (replicas, isr) = (HEAD_BYTES + 1, HEAD_BYTES + 2 + 4 * REPLICAS);
    let compact_count = REPLICAS as u8 + 1;
    let error_and_number = u64::from_be_bytes(at(row, 0)) >> 16;
    let no_offline_and_no_tags = u16::from_le_bytes([1, 0]) ^ u16::from_le_bytes(at(row, BYTES - 2));
    let counts = (row[replicas - 1] ^ compact_count) | (row[isr - 1] ^ compact_count);
    // Two ids at a time; with an odd number, the last pair overlaps or is a single id.
    let pair = |start: usize, pair: usize| match REPLICAS {
        1 => u32::from_le_bytes(at(row, start)).into(),
        _ => u64::from_le_bytes(at(row, start + 4 * (2 * pair).min(REPLICAS.saturating_sub(2)))),
    };
    let high_halves = 0x0000_ffff_0000_ffff;
    let ids = (0..REPLICAS.div_ceil(2))
        .fold(0, |bits, n| bits | (pair(replicas, n) ^ pair(isr, n)) | (pair(replicas, n) & high_halves));
    (error_and_number ^ partition as u64) | u64::from(no_offline_and_no_tags) | u64::from(counts) | ids
}
