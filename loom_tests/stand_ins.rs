//! loom can't see inside arc-swap, DashMap, thread_local or try-lock. These give what those crates document, and no more.
//!
//! So their own algorithms go unchecked here: arc-swap's debt slots and DashMap's shard locks. The
//! stress test runs those on real threads.

use std::borrow::Borrow;
use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;
use std::marker::PhantomData;
use std::ops::Deref;

use loom::sync::atomic::{AtomicUsize, Ordering};
use loom::sync::{Arc, RwLock, RwLockReadGuard};

/// A load acquires and a swap releases. A load that nothing orders after a swap may give the value
/// before it, so that one is kept until the next swap. A lock would hide such weak orderings.
pub(crate) struct ArcSwap<T> {
    generation: AtomicUsize,
    /// std's types, which loom doesn't see: they order nothing.
    values: std::sync::Mutex<BTreeMap<usize, std::sync::Arc<Arc<T>>>>,
}

impl<T> ArcSwap<T> {
    pub(crate) fn new(value: Arc<T>) -> Self {
        Self { generation: AtomicUsize::new(0), values: BTreeMap::from([(0, value.into())]).into() }
    }

    pub(crate) fn load(&self) -> Arc<T> {
        let find = |generation| self.values.lock().unwrap().get(&generation).cloned();
        // Unlike a load, a read-modify-write always sees the newest generation.
        let newest = || find(self.generation.fetch_add(0, Ordering::Acquire));
        Arc::clone(&find(self.generation.load(Ordering::Acquire)).or_else(newest).unwrap())
    }

    pub(crate) fn load_full(&self) -> Arc<T> {
        self.load()
    }

    pub(crate) fn swap(&self, value: Arc<T>) -> Arc<T> {
        let (generation, previous) = {
            let mut values = self.values.lock().unwrap();
            let (generation, previous) =
                values.last_key_value().map(|(key, value)| (key + 1, value.clone())).unwrap();
            values.insert(generation, value.into());
            (generation, previous)
        };
        self.generation.store(generation, Ordering::Release);
        let too_old = generation.checked_sub(2).and_then(|old| self.values.lock().unwrap().remove(&old));
        drop(too_old);
        Arc::clone(&previous)
    }
}

/// One shard.
pub(crate) struct DashMap<K, V, S>(RwLock<HashMap<K, V>>, PhantomData<S>);

/// Keeps the shard locked, as DashMap's does.
pub(crate) struct Ref<'a, K, V>(V, #[expect(dead_code)] RwLockReadGuard<'a, HashMap<K, V>>);

impl<K: Eq + Hash + Borrow<str>, V: Clone, S> DashMap<K, V, S> {
    pub(crate) fn get(&self, key: &str) -> Option<Ref<'_, K, V>> {
        let shard = self.0.read().unwrap();
        Some(Ref(shard.get(key)?.clone(), shard))
    }

    pub(crate) fn insert(&self, key: K, value: V) {
        self.0.write().unwrap().insert(key, value);
    }

    pub(crate) fn remove_if(&self, key: &str, condition: impl FnOnce(&K, &V) -> bool) -> Option<(K, V)> {
        let mut shard = self.0.write().unwrap();
        let (found, value) = shard.get_key_value(key)?;
        if condition(found, value) { shard.remove_entry(key) } else { None }
    }
}

impl<K, V, S> Default for DashMap<K, V, S> {
    fn default() -> Self {
        Self(RwLock::new(HashMap::new()), PhantomData)
    }
}

impl<K, V> Deref for Ref<'_, K, V> {
    type Target = V;

    fn deref(&self) -> &V {
        &self.0
    }
}

/// loom runs all its threads on one of the system's, so each gets a real one of its own.
pub(crate) struct ThreadLocal<T: Send> {
    threads: std::sync::Mutex<Vec<loom::thread::ThreadId>>,
    values: [thread_local::ThreadLocal<T>; loom::MAX_THREADS],
    /// A bit for each value, which publishes it to `iter`.
    present: AtomicUsize,
}

impl<T: Send> ThreadLocal<T> {
    pub(crate) fn new() -> Self {
        Self { threads: Default::default(), values: Default::default(), present: AtomicUsize::new(0) }
    }

    pub(crate) fn get_or(&self, new: impl FnOnce() -> T) -> &T {
        let id = loom::thread::current().id();
        let mut threads = self.threads.lock().unwrap();
        if !threads.contains(&id) {
            threads.push(id);
        }
        let position = threads.iter().position(|known| *known == id).unwrap();
        drop(threads);
        self.values[position].get().unwrap_or_else(|| {
            let value = self.values[position].get_or(new);
            self.present.fetch_or(1 << position, Ordering::Release);
            value
        })
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &T>
    where
        T: Sync,
    {
        let present = self.present.load(Ordering::Acquire);
        (0..).zip(&self.values).filter(move |(bit, _)| present >> bit & 1 == 1).flat_map(|(_, value)| value)
    }
}

pub(crate) struct TryLock<T>(loom::sync::Mutex<T>);

pub(crate) type Locked<'a, T> = loom::sync::MutexGuard<'a, T>;

impl<T> TryLock<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(loom::sync::Mutex::new(value))
    }

    pub(crate) fn try_lock(&self) -> Option<Locked<'_, T>> {
        self.0.try_lock().ok()
    }
}
