//! Many keys, as an iterator gives them or as a column holds them, cut into blocks.

use std::fmt;

use crate::Error;

/// How many keys are handled at a time.
pub(super) const BLOCK: usize = 128;

/// Starts at a cache line, so that no vector in it lies across two.
#[repr(align(64))]
pub(super) struct Aligned<T>(pub(super) T);

/// Up to [`BLOCK`] keys. The rest of each array repeats the first key, or the last key's end.
#[derive(Debug)]
pub enum Block<'a> {
    Slices { keys: &'a [&'a [u8]; BLOCK], len: usize },
    Column { bytes: &'a [u8], offsets: &'a [u32; BLOCK + 1], len: usize },
}

impl<'a> Block<'a> {
    #[inline]
    pub(super) fn len(&self) -> usize {
        let (Self::Slices { len, .. } | Self::Column { len, .. }) = self;
        *len
    }

    #[inline]
    pub(super) fn keys(&self) -> impl Iterator<Item = &'a [u8]> {
        (0..self.len()).map(move |index| match self {
            Self::Slices { keys, .. } => keys[index],
            Self::Column { bytes, offsets, .. } => {
                &bytes[offsets[index] as usize..offsets[index + 1] as usize]
            }
        })
    }
}

/// What [`Topic::route_many`](crate::Topic::route_many) takes: anything that iterates over byte slices or
/// strings, or a [`KeyColumn`].
pub trait Keys: sealed::Blocks {}

impl<T: sealed::Blocks> Keys for T {}

pub(super) mod sealed {
    /// Other crates can't name it, and so can neither call nor override a method that takes it.
    #[derive(Debug)]
    pub struct Private;

    pub trait Blocks {
        /// Calls `visit` for each block in order, until it fails.
        #[doc(hidden)]
        fn try_for_each_block<E>(
            self,
            visit: impl FnMut(&super::Block<'_>) -> Result<(), E>,
        ) -> Result<(), E>;
    }

    pub trait Offset: Copy + Ord {
        /// A negative one is beyond any buffer.
        #[doc(hidden)]
        fn position(self) -> usize;

        /// Only for one that is known to fit.
        #[doc(hidden)]
        fn narrow(self) -> u32;
    }
}

impl<I: IntoIterator<Item: AsRef<[u8]>>> sealed::Blocks for I {
    #[inline]
    fn try_for_each_block<E>(self, mut visit: impl FnMut(&Block<'_>) -> Result<(), E>) -> Result<(), E> {
        let mut items = self.into_iter();
        // Items may own their bytes.
        let mut held: [Option<I::Item>; BLOCK - 1] = [const { None }; _];
        while let Some(first) = items.next() {
            let keys = &mut Aligned([first.as_ref(); BLOCK]).0;
            let mut len = 1;
            for ((key, place), item) in keys[1..].iter_mut().zip(&mut held).zip(&mut items) {
                *key = (*place.insert(item)).as_ref();
                len += 1;
            }
            visit(&Block::Slices { keys, len })?;
            if len < BLOCK {
                break;
            }
        }
        Ok(())
    }
}

/// The type of a [`KeyColumn`]'s offsets: `i32` or `i64`, as in Arrow, or `u32`, `u64` or `usize`.
pub trait KeyOffset: sealed::Offset {}

macro_rules! offsets {
    ($($type:ty),*) => {$(
        impl KeyOffset for $type {}

        impl sealed::Offset for $type {
            #[inline(always)]
            fn position(self) -> usize {
                self.try_into().unwrap_or(usize::MAX)
            }

            #[inline(always)]
            fn narrow(self) -> u32 {
                self as u32
            }
        }
    )*};
}

offsets!(i32, i64, u32, u64, usize);

/// Keys that lie one after the other in one buffer, as in an Arrow binary or string array. Key `n` is
/// `bytes[offsets[n]..offsets[n + 1]]`. It knows nothing of nulls: a null row is routed by whatever bytes
/// its slot has, so give such rows to a [`Sticky`](crate::Sticky) yourself.
///
/// ```
/// let keys = kmeta::KeyColumn::new(b"annbobcarol", &[0, 3, 6, 11])?;
/// assert_eq!(keys.len(), 3);
/// # Ok::<(), kmeta::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct KeyColumn<'a, O = i32> {
    bytes: &'a [u8],
    offsets: &'a [O],
}

impl<'a, O: KeyOffset> KeyColumn<'a, O> {
    /// There is one more offset than keys, or none. The first need not be 0.
    ///
    /// # Errors
    /// If an offset is negative, below the one before it, or beyond the buffer.
    pub fn new(bytes: &'a [u8], offsets: &'a [O]) -> Result<Self, Error> {
        let is_inside = |offset: Option<&O>| offset.is_none_or(|offset| offset.position() <= bytes.len());
        let ends = offsets.get(1..).unwrap_or_default();
        // Without a branch, so that it vectorizes.
        let do_rise = offsets.iter().zip(ends).fold(true, |all, (start, end)| all & (start <= end));
        if do_rise && is_inside(offsets.first()) && is_inside(offsets.last()) {
            return Ok(Self { bytes, offsets });
        }
        let falls = |index: usize| index > 0 && offsets[index] < offsets[index - 1];
        let index =
            (0..offsets.len()).find(|index| falls(*index) || !is_inside(offsets.get(*index))).unwrap_or(0);
        let problem = if falls(index) { "below the one before it" } else { "outside the buffer" };
        Err(Error::invalid_input(format!(
            "offset number {index} of a column of {} bytes is {problem}",
            bytes.len()
        )))
    }

    /// How many keys it has.
    pub fn len(&self) -> usize {
        self.offsets.len().saturating_sub(1)
    }

    /// Whether it has no keys.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

impl<O: KeyOffset> sealed::Blocks for KeyColumn<'_, O> {
    #[inline]
    fn try_for_each_block<E>(self, mut visit: impl FnMut(&Block<'_>) -> Result<(), E>) -> Result<(), E> {
        let Self { bytes, offsets } = self;
        if offsets.last().is_some_and(|end| u32::try_from(end.position()).is_err()) {
            let keys = offsets.windows(2).map(|ends| &bytes[ends[0].position()..ends[1].position()]);
            return keys.try_for_each_block(visit);
        }
        for first in (0..self.len()).step_by(BLOCK) {
            let len = BLOCK.min(self.len() - first);
            let narrowed = Aligned(match offsets[first..].first_chunk::<{ BLOCK + 1 }>() {
                Some(whole) => std::array::from_fn(|index| whole[index].narrow()),
                None => std::array::from_fn(|index| offsets[first + index.min(len)].narrow()),
            });
            visit(&Block::Column { bytes, offsets: &narrowed.0, len })?;
        }
        Ok(())
    }
}

/// Without the keys, which may be many.
impl<O: KeyOffset> fmt::Debug for KeyColumn<'_, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyColumn").field("len", &self.len()).finish_non_exhaustive()
    }
}
