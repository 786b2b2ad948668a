//! The tracked names. Any thread adds to them; only the writer removes.

use std::mem;
use std::sync::Arc;

use super::TopicHandle;
use super::creation::Wish;
use super::tracked_names::TrackedNames;
use crate::cluster::Label;
use crate::publish::Cell;
use crate::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use crate::sync::{DashMap, Mutex, MutexGuard};
use crate::wire::metadata_request::check_topic_name;
use crate::{Error, LookupError, Topic};

/// One tracked name. It outlives the topic's rebuilds, deletion and recreation.
pub(super) struct Entry {
    pub(super) label: Arc<Label>,
    pub(super) cell: Cell<Topic>,
    /// The identity of the registry that made it.
    owner: Arc<()>,
    handles: AtomicUsize,
    forgotten: AtomicBool,
}

impl Entry {
    pub(super) fn add_handle(&self) {
        // Relaxed: the caller holds another handle, or the map's lock, which expiry takes too.
        self.handles.fetch_add(1, Ordering::Relaxed);
    }

    pub(super) fn drop_handle(&self) {
        // The idle time starts when the last handle goes.
        self.label.mark_used();
        // Release: pairs with `has_handles`, so a sweep that finds none finds the mark.
        self.handles.fetch_sub(1, Ordering::Release);
    }

    pub(super) fn has_handles(&self) -> bool {
        // Acquire: pairs with `drop_handle`.
        self.handles.load(Ordering::Acquire) > 0
    }

    pub(super) fn is_forgotten(&self) -> bool {
        // Relaxed: set before the topic is unpublished, so whoever finds the topic gone sees it.
        self.forgotten.load(Ordering::Relaxed)
    }

    /// Why a handle's topic isn't there.
    #[cold]
    pub(super) fn why_missing(&self) -> LookupError {
        if self.is_forgotten() { LookupError::Forgotten } else { LookupError::Pending }
    }
}

/// What the writer hasn't heard of yet.
#[derive(Default)]
pub(super) struct Arrivals {
    pub(super) tracked: Vec<Arc<Entry>>,
    pub(super) to_create: Vec<(Arc<Entry>, Wish)>,
}

#[derive(Default)]
struct Intake {
    arrivals: Arrivals,
    free_slots: Vec<u32>,
    slot_count: u32,
}

/// `intake` is locked before a shard of `entries`, never after.
pub(super) struct Registry {
    entries: DashMap<Box<str>, Arc<Entry>, ahash::RandomState>,
    /// The keys of `entries`, changed under `intake`.
    names: TrackedNames,
    intake: Mutex<Intake>,
    identity: Arc<()>,
}

impl Registry {
    pub(super) fn new() -> Self {
        Self {
            entries: DashMap::default(),
            names: TrackedNames::new(),
            intake: Mutex::default(),
            identity: Arc::new(()),
        }
    }

    /// A new handle, if the name is tracked.
    pub(super) fn find(&self, name: &str) -> Option<TopicHandle> {
        // The shard stays locked until the handle is counted, so expiry can't slip in between.
        self.entries.get(name).map(|entry| TopicHandle::new(entry.clone()))
    }

    pub(super) fn entry(&self, name: &str) -> Option<Arc<Entry>> {
        self.entries.get(name).map(|entry| entry.clone())
    }

    /// The writer sees none of a batch's names until it is dropped, so they share one request.
    pub(super) fn batch(&self) -> Batch<'_> {
        Batch { registry: self, intake: self.intake.lock() }
    }

    /// Why a name isn't in the snapshot.
    #[cold]
    pub(super) fn why_missing(&self, name: &str) -> LookupError {
        if self.names.contains(name) { LookupError::Pending } else { LookupError::Untracked }
    }

    pub(super) fn owns(&self, entry: &Entry) -> bool {
        Arc::ptr_eq(&entry.owner, &self.identity)
    }

    pub(super) fn request_creation(&self, topic: &TopicHandle, wish: Wish) {
        if self.owns(topic.entry()) {
            self.intake.lock().arrivals.to_create.push((topic.entry().clone(), wish));
        }
    }

    pub(super) fn take_arrivals(&self) -> Arrivals {
        mem::take(&mut self.intake.lock().arrivals)
    }

    /// Removes the entry if `condition` holds while no new handle can be made. The writer must
    /// empty the slot before it next adopts an entry, which may be given the same one.
    pub(super) fn remove_if(&self, name: &str, condition: impl FnOnce(&Entry) -> bool) -> Option<Arc<Entry>> {
        let (_, entry) = self.entries.remove_if(name, |_, entry| condition(entry))?;
        // Relaxed: see `is_forgotten`.
        entry.forgotten.store(true, Ordering::Relaxed);
        let mut intake = self.intake.lock();
        self.names.remove(name);
        intake.free_slots.push(entry.label.slot());
        Some(entry)
    }
}

pub(super) struct Batch<'a> {
    registry: &'a Registry,
    intake: MutexGuard<'a, Intake>,
}

impl Batch<'_> {
    pub(super) fn track(&mut self, name: &str) -> Result<TopicHandle, Error> {
        check_topic_name(name)?;
        if let Some(handle) = self.registry.find(name) {
            return Ok(handle);
        }
        let entry = self.new_entry(name);
        let handle = TopicHandle::new(entry.clone());
        self.registry.entries.insert(name.into(), entry.clone());
        self.intake.arrivals.tracked.push(entry);
        Ok(handle)
    }

    /// The entry for a topic that an all-topics response brought. Only for the writer.
    pub(super) fn discover(&mut self, name: &str) -> Arc<Entry> {
        self.registry.entry(name).unwrap_or_else(|| {
            let entry = self.new_entry(name);
            self.registry.entries.insert(name.into(), entry.clone());
            entry
        })
    }

    fn new_entry(&mut self, name: &str) -> Arc<Entry> {
        self.registry.names.insert(name);
        let slot = self.intake.free_slots.pop().unwrap_or_else(|| {
            self.intake.slot_count += 1;
            self.intake.slot_count - 1
        });
        Arc::new(Entry {
            label: Label::new(name, slot),
            cell: Cell::empty(),
            owner: self.registry.identity.clone(),
            handles: AtomicUsize::new(0),
            forgotten: AtomicBool::new(false),
        })
    }
}
