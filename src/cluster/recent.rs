//! Where one thread last found the names that it keeps asking for.

const PLACES: usize = 16;

/// Guesses a topic's slot from the address of its name, which costs far less than hashing the name.
/// A guess is always checked against the name, so nothing here can go stale.
#[derive(Debug)]
pub struct RecentNames([Guess; PLACES]);

#[derive(Clone, Copy, Debug)]
pub(super) struct Guess {
    pub(super) address: u32,
    pub(super) slot: u32,
}

impl RecentNames {
    pub(crate) fn new() -> Self {
        Self([Guess { address: 0, slot: u32::MAX }; PLACES])
    }

    /// The name's place here, and the address that a guess for it must have.
    #[inline(always)]
    pub(super) fn place(&mut self, name: &str) -> (&mut Guess, u32) {
        let address = name.as_ptr().addr() as u32;
        // Fibonacci hashing spreads literals and heap strings alike.
        let place = address.wrapping_mul(0x9e37_79b9) >> (u32::BITS - PLACES.ilog2());
        (&mut self.0[place as usize], address)
    }
}
