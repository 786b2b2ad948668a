//! A batch that its records share.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use loom::cell::UnsafeCell;
use loom::thread;

use super::model;
use crate::publish::Issuer;

/// loom reports any read that isn't ordered before its drop.
struct Value {
    cell: UnsafeCell<()>,
    drops: Arc<AtomicUsize>,
}

impl Drop for Value {
    fn drop(&mut self) {
        self.cell.with_mut(|_| ());
        self.drops.fetch_add(1, Ordering::Relaxed);
    }
}

#[test]
fn a_shared_value_is_dropped_once_and_after_every_read() {
    model(|| {
        let drops = Arc::<AtomicUsize>::default();
        let mut issuer = Issuer::new(Value { cell: UnsafeCell::new(()), drops: drops.clone() });
        let first = issuer.issue();
        let readers =
            [first.clone(), issuer.issue()].map(|share| thread::spawn(move || share.cell.with(|_| ())));
        drop(first);
        issuer.cell.with(|_| ());
        drop(issuer);
        readers.into_iter().for_each(|reader| reader.join().unwrap());
        assert_eq!(drops.load(Ordering::Relaxed), 1);
    });
}
