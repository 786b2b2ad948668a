//! From one partition's fetched bytes to its records. It runs on the caller's thread.

#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::Arc;

use bytes::Bytes;

use super::place::Place;
use super::record::{BatchData, ConsumedRecord, Fields, MAX_PAYLOAD_BYTES};
use super::run::Run;
use super::types::TopicPartition;
use crate::publish::Issuer;
use crate::records::{Batch, BatchFault, BatchHeader, Records, upgrade};
use crate::wire::messages::fetch::AbortedTransaction;
use crate::{Error, ErrorCode, ErrorKind};

struct OpenBatch {
    header: BatchHeader,
    data: Issuer<BatchData>,
    left: (usize, i32),
}

pub(super) struct Unpacker {
    pub(super) key: TopicPartition,
    /// Everything before it has been given out, or is not to be.
    pub(super) place: Place,
    batch: Option<OpenBatch>,
    rest: Bytes,
    /// The transactions that have yet to start, the latest first.
    aborted: Vec<AbortedTransaction>,
    aborting_producers: HashSet<i64>,
    inflate_limit: usize,
    /// Brokers may cut off the last batch of a response, but never its first.
    has_whole_batch: bool,
    stored: Option<Arc<Run>>,
    /// Of the batches that were opened in this turn.
    inflated_bytes: usize,
}

impl Unpacker {
    /// `aborted` lists the transactions to hide.
    pub(super) fn new(
        key: TopicPartition,
        place: Place,
        bytes: Bytes,
        mut aborted: Vec<AbortedTransaction>,
        inflate_limit: usize,
    ) -> Self {
        aborted.sort_unstable_by_key(|transaction| std::cmp::Reverse(transaction.first_offset));
        Self {
            key,
            place,
            batch: None,
            rest: bytes,
            aborted,
            aborting_producers: HashSet::new(),
            inflate_limit: inflate_limit.min(MAX_PAYLOAD_BYTES),
            has_whole_batch: false,
            stored: None,
            inflated_bytes: 0,
        }
    }

    /// Its records store their offsets there.
    pub(super) fn storing_in(self, stored: Option<Arc<Run>>) -> Self {
        Self { stored, ..self }
    }

    /// The next record of the batch that is open, if that has one.
    #[inline(always)]
    pub(super) fn next_in_batch(&mut self) -> Option<ConsumedRecord> {
        let OpenBatch { header, data, left } = self.batch.as_mut()?;
        let mut records = Records::new(header, &data.payload).resumed(*left);
        // A fault is met again, and reported, by `next`.
        let record = records.next()?.ok().filter(|record| record.offset >= self.place.offset)?;
        (*left, self.place) =
            (records.left(), Place { offset: record.offset + 1, epoch: header.leader_epoch });
        let fields = Fields::new(&data.payload, &record);
        Some(ConsumedRecord::new(data.issue(), fields))
    }

    /// Whether a batch has just been finished, and at least this many bytes have been given out since it last said so.
    pub(super) fn end_turn_after(&mut self, bytes: usize) -> bool {
        let finished = self.batch.take_if(|open| open.left == (0, 0) && self.inflated_bytes >= bytes);
        if let Some(open) = &finished {
            self.pass(&open.header);
            self.inflated_bytes = 0;
        }
        finished.is_some()
    }

    /// A guess, which is low for batches that are compressed.
    pub(super) fn records_at_most(&self) -> usize {
        const LEAST_RECORD_BYTES: usize = 7;
        (self.batch.as_ref().map_or(0, |open| open.left.0) + self.rest.len()) / LEAST_RECORD_BYTES
    }

    /// After an error, `place` is where the trouble starts.
    pub(super) fn next(&mut self) -> Result<Option<ConsumedRecord>, Error> {
        self.advance().map_err(|fault| {
            // Whoever wants to seek past the batch must know where it ends.
            let header = self
                .batch
                .as_ref()
                .map(|open| open.header)
                .or_else(|| BatchHeader::parse_any_format(&self.rest).ok());
            let end = header.map(|header| {
                format!("; by its header, the next one starts at offset {}", header.last_offset() + 1)
            });
            let message =
                format!("{}, at offset {}: {fault}{}", self.key, self.place.offset, end.unwrap_or_default());
            Error::new(ErrorKind::Corrupt, message).with_code(Some(ErrorCode::CORRUPT_MESSAGE))
        })
    }

    fn advance(&mut self) -> Result<Option<ConsumedRecord>, BatchFault> {
        loop {
            if let Some(record) = self.next_in_batch() {
                return Ok(Some(record));
            }
            match &mut self.batch {
                Some(OpenBatch { header, data, left }) => {
                    // Either the batch is over, or this record lies before the offset that was asked for.
                    let mut records = Records::new(header, &data.payload).resumed(*left);
                    let (is_over, header) = (records.next().transpose()?.is_none(), *header);
                    *left = records.left();
                    if is_over {
                        self.pass(&header);
                    }
                }
                None => {
                    if !self.open_batch()? {
                        return Ok(None);
                    }
                }
            }
        }
    }

    fn pass(&mut self, header: &BatchHeader) {
        (self.batch, self.place) = (None, self.place.past(header));
    }

    /// Whether there was another batch.
    fn open_batch(&mut self) -> Result<bool, BatchFault> {
        let rest = self.rest.clone();
        let opened = match Batch::parse(&rest) {
            Ok(batch) => self.open(&batch.header, |limit| {
                Ok(match batch.payload(limit)? {
                    Cow::Borrowed(bytes) => rest.slice_ref(bytes),
                    Cow::Owned(bytes) => bytes.into(),
                })
            }),
            Err(BatchFault::OtherFormat(0 | 1)) => upgrade(&rest, self.inflate_limit)
                .and_then(|(header, payload)| self.open(&header, |_| Ok(payload.into()))),
            Err(fault) => Err(fault),
        };
        match opened {
            Err(BatchFault::CutOff) if self.has_whole_batch || rest.is_empty() => Ok(false),
            opened => opened.map(|()| true),
        }
    }

    /// `payload` is given the limit on inflating, and is called only if the records are wanted.
    fn open(
        &mut self,
        header: &BatchHeader,
        payload: impl FnOnce(usize) -> Result<Bytes, BatchFault>,
    ) -> Result<(), BatchFault> {
        if self.is_hidden(header) || header.last_offset() < self.place.offset {
            self.pass(header);
        } else {
            let payload = payload(self.inflate_limit)?;
            let left = Records::new(header, &payload).left();
            self.inflated_bytes += payload.len();
            let data = BatchData {
                key: self.key.clone(),
                leader_epoch: header.leader_epoch,
                has_append_time: header.has_append_time(),
                payload,
                stored: self.stored.clone(),
            };
            self.batch = Some(OpenBatch { header: *header, data: Issuer::new(data), left });
        }
        self.rest = self.rest.slice(header.size..);
        self.has_whole_batch = true;
        Ok(())
    }

    /// An aborted transaction lasts from its first offset to its producer's next control batch.
    fn is_hidden(&mut self, header: &BatchHeader) -> bool {
        while let Some(started) =
            self.aborted.pop_if(|transaction| transaction.first_offset <= header.last_offset())
        {
            self.aborting_producers.insert(started.producer_id);
        }
        if header.is_control() {
            self.aborting_producers.remove(&header.producer_id);
        }
        header.is_control()
            || (header.is_transactional() && self.aborting_producers.contains(&header.producer_id))
    }
}
