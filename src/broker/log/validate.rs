//! What a batch from a producer must be, before it is appended.

use super::{LogError, LogSettings, MAX_INFLATED_BYTES};
use crate::records::{Batch, BatchFault, BatchHeader, HEADER_BYTES};
use crate::wire::varint::put_record;
use crate::{Compression, ErrorCode};

/// Who wrote a batch, which decides what its sequence must be.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Origin {
    Client,
    /// Under KIP-890's second protocol, each transaction starts at sequence 0.
    ClientOfV2,
    /// Its batches have no sequences.
    Coordinator,
}

/// A batch with its timestamps settled. Its offset and leader epoch are still the producer's.
pub(crate) struct Valid {
    pub(crate) header: BatchHeader,
    pub(crate) bytes: Vec<u8>,
    pub(crate) origin: Origin,
}

impl Valid {
    /// An uncompressed batch of a coordinator's keys and values. It is held to no limit for producers.
    pub(crate) fn own<'a>(
        records: impl IntoIterator<Item = (&'a [u8], Option<&'a [u8]>)>,
        timestamp: i64,
        adjust: impl FnOnce(&mut BatchHeader),
    ) -> Self {
        let mut bytes = vec![0; HEADER_BYTES];
        let mut count = 0;
        for (key, value) in records {
            put_record(&mut bytes, 0, count.into(), Some(key), value, &[0]);
            count += 1;
        }
        let mut header = BatchHeader::unsent(count, 0, Compression::None, timestamp, timestamp);
        adjust(&mut header);
        header.seal(&mut bytes);
        Self { header, bytes, origin: Origin::Coordinator }
    }
}

fn invalid<T>(problem: &str) -> Result<T, LogError> {
    Err(LogError::new(ErrorCode::INVALID_RECORD, problem))
}

pub(crate) fn validate(bytes: &[u8], settings: &LogSettings, now_ms: i64) -> Result<Valid, LogError> {
    if BatchHeader::parse(bytes)
        .map_or_else(|fault| fault == BatchFault::CutOff, |header| header.size != bytes.len())
    {
        return invalid("a request must have exactly one whole batch for each partition");
    }
    for (limit, key, code) in [
        (settings.max_batch_bytes, "max.message.bytes", ErrorCode::MESSAGE_TOO_LARGE),
        (settings.segment_bytes, "segment.bytes", ErrorCode::RECORD_LIST_TOO_LARGE),
    ] {
        if bytes.len() as u64 > limit {
            return Err(LogError::new(
                code,
                format!("the batch has {} bytes, but {key} is {limit}", bytes.len()),
            ));
        }
    }
    let batch = Batch::parse(bytes)?;
    let sent = batch.header;
    if sent.is_control() {
        return invalid("only a broker may write a control batch");
    }
    if sent.is_transactional() && sent.producer_id < 0 {
        return invalid("the batch is transactional, but has no producer id");
    }
    if sent.base_offset != 0 {
        return invalid("the batch's base offset isn't 0");
    }
    if sent.count == 0 || sent.last_offset_delta != sent.count - 1 {
        return invalid("the batch's count doesn't fit its offsets");
    }
    if sent.producer_id >= 0 && sent.base_sequence < 0 {
        return invalid("the batch has a producer id, but no sequence");
    }
    if sent.has_append_time() {
        return Err(LogError::new(ErrorCode::INVALID_TIMESTAMP, "only a broker may set LogAppendTime"));
    }

    let mut max_timestamp = -1;
    let mut keyless = Vec::new();
    for (record, offset) in batch.records(&batch.payload(MAX_INFLATED_BYTES)?).zip(0..) {
        let record = record?;
        if record.offset != offset {
            return invalid("the offsets in the batch aren't consecutive");
        }
        if settings.compacted && record.key.is_none() {
            keyless.push(offset as i32);
        }
        max_timestamp = max_timestamp.max(record.timestamp);
    }
    if !keyless.is_empty() {
        let error =
            LogError::new(ErrorCode::INVALID_RECORD, "a compacted topic takes no record without a key");
        return Err(LogError { records: keyless, ..error });
    }

    let mut valid = Valid {
        header: BatchHeader { max_timestamp, ..sent },
        bytes: bytes.to_vec(),
        origin: Origin::Client,
    };
    valid.header.set_append_time(settings.append_time.then_some(now_ms));
    if valid.header != sent {
        valid.header.seal(&mut valid.bytes);
    }
    Ok(valid)
}
