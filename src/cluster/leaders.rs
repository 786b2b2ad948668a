//! Each partition's leader and epoch, in four bytes where they fit.

/// The wire's "no leader" and "no epoch".
pub(crate) const NONE: i32 = -1;

/// All that a send reads of a partition. Each field is negative if there is none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Leadership {
    pub(crate) leader: i32,
    pub(crate) epoch: i32,
}

impl Leadership {
    pub(crate) const NONE: Self = Self { leader: NONE, epoch: NONE };
}

/// A [`Leadership`] whose fields fit in 16 bits.
#[derive(Clone, Copy, Default, PartialEq)]
#[repr(C, align(4))]
pub(crate) struct Narrow {
    leader: i16,
    epoch: i16,
}

impl Narrow {
    #[inline(always)]
    pub(crate) fn new(leader: i16, epoch: i16) -> Self {
        Self { leader, epoch }
    }

    #[inline(always)]
    fn cut(Leadership { leader, epoch }: Leadership) -> Self {
        Self::new(leader as i16, epoch as i16)
    }

    #[inline(always)]
    pub(crate) fn widen(self) -> Leadership {
        Leadership { leader: self.leader.into(), epoch: self.epoch.into() }
    }
}

/// Without a branch, so that it vectorizes.
fn fit_narrow(entries: &[Leadership]) -> bool {
    let shifted = |value: i32| value.wrapping_sub(i16::MIN.into()) as u32;
    entries.iter().fold(0, |bits, entry| bits | shifted(entry.leader) | shifted(entry.epoch))
        <= u16::MAX.into()
}

/// Keeps the branch that calls it out of the usual path.
#[cold]
#[inline(always)]
fn seldom() {}

/// One of the arrays is empty, so the bounds check of a lookup also tells which is used.
#[derive(Clone, Default, PartialEq)]
#[repr(C)]
pub(crate) struct Leaders {
    narrow: Box<[Narrow]>,
    wide: Box<[Leadership]>,
}

impl Leaders {
    pub(crate) fn new(entries: &[Leadership]) -> Self {
        if fit_narrow(entries) {
            Self::from_narrow(entries.iter().copied().map(Narrow::cut).collect())
        } else {
            Self { narrow: Box::default(), wide: entries.into() }
        }
    }

    pub(crate) fn from_narrow(narrow: Box<[Narrow]>) -> Self {
        Self { narrow, wide: Box::default() }
    }

    /// Empty if any entry needs more.
    #[inline(always)]
    pub(crate) fn narrow(&self) -> &[Narrow] {
        &self.narrow
    }

    #[inline(always)]
    pub(crate) fn len(&self) -> usize {
        self.narrow.len() + self.wide.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline(always)]
    pub(crate) fn get(&self, partition: usize) -> Option<Leadership> {
        match self.narrow.get(partition) {
            Some(entry) => Some(entry.widen()),
            None => {
                seldom();
                self.wide.get(partition).copied()
            }
        }
    }

    #[inline]
    pub(crate) fn iter(&self) -> impl Iterator<Item = Leadership> {
        self.narrow.iter().map(|entry| entry.widen()).chain(self.wide.iter().copied())
    }

    pub(super) fn set(&mut self, partition: usize, entry: Leadership) {
        if !self.narrow.is_empty() && fit_narrow(&[entry]) {
            self.narrow[partition] = Narrow::cut(entry);
            return;
        }
        if self.wide.is_empty() {
            *self = Self { wide: self.iter().collect(), narrow: Box::default() };
        }
        self.wide[partition] = entry;
    }

    pub(super) fn forget_epochs(&mut self) {
        self.narrow
            .iter_mut()
            .for_each(|entry| *entry = Narrow::cut(Leadership { epoch: NONE, ..entry.widen() }));
        self.wide.iter_mut().for_each(|entry| entry.epoch = NONE);
    }

    pub(crate) fn lacks_an_epoch(&self) -> bool {
        self.narrow.iter().fold(0, |bits, entry| bits | entry.epoch) < 0
            || self.wide.iter().any(|entry| entry.epoch < 0)
    }

    /// Without a branch, so that it vectorizes.
    pub(super) fn are_all_within(&self, lowest: i32, count: u32) -> bool {
        let is_within = |leader: i32| (leader.wrapping_sub(lowest) as u32) < count;
        self.narrow.iter().fold(true, |all, entry| all & is_within(entry.widen().leader))
            && self.wide.iter().all(|entry| is_within(entry.leader))
    }

    /// Whether any partition that both have has a higher epoch here than in `other`.
    pub(crate) fn has_epoch_above(&self, other: &Self) -> bool {
        if self.wide.is_empty() && other.wide.is_empty() {
            // It vectorizes.
            let pairs = self.narrow.iter().zip(&other.narrow);
            return pairs.fold(false, |any, (ours, theirs)| any | (ours.epoch > theirs.epoch));
        }
        self.iter().zip(other.iter()).any(|(ours, theirs)| ours.epoch > theirs.epoch)
    }

    pub(super) fn heap_bytes(&self) -> usize {
        size_of_val(&*self.narrow) + size_of_val(&*self.wide)
    }
}
