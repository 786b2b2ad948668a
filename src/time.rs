//! Arithmetic on times.

use std::time::{Duration, Instant};

/// Stands for "never" where an `Instant` is needed and the true sum would overflow.
pub(crate) const FAR_FUTURE: Duration = Duration::from_secs(30 * 365 * 24 * 60 * 60);

/// `start + delay`, saturating.
pub(crate) fn after(start: Instant, delay: Duration) -> Instant {
    start.checked_add(delay.min(FAR_FUTURE)).unwrap_or(start)
}

/// A time from the wire, where a negative one means none.
pub(crate) fn from_millis(count: i32) -> Duration {
    Duration::from_millis(count.try_into().unwrap_or(0))
}

/// The wall clock, as Kafka counts it.
#[cfg(any(feature = "client", feature = "controller"))]
#[inline]
pub(crate) fn unix_ms() -> i64 {
    std::time::UNIX_EPOCH
        .elapsed()
        .map_or(0, |since| since.as_secs() as i64 * 1000 + i64::from(since.subsec_millis()))
}

/// Exponential backoff with 20% jitter, as in KIP-580.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Backoff {
    base: Duration,
    cap: Duration,
}

impl Backoff {
    pub(crate) fn new(base: Duration, cap: Duration) -> Self {
        Self { base: base.min(FAR_FUTURE), cap: cap.min(FAR_FUTURE) }
    }

    pub(crate) fn delay(self, doublings: u32) -> Duration {
        self.delay_by(doublings, fastrand::f64())
    }

    /// `chance` is from 0 to 1.
    pub(crate) fn delay_by(self, doublings: u32, chance: f64) -> Duration {
        if self.cap <= self.base {
            return self.cap;
        }
        let grown = self.base.saturating_mul(2_u32.saturating_pow(doublings));
        let jitter = 0.8 + 0.4 * chance;
        grown.min(self.cap).mul_f64(jitter).min(self.cap)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const fn ms(millis: u64) -> Duration {
        Duration::from_millis(millis)
    }

    #[test]
    fn backoff_doubles_with_jitter_up_to_the_cap() {
        let backoff = Backoff::new(ms(100), ms(1000));
        for (doublings, low, high) in [(0, 80, 120), (2, 320, 480), (4, 800, 1000), (u32::MAX, 800, 1000)] {
            let delays: Vec<_> = (0..200).map(|_| backoff.delay(doublings)).collect();
            assert!(delays.iter().all(|delay| (ms(low)..=ms(high)).contains(delay)));
            assert!(delays.iter().any(|delay| *delay != delays[0]));
        }
    }

    #[test]
    fn a_cap_at_or_below_the_base_is_used_without_jitter() {
        assert_eq!(Backoff::new(ms(100), ms(100)).delay(3), ms(100));
        assert_eq!(Backoff::new(ms(100), ms(40)).delay(0), ms(40));
    }

    #[test]
    fn huge_delays_saturate() {
        let now = Instant::now();
        let delay = Backoff::new(Duration::MAX / 2, Duration::MAX).delay(40);
        assert_eq!(after(now, delay), after(now, Duration::MAX));
        assert!(after(now, delay) > now + Duration::from_secs(1 << 28));
    }
}
