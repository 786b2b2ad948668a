//! The key hashes of Kafka's clients.

pub(super) const SEED: u32 = 0x9747_b28c;
pub(super) const MULTIPLIER: u32 = 0x5bd1_e995;

/// Kafka's variant of MurmurHash2, bit for bit as Java's `Utils.murmur2`.
#[inline]
pub fn murmur2(key: &[u8]) -> u32 {
    let mut hash = SEED ^ key.len() as u32;
    let (words, tail) = key.as_chunks::<4>();
    for word in words {
        let mixed = u32::from_le_bytes(*word).wrapping_mul(MULTIPLIER);
        hash = hash.wrapping_mul(MULTIPLIER) ^ (mixed ^ (mixed >> 24)).wrapping_mul(MULTIPLIER);
    }
    if !tail.is_empty() {
        let word = tail.iter().rev().fold(0, |word, byte| (word << 8) | u32::from(*byte));
        hash = (hash ^ word).wrapping_mul(MULTIPLIER);
    }
    hash = (hash ^ (hash >> 13)).wrapping_mul(MULTIPLIER);
    hash ^ (hash >> 15)
}

/// Java clears the sign bit; it doesn't take the absolute value.
#[inline]
pub(super) fn positive_murmur2(key: &[u8]) -> u32 {
    murmur2(key) & 0x7fff_ffff
}

/// librdkafka and Sarama take the absolute value of FNV-1a, read as signed.
#[inline]
pub(super) fn absolute_fnv1a(key: &[u8]) -> u32 {
    let hash =
        key.iter().fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(*byte)).wrapping_mul(0x0100_0193));
    hash.cast_signed().unsigned_abs()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hashes_match_the_published_values() {
        assert_eq!(murmur2(b""), 0x106e_08d9);
        assert_eq!(murmur2(b"kafka"), 0xd067_cf64);
        assert_eq!(murmur2(b"21").cast_signed(), -973_932_308);
        assert_eq!(absolute_fnv1a(b"kafka"), 0x0d33_c4e1);
        assert_eq!(absolute_fnv1a(b""), 0x7ee3_623b);
    }
}
