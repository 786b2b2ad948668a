//! Ctrl-C and SIGTERM, for the commands that have something to clean up.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{io, thread};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

const CHECK_EVERY: Duration = Duration::from_millis(20);

#[derive(Clone)]
pub struct Interrupt(Arc<AtomicBool>);

impl Interrupt {
    /// From now on the first signal is only noted. A second one ends the process at once.
    pub fn catch() -> io::Result<Self> {
        let has_come = Arc::<AtomicBool>::default();
        for signal in [SIGINT, SIGTERM] {
            flag::register_conditional_default(signal, has_come.clone())?;
            flag::register(signal, has_come.clone())?;
        }
        Ok(Self(has_come))
    }

    pub fn has_come(&self) -> bool {
        // Relaxed: it guards no data.
        self.0.load(Ordering::Relaxed)
    }

    pub fn wait(&self) {
        self.comes_within(Duration::MAX);
    }

    pub fn comes_within(&self, patience: Duration) -> bool {
        let started = Instant::now();
        while !self.has_come() && started.elapsed() < patience {
            thread::sleep(CHECK_EVERY);
        }
        self.has_come()
    }
}
