//! The replica, ISR and offline lists of one topic, packed.

use std::sync::Arc;

use super::words::{NodeIds, Word, Words, widen};

/// A record starts with three counts: replicas, ISR and offline replicas. Their ids follow.
pub(super) const RECORD_HEAD: usize = 3;
/// The ISR count of a record whose ISR equals its replicas. Any other is one above the true count.
pub(super) const ISR_IS_REPLICAS: u32 = 0;

/// `N` ids of `WIDTH` bytes, and how many of them belong to the list.
type Padded<'a, const N: usize, const WIDTH: usize> = (&'a [[u8; WIDTH]; N], usize);

#[derive(Clone, PartialEq)]
enum Layout {
    /// Each partition has this many replicas, all in sync: the words are only their ids, in order.
    Uniform(usize),
    /// Each partition has a record, which starts at this word.
    Records(Arc<[u32]>),
}

/// Equal lists that came in another order on the wire may be packed differently, and then compare unequal.
#[derive(Clone, PartialEq)]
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
    pub(crate) fn uniform_packed<const WIDTH: usize>(ids: &[[u8; WIDTH]], factor: usize) -> Self {
        Self { words: Words::from_packed(ids), layout: Layout::Uniform(factor) }
    }

    pub(crate) fn uniform(ids: &[Word], factor: usize) -> Self {
        Self { words: Words::pack(ids), layout: Layout::Uniform(factor) }
    }

    pub(super) fn records(words: &[Word], starts: &[u32]) -> Self {
        Self { words: Words::pack(words), layout: Layout::Records(starts.into()) }
    }

    /// All ids in order, and how many each partition has, if they are packed so.
    pub(crate) fn as_uniform<const WIDTH: usize>(&self) -> Option<(&[[u8; WIDTH]], usize)> {
        let Layout::Uniform(factor) = self.layout else { return None };
        Some((self.words.packed()?, factor))
    }

    pub(crate) fn has_width<const WIDTH: usize>(&self) -> bool {
        self.words.packed::<WIDTH>().is_some()
    }

    /// A partition's replicas, ISR and offline replicas, each with the words that follow it and its
    /// length, if they are that short. Copying all `N` takes no branch on the length.
    #[inline(always)]
    pub(crate) fn padded<const N: usize, const WIDTH: usize>(
        &self,
        partition: usize,
    ) -> Option<[Padded<'_, N, WIDTH>; 3]> {
        let words = self.words.packed::<WIDTH>()?;
        let list = |start: usize, len: usize| {
            words.get(start..)?.first_chunk().filter(|_| len <= N).map(|ids| (ids, len))
        };
        match &self.layout {
            Layout::Uniform(factor) => list(partition * factor, *factor).map(|all| [all, all, (all.0, 0)]),
            Layout::Records(starts) => {
                let start = starts[partition] as usize;
                let head: &[_; RECORD_HEAD] = words[start..].first_chunk()?;
                let count = |word: usize| u32::from_be_bytes(widen(head[word])) as usize;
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
        let is_short = stored.len() <= PADDED;
        if is_short
            && let Some(ids) =
                self.words.packed::<1>().and_then(|ids| ids[stored.start..].first_chunk::<PADDED>())
        {
            words[..PADDED].copy_from_slice(&ids.map(widen));
        } else if is_short
            && let Some(ids) =
                self.words.packed::<2>().and_then(|ids| ids[stored.start..].first_chunk::<PADDED>())
        {
            words[..PADDED].copy_from_slice(&ids.map(widen));
        } else {
            words
                .iter_mut()
                .zip(self.words.ids(stored))
                .for_each(|(word, id)| *word = id.get().to_be_bytes());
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
        self.words.heap_bytes()
            + if let Layout::Records(starts) = &self.layout { size_of_val(&**starts) } else { 0 }
    }
}
