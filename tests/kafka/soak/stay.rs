//! How long a group member stays. Those that come and go hold a sixth of the heap, and start threads as they
//! connect, so samples are comparable only while they are away.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{PoisonError, RwLock};
use std::time::{Duration, Instant};

const VISIT: Duration = Duration::from_secs(40);

#[derive(Default)]
pub struct Visitors {
    must_leave: AtomicBool,
    /// Each holds it for reading until its clients are gone.
    presence: RwLock<()>,
}

impl Visitors {
    pub fn while_away<T>(&self, measure: impl FnOnce() -> T) -> T {
        self.must_leave.store(true, SeqCst);
        let _alone = self.presence.write().unwrap_or_else(PoisonError::into_inner);
        self.must_leave.store(false, SeqCst);
        measure()
    }
}

#[derive(Clone, Copy)]
pub enum Stay<'a> {
    ForGood,
    Briefly(&'a Visitors),
}

impl Stay<'_> {
    /// Runs one member after another, until `stop`. Each is given what says whether it is to go on.
    pub fn repeat(self, stop: &AtomicBool, member: impl Fn(&dyn Fn() -> bool)) {
        while !stop.load(SeqCst) {
            match self {
                Self::ForGood => member(&|| !stop.load(SeqCst)),
                Self::Briefly(visitors) => {
                    let _present = visitors.presence.read().unwrap_or_else(PoisonError::into_inner);
                    let came = Instant::now();
                    member(&|| {
                        came.elapsed() < VISIT && !visitors.must_leave.load(SeqCst) && !stop.load(SeqCst)
                    });
                }
            }
        }
    }
}
