//! The line of senders that wait for room: nobody is left waiting while there is room, and none is lost.

use std::future::poll_fn;
use std::sync::LazyLock;
use std::time::Instant;

use loom::future::block_on;
use loom::thread;

use super::{LONG, model};
use crate::client::producer::memory::{Budget, Charge, Claim, Place};
use crate::sync::Arc;

const LIMIT: usize = 1000;
static DEADLINE: LazyLock<Instant> = LazyLock::new(|| Instant::now() + LONG);

fn full() -> (Arc<Budget>, Charge) {
    let budget = Budget::new(LIMIT);
    let mut all = Charge::empty(&budget);
    all.add(LIMIT, &mut Claim::InTurn).unwrap();
    (budget, all)
}

fn join(budget: &Arc<Budget>, needed: usize) -> Place<'_> {
    Place::join(budget, needed..=LIMIT, *DEADLINE, std::task::Waker::noop()).0
}

/// It is granted all that is free, and so must pass on what it doesn't take.
fn take(budget: &Arc<Budget>, mut place: Place<'_>, bytes: usize) -> Charge {
    let grant = block_on(poll_fn(|context| place.poll(context.waker()))).unwrap();
    let mut charge = Charge::empty(budget);
    charge.add(bytes, &mut Claim::Granted(grant)).unwrap();
    assert!(budget.used() <= LIMIT);
    charge
}

fn free(budget: &Budget, charge: Charge) {
    drop(charge);
    budget.serve(Instant::now());
}

#[test]
fn room_that_is_freed_once_reaches_two_waiters() {
    model(|| {
        let (budget, all) = full();
        let threads = [budget.clone(), budget.clone()]
            .map(|budget| thread::spawn(move || take(&budget, join(&budget, 500), 500)));
        free(&budget, all);
        let _charges = threads.map(|thread| thread.join().unwrap());
        assert!(budget.used() == LIMIT && !budget.is_short());
    });
}

#[test]
fn a_waiter_that_leaves_passes_on_its_turn_whether_or_not_it_was_served() {
    model(|| {
        let (budget, all) = full();
        let leaving = join(&budget, LIMIT);
        let threads = [(budget.clone(), Some(all)), (budget.clone(), None)].map(|(budget, all)| {
            thread::spawn(move || match all {
                Some(all) => free(&budget, all),
                None => drop(take(&budget, join(&budget, LIMIT), LIMIT)),
            })
        });
        drop(leaving);
        threads.into_iter().for_each(|thread| thread.join().unwrap());
    });
}

#[test]
fn a_newcomer_takes_nothing_that_a_waiter_needs() {
    model(|| {
        let (budget, all) = full();
        let place = join(&budget, LIMIT);
        let (for_freeing, for_newcomer) = (budget.clone(), budget.clone());
        let freeing = thread::spawn(move || free(&for_freeing, all));
        let newcomer = thread::spawn(move || Charge::empty(&for_newcomer).add(1, &mut Claim::InTurn));
        let _all = take(&budget, place, LIMIT);
        assert_eq!(newcomer.join().unwrap(), None);
        freeing.join().unwrap();
    });
}
