//! The partitions of one topic in a Metadata response: nearly all of its bytes.

use super::cursor::{Cursor, Fault};
use super::metadata_request::FIRST_FLEXIBLE_VERSION;
use crate::ErrorCode;
use crate::cluster::{Leadership, NONE, Nodes, Partitions, PartitionsBuilder, ReplicaLists, Row};

/// The shortest partition: a flexible one with three empty lists, or a v0 one with two.
const MIN_PARTITION_BYTES: usize = 18;
/// Error code, partition number, leader and epoch.
const HEAD_BYTES: usize = 14;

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
        if version >= FIRST_FLEXIBLE_VERSION
            && let Some(partitions) = self.read_healthy(cursor, count, nodes)
        {
            return Ok(Some(partitions));
        }
        self.read_any(cursor, version, count, nodes)
    }

    /// The general path, field by field.
    fn read_any(
        &mut self,
        shared_cursor: &mut Cursor<'_>,
        version: i16,
        count: usize,
        nodes: &Nodes,
    ) -> Result<Option<Partitions>, Fault> {
        // A local copy can live in registers.
        let mut cursor = shared_cursor.clone();
        self.builder.begin(count);
        for _ in 0..count {
            let error = ErrorCode::new(cursor.i16("partition error_code")?);
            let offset = cursor.offset();
            let partition = cursor.i32_as("partition_index")?;
            let leader = cursor.i32("leader_id")?;
            let epoch = if version >= 7 { cursor.i32("leader_epoch")?.max(NONE) } else { NONE };
            let replicas = cursor.i32_array("replica_nodes")?;
            let isr = cursor.i32_array("isr_nodes")?;
            let offline = if version >= 5 { cursor.i32_array("offline_replicas")? } else { &[] };
            cursor.skip_tags("partition tags")?;

            let row = Row {
                error,
                leadership: Leadership { leader, epoch },
                replicas: ids(replicas),
                isr: (isr != replicas).then(|| ids(isr)),
                offline: ids(offline),
            };
            if self.builder.put(partition, row).is_err() {
                return Err(Fault::new(
                    "partition_index",
                    offset,
                    format_args!("repeats partition {}", { partition }),
                ));
            }
        }
        *shared_cursor = cursor;
        Ok(self.builder.finish(nodes))
    }

    /// The fast path, for partitions that are in order, error-free, fully in sync and all of one
    /// shape. For anything else it gives `None` and leaves the cursor where it was.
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

    fn read_shape<const REPLICAS: usize, const BYTES: usize>(
        &mut self,
        cursor: &mut Cursor<'_>,
        count: usize,
        nodes: &Nodes,
    ) -> Option<Partitions> {
        const { assert!(BYTES == MIN_PARTITION_BYTES + 8 * REPLICAS) };
        let rows = cursor.rest().as_chunks::<BYTES>().0.get(..count)?;
        // A degraded topic nearly always shows in its last row, which has moved: don't allocate for it.
        healthy_row::<REPLICAS, BYTES>(rows.last()?, count - 1)?;

        let mut leaders = vec![Leadership::NONE; count].into_boxed_slice();
        self.narrow_ids.resize(count * REPLICAS, 0);
        let outputs = leaders.iter_mut().zip(self.narrow_ids.as_chunks_mut::<REPLICAS>().0);
        for (partition, (row, (leadership, replicas))) in rows.iter().zip(outputs).enumerate() {
            (*leadership, *replicas) = healthy_row(row, partition)?;
        }
        cursor.take("partitions", count * BYTES).ok()?;
        Some(Partitions::new(leaders, &[], ReplicaLists::uniform_narrow(&self.narrow_ids, REPLICAS), nodes))
    }
}

#[inline]
fn ids(raw: &[[u8; 4]]) -> impl ExactSizeIterator<Item = i32> {
    raw.iter().map(|id| i32::from_be_bytes(*id))
}

/// All offsets are constants here, so the compiler drops every bounds check.
#[inline(always)]
fn healthy_row<const REPLICAS: usize, const BYTES: usize>(
    row: &[u8; BYTES],
    partition: usize,
) -> Option<(Leadership, [u16; REPLICAS])> {
    let word = |at: usize| i32::from_be_bytes([row[at], row[at + 1], row[at + 2], row[at + 3]]);
    let (lists, empty_offline_and_no_tags) = row[HEAD_BYTES..].split_at(BYTES - HEAD_BYTES - 2);
    let (replicas, isr) = lists.split_at(lists.len() / 2);
    let ids: [i32; REPLICAS] = std::array::from_fn(|replica| word(HEAD_BYTES + 1 + 4 * replica));
    let leadership = Leadership { leader: word(6), epoch: word(10) };

    let is_healthy = row[..2] == [0, 0]
        && word(2) == partition as i32
        && leadership.epoch >= NONE
        && usize::from(replicas[0]) == REPLICAS + 1
        && isr == replicas
        && empty_offline_and_no_tags == [1, 0]
        && u16::try_from(ids.iter().fold(0, |bits, id| bits | id)).is_ok();
    is_healthy.then(|| (leadership, ids.map(|id| id as u16)))
}
