//! The partitions of one topic in a Metadata response: nearly all of its bytes.
//!
//! `read_row` reads any partition, and is the only one to report faults. In flexible versions two
//! faster paths come first; each declines whatever it isn't sure of.

use super::cursor::{Cursor, Fault};
use super::metadata_request::FIRST_FLEXIBLE_VERSION;
use crate::ErrorCode;
use crate::cluster::{
    Leaders, Leadership, NONE, Narrow, Nodes, Partitions, PartitionsBuilder, ReplicaLists, Row, SHORT,
    ShortList, Word,
};
use crate::publish::warm::warm;

/// The shortest partition: a flexible one with three empty lists, or a v0 one with two.
const MIN_PARTITION_BYTES: usize = 18;
/// Error code, partition number, leader and epoch.
const HEAD_BYTES: usize = 14;
/// The longest partition whose lists are all short.
const SHORT_ROW_BYTES: usize = MIN_PARTITION_BYTES + 3 * 4 * SHORT;
/// A large response has left the nearer caches, and the processor doesn't read ahead across a page.
const READ_AHEAD: usize = 4096;

#[derive(Default)]
pub(super) struct PartitionDecoder {
    builder: PartitionsBuilder,
    packed_ids: Vec<u8>,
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
            warm(rest.as_ptr().wrapping_add(READ_AHEAD));
            rest = &rest[len..];
            read += 1;
        }
        cursor.take("partitions", cursor.rest().len() - rest.len())?;
        Ok(read)
    }

    /// Reads a topic whose partitions are in order, error-free, fully in sync and all of one shape.
    /// For any other it leaves the cursor where it was.
    fn read_healthy(&mut self, cursor: &mut Cursor<'_>, count: usize, nodes: &Nodes) -> Option<Partitions> {
        let are_small = nodes.all().last().is_none_or(|highest| highest.id().get() <= u8::MAX.into());
        if are_small {
            self.read_width::<1>(cursor, count, nodes)
        } else {
            self.read_width::<2>(cursor, count, nodes)
        }
    }

    fn read_width<const WIDTH: usize>(
        &mut self,
        cursor: &mut Cursor<'_>,
        count: usize,
        nodes: &Nodes,
    ) -> Option<Partitions> {
        match cursor.rest().get(HEAD_BYTES)?.checked_sub(1)? {
            1 => self.read_shape::<1, 26, WIDTH>(cursor, count, nodes),
            2 => self.read_shape::<2, 34, WIDTH>(cursor, count, nodes),
            3 => self.read_shape::<3, 42, WIDTH>(cursor, count, nodes),
            4 => self.read_shape::<4, 50, WIDTH>(cursor, count, nodes),
            5 => self.read_shape::<5, 58, WIDTH>(cursor, count, nodes),
            _ => None,
        }
    }

    #[inline(never)]
    fn read_shape<const REPLICAS: usize, const BYTES: usize, const WIDTH: usize>(
        &mut self,
        cursor: &mut Cursor<'_>,
        count: usize,
        nodes: &Nodes,
    ) -> Option<Partitions> {
        const { assert!(BYTES == MIN_PARTITION_BYTES + 8 * REPLICAS) };
        let rows = cursor.rest().as_chunks::<BYTES>().0.get(..count)?;
        // A degraded topic nearly always shows in its last row, which has moved: don't allocate for it.
        if !Flaws::<REPLICAS>::NONE.with(rows.last()?, count - 1).is_none(WIDTH) {
            return None;
        }

        let mut leaders = vec![Narrow::default(); count].into_boxed_slice();
        self.packed_ids.resize(count * REPLICAS * WIDTH, 0);
        let ids = self.packed_ids.as_chunks_mut::<WIDTH>().0;
        let outputs = leaders.iter_mut().zip(ids.as_chunks_mut::<REPLICAS>().0);
        let mut flaws = Flaws::<REPLICAS>::NONE;
        for (partition, (row, (entry, replicas))) in rows.iter().zip(outputs).enumerate() {
            warm(row.as_ptr().wrapping_add(READ_AHEAD));
            flaws = flaws.with(row, partition);
            let low_halves = u64::from_be_bytes(at(row, 8));
            *entry = Narrow::new((low_halves >> 48) as i16, (low_halves >> 16) as i16);
            for (replica, id) in replicas.iter_mut().enumerate() {
                *id = at(row, HEAD_BYTES + 5 - WIDTH + 4 * replica);
            }
        }
        if !flaws.is_none(WIDTH) {
            return None;
        }
        cursor.take("partitions", count * BYTES).ok()?;
        Some(Partitions::new(
            Leaders::from_narrow(leaders),
            &[],
            ReplicaLists::uniform_packed(ids, REPLICAS),
            nodes,
        ))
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

/// The bits in which rows differed from healthy ones with `REPLICAS` ids. Collecting them takes no
/// branch, and they are judged once for the whole topic.
#[derive(Clone, Copy)]
struct Flaws<const REPLICAS: usize> {
    bits: u64,
    /// Each of these collects eight bytes of every row, in the wire's order: first the end of its head
    /// with the count of its replicas, then its replica ids.
    heads: u64,
    ids: u64,
}

impl<const REPLICAS: usize> Flaws<REPLICAS> {
    const NONE: Self = Self { bits: 0, heads: 0, ids: 0 };

    #[inline(always)]
    fn with(mut self, row: &[u8], partition: usize) -> Self {
        let replicas = HEAD_BYTES + 1;
        let isr = HEAD_BYTES + 2 + 4 * REPLICAS;
        let compact_count = REPLICAS as u8 + 1;
        // The error code, the number, and the high half of the leader.
        self.bits |= u64::from_be_bytes(at(row, 0)) ^ (partition as u64) << 16;
        self.heads |= u64::from_le_bytes(at(row, 8)) ^ u64::from(compact_count) << 48;
        for pair in 0..REPLICAS.div_ceil(2) {
            // With an odd number of ids, the last pair overlaps the one before, or is a single id.
            let read = |list: usize| match REPLICAS {
                1 => u32::from_le_bytes(at(row, list)).into(),
                _ => u64::from_le_bytes(at(row, list + 4 * (2 * pair).min(REPLICAS.saturating_sub(2)))),
            };
            self.ids |= read(replicas);
            self.bits |= read(replicas) ^ read(isr);
        }
        let isr_count = u16::from(row[isr - 1] ^ compact_count);
        let offline_and_tags = u16::from_le_bytes(at(row, row.len() - 2)) ^ u16::from_le_bytes([1, 0]);
        self.bits |= u64::from(isr_count | offline_and_tags);
        self
    }

    /// The ids must fit in `id_bytes`, and leaders and epochs in a `Narrow`.
    fn is_none(self, id_bytes: usize) -> bool {
        // A leader's sign bit, an epoch's high half and sign bit, and the count.
        let must_be_clear = u64::from_le_bytes([0x80, 0, 0xff, 0xff, 0x80, 0, 0xff, 0]);
        let ids = self.ids.swap_bytes();
        self.bits == 0 && self.heads & must_be_clear == 0 && (ids | ids >> 32) as u32 >> (8 * id_bytes) == 0
    }
}
