//! Broker ids and counts, each in as few bytes as the greatest of them needs.

use std::fmt;
use std::iter::FusedIterator;
use std::ops::Range;
use std::sync::Arc;

use super::NodeId;

/// An id or a count, big-endian, so that ids are collected from the wire by copying.
pub(crate) type Word = [u8; 4];

/// Written this way, it vectorizes without a byte shuffle.
#[inline(always)]
pub(crate) fn widen<const WIDTH: usize>(packed: [u8; WIDTH]) -> Word {
    let mut low_end = [0; 4];
    low_end[..WIDTH].copy_from_slice(&packed);
    (u32::from_le_bytes(low_end) << (32 - 8 * WIDTH)).to_le_bytes()
}

/// They stay big-endian, as on the wire.
#[derive(Clone, PartialEq)]
pub(super) struct Words {
    bytes: Arc<[u8]>,
    /// 1, 2 or 4.
    width: u8,
}

impl Words {
    pub(super) fn pack(words: &[Word]) -> Self {
        // As for `widen`, shifts vectorize.
        let values = words.iter().map(|word| u32::from_le_bytes(*word));
        match values.clone().fold(0, |bits, value| bits | value).to_le_bytes() {
            [0, 0, 0, _] => Self { bytes: values.map(|value| (value >> 24) as u8).collect(), width: 1 },
            [0, 0, _, _] => Self::from_packed(
                &values.map(|value| ((value >> 16) as u16).to_le_bytes()).collect::<Vec<_>>(),
            ),
            _ => Self::from_packed(words),
        }
    }

    pub(super) fn from_packed<const WIDTH: usize>(words: &[[u8; WIDTH]]) -> Self {
        Self { bytes: words.as_flattened().into(), width: WIDTH as u8 }
    }

    /// `None` if they have another width.
    #[inline(always)]
    pub(super) fn packed<const WIDTH: usize>(&self) -> Option<&[[u8; WIDTH]]> {
        (usize::from(self.width) == WIDTH).then(|| self.bytes.as_chunks().0)
    }

    #[inline]
    pub(super) fn count(&self, index: usize) -> usize {
        self.ids(index..index + 1).next().map_or(0, |count| count.get() as usize)
    }

    #[inline]
    pub(super) fn ids(&self, range: Range<usize>) -> NodeIds<'_> {
        let width = usize::from(self.width);
        NodeIds { bytes: &self.bytes[range.start * width..range.end * width], width: self.width }
    }

    pub(super) fn heap_bytes(&self) -> usize {
        self.bytes.len()
    }
}

/// The broker ids of a replica list, in the broker's order. They may name brokers that are down.
#[derive(Clone)]
pub struct NodeIds<'a> {
    bytes: &'a [u8],
    width: u8,
}

impl NodeIds<'_> {
    #[inline(always)]
    fn take_word<const WIDTH: usize>(&mut self) -> Option<Word> {
        let (packed, rest) = self.bytes.split_first_chunk::<WIDTH>()?;
        self.bytes = rest;
        Some(widen(*packed))
    }
}

impl Iterator for NodeIds<'_> {
    type Item = NodeId;

    #[inline]
    fn next(&mut self) -> Option<NodeId> {
        let word = match self.width {
            1 => self.take_word::<1>(),
            2 => self.take_word::<2>(),
            _ => self.take_word::<4>(),
        };
        word.map(|word| NodeId::new(i32::from_be_bytes(word)))
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        let len = self.bytes.len() >> self.width.trailing_zeros();
        (len, Some(len))
    }
}

impl ExactSizeIterator for NodeIds<'_> {}

impl FusedIterator for NodeIds<'_> {}

impl fmt::Debug for NodeIds<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.clone().map(NodeId::get)).finish()
    }
}
