//! murmur2 and the remainder for a block of keys at once, in AVX2 or AVX-512, whichever the processor has.
//!
//! Each lane of a vector works on one key. Each step is done for the whole block before the next, so that one
//! vector's multiplications overlap with another's.
//!
//! A key's whole words are loaded 16 bytes at a time and transposed. Its last load ends where they do, and so
//! overlaps the one before: the words that it repeats are masked out. The bytes after the whole words come from
//! a load that ends where the key does. So no load goes past a key's end, and none starts before it unless the
//! key is short, when it must lie in a column or be copied.

#[allow(clippy::wildcard_imports, reason = "the intrinsics are many")]
use std::arch::x86_64::*;
use std::hint::black_box;

use super::hash::{MULTIPLIER, SEED};
use super::keys::{Aligned, BLOCK, Block};

/// How many keys are in one vector.
const LANES: usize = 16;
const GROUPS: usize = BLOCK / LANES;
type Group = [u32; LANES];

/// The two widths of a load.
const WORD: u32 = 4;
const CHUNK: u32 = 16;
/// From this length on, a key may be so much longer than the others that they are better hashed one by one.
pub(super) const LONG: u32 = 128;

/// Proof that the processor has some instructions.
#[derive(Clone, Copy, Debug)]
pub(super) struct Vectors {
    has_avx512: bool,
}

impl Vectors {
    /// From the narrowest to the widest.
    pub(super) fn available() -> impl DoubleEndedIterator<Item = Self> {
        let avx2 = is_x86_feature_detected!("avx2");
        // The processors that lack VBMI2 lower their clock for 512-bit multiplications.
        let avx512 = avx2 && is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("avx512vbmi2");
        [avx2.then_some(Self { has_avx512: false }), avx512.then_some(Self { has_avx512: true })]
            .into_iter()
            .flatten()
    }

    /// Writes the partitions of the block's keys, unless their lengths are too uneven: then it gives false.
    #[inline]
    pub(super) fn partitions(self, block: &Block<'_>, divisor: Divisor, out: &mut [u32; BLOCK]) -> bool {
        let out = &mut out.as_chunks_mut().0[..block.len().div_ceil(LANES)];
        if self.has_avx512 {
            // SAFETY: `available` has found these instructions.
            unsafe { avx512::partitions(block, divisor, out) }
        } else {
            // SAFETY: as above.
            unsafe { avx2::partitions(block, divisor, out) }
        }
    }
}

/// `hash / count` is `hash * multiplier >> shift` for every hash of 31 bits (Granlund and Montgomery, 1994).
#[derive(Clone, Copy)]
pub(super) struct Divisor {
    count: u32,
    multiplier: u32,
    shift: u32,
}

impl Divisor {
    /// `count` must be at most `i32::MAX`.
    pub(super) fn new(count: u32) -> Self {
        let shift = 31 + count.next_power_of_two().ilog2();
        Self { count, multiplier: (1_u64 << shift).div_ceil(count.max(1).into()) as u32, shift }
    }
}

/// The keys' lengths.
struct Lens<'a> {
    each: &'a [Group],
    shortest: u32,
    longest: u32,
    has_tail: bool,
}

impl Lens<'_> {
    /// All lanes take as long as the longest key.
    #[inline(always)]
    fn are_even_enough(&self) -> bool {
        let each = self.each.as_flattened();
        let mean = || each.iter().map(|len| u64::from(*len)).sum::<u64>() / each.len() as u64;
        // The upper limit keeps a block's bytes within 31 bits.
        self.longest < LONG || (self.longest < 1 << 23 && 3 * mean() >= self.longest.into())
    }
}

/// Where a block's keys are.
trait Starts: Copy {
    /// What a group's addresses are counted from.
    fn bases(self, group: usize) -> impl Fn(usize) -> *const u8;

    /// From each base to its key, unless they are the same.
    fn offsets(&self, _group: usize) -> Option<&Group> {
        None
    }
}

impl Starts for &[&[u8]; BLOCK] {
    #[inline(always)]
    fn bases(self, group: usize) -> impl Fn(usize) -> *const u8 {
        move |lane| self[group % GROUPS * LANES + lane].as_ptr()
    }
}

impl Starts for &[*const u8; BLOCK] {
    #[inline(always)]
    fn bases(self, group: usize) -> impl Fn(usize) -> *const u8 {
        move |lane| self[group % GROUPS * LANES + lane]
    }
}

impl Starts for (&[u8], &[u32; BLOCK + 1]) {
    #[inline(always)]
    fn bases(self, _: usize) -> impl Fn(usize) -> *const u8 {
        move |_| self.0.as_ptr()
    }

    #[inline(always)]
    fn offsets(&self, group: usize) -> Option<&Group> {
        Some(&self.1.as_chunks().0[group % GROUPS])
    }
}

/// False if a length needs more than 32 bits. Without the wider instructions, the compiler does this better.
#[inline(never)]
fn measure(keys: &[&[u8]; BLOCK], lens: &mut [Group]) -> bool {
    let mut all_bits = 0;
    for (keys, lens) in keys.as_chunks::<LANES>().0.iter().zip(lens) {
        for lane in 0..LANES {
            lens[lane] = keys[lane].len() as u32;
            all_bits |= keys[lane].len();
        }
    }
    u32::try_from(all_bits).is_ok()
}

/// The word before each end, which is counted from its base. Inlined, it would become a gather
/// instruction, which is slower.
///
/// # Safety
/// Each word must be readable.
#[inline(never)]
unsafe fn words_before(starts: impl Starts, ends: &[Group], words: &mut [Group; GROUPS]) {
    for (group, (ends, words)) in ends.iter().zip(words).enumerate() {
        let base = starts.bases(group);
        for lane in 0..LANES {
            let from = base(lane).wrapping_add(ends[lane] as usize).wrapping_sub(WORD as usize);
            // SAFETY: the caller vouches for it.
            words[lane] = unsafe { from.cast::<u32>().read_unaligned() };
        }
    }
}

/// A short key, after as much padding as a load can reach back.
type Padded = [u8; 2 * CHUNK as usize];

/// Without a branch on the length, from four bytes on. Gives the start of the copy.
#[inline(always)]
fn copy_short(key: &[u8], padded: &mut Padded) -> *const u8 {
    let copy = &mut padded[CHUNK as usize..];
    if let Some(last) = key.len().checked_sub(4).filter(|last| *last <= 12) {
        for at in [0, last.min(4), last.min(8), last] {
            copy[at..at + 4].copy_from_slice(&key[at..at + 4]);
        }
    } else if let Some(last) = key.len().checked_sub(1) {
        for at in [0, last / 2, last] {
            copy[at] = key[at];
        }
    }
    padded.as_ptr().wrapping_add(CHUNK as usize)
}

/// The same code for each width. `Vector` has `LANES` lanes of 32 bits. `hashes` has as many groups as are in use.
///
/// It has plain loops, since a closure with these instructions isn't inlined into `map`, which lacks them.
macro_rules! kernel {
    ($features:literal) => {
        #[target_feature(enable = $features)]
        pub(super) fn partitions(block: &Block<'_>, divisor: Divisor, hashes: &mut [Group]) -> bool {
            let is_hashed = match block {
                Block::Slices { keys, .. } => hash_slices(keys, hashes),
                Block::Column { bytes, offsets, .. } => hash_column(bytes, offsets, hashes),
            };
            for hashes in hashes {
                let hash = Vector::new(*hashes);
                let hash = hash.xor(hash.shr(13)).mul(Vector::splat(MULTIPLIER));
                // Without the sign bit, as in Java.
                let hash = hash.xor(hash.shr(15)).and(Vector::splat(i32::MAX as u32));
                let quotient = hash.mul_wide_shr(divisor.multiplier, divisor.shift);
                *hashes = hash.sub(quotient.mul(Vector::splat(divisor.count))).to_array();
            }
            is_hashed
        }

        #[inline]
        #[target_feature(enable = $features)]
        fn survey(each: &[Group]) -> Lens<'_> {
            let first = each[0][0];
            let mut differing_bits = Vector::splat(0);
            for lens in each {
                differing_bits = differing_bits.or(Vector::new(*lens).xor(Vector::splat(first)));
            }
            if differing_bits.is_zero() {
                return Lens { each, shortest: first, longest: first, has_tail: first % WORD != 0 };
            }
            let mut shortest = Vector::splat(first);
            let mut longest = shortest;
            for lens in each {
                shortest = shortest.min(Vector::new(*lens));
                longest = longest.max(Vector::new(*lens));
            }
            Lens {
                each,
                shortest: !shortest.xor(Vector::splat(!0)).highest(),
                longest: longest.highest(),
                has_tail: first % WORD != 0 || !differing_bits.and(Vector::splat(WORD - 1)).is_zero(),
            }
        }

        #[inline(never)]
        #[target_feature(enable = $features)]
        fn hash_slices(keys: &[&[u8]; BLOCK], hashes: &mut [Group]) -> bool {
            let lens = &mut Aligned([[0; LANES]; GROUPS]).0[..hashes.len()];
            let do_fit = measure(keys, lens);
            let lens = survey(lens);
            if !(do_fit && lens.are_even_enough()) {
                return false;
            }
            let load = if lens.longest < CHUNK { WORD } else { CHUNK };
            if lens.shortest >= load {
                // SAFETY: no key is shorter than a load.
                unsafe { hash(keys, &lens, load, hashes) };
                return true;
            }
            let mut starts = [std::ptr::null(); BLOCK];
            for lane in 0..BLOCK {
                starts[lane] = keys[lane].as_ptr();
            }
            let mut copies = Aligned::<[Padded; BLOCK]>([[0; _]; _]);
            let mut copies = copies.0.iter_mut();
            // One mask covers four groups, since the end of its loop can't be predicted.
            for (first, groups) in (0..).step_by(4 * LANES).zip(lens.each.chunks(4)) {
                let mut short = 0;
                for (group, lens) in groups.iter().enumerate() {
                    short |=
                        u64::from(Vector::splat(CHUNK).above(Vector::new(*lens)).bits()) << (group * LANES);
                }
                while short != 0
                    && let Some(copy) = copies.next()
                {
                    let lane = (first + short.trailing_zeros() as usize) % BLOCK;
                    short &= short - 1;
                    starts[lane] = copy_short(keys[lane], copy);
                }
            }
            // SAFETY: each key has `CHUNK` bytes or more, or is a copy with that much padding.
            unsafe { hash(&starts, &lens, CHUNK, hashes) };
            true
        }

        #[inline]
        #[target_feature(enable = $features)]
        fn hash_column(bytes: &[u8], offsets: &[u32; BLOCK + 1], hashes: &mut [Group]) -> bool {
            let lens = &mut Aligned([[0; LANES]; GROUPS]).0[..hashes.len()];
            let ends = offsets[1..].as_chunks().0;
            for ((lens, starts), ends) in lens.iter_mut().zip(offsets.as_chunks().0).zip(ends) {
                *lens = Vector::new(*ends).sub(Vector::new(*starts)).to_array();
            }
            let lens = survey(lens);
            let first = offsets[0];
            let end = offsets[hashes.len() * LANES];
            // Lengths that are even enough can't add up to a wrap-around, so the offsets rise.
            if !(lens.are_even_enough() && first <= end && end as usize <= bytes.len()) {
                return false;
            }
            if first < CHUNK && lens.shortest < CHUNK {
                return hash_column_as_slices(bytes, offsets, hashes);
            }
            // SAFETY: each key is in `bytes`, and either is as long as a chunk or starts that far in.
            unsafe { hash((bytes, offsets), &lens, CHUNK, hashes) };
            true
        }

        #[inline(never)]
        #[target_feature(enable = $features)]
        fn hash_column_as_slices(bytes: &[u8], offsets: &[u32; BLOCK + 1], hashes: &mut [Group]) -> bool {
            let mut keys: [&[u8]; BLOCK] = [&[]; BLOCK];
            for lane in 0..BLOCK {
                keys[lane] = &bytes[offsets[lane] as usize..offsets[lane + 1] as usize];
            }
            hash_slices(&keys, hashes)
        }

        #[inline]
        #[target_feature(enable = $features)]
        fn mix(hash: Vector, word: Vector) -> Vector {
            let multiplier = Vector::splat(MULTIPLIER);
            let mixed = word.mul(multiplier);
            hash.mul(multiplier).xor(mixed.xor(mixed.shr(24)).mul(multiplier))
        }

        /// For each key, the lower of `limit` and its length `& mask`, counted from its base.
        #[inline]
        #[target_feature(enable = $features)]
        fn ends<'a>(
            starts: impl Starts,
            lens: &Lens<'_>,
            mask: u32,
            limit: u32,
            out: &'a mut [Group; GROUPS],
        ) -> &'a [Group] {
            for (group, (lens, out)) in lens.each.iter().zip(&mut *out).enumerate() {
                let positions = Vector::new(*lens).and(Vector::splat(mask)).min(Vector::splat(limit));
                *out = positions.add(Vector::new(*starts.offsets(group).unwrap_or(&[0; LANES]))).to_array();
            }
            // Otherwise the compiler takes each lane out of its register, which costs three times as much as a load.
            &black_box(out)[..lens.each.len()]
        }

        /// All of murmur2 but its last step, with loads of at most `load` bytes.
        ///
        /// # Safety
        /// Each key must be readable. If it is shorter than `load`, so must that many bytes before it.
        #[inline]
        #[target_feature(enable = $features)]
        unsafe fn hash(starts: impl Starts, lens: &Lens<'_>, load: u32, hashes: &mut [Group]) {
            const WHOLE_WORDS: u32 = !(WORD - 1);
            let chunk_before = |end: *const u8| {
                // SAFETY: each `end` below is in its key, and less than a chunk into it only if the key is shorter.
                unsafe { _mm_loadu_si128(end.wrapping_sub(CHUNK as usize).cast()) }
            };
            // In the other lanes, the word is a repeat or padding.
            let mix_if_reaches = |hash: Vector, word: Vector, lens: &Group, needed: u32| {
                Vector::new(*lens).above(Vector::splat(needed - 1)).select(mix(hash, word), hash)
            };
            let end_room = &mut Aligned([[0; LANES]; GROUPS]).0;
            let words = &mut Aligned([[0; LANES]; GROUPS]).0;
            for (hashes, lens) in hashes.iter_mut().zip(lens.each) {
                *hashes = Vector::new(*lens).xor(Vector::splat(SEED)).to_array();
            }

            let mut done = 0;
            while done + CHUNK <= lens.shortest {
                done += CHUNK;
                for (group, hashes) in hashes.iter_mut().enumerate() {
                    let base = starts.bases(group);
                    let offsets = starts.offsets(group).unwrap_or(&[0; LANES]);
                    let end =
                        |lane| base(lane).wrapping_add(done as usize).wrapping_add(offsets[lane] as usize);
                    let mut hash = Vector::new(*hashes);
                    for word in Vector::transposed(|lane| chunk_before(end(lane))) {
                        hash = mix(hash, word);
                    }
                    *hashes = hash.to_array();
                }
            }
            while load == CHUNK && done + WORD <= lens.longest {
                done += CHUNK;
                let ends = ends(starts, lens, WHOLE_WORDS, done, end_room);
                for (group, ((hashes, ends), each_len)) in
                    hashes.iter_mut().zip(ends).zip(lens.each).enumerate()
                {
                    let base = starts.bases(group);
                    let words =
                        Vector::transposed(|lane| chunk_before(base(lane).wrapping_add(ends[lane] as usize)));
                    let mut hash = Vector::new(*hashes);
                    for position in 0..4 {
                        let needed = done - WORD * position as u32;
                        if needed <= lens.longest {
                            hash = mix_if_reaches(hash, words[position], each_len, needed);
                        }
                    }
                    *hashes = hash.to_array();
                }
            }
            while done + WORD <= lens.longest {
                done += WORD;
                // SAFETY: each word ends in its key, which has one.
                unsafe { words_before(starts, ends(starts, lens, WHOLE_WORDS, done, end_room), words) };
                for ((hashes, words), each_len) in hashes.iter_mut().zip(&*words).zip(lens.each) {
                    *hashes =
                        mix_if_reaches(Vector::new(*hashes), Vector::new(*words), each_len, done).to_array();
                }
            }

            if lens.has_tail {
                // SAFETY: each word ends where its key does, and starts before it only if that is shorter than `load`.
                unsafe { words_before(starts, ends(starts, lens, u32::MAX, u32::MAX, end_room), words) };
                for ((hashes, words), lens) in hashes.iter_mut().zip(&*words).zip(lens.each) {
                    let hash = Vector::new(*hashes);
                    let tail_bytes = Vector::new(*lens).and(Vector::splat(WORD - 1));
                    let tail = Vector::new(*words).shr_each(Vector::splat(32).sub(tail_bytes.shl(3)));
                    let mixed = hash.xor(tail).mul(Vector::splat(MULTIPLIER));
                    *hashes = tail_bytes.above(Vector::splat(0)).select(mixed, hash).to_array();
                }
            }
        }
    };
}

/// Declares methods that need these instructions.
macro_rules! methods {
    ($features:literal, $($(#[$doc:meta])* fn $name:ident($($arguments:tt)*) -> $result:ty $body:block)*) => {$(
        $(#[$doc])*
        #[inline]
        #[target_feature(enable = $features)]
        fn $name($($arguments)*) -> $result $body
    )*};
}

mod avx2 {
    use super::*;

    kernel!("avx2");

    /// Two registers, whose chains of multiplications overlap. As a mask, each lane is all ones or all zeros.
    #[derive(Clone, Copy)]
    struct Vector([__m256i; 2]);

    /// Applies an intrinsic to both halves of its arguments.
    macro_rules! both {
        ($intrinsic:expr, $($vector:expr),+) => {
            Vector([$intrinsic($($vector.0[0]),+), $intrinsic($($vector.0[1]),+)])
        };
    }

    impl Vector {
        methods! { "avx2",
            fn new(lanes: [u32; LANES]) -> Self {
                // SAFETY: both have 64 bytes, and any bits are valid.
                Self(unsafe { std::mem::transmute::<[u32; LANES], [__m256i; 2]>(lanes) })
            }
            fn to_array(self) -> [u32; LANES] {
                // SAFETY: as above.
                unsafe { std::mem::transmute::<[__m256i; 2], [u32; LANES]>(self.0) }
            }
            fn splat(value: u32) -> Self { Self([_mm256_set1_epi32(value as i32); 2]) }
            fn and(self, other: Self) -> Self { both!(_mm256_and_si256, self, other) }
            fn xor(self, other: Self) -> Self { both!(_mm256_xor_si256, self, other) }
            fn or(self, other: Self) -> Self { both!(_mm256_or_si256, self, other) }
            fn max(self, other: Self) -> Self { both!(_mm256_max_epu32, self, other) }
            fn add(self, other: Self) -> Self { both!(_mm256_add_epi32, self, other) }
            fn sub(self, other: Self) -> Self { both!(_mm256_sub_epi32, self, other) }
            fn mul(self, other: Self) -> Self { both!(_mm256_mullo_epi32, self, other) }
            fn min(self, other: Self) -> Self { both!(_mm256_min_epu32, self, other) }
            fn shl(self, bits: u32) -> Self { both!(_mm256_sllv_epi32, self, Self::splat(bits)) }
            fn shr(self, bits: u32) -> Self { self.shr_each(Self::splat(bits)) }
            fn shr_each(self, bits: Self) -> Self { both!(_mm256_srlv_epi32, self, bits) }
            fn above(self, other: Self) -> Self { both!(_mm256_cmpgt_epi32, self, other) }
            fn select(self, yes: Self, no: Self) -> Self { both!(_mm256_blendv_epi8, no, yes, self) }
            fn bits(self) -> u32 {
                let of = |half| _mm256_movemask_ps(_mm256_castsi256_ps(half)) as u32;
                of(self.0[0]) | of(self.0[1]) << 8
            }
            fn highest(self) -> u32 {
                let eight = _mm256_max_epu32(self.0[0], self.0[1]);
                let four = _mm_max_epu32(_mm256_castsi256_si128(eight), _mm256_extracti128_si256::<1>(eight));
                let two = _mm_max_epu32(four, _mm_srli_si128::<8>(four));
                _mm_cvtsi128_si32(_mm_max_epu32(two, _mm_srli_si128::<4>(two))) as u32
            }
            fn is_zero(self) -> bool {
                let any = _mm256_or_si256(self.0[0], self.0[1]);
                _mm256_testz_si256(any, any) != 0
            }
            /// The product has 64 bits.
            fn mul_wide_shr(self, factor: u32, bits: u32) -> Self {
                let factor = _mm256_set1_epi32(factor as i32);
                let bits = _mm256_set1_epi64x(bits.into());
                let of_even = |half| _mm256_srlv_epi64(_mm256_mul_epu32(half, factor), bits);
                let of_all = |half| {
                    _mm256_or_si256(of_even(half), _mm256_slli_epi64::<32>(of_even(_mm256_srli_epi64::<32>(half))))
                };
                both!(of_all, self)
            }
            /// The first, second, third and fourth word of each lane's 16 bytes.
            fn transposed(load: impl Fn(usize) -> __m128i) -> [Self; 4] {
                let row = |lane| Self([_mm256_set_m128i(load(lane + 4), load(lane)), _mm256_set_m128i(load(lane + 12), load(lane + 8))]);
                let rows = [row(0), row(1), row(2), row(3)];
                let low = [both!(_mm256_unpacklo_epi32, rows[0], rows[1]), both!(_mm256_unpacklo_epi32, rows[2], rows[3])];
                let high = [both!(_mm256_unpackhi_epi32, rows[0], rows[1]), both!(_mm256_unpackhi_epi32, rows[2], rows[3])];
                [
                    both!(_mm256_unpacklo_epi64, low[0], low[1]),
                    both!(_mm256_unpackhi_epi64, low[0], low[1]),
                    both!(_mm256_unpacklo_epi64, high[0], high[1]),
                    both!(_mm256_unpackhi_epi64, high[0], high[1]),
                ]
            }
        }
    }
}

mod avx512 {
    use super::*;

    kernel!("avx2,avx512f");

    #[derive(Clone, Copy)]
    struct Vector(__m512i);

    #[derive(Clone, Copy)]
    struct Mask(__mmask16);

    impl Mask {
        methods! { "avx2,avx512f",
            fn select(self, yes: Vector, no: Vector) -> Vector { Vector(_mm512_mask_blend_epi32(self.0, no.0, yes.0)) }
            fn bits(self) -> u32 { self.0.into() }
        }
    }

    impl Vector {
        methods! { "avx2,avx512f",
            fn new(lanes: [u32; LANES]) -> Self {
                // SAFETY: both have 64 bytes, and any bits are valid.
                Self(unsafe { std::mem::transmute::<[u32; LANES], __m512i>(lanes) })
            }
            fn to_array(self) -> [u32; LANES] {
                // SAFETY: as above.
                unsafe { std::mem::transmute::<__m512i, [u32; LANES]>(self.0) }
            }
            fn splat(value: u32) -> Self { Self(_mm512_set1_epi32(value as i32)) }
            fn and(self, other: Self) -> Self { Self(_mm512_and_si512(self.0, other.0)) }
            fn xor(self, other: Self) -> Self { Self(_mm512_xor_si512(self.0, other.0)) }
            fn or(self, other: Self) -> Self { Self(_mm512_or_si512(self.0, other.0)) }
            fn max(self, other: Self) -> Self { Self(_mm512_max_epu32(self.0, other.0)) }
            fn add(self, other: Self) -> Self { Self(_mm512_add_epi32(self.0, other.0)) }
            fn sub(self, other: Self) -> Self { Self(_mm512_sub_epi32(self.0, other.0)) }
            fn mul(self, other: Self) -> Self { Self(_mm512_mullo_epi32(self.0, other.0)) }
            fn min(self, other: Self) -> Self { Self(_mm512_min_epu32(self.0, other.0)) }
            fn shl(self, bits: u32) -> Self { Self(_mm512_sllv_epi32(self.0, Self::splat(bits).0)) }
            fn shr(self, bits: u32) -> Self { self.shr_each(Self::splat(bits)) }
            fn shr_each(self, bits: Self) -> Self { Self(_mm512_srlv_epi32(self.0, bits.0)) }
            fn above(self, other: Self) -> Mask { Mask(_mm512_cmpgt_epi32_mask(self.0, other.0)) }
            fn highest(self) -> u32 { _mm512_reduce_max_epu32(self.0) }
            fn is_zero(self) -> bool { _mm512_test_epi32_mask(self.0, self.0) == 0 }
            /// The product has 64 bits.
            fn mul_wide_shr(self, factor: u32, bits: u32) -> Self {
                let factor = _mm512_set1_epi32(factor as i32);
                let of_even = |lanes| _mm512_srlv_epi64(_mm512_mul_epu32(lanes, factor), _mm512_set1_epi64(bits.into()));
                Self(_mm512_or_si512(of_even(self.0), _mm512_slli_epi64::<32>(of_even(_mm512_srli_epi64::<32>(self.0)))))
            }
            /// The first, second, third and fourth word of each lane's 16 bytes.
            fn transposed(load: impl Fn(usize) -> __m128i) -> [Self; 4] {
                let pair = |lane| _mm256_set_m128i(load(lane + 4), load(lane));
                let row = |lane| _mm512_inserti64x4::<1>(_mm512_castsi256_si512(pair(lane)), pair(lane + 8));
                let rows = [row(0), row(1), row(2), row(3)];
                let low = [_mm512_unpacklo_epi32(rows[0], rows[1]), _mm512_unpacklo_epi32(rows[2], rows[3])];
                let high = [_mm512_unpackhi_epi32(rows[0], rows[1]), _mm512_unpackhi_epi32(rows[2], rows[3])];
                [
                    Self(_mm512_unpacklo_epi64(low[0], low[1])),
                    Self(_mm512_unpackhi_epi64(low[0], low[1])),
                    Self(_mm512_unpacklo_epi64(high[0], high[1])),
                    Self(_mm512_unpackhi_epi64(high[0], high[1])),
                ]
            }
        }
    }
}
