//! Real threads on the real arc-swap, DashMap and timers, which loom can't see. CI also runs this
//! under AddressSanitizer.

#[path = "support/mod.rs"]
mod support;

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use futures_lite::future::block_on;
use kmeta::driver::LeaderHint;
use kmeta::{ErrorKind, LookupError, Metadata, NodeId, Topic};

use support::count;
use support::fake_broker::PATIENCE;
use support::model::{Reply, reply, topic};
use support::sim::{Sim, config, ms, secs};

const CHURNING: [&str; 3] = ["x", "yy", "zzz"];

/// The leader follows from the epoch, and the partition count from the name.
fn world(epoch: i32) -> Reply {
    let topics =
        CHURNING.iter().chain(&["steady"]).map(|name| topic(name, &vec![(epoch % 3 + 1, epoch); name.len()]));
    let mut world = reply(topics);
    world.brokers[0].port += (epoch / 16 % 2) as u16;
    world
}

/// The topic's epoch, once all of it has been found to belong together.
fn checked_epoch(topic: &Topic, name: &str) -> i32 {
    assert_eq!((topic.name(), topic.partition_count()), (name, name.len()));
    for partition in topic.partitions() {
        assert_eq!(partition.leader().unwrap().id().get(), partition.leader_epoch().unwrap() % 3 + 1);
        assert_eq!(partition.replicas().count(), 3);
    }
    topic.route_to(0).unwrap().leader_epoch().unwrap()
}

fn read_steadily(metadata: &Metadata, done: &AtomicBool) {
    let (handle, mut reader, mut newest) = (metadata.track("steady").unwrap(), metadata.reader(), 0);
    let epoch = |topic: &Topic| checked_epoch(topic, "steady");
    let mut held = Vec::new();
    while !done.load(SeqCst) {
        // A handle may be ahead of the snapshot, so it goes last and doesn't raise the bar.
        let epochs = [
            newest,
            metadata.with_topic("steady", epoch).unwrap(),
            reader.topic(&handle).map(epoch).unwrap(),
            handle.with_topic(epoch).unwrap(),
        ];
        assert!(epochs.is_sorted(), "went back in time: {epochs:?}");
        newest = epochs[2];
        held.push(metadata.snapshot());
        if held.len() > 20 {
            held.drain(..).for_each(|snapshot| _ = epoch(snapshot.topic("steady").unwrap()));
            // More nested loads than arc-swap has fast slots.
            nest(metadata, 10);
            thread::yield_now();
        }
    }
}

fn nest(metadata: &Metadata, depth: usize) {
    let check = |topic: &Topic| {
        (depth > 0).then(|| nest(metadata, depth - 1));
        checked_epoch(topic, "steady")
    };
    metadata.with_topic("steady", check).unwrap();
}

/// Tracks, forgets and reads topics that keep getting each other's slots, from short-lived threads.
fn churn(metadata: &Metadata, done: &AtomicBool) {
    let burst = || {
        let mut reader = metadata.reader();
        for _ in 0..50 {
            let name = fastrand::choice(CHURNING).unwrap();
            let (handle, epoch) = (metadata.track(name).unwrap(), |topic: &Topic| checked_epoch(topic, name));
            for found in
                [handle.with_topic(epoch), reader.topic(&handle).map(epoch), metadata.with_topic(name, epoch)]
            {
                assert!(
                    matches!(
                        found,
                        Ok(_) | Err(LookupError::Pending | LookupError::Forgotten | LookupError::Untracked)
                    ),
                    "{found:?}"
                );
            }
            if fastrand::u8(..40) == 0 {
                metadata.forget(name);
            }
        }
    };
    while !done.load(SeqCst) {
        thread::scope(|scope| _ = scope.spawn(burst));
    }
}

/// Timeouts so short that they keep racing the wake-up.
fn wait_briefly(metadata: &Metadata, done: &AtomicBool) {
    let mut subscriber = metadata.subscribe();
    while !done.load(SeqCst) {
        let (seen, timeout) = (metadata.version(), ms(1) / fastrand::u32(1..20));
        for outcome in
            [metadata.await_update(seen, timeout), block_on(metadata.await_update_async(seen, timeout))]
        {
            match outcome {
                Ok(version) => assert!(version > seen && metadata.version() >= version),
                Err(error) => assert_eq!(error.kind(), ErrorKind::TimedOut),
            }
        }
        if let Ok(update) = subscriber.next_update(timeout) {
            assert!(update.after().version() > update.before().version());
            std::hint::black_box(update.changes());
        }
    }
}

/// Ends the other threads also when the writer panics.
struct Finish<'a>(&'a AtomicBool);

impl Drop for Finish<'_> {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

#[test]
fn readers_waiters_and_churn_beside_updates_and_hints() {
    let (mut sim, mut handles) = Sim::following(config().metadata_max_idle(ms(150)), &world(0));
    let (metadata, done, _steady) = (sim.metadata.clone(), AtomicBool::new(false), handles.pop());
    drop(handles);
    thread::scope(|scope| {
        let _finish = Finish(&done);
        for role in [read_steadily, read_steadily, churn, churn, wait_briefly] {
            let (metadata, done) = (&metadata, &done);
            scope.spawn(move || role(metadata, done));
        }
        for round in 1..count(2000, 40_000) as i32 {
            sim.refresh(&world(2 * round));
            let epoch = 2 * round + 1;
            let hint = LeaderHint::new("steady", 0, NodeId::new(epoch % 3 + 1), epoch);
            assert_eq!(metadata.apply_leader_hints(&[hint], &[]).unwrap(), 1);
        }
    });
}

#[test]
fn no_refresh_from_any_thread_is_lost() {
    let mut sim = Sim::new(config());
    let metadata = sim.metadata.clone();
    thread::scope(|scope| {
        let refresh = || (0..count(300, 10_000)).all(|_| metadata.refresh(PATIENCE).is_ok());
        let waiters = [(); 3].map(|()| scope.spawn(refresh));
        while !waiters.iter().all(|waiter| waiter.is_finished()) {
            // The clock moves only past the backoff, so the maximum age can't make up for a lost request.
            match sim.fetch_within(ms(0)) {
                Some(mut fetch) => {
                    fetch.request(13, 0).unwrap();
                    metadata.update(fetch, &reply([]).frame(13), sim.now).unwrap();
                    sim.now += secs(1);
                }
                None => thread::yield_now(),
            }
        }
        assert!(waiters.into_iter().all(|waiter| waiter.join().unwrap()));
    });
}

#[test]
fn a_handle_is_read_while_its_metadata_is_dropped() {
    for _ in 0..count(100, 2000) {
        let (mut sim, handles) = Sim::following(config(), &world(0));
        thread::scope(|scope| {
            let read = |topic: &Topic| (thread::yield_now(), checked_epoch(topic, "x")).1;
            scope.spawn(move || while handles[0].with_topic(read) != Ok(2) {});
            (1..=2).for_each(|epoch| _ = sim.refresh(&world(epoch)));
            drop(sim);
        });
    }
}
