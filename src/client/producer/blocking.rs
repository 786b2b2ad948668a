//! Keeps the I/O thread from waiting for a producer.

use std::cell::Cell;

use crate::Error;
use crate::sync::thread_local;

thread_local! {
    #[allow(clippy::missing_const_for_thread_local, reason = "loom's macro has no such form")]
    static IS_IO_THREAD: Cell<bool> = Cell::new(false);
}

/// Marks the thread that runs callbacks. If it waited for the producer, it would wait for itself.
pub(crate) fn forbid_blocking() {
    IS_IO_THREAD.with(|flag| flag.set(true));
}

pub(crate) fn may_block() -> Result<(), Error> {
    if IS_IO_THREAD.with(Cell::get) {
        Err(Error::invalid_input("a delivery callback can't wait for a producer"))
    } else {
        Ok(())
    }
}
