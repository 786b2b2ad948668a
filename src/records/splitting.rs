//! Halves a batch that a broker found too large.

use bytes::Bytes;

use super::batch::Batch;
use super::header::BatchHeader;
use crate::wire::varint::put_record;

/// The plain payload and the greatest timestamp of each half; the first has `count / 2` records.
/// Both keep the base timestamp. `None` if there is only one record.
pub(crate) fn split_records(mut header: BatchHeader, payload: &[Bytes]) -> Option<[(Vec<u8>, i64); 2]> {
    let bytes = [&header.sealed_over(payload)[..], &payload.concat()].concat();
    let batch = Batch::parse(&bytes).ok()?;
    let plain = batch.payload(usize::MAX).ok()?;
    let records: Vec<_> = batch.records(&plain).collect::<Result<_, _>>().ok()?;
    let (first, second) = Some(records.split_at(records.len() / 2)).filter(|(first, _)| !first.is_empty())?;
    Some([first, second].map(|half| {
        let mut bytes = Vec::new();
        for record in half {
            let (time_delta, index) =
                (record.timestamp - header.base_timestamp, record.offset - half[0].offset);
            put_record(&mut bytes, time_delta, index, record.key, record.value, record.headers);
        }
        (bytes, half.iter().map(|record| record.timestamp).max().unwrap_or(header.base_timestamp))
    }))
}
