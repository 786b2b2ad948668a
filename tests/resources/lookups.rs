//! Lookups allocate nothing, and readers free nothing.

use std::hint::black_box;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread;

use kmeta::{KeyColumn, Metadata, NodeId, Reader, RowGroups, StandardPartitioner, TopicHandle};

use crate::support::counting::{Counts, count, so_far, watch};
use crate::support::fake_broker::eventually;
use crate::support::model::{Reply, failed_topic, reply, topic};
use crate::support::sim::{Sim, config};
use crate::support::workload::KeySet;

fn world(epoch: i32) -> Reply {
    reply([topic("t", &[(epoch % 3 + 1, epoch), (-1, 0), (2, 0)]), failed_topic("denied", 29)])
}

/// Runs `look` on other threads during 200 updates, each of which waits until it has run again.
/// Returns what those threads allocated and freed after their first look.
fn beside_updates(threads: usize, look: impl Fn(&Metadata, &mut Reader, &TopicHandle) + Sync) -> Vec<Counts> {
    let (mut sim, handles) = Sim::following(config(), &world(0));
    let (metadata, done, looks) = (sim.metadata.clone(), AtomicBool::new(false), AtomicUsize::new(0));
    let read = || {
        let mut reader = metadata.reader();
        look(&metadata, &mut reader, &handles[0]);
        let ((), counts) = count(|| {
            while !done.load(SeqCst) {
                look(&metadata, &mut reader, &handles[0]);
                looks.fetch_add(1, SeqCst);
                thread::yield_now();
            }
            drop(reader);
        });
        counts
    };
    let (readers, _) = count(|| {
        let (readers, watched) = thread::scope(|scope| {
            let readers: Vec<_> = (0..threads).map(|_| scope.spawn(read)).collect();
            let mut watched = 0;
            for epoch in 1..=200 {
                let (snapshot, seen) = (metadata.snapshot(), looks.load(SeqCst));
                watched += usize::from(watch(&*snapshot)) + usize::from(watch(snapshot.topic("t").unwrap()));
                drop(snapshot);
                sim.refresh(&world(epoch));
                while looks.load(SeqCst) < seen + 2 && !readers.iter().any(|reader| reader.is_finished()) {
                    thread::yield_now();
                }
            }
            done.store(true, SeqCst);
            (readers.into_iter().map(|reader| reader.join().unwrap()).collect::<Vec<_>>(), watched)
        });
        assert!(watched >= 50);
        // Another test's pinned thread can hold the collector back for a while.
        eventually("the idle writer has freed every snapshot and topic", || {
            sim.metadata.poll(sim.now);
            so_far().watched_frees == watched
        });
        readers
    });
    readers
}

#[test]
fn reader_and_metadata_lookups_allocate_and_free_nothing() {
    let counts = beside_updates(2, |metadata, reader, handle| {
        let mut partitioner = StandardPartitioner::default();
        for name in ["t", "denied", "untracked"] {
            let _ = black_box((reader.route(name, b"key"), metadata.route(name, b"key")));
            let _ = black_box(reader.route_with(name, &mut partitioner, None, Some(b"value")));
        }
        let _ = black_box((reader.route(handle, b"key"), metadata.route(handle, b"key")));
        let _ = black_box(metadata.with_topic("t", |topic| topic.leader(0).map(|leader| leader.port())));
        let cluster = reader.cluster();
        black_box((
            cluster.node(NodeId::new(2)),
            cluster.leader("t", 0),
            cluster.partition("t", 1).map(|p| p.isr().count()),
        ));
        black_box(metadata.snapshot().topic("t").map(|topic| topic.available_partitions().len()));
    });
    assert_eq!(counts, [Counts::default(); 2]);
}

#[test]
fn no_snapshot_or_topic_is_freed_on_a_thread_that_reads_through_a_handle() {
    let counts = beside_updates(2, |_, _, handle| {
        // Enough pins for this thread to do the collector's housekeeping.
        (0..300).for_each(|_| _ = black_box(handle.route(b"key")));
    });
    assert!(counts.iter().all(|counts| counts.watched_frees == 0), "{counts:?}");
    assert!(
        counts.iter().any(|counts| counts.frees > 0),
        "the readers never collected, so this shows nothing"
    );
}

#[test]
fn many_keys_allocate_only_to_grow_what_they_fill() {
    let (_sim, handles) = Sim::following(config(), &world(0));
    let set = KeySet::new(1000, 0..=40);
    let keys = set.slices();
    let column = KeyColumn::new(&set.bytes, &set.offsets).unwrap();
    let mut routes = Vec::with_capacity(2 * keys.len());
    let mut groups = RowGroups::new();
    let counts = handles[0].with_topic(|topic| {
        topic.group_rows(column, &mut groups).unwrap();
        let ((), counts) = count(|| {
            topic.route_many(&keys, &mut routes).unwrap();
            topic.route_many(column, &mut routes).unwrap();
            topic.group_rows(&keys, &mut groups).unwrap();
        });
        counts
    });
    assert_eq!(counts, Ok(Counts::default()));
    assert_eq!(routes.len(), 2000);
}

#[test]
fn retired_topics_go_with_their_metadata_although_no_thread_reads_again() {
    // Another test's thread can be pinned at the wrong moment.
    eventually("a retired topic is freed", || {
        let (mut sim, handles) = Sim::following(config(), &world(0));
        let (was_watched, counts) = count(|| {
            let was_watched = handles[0].with_topic(watch).unwrap();
            sim.refresh(&world(1));
            drop((sim, handles));
            was_watched
        });
        was_watched && counts.watched_frees == 1
    });
}
