//! The wall clock in milliseconds, which is read only when the millisecond may have changed.

use std::sync::LazyLock;
use std::time::UNIX_EPOCH;

use crate::publish::ticks::{NANOS_PER_TICK_AT_MOST, is_steady, ticks};

const NANOS_PER_MILLI: u32 = 1_000_000;

/// One thread's.
#[derive(Default)]
pub(super) struct MillisClock {
    millis: i64,
    read_at: u64,
    /// For so many ticks after `read_at`, it is surely still `millis`.
    lasts: u64,
}

impl MillisClock {
    #[inline(always)]
    pub(super) fn now(&mut self) -> i64 {
        let now = ticks();
        // A counter that has gone back, as on another core or after a suspend, gives a huge difference.
        if now.wrapping_sub(self.read_at) >= self.lasts {
            self.read(now);
        }
        self.millis
    }

    #[inline(never)]
    fn read(&mut self, ticks_before: u64) {
        static HAS_TICKS: LazyLock<bool> = LazyLock::new(is_steady);
        let time = UNIX_EPOCH.elapsed().unwrap_or_default();
        let nanos_left = NANOS_PER_MILLI - time.subsec_nanos() % NANOS_PER_MILLI;
        self.millis = time.as_secs() as i64 * 1000 + i64::from(time.subsec_millis());
        self.read_at = ticks_before;
        self.lasts = if *HAS_TICKS { u64::from(nanos_left) / NANOS_PER_TICK_AT_MOST } else { 0 };
    }
}

#[cfg(test)]
mod tests {
    use super::MillisClock;
    use crate::time::unix_ms;

    #[test]
    fn it_is_never_behind_the_clock_nor_ahead_of_it() {
        let mut clock = MillisClock::default();
        let end = unix_ms() + 50;
        while unix_ms() < end {
            let before = unix_ms();
            let now = clock.now();
            assert!((before..=unix_ms()).contains(&now), "{now} after {before}");
        }
    }
}
