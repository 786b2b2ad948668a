//! Cuts up a batch that a broker has refused for its size, or for some of its records.

use bytes::Bytes;

use super::batch::Batch;
use super::header::BatchHeader;
use super::record::RawRecord;
use crate::wire::varint::put_record;

/// Some neighbouring records of a batch, whose base timestamp they keep.
pub(crate) struct Part {
    pub(crate) count: u32,
    pub(crate) max_timestamp: i64,
    /// Not compressed.
    pub(crate) payload: Vec<u8>,
}

/// Starts a part at the first record, and at each one whose index `starts_part`. `None` if the batch is damaged.
pub(crate) fn split_records(
    mut header: BatchHeader,
    payload: &[Bytes],
    starts_part: impl Fn(u32) -> bool,
) -> Option<Vec<Part>> {
    let bytes = [&header.sealed_over(payload)[..], &payload.concat()].concat();
    let batch = Batch::parse(&bytes).ok()?;
    let plain = batch.payload(usize::MAX).ok()?;
    let records: Vec<_> = batch.records(&plain).collect::<Result<_, _>>().ok()?;
    let part = |records: &[RawRecord<'_>]| {
        let mut payload = Vec::new();
        for (record, index) in records.iter().zip(0..) {
            let time_delta = record.timestamp - header.base_timestamp;
            put_record(&mut payload, time_delta, index, record.key, record.value, record.headers);
        }
        let max_timestamp = records.iter().map(|record| record.timestamp).max();
        Part {
            count: records.len() as u32,
            max_timestamp: max_timestamp.unwrap_or(header.base_timestamp),
            payload,
        }
    };
    Some(records.chunk_by(|_, next| !starts_part(next.offset as u32)).map(part).collect())
}
