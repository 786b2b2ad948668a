//! Ctrl-C and SIGTERM, for the commands that have something to clean up.

use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use crate::failure::Failure;

/// The exit code of a process that Ctrl-C has ended.
const INTERRUPTED: i32 = 130;

pub struct Interrupt(Receiver<()>);

impl Interrupt {
    /// From now on the first signal is only noted. A second one ends the process at once.
    pub fn catch() -> Result<Self, Failure> {
        let (sender, receiver) = mpsc::channel();
        let mut sender = Some(sender);
        let on_signal = move || drop(sender.take().unwrap_or_else(|| std::process::exit(INTERRUPTED)));
        ctrlc::set_handler(on_signal)
            .map_err(|error| Failure::Failed(format!("can't catch Ctrl-C: {error}")))?;
        Ok(Self(receiver))
    }

    pub fn wait(&self) {
        self.comes_within(Duration::MAX);
    }

    /// Waits for at most this long. Once true, it stays true.
    pub fn comes_within(&self, patience: Duration) -> bool {
        self.0.recv_timeout(patience) == Err(mpsc::RecvTimeoutError::Disconnected)
    }
}
