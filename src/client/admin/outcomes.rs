//! A result for each of the things that a call was about.

use std::borrow::Borrow;
use std::collections::{BTreeMap, btree_map};

use crate::Error;

pub(super) type Results<K, T> = BTreeMap<K, Result<T, Error>>;

/// A result for each topic, partition or other thing that a call named: once each, sorted, and not in the order given. Some may have failed while the others
/// took effect.
#[derive(Clone, Debug)]
#[must_use = "some of them may have failed; see into_result"]
pub struct Outcomes<K, T>(pub(super) Results<K, T>);

impl<K: Ord, T> Outcomes<K, T> {
    /// All the values, or the first error.
    ///
    /// # Errors
    /// If any has failed.
    pub fn into_result(self) -> Result<BTreeMap<K, T>, Error> {
        self.0.into_iter().map(|(key, result)| Ok((key, result?))).collect()
    }

    /// `None` if the call didn't name it.
    pub fn get<Q: Ord + ?Sized>(&self, key: &Q) -> Option<&Result<T, Error>>
    where
        K: Borrow<Q>,
    {
        self.0.get(key)
    }

    /// Each with its result.
    pub fn iter(&self) -> btree_map::Iter<'_, K, Result<T, Error>> {
        self.0.iter()
    }
}

impl<K, T> IntoIterator for Outcomes<K, T> {
    type Item = (K, Result<T, Error>);
    type IntoIter = btree_map::IntoIter<K, Result<T, Error>>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl<'a, K, T> IntoIterator for &'a Outcomes<K, T> {
    type Item = (&'a K, &'a Result<T, Error>);
    type IntoIter = btree_map::Iter<'a, K, Result<T, Error>>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.iter()
    }
}
