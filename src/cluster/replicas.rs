//! The replica, ISR and offline lists of one topic, packed.

use std::fmt;
use std::iter::FusedIterator;
use std::ops::Range;
use std::slice;
use std::sync::Arc;

use super::NodeId;

/// A record starts with three counts: replicas, ISR and offline replicas. Their ids follow.
pub(super) const RECORD_HEAD: usize = 3;
/// The ISR count of a record whose ISR equals its replicas. Any other is one above the true count.
pub(super) const ISR_IS_REPLICAS: u32 = 0;

/// An id or a count, big-endian, so that ids are collected from the wire by copying.
pub(crate) type Word = [u8; 4];

/// `N` ids, and how many of them belong to the list.
#[cfg(feature = "broker")]
type Padded<'a, const N: usize> = (&'a [[u8; 2]; N], usize);

#[derive(Clone)]
enum Words {
    /// Nearly every cluster's ids fit in 16 bits. They stay big-endian, as on the wire.
    Narrow(Arc<[[u8; 2]]>),
    Wide(Arc<[i32]>),
}

#[derive(Clone)]
enum Layout {
    /// Each partition has this many replicas, all in sync: the words are only their ids, in order.
    Uniform(usize),
    /// Each partition has a record, which starts at this word.
    Records(Arc<[u32]>),
}

#[derive(Clone)]
pub(crate) struct ReplicaLists {
    words: Words,
    layout: Layout,
}

/// The three lists of one partition.
pub(crate) struct Lists<'a> {
    pub(crate) replicas: NodeIds<'a>,
    pub(crate) isr: NodeIds<'a>,
    pub(crate) offline: NodeIds<'a>,
}

impl ReplicaLists {
    pub(crate) fn uniform_narrow(ids: &[[u8; 2]], factor: usize) -> Self {
        Self { words: Words::Narrow(ids.into()), layout: Layout::Uniform(factor) }
    }

    pub(super) fn uniform(ids: &[Word], factor: usize) -> Self {
        Self { words: Words::pack(ids), layout: Layout::Uniform(factor) }
    }

    pub(super) fn records(words: &[Word], starts: &[u32]) -> Self {
        Self { words: Words::pack(words), layout: Layout::Records(starts.into()) }
    }

    /// All ids in order, and how many each partition has, if they are packed so.
    #[cfg(feature = "broker")]
    pub(crate) fn as_uniform_narrow(&self) -> Option<(&[[u8; 2]], usize)> {
        match (&self.words, &self.layout) {
            (Words::Narrow(ids), Layout::Uniform(factor)) => Some((ids, *factor)),
            _ => None,
        }
    }

    /// A partition's replicas, ISR and offline replicas, each with the words that follow it and its
    /// length, if they are that short. Copying all `N` takes no branch on the length.
    #[cfg(feature = "broker")]
    #[inline(always)]
    pub(crate) fn padded<const N: usize>(&self, partition: usize) -> Option<[Padded<'_, N>; 3]> {
        let Words::Narrow(words) = &self.words else { return None };
        let list = |start: usize, len: usize| {
            words.get(start..)?.first_chunk().filter(|_| len <= N).map(|ids| (ids, len))
        };
        match &self.layout {
            Layout::Uniform(factor) => list(partition * factor, *factor).map(|all| [all, all, (all.0, 0)]),
            Layout::Records(starts) => {
                let start = starts[partition] as usize;
                let head: &[_; RECORD_HEAD] = words[start..].first_chunk()?;
                let count = |word: usize| usize::from(u16::from_be_bytes(head[word]));
                let (replicas, stored_isr) = (start + RECORD_HEAD, count(1).saturating_sub(1));
                let is_same = count(1) == ISR_IS_REPLICAS as usize;
                let isr = std::hint::select_unpredictable(
                    is_same,
                    (replicas, count(0)),
                    (replicas + count(0), stored_isr),
                );
                Some([
                    list(replicas, count(0))?,
                    list(isr.0, isr.1)?,
                    list(replicas + count(0) + stored_isr, count(2))?,
                ])
            }
        }
    }

    /// Writes a partition's record to `out[at..]`, which grows if need be, and gives its length.
    #[inline(always)]
    pub(super) fn unpack(&self, partition: usize, out: &mut Vec<Word>, at: usize) -> usize {
        // Copying this many words, needed or not, is faster than a loop over a few.
        const PADDED: usize = 8;
        let (head, stored) = match &self.layout {
            Layout::Uniform(factor) => {
                (Some([*factor as u32, ISR_IS_REPLICAS, 0]), partition * factor..(partition + 1) * factor)
            }
            Layout::Records(starts) => {
                let start = starts[partition] as usize;
                let count = |word| self.words.count(start + word);
                let (replicas, isr, offline) = (count(0), count(1), count(2));
                (None, start..start + RECORD_HEAD + replicas + isr.saturating_sub(1) + offline)
            }
        };
        let len = stored.len() + head.map_or(0, |head| head.len());
        if out.len() < at + len + PADDED {
            out.resize(2 * (at + len + PADDED), [0; 4]);
        }
        if let Some([replicas, isr, offline]) = head {
            out[at..][..RECORD_HEAD].copy_from_slice(&[
                replicas.to_be_bytes(),
                isr.to_be_bytes(),
                offline.to_be_bytes(),
            ]);
        }
        let words = &mut out[at + len - stored.len()..];
        if let Words::Narrow(ids) = &self.words
            && stored.len() <= PADDED
            && let Some(ids) = ids[stored.start..].first_chunk::<PADDED>()
        {
            let mut wide = [[0; 4]; PADDED];
            for (word, id) in wide.iter_mut().zip(ids) {
                *word = (u32::from(u16::from_le_bytes(*id)) << 16).to_le_bytes();
            }
            words[..PADDED].copy_from_slice(&wide);
            return len;
        }
        match &self.words {
            Words::Narrow(ids) => {
                words.iter_mut().zip(&ids[stored]).for_each(|(word, id)| *word = [0, 0, id[0], id[1]])
            }
            Words::Wide(ids) => {
                words.iter_mut().zip(&ids[stored]).for_each(|(word, id)| *word = id.to_be_bytes())
            }
        }
        len
    }

    #[inline]
    pub(crate) fn of(&self, partition: usize) -> Lists<'_> {
        let (replicas, isr, offline) = match &self.layout {
            Layout::Uniform(factor) => {
                let replicas = partition * factor..(partition + 1) * factor;
                (replicas.clone(), replicas, 0..0)
            }
            Layout::Records(starts) => {
                let start = starts[partition] as usize;
                let [replica_count, isr_count, offline_count] =
                    [0, 1, 2].map(|word| self.words.count(start + word));
                let replicas = start + RECORD_HEAD..start + RECORD_HEAD + replica_count;
                let stored_isr = replicas.end..replicas.end + isr_count.saturating_sub(1);
                let offline = stored_isr.end..stored_isr.end + offline_count;
                let isr = if isr_count == ISR_IS_REPLICAS as usize { replicas.clone() } else { stored_isr };
                (replicas, isr, offline)
            }
        };
        Lists {
            replicas: self.words.ids(replicas),
            isr: self.words.ids(isr),
            offline: self.words.ids(offline),
        }
    }

    pub(super) fn heap_bytes(&self) -> usize {
        let words = match &self.words {
            Words::Narrow(words) => size_of_val(&**words),
            Words::Wide(words) => size_of_val(&**words),
        };
        words + if let Layout::Records(starts) = &self.layout { size_of_val(&**starts) } else { 0 }
    }

    /// Whether both are packed alike. Equal lists that came in another order on the wire may not be.
    pub(super) fn is_identical(&self, other: &Self) -> bool {
        let same_words = match (&self.words, &other.words) {
            (Words::Narrow(ours), Words::Narrow(theirs)) => ours == theirs,
            (Words::Wide(ours), Words::Wide(theirs)) => ours == theirs,
            _ => false,
        };
        same_words
            && match (&self.layout, &other.layout) {
                (Layout::Uniform(ours), Layout::Uniform(theirs)) => ours == theirs,
                (Layout::Records(ours), Layout::Records(theirs)) => ours == theirs,
                _ => false,
            }
    }
}

impl Words {
    fn pack(words: &[Word]) -> Self {
        let all_bits = words.iter().fold(0, |bits, word| bits | u32::from_ne_bytes(*word));
        if all_bits.to_ne_bytes()[..2] == [0, 0] {
            // Written this way, it vectorizes without a byte shuffle.
            Self::Narrow(
                words.iter().map(|word| ((u32::from_le_bytes(*word) >> 16) as u16).to_le_bytes()).collect(),
            )
        } else {
            Self::Wide(words.iter().map(|word| i32::from_be_bytes(*word)).collect())
        }
    }

    #[inline]
    fn count(&self, index: usize) -> usize {
        match self {
            Self::Narrow(words) => u16::from_be_bytes(words[index]).into(),
            Self::Wide(words) => words[index] as usize,
        }
    }

    fn ids(&self, range: Range<usize>) -> NodeIds<'_> {
        NodeIds(match self {
            Self::Narrow(words) => Ids::Narrow(words[range].iter()),
            Self::Wide(words) => Ids::Wide(words[range].iter()),
        })
    }
}

/// The broker ids of a replica list, in the broker's order. They may name brokers that are down.
#[derive(Clone)]
pub struct NodeIds<'a>(Ids<'a>);

#[derive(Clone)]
enum Ids<'a> {
    Narrow(slice::Iter<'a, [u8; 2]>),
    Wide(slice::Iter<'a, i32>),
}

impl Iterator for NodeIds<'_> {
    type Item = NodeId;

    #[inline]
    fn next(&mut self) -> Option<NodeId> {
        match &mut self.0 {
            Ids::Narrow(ids) => ids.next().map(|id| NodeId::new(u16::from_be_bytes(*id).into())),
            Ids::Wide(ids) => ids.next().map(|id| NodeId::new(*id)),
        }
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        match &self.0 {
            Ids::Narrow(ids) => ids.size_hint(),
            Ids::Wide(ids) => ids.size_hint(),
        }
    }
}

impl ExactSizeIterator for NodeIds<'_> {}

impl FusedIterator for NodeIds<'_> {}

impl fmt::Debug for NodeIds<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.clone().map(NodeId::get)).finish()
    }
}
