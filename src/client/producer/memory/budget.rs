//! The bound on the memory that records take until they have ended.

use std::mem;
use std::time::Instant;

use bytes::Bytes;

use super::line::{Grant, Line};
use super::pool::Pool;
use crate::sync::atomic::{AtomicBool, Ordering};
use crate::sync::{Arc, CacheLine, Mutex};

pub(crate) struct Budget {
    pub(super) limit: usize,
    /// Written under the lock. Relaxed throughout: a send that misses it fills a chunk that is paid for.
    is_short: CacheLine<AtomicBool>,
    state: Mutex<State>,
}

#[derive(Default)]
pub(super) struct State {
    used: usize,
    /// Set aside for senders whose turn has come.
    pub(super) granted: usize,
    pub(super) line: Line,
    /// It has no more than the limit leaves beside `used`.
    pool: Pool,
}

/// By what right a record takes memory.
pub(crate) enum Claim {
    /// It gets what is free, unless others are waiting.
    InTurn,
    /// It gets what is free. A callback's send can't wait, and so would never have its turn.
    Ahead,
    Granted(Grant),
    /// It was accepted at this time and has waited for its topic. It couldn't leave the buffer otherwise.
    Held(Instant),
}

/// Memory that counts until this is dropped.
pub(crate) struct Charge {
    budget: Arc<Budget>,
    bytes: usize,
}

impl Budget {
    pub(crate) fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit, is_short: CacheLine(AtomicBool::new(false)), state: Mutex::default() })
    }

    pub(crate) fn used(&self) -> usize {
        self.state.lock().used
    }

    /// Whether senders wait for room, or more than the limit is in use. Then a new send must get in line.
    #[inline(always)]
    pub(crate) fn is_short(&self) -> bool {
        self.is_short.0.load(Ordering::Relaxed)
    }

    /// Frees the pooled chunks that nobody has needed since the last call. Gives whether any are left.
    pub(crate) fn trim(&self) -> bool {
        self.change(|state| {
            state.pool.trim();
            state.pool.bytes() > 0
        })
    }

    pub(crate) fn empty_pool(&self) {
        self.change(|state| state.pool = Pool::default());
    }

    pub(super) fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        let outcome = change(&mut state);
        let room = self.limit.saturating_sub(state.used);
        state.pool.shrink_to(room);
        let is_short = state.used > self.limit || !state.line.is_empty();
        // Every send reads this cache line.
        if is_short != self.is_short() {
            self.is_short.0.store(is_short, Ordering::Relaxed);
        }
        outcome
    }
}

impl State {
    pub(super) fn free(&self, limit: usize) -> usize {
        limit.saturating_sub(self.used + self.granted)
    }

    /// Takes `fixed` bytes and up to `wanted` more, but at least `needed`. Gives how many more.
    fn take(
        &mut self,
        limit: usize,
        fixed: usize,
        wanted: usize,
        needed: usize,
        claim: &mut Claim,
    ) -> Option<usize> {
        let (granted, is_forced) = match claim {
            Claim::InTurn if !self.line.is_empty() => return None,
            Claim::InTurn | Claim::Ahead => (0, false),
            Claim::Granted(grant) => (grant.bytes, false),
            Claim::Held(_) => (0, true),
        };
        // An empty buffer takes any record that a send accepts.
        let is_forced = is_forced || self.used + self.granted == granted;
        let bytes = match (self.free(limit) + granted).checked_sub(fixed) {
            Some(room) if room >= wanted => wanted,
            Some(room @ 1..) if room >= needed => needed.max(1 << room.ilog2()),
            _ if is_forced => needed,
            _ => return None,
        };
        if let Claim::Granted(grant) = claim {
            let spent = granted.min(fixed + bytes);
            grant.bytes -= spent;
            self.granted -= spent;
        }
        self.used += fixed + bytes;
        Some(bytes)
    }
}

impl Charge {
    pub(crate) fn empty(budget: &Arc<Budget>) -> Self {
        Self { budget: budget.clone(), bytes: 0 }
    }

    /// Adds `overhead`, and a chunk of `wanted` bytes or as many as there is room for, but at least `needed`.
    pub(crate) fn add_chunk(
        &mut self,
        overhead: usize,
        wanted: usize,
        needed: usize,
        claim: &mut Claim,
    ) -> Option<Vec<u8>> {
        let (capacity, pooled) = self.budget.change(|state| {
            let capacity = state.take(self.budget.limit, overhead, wanted, needed, claim)?;
            Some((capacity, state.pool.take(capacity)))
        })?;
        self.bytes += overhead + capacity;
        Some(pooled.unwrap_or_else(|| Vec::with_capacity(capacity)))
    }

    pub(crate) fn add(&mut self, bytes: usize, claim: &mut Claim) -> Option<()> {
        self.budget.change(|state| state.take(self.budget.limit, bytes, 0, 0, claim))?;
        self.bytes += bytes;
        Some(())
    }

    /// For what belongs to a record that is accepted already. Later sends wait if that goes over the limit.
    pub(crate) fn overdraw(&mut self, bytes: usize) {
        self.budget.change(|state| state.used += bytes);
        self.bytes += bytes;
    }

    /// Moves up to `bytes` into a charge of their own.
    pub(crate) fn split_off(&mut self, bytes: usize) -> Self {
        let bytes = bytes.min(self.bytes);
        self.bytes -= bytes;
        Self { budget: self.budget.clone(), bytes }
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    /// Puts the chunks in the pool, but for any that a socket still has. Of its bytes it keeps
    /// as many as `kept` says, which is told the pooled chunks' capacity.
    pub(crate) fn recycle(&mut self, chunks: impl Iterator<Item = Bytes>, kept: impl FnOnce(usize) -> usize) {
        self.budget.change(|state| {
            let mut capacity = 0;
            for chunk in chunks.filter(Bytes::is_unique).map(Vec::from) {
                capacity += chunk.capacity();
                state.pool.put(chunk);
            }
            let kept = kept(capacity).min(self.bytes);
            state.used -= mem::replace(&mut self.bytes, kept) - kept;
        });
    }
}

/// It wakes nobody: the I/O thread serves the line once in a turn, so that a whole response costs one wake-up.
impl Drop for Charge {
    fn drop(&mut self) {
        if self.bytes > 0 {
            self.budget.change(|state| state.used -= self.bytes);
        }
    }
}
