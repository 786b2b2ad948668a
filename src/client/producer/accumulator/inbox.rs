//! How senders and workers tell the I/O thread that there is work, waking it only if they must.

use std::task::Waker;

use super::{PartitionQueue, TopicQueues};
use crate::sync::atomic::{AtomicU8, Ordering};
use crate::sync::{Arc, mpsc};

pub(crate) enum Notice {
    /// The first batch of this queue is new, or has filled up.
    Batch(Arc<PartitionQueue>),
    /// This topic has begun to hold records back.
    Waiting(Arc<TopicQueues>),
    /// A worker is done with a batch of this lane. `None` if it has got no smaller.
    Compressed { lane: usize, serial: u64, compressed: Option<Box<[u8]>> },
}

pub(crate) type Notices = mpsc::Receiver<Notice>;

/// The bits of [`Inbox::covered`] that a ring sets.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[repr(u8)]
pub(crate) enum Urgency {
    /// It can wait for `linger.ms`.
    Lingering = 0b01,
    Now = 0b11,
}

pub(crate) struct Inbox {
    notices: mpsc::Sender<Notice>,
    /// The urgencies for which the I/O thread is sure to look in time.
    covered: AtomicU8,
    waker: Waker,
}

impl Inbox {
    pub(super) fn new(waker: Waker) -> (Self, Notices) {
        let (notices, receiver) = mpsc::channel();
        (Self { notices, covered: AtomicU8::new(0), waker }, receiver)
    }

    /// Call [`ring`](Self::ring) after it.
    pub(crate) fn post(&self, notice: Notice) {
        // The I/O thread closes every queue before it ends.
        let _ = self.notices.send(notice);
    }

    pub(crate) fn ring(&self, urgency: Urgency) {
        // Release: a ring that wakes nobody leaves its work to the next `look`, which acquires this.
        if self.covered.fetch_or(urgency as u8, Ordering::Release) & urgency as u8 != urgency as u8 {
            self.waker.wake_by_ref();
        }
    }

    /// The I/O thread calls this before it reads anything else. With `will_return`, it promises to look
    /// again within `linger.ms`, so that a new batch needn't wake it.
    pub(crate) fn look(&self, will_return: bool) {
        // Acquire: pairs with `ring`.
        self.covered.swap(if will_return { Urgency::Lingering as u8 } else { 0 }, Ordering::Acquire);
    }
}
