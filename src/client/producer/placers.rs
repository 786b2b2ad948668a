//! A placer for each sending thread. The I/O thread sweeps them, so that a thread which has ended or gone
//! idle keeps no old snapshot and no retired topic.

use super::accumulator::Refused;
use super::placer::Placer;
use crate::sync::atomic::{AtomicU64, Ordering};
use crate::sync::{CacheLine, Locked, Mutex, ThreadLocal, TryLock};
use crate::{Error, Metadata};

struct Slot {
    /// `None` before the first send, and after the producer has ended.
    placer: TryLock<Option<Placer>>,
    /// The last sweep that got at it. Relaxed: only the I/O thread touches it.
    swept: AtomicU64,
}

pub(super) struct Placers {
    slots: ThreadLocal<CacheLine<Slot>>,
    /// Held while the I/O thread has another thread's placer.
    sweeping: Mutex<()>,
}

pub(super) struct Own<'a>(Locked<'a, Option<Placer>>);

impl Own<'_> {
    #[inline(always)]
    pub(super) fn get(&mut self, metadata: &Metadata) -> &mut Placer {
        if self.0.is_none() {
            self.make(metadata);
        }
        self.0.as_mut().expect("it has been made")
    }

    #[cold]
    fn make(&mut self, metadata: &Metadata) {
        *self.0 = Some(Placer::new(metadata.reader()));
    }
}

impl Placers {
    pub(super) fn new() -> Self {
        Self { slots: ThreadLocal::new(), sweeping: Mutex::default() }
    }

    /// This thread's, unless its partitioner is the caller. The I/O thread takes its own from here too:
    /// it runs partitioners under a topic's lock, for which their sends would wait forever.
    #[inline(always)]
    pub(super) fn own(&self) -> Result<Own<'_>, Refused> {
        let new = || CacheLine(Slot { placer: TryLock::new(None), swept: AtomicU64::new(0) });
        let slot = &self.slots.get_or(new).0;
        slot.placer.try_lock().map_or_else(|| self.after_sweep(slot), |placer| Ok(Own(placer)))
    }

    #[cold]
    fn after_sweep<'a>(&self, slot: &'a Slot) -> Result<Own<'a>, Refused> {
        let _no_sweep = self.sweeping.lock();
        let reentered = || Error::invalid_input("a partitioner can't send to its own producer");
        slot.placer.try_lock().map(Own).ok_or_else(|| Refused::Invalid(reentered().into()))
    }

    /// Applies `clean` to each placer that sweep `number` hasn't reached. False if any was in use.
    pub(super) fn sweep<T>(&self, number: u64, clean: impl Fn(&mut Option<Placer>) -> T) -> bool {
        let mut is_complete = true;
        for CacheLine(slot) in self.slots.iter().filter(|slot| slot.0.swept.load(Ordering::Relaxed) < number)
        {
            let sweeping = self.sweeping.lock();
            // It may have users' partitioners, so it is dropped after the locks.
            let removed = slot.placer.try_lock().map(|mut placer| clean(&mut placer));
            drop(sweeping);
            match removed {
                Some(_) => slot.swept.store(number, Ordering::Relaxed),
                None => is_complete = false,
            }
        }
        is_complete
    }
}
