//! What a batch from a producer must be, before it is appended.

use super::{LogError, LogSettings, MAX_INFLATED_BYTES};
use crate::ErrorCode;
use crate::records::{Batch, BatchFault, BatchHeader};

/// A batch with its timestamps settled. Its offset and leader epoch are still the producer's.
pub(crate) struct Valid {
    pub(crate) header: BatchHeader,
    pub(super) bytes: Vec<u8>,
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
    if sent.is_control() || sent.is_transactional() {
        return invalid("the embedded cluster has no transactions");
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

    let mut valid = Valid { header: BatchHeader { max_timestamp, ..sent }, bytes: bytes.to_vec() };
    valid.header.set_append_time(settings.append_time.then_some(now_ms));
    if valid.header != sent {
        valid.header.seal(&mut valid.bytes);
    }
    Ok(valid)
}
