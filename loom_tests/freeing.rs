//! Nothing is freed while it can be read, no reader frees anything, and everything is freed in the end.
//!
//! In every other model, loom also reports any snapshot that is left over.

use std::sync::Arc as StdArc;

use loom::cell::UnsafeCell;
use loom::sync::Arc;
use loom::sync::atomic::{AtomicUsize, Ordering};
use loom::thread::{self, ThreadId};

use super::{model, model_with_preemptions};
use crate::publish::{Cached, Cell, Groups, Published, RetiredCells, RetiredSnapshots, Versioned, pin};

/// Outlives its probe. loom reports any access to `freed_by` that isn't ordered with the others.
struct Witness {
    freed_by: UnsafeCell<Option<ThreadId>>,
    /// Touching it lets loom switch threads in the middle of a read.
    pause: AtomicUsize,
}

// SAFETY: loom runs one thread at a time, and checks each access to the cell.
unsafe impl Sync for Witness {}

impl Witness {
    fn new() -> StdArc<Self> {
        StdArc::new(Self { freed_by: UnsafeCell::new(None), pause: AtomicUsize::new(0) })
    }

    fn freed_by(&self) -> Option<ThreadId> {
        // SAFETY: as above.
        self.freed_by.with(|freed_by| unsafe { *freed_by })
    }

    fn set(&self, value: Option<ThreadId>) {
        // SAFETY: as above.
        self.freed_by.with_mut(|freed_by| unsafe { *freed_by = value });
    }
}

struct Probe {
    version: u64,
    witness: StdArc<Witness>,
}

impl Probe {
    fn new(version: u64, witness: &StdArc<Witness>) -> Self {
        // Stands for building the value, which a reader must see whole.
        witness.set(None);
        Self { version, witness: witness.clone() }
    }

    fn read(&self) {
        let witness = self.witness.clone();
        witness.pause.fetch_add(1, Ordering::Relaxed);
        assert_eq!(witness.freed_by(), None, "read after it was freed");
    }
}

impl Drop for Probe {
    fn drop(&mut self) {
        self.witness.pause.fetch_add(1, Ordering::Relaxed);
        self.witness.set(Some(thread::current().id()));
    }
}

impl Versioned for Probe {
    fn version(&self) -> u64 {
        self.version
    }
}

#[test]
fn only_the_writer_frees_snapshots() {
    model(|| {
        let witnesses = [(); 3].map(|()| Witness::new());
        let published = StdArc::new(Published::new(Arc::new(Probe::new(0, &witnesses[0]))));
        let (source, mut cached) = (published.clone(), Cached::new(&published));
        let reader = thread::spawn(move || {
            cached.get(&source).read();
            source.read(Probe::read);
        });
        let mut retired = RetiredSnapshots::new();
        for version in 1..=2 {
            published.announce(version);
            published.replace(Arc::new(Probe::new(version, &witnesses[version as usize])), &mut retired);
            retired.reclaim();
        }
        reader.join().unwrap();
        retired.reclaim();
        let writer = Some(thread::current().id());
        assert_eq!(witnesses[0].freed_by(), writer);
        drop((published, retired));
        assert!(witnesses.iter().all(|witness| witness.freed_by() == writer));
    });
}

fn cell_holding(witness: &StdArc<Witness>) -> (StdArc<Cell<Probe>>, RetiredCells<Probe>) {
    let (cell, mut retired) = (StdArc::new(Cell::empty()), RetiredCells::new());
    cell.store(Some(Probe::new(0, witness).into()), &mut retired);
    (cell, retired)
}

/// It takes a third preemption to free a value just as its reader leaves a collector.
#[test]
fn a_cells_value_outlives_its_readers_and_only_the_writer_frees_it() {
    model_with_preemptions(3, || {
        let witnesses = [(); 2].map(|()| Witness::new());
        let (cell, mut retired) = cell_holding(&witnesses[0]);
        let source = cell.clone();
        let reader = thread::spawn(move || source.read(|probe| probe.unwrap().read()));
        cell.store(Some(Probe::new(1, &witnesses[1]).into()), &mut retired);
        (0..3).for_each(|_| retired.reclaim());
        reader.join().unwrap();
        // loom's `join` returns before the thread has left the collector. A leak would exceed its limit on steps.
        while !retired.is_empty() {
            thread::yield_now();
            retired.reclaim();
        }
        let writer = Some(thread::current().id());
        assert_eq!(witnesses[0].freed_by(), writer);
        drop(cell);
        assert_eq!(witnesses[1].freed_by(), writer);
    });
}

/// The reader's flushes stand for the housekeeping of its 128th pin.
#[test]
fn a_readers_housekeeping_frees_no_value() {
    model(|| {
        let witness = Witness::new();
        let (cell, mut retired) = cell_holding(&witness);
        let (tell_of_reading, has_read) = loom::sync::mpsc::channel();
        let (tell_of_retiring, has_retired) = loom::sync::mpsc::channel();
        let source = cell.clone();
        let reader = thread::spawn(move || {
            source.read(|probe| probe.unwrap().read());
            tell_of_reading.send(()).unwrap();
            has_retired.recv().unwrap();
            (0..3).for_each(|_| pin().flush());
        });
        has_read.recv().unwrap();
        cell.store(None, &mut retired);
        retired.reclaim();
        tell_of_retiring.send(()).unwrap();
        reader.join().unwrap();
        retired.reclaim();
        assert_eq!(witness.freed_by(), Some(thread::current().id()));
    });
}

#[test]
fn a_cells_value_outlives_its_readers_when_the_writer_goes_first() {
    model(|| {
        let witness = Witness::new();
        let (cell, mut retired) = cell_holding(&witness);
        let source = cell.clone();
        let reader = thread::spawn(move || source.read(|probe| probe.map(Probe::read)));
        cell.store(None, &mut retired);
        drop(retired);
        reader.join().unwrap();
        while StdArc::strong_count(&witness) > 1 {
            thread::yield_now();
            Groups::ALL.collect();
        }
    });
}

/// A `pin` is a full fence, which would hide a weak ordering on the pointer.
#[test]
fn a_cells_value_is_seen_whole_without_a_pin() {
    model(|| {
        let (witness, cell) = (Witness::new(), StdArc::new(Cell::<Probe>::empty()));
        let source = cell.clone();
        // SAFETY: the cell's one value is never replaced, so nothing is reclaimed.
        let reader =
            thread::spawn(move || unsafe { source.get(crossbeam_epoch::unprotected()) }.map(Probe::read));
        cell.store(Some(Probe::new(0, &witness).into()), &mut RetiredCells::new());
        reader.join().unwrap();
    });
}
