//! From a partition's queue to a batch that is ready for a request. With a codec, a batch waits in between.

use std::collections::VecDeque;
use std::time::Duration;

use super::{Lane, Started, Target};
use crate::Compression;
use crate::client::producer::accumulator::OpenBatch;
use crate::client::producer::sender::sealed::Sealed;
use crate::client::producer::sender::workers::{Submitted, Workers};
use crate::client::producer::shared::Shared;
use crate::records::{Codec, Compressor};
use crate::sync::Arc;

/// The I/O thread compresses a batch itself if that costs about what handing it over does, up to so much in a turn.
const INLINE_BATCH: Duration = Duration::from_micros(100);
const INLINE_TURN: Duration = Duration::from_micros(500);

/// A sealed batch that no request has had.
pub(super) struct Unsent {
    pub(super) batch: Sealed,
    serial: u64,
    /// While a worker is to compress it.
    pub(super) job: Option<Submitted>,
}

pub(super) type UnsentBatches = VecDeque<Unsent>;

pub(crate) struct Sealer {
    codec: Codec,
    compressor: Compressor,
    workers: Workers,
    inline_left: Duration,
    last_serial: u64,
}

impl Sealer {
    pub(crate) fn new(shared: &Arc<Shared>) -> Self {
        let codec = shared.settings.codec;
        let workers = Workers::new(shared.clone());
        Self { codec, compressor: Compressor::new(codec), workers, inline_left: INLINE_TURN, last_serial: 0 }
    }

    pub(crate) fn compresses(&self) -> bool {
        self.codec.compression != Compression::None
    }

    pub(crate) fn end_turn(&mut self) {
        self.workers.hand_over();
        self.inline_left = INLINE_TURN;
    }

    fn is_inline(&self, bytes: usize) -> bool {
        self.codec.cost(bytes) <= self.inline_left.min(INLINE_BATCH)
    }

    fn seal(&mut self, batch: OpenBatch, topic: usize, lane: usize) -> Unsent {
        let mut batch = Sealed::new(batch);
        self.last_serial += 1;
        let mut job = None;
        if !self.is_inline(batch.header.size) {
            job = Some(self.workers.submit(topic, lane, self.last_serial, batch.payload.clone()));
        } else if self.compresses() {
            self.inline_left -= self.codec.cost(batch.header.size);
            batch.set_compressed(self.codec, self.compressor.compress(&batch.payload));
        }
        Unsent { batch, serial: self.last_serial, job }
    }
}

pub(crate) enum Prepared {
    /// With the size of the batch that is to go.
    Ready(usize),
    TooLarge,
    /// A worker has its batch.
    Compressing,
    /// Its batch would need a worker, and so can't go along with others before its own time.
    Lingering,
}

impl Lane {
    /// Compresses the full batches, whether or not a request can leave.
    pub(crate) fn seal_full(&mut self, sealer: &mut Sealer) {
        let (full, head) = self.queue.take_full();
        self.head = head;
        for batch in full {
            self.push_unsent(sealer.seal(*batch, self.queue.topic.index, self.queue.index));
        }
    }

    /// Timeouts and flushes look only at the first, so none may be younger than a record that has waited for its topic.
    fn push_unsent(&mut self, unsent: Unsent) {
        let created = unsent.batch.created;
        for earlier in self.unsent.iter_mut().rev().take_while(|earlier| earlier.batch.created > created) {
            earlier.batch.created = created;
        }
        self.unsent.push_back(unsent);
    }

    pub(crate) fn on_compressed(&mut self, serial: u64, codec: Codec, compressed: Option<Box<[u8]>>) {
        if let Ok(position) = self.unsent.binary_search_by_key(&serial, |unsent| unsent.serial) {
            let unsent = &mut self.unsent[position];
            unsent.job = None;
            unsent.batch.set_compressed(codec, compressed);
        }
    }

    /// Starts the next batch if none is waiting for a retry.
    pub(crate) fn prepare(
        &mut self,
        target: Target,
        room: usize,
        is_due: bool,
        sealer: &mut Sealer,
    ) -> Prepared {
        let Target { route, topic_id, .. } = target;
        // What one log has answered says nothing of another.
        self.probe.take_if(|probe| (probe.route, probe.topic_id) != (route, topic_id.or(self.topic_id)));
        if self.started.len() == self.in_flight {
            let batch = match self.next_batch(room, is_due, sealer) {
                Ok(batch) => batch,
                Err(why_not) => return why_not,
            };
            // Most lanes never have a second.
            self.started.reserve_exact(usize::from(self.started.capacity() == 0));
            self.started.push_back(Started::new(batch, None));
        }
        let size = self.started.get(self.next_position()).map(|started| started.batch.header.size);
        size.filter(|size| *size <= room).map_or(Prepared::TooLarge, Prepared::Ready)
    }

    fn next_batch(&mut self, room: usize, is_due: bool, sealer: &mut Sealer) -> Result<Sealed, Prepared> {
        if let Some(first) = self.unsent.front() {
            return if first.batch.header.size > room {
                Err(Prepared::TooLarge)
            } else {
                Ok(self.take_unsent())
            };
        }
        if !is_due && self.head.is_some_and(|head| !sealer.is_inline(head.bytes as usize)) {
            return Err(Prepared::Lingering);
        }
        let (batch, head) = self.queue.take_up_to(room);
        self.head = head;
        let unsent = sealer.seal(*batch.ok_or(Prepared::TooLarge)?, self.queue.topic.index, self.queue.index);
        if unsent.job.is_none() {
            return Ok(unsent.batch);
        }
        self.push_unsent(unsent);
        self.queue.set_sealed(self.unsent.len());
        Err(Prepared::Compressing)
    }

    /// There must be one.
    pub(super) fn take_unsent(&mut self) -> Sealed {
        let first = self.unsent.pop_front().expect("there is one");
        self.queue.set_sealed(self.unsent.len());
        first.batch
    }
}
