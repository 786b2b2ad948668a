//! Compares each set of vector instructions with the scalar hash.

use super::hash::positive_murmur2;
use super::keys::sealed::Blocks;
use super::keys::{BLOCK, KeyColumn};
use super::vector::{Divisor, LONG, Vectors};

/// Gives how many sets there are.
fn compare(keys: impl Blocks + Clone, expected: &[u32], count: u32) -> usize {
    let compare_one = |vectors: &Vectors| {
        let mut found = Vec::new();
        let outcome = keys.clone().try_for_each_block(|block| {
            let mut partitions = [u32::MAX; BLOCK];
            if vectors.partitions(block, Divisor::new(count), &mut partitions) {
                found.extend_from_slice(&partitions[..block.len()]);
            } else {
                assert!(block.keys().any(|key| key.len() >= LONG as usize), "short keys were declined");
                found.extend(scalar(&Vec::from_iter(block.keys()), count));
            }
            Ok::<_, ()>(())
        });
        assert!(
            outcome.is_ok() && found == expected,
            "{vectors:?}, {count} partitions: {found:?}, not {expected:?}"
        );
    };
    Vectors::available().inspect(compare_one).count()
}

fn scalar(keys: &[impl AsRef<[u8]>], count: u32) -> Vec<u32> {
    keys.iter().map(|key| positive_murmur2(key.as_ref()) % count).collect()
}

/// The input is a count of partitions, a shift for it, a count of keys, their lengths, and bytes for them. Each key has its
/// own allocation, and the column fills its own, so the sanitizer sees any load beyond. Gives how many sets were compared.
pub fn fuzz_many_keys(input: &[u8]) -> usize {
    let Some((&[a, b, c, d, shift, key_count], rest)) = input.split_first_chunk() else { return 0 };
    let count = (u32::from_le_bytes([a, b, c, d]) >> 1 >> (shift % 32)).max(1);
    let (lens, content) = rest.split_at(rest.len().min(key_count.into()));
    let mut content = content.iter().copied().chain(0..=u8::MAX).cycle();
    let keys: Vec<Box<[u8]>> =
        lens.iter().map(|len| content.by_ref().take((*len).into()).collect()).collect();
    let expected = scalar(&keys, count);
    compare(&keys, &expected, count);

    let bytes = keys.concat().into_boxed_slice();
    let ends = keys.iter().scan(0, |end, key| {
        *end += key.len();
        Some(*end)
    });
    let offsets: Vec<usize> = [0].into_iter().chain(ends).collect();
    let skipped = usize::from(shift / 32).min(keys.len());
    compare(
        KeyColumn::new(&bytes, &offsets[skipped..]).expect("the offsets rise"),
        &expected[skipped..],
        count,
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_mix_of_lengths_gives_the_scalar_partitions() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..3000 {
            let shortest = random.u8(..) >> random.u8(..8);
            let longest = shortest.saturating_add(random.u8(..) >> random.u8(..8) >> random.u8(..3));
            let key_count = random.u8(..150);
            let mut input = Vec::from_iter((0..5).map(|_| random.u8(..)));
            input.push(key_count);
            input.extend((0..key_count).map(|_| random.u8(shortest..=longest)));
            input.extend((0..500).map(|_| random.u8(..)));
            assert!(fuzz_many_keys(&input) > 0, "this processor has no AVX2, so nothing was compared");
        }
    }

    #[test]
    fn the_remainder_is_exact_around_every_power_of_two() {
        let keys = Vec::from_iter((0..4096_u32).map(u32::to_le_bytes));
        let counts = (0..=31).flat_map(|power| [(1 << power) - 1, 1 << power, (1 << power) + 1]);
        for count in counts.filter(|count| (1..=i32::MAX as u32).contains(count)) {
            compare(&keys, &scalar(&keys, count), count);
        }
    }

    #[cfg(unix)]
    #[test]
    #[expect(unsafe_code, reason = "it maps pages that can't be read")]
    fn no_load_leaves_a_key_or_a_column_that_touches_an_unreadable_page() {
        const BYTES: usize = 1 << 16;
        // SAFETY: it maps fresh memory, which is never unmapped, and lends out only the part that it makes writable.
        let page = unsafe {
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
            let all = libc::mmap(std::ptr::null_mut(), 3 * BYTES, libc::PROT_NONE, flags, -1, 0);
            assert_ne!(all, libc::MAP_FAILED);
            assert_eq!(libc::mprotect(all.byte_add(BYTES), BYTES, libc::PROT_READ | libc::PROT_WRITE), 0);
            std::slice::from_raw_parts_mut(all.byte_add(BYTES).cast::<u8>(), BYTES)
        };
        fastrand::Rng::with_seed(2).fill(page);
        for len in (0..70).chain(125..135).chain([600]) {
            for other_len in [len, 0, 3, 16, 41, 127, 200] {
                let lens = [len, other_len].into_iter().cycle().take(35);
                let at_the_edges =
                    Vec::from_iter(lens.clone().flat_map(|len| [&page[..len], &page[BYTES - len..]]));
                compare(&at_the_edges, &scalar(&at_the_edges, 1000), 1000);

                let offsets = Vec::from_iter((0..=35).map(|row| lens.clone().take(row).sum::<usize>()));
                for bytes in [&page[..offsets[35]], &page[BYTES - offsets[35]..]] {
                    let keys = Vec::from_iter(offsets.windows(2).map(|ends| &bytes[ends[0]..ends[1]]));
                    for rows in [32, 35] {
                        let column = KeyColumn::new(bytes, &offsets[35 - rows..]).unwrap();
                        compare(column, &scalar(&keys[35 - rows..], 1000), 1000);
                    }
                }
            }
        }
    }
}
