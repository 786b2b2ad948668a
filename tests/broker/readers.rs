//! Readers beside a writer.

use std::sync::atomic::{AtomicI32, Ordering::SeqCst};
use std::thread;

use kmeta::broker::{MetadataCache, View};

use crate::peer::{accept, all_topics, ask, holding};
use crate::support::counting::{Counts, count};
use crate::support::model::{Reply, reply, topic};
use crate::updates::{PLAINTEXT, Update};

const LAST: i32 = 300;

/// The brokers, the controller and both topics all tell the round.
fn world(round: i32) -> Reply {
    let topics = [topic("t", &[(round, round); 2]), topic("u", &[(round, round)]).with_id(2)];
    Reply { controller: round, ..reply(topics).with_brokers(&[round]) }
}

fn round_of(view: &View) -> i32 {
    view.cluster().controller_id().unwrap().get()
}

/// Runs `read` on another thread, which says which round it has seen. The writer stays close behind
/// that, and says which round it has finished.
fn beside_updates<T: Send>(read: impl FnOnce(&MetadataCache, &AtomicI32, &AtomicI32) -> T + Send) -> T {
    let (cache, written, seen) = (holding(&Update::of(&world(0))), AtomicI32::new(0), AtomicI32::new(-3));
    thread::scope(|scope| {
        let reader = scope.spawn(|| read(&cache, &written, &seen));
        for round in 1..=LAST {
            while seen.load(SeqCst) < round - 3 && !reader.is_finished() {
                thread::yield_now();
            }
            accept(&cache, &Update::of(&world(round)), 8);
            written.store(round, SeqCst);
        }
        reader.join().unwrap()
    })
}

#[test]
fn a_reader_never_sees_a_torn_or_older_view() {
    beside_updates(|cache, written, seen| {
        let mut reader = cache.reader();
        while seen.load(SeqCst) < LAST {
            let check = |look: &mut dyn FnMut() -> Reply| {
                let floor = written.load(SeqCst).max(seen.load(SeqCst));
                let answer = look();
                assert!(answer.controller >= floor, "{} came after {floor}", answer.controller);
                assert_eq!(answer, world(answer.controller));
                seen.store(answer.controller, SeqCst);
            };
            check(&mut || ask(&cache.view(), &all_topics(13), 13, PLAINTEXT));
            check(&mut || Reply::of(reader.view().cluster()));
            thread::yield_now();
        }
    });
}

#[test]
fn a_reader_allocates_and_frees_nothing_to_get_its_view() {
    let counts = beside_updates(|cache, _, seen| {
        let mut reader = cache.reader();
        let follow = || {
            while seen.load(SeqCst) < LAST {
                seen.store(round_of(reader.view()), SeqCst);
                thread::yield_now();
            }
        };
        count(follow).1
    });
    assert_eq!(counts, Counts::default());
}

#[test]
fn the_public_types_can_be_shared_between_threads() {
    fn is_shareable<T: Send + Sync + 'static>() {}
    is_shareable::<(MetadataCache, kmeta::broker::View, kmeta::broker::ViewReader, kmeta::broker::Receipt)>();
}
