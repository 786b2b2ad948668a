//! Models of the shipped `publish`, `metadata` and producer code, one for each promise. Run `scripts/loom`.
//!
//! A missed wake-up shows as a deadlock. A model in which a topic changes uses crossbeam-epoch, and
//! finishes only with two threads; the others leave their topics alone or have none.

mod demand;
mod expiry;
#[expect(unsafe_code, reason = "loom checks each access to its cells")]
mod freeing;
mod hand_off;
mod ordering;
mod room;
mod shares;
pub(crate) mod stand_ins;
mod waiting;

use std::future::poll_fn;
use std::task::Poll;
use std::time::{Duration, Instant};

use loom::future::block_on;

use crate::metadata::{Fetch, Step};
use crate::{Config, ErrorKind, Metadata, Route, Topic};

/// Timed waits need real threads.
const FOREVER: Duration = Duration::MAX;
/// Longer than the maximum age, and than a topic may idle.
const LONG: Duration = Duration::from_secs(1000);

fn model(body: impl Fn() + Send + Sync + 'static) {
    model_with_preemptions(0, body);
}

/// With at least this many preemptions, whatever `LOOM_MAX_PREEMPTIONS` says.
fn model_with_preemptions(least: usize, body: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = builder.preemption_bound.map(|bound| bound.max(least));
    builder.max_branches = 20_000;
    builder.check(body);
}

/// A `Metadata` without backoff, and the time as its driver sees it.
#[derive(Clone)]
struct Rig {
    metadata: Metadata,
    now: Instant,
}

impl Rig {
    fn new() -> Self {
        let config = Config::new("seed.test:1").retry_backoff_max(Duration::ZERO);
        Self { metadata: Metadata::new(config).unwrap(), now: Instant::now() }
    }

    /// Has had its first response, with each of `names` at epoch 1.
    fn following(names: &[&str]) -> Self {
        let rig = Self::new();
        names.iter().for_each(|name| drop(rig.metadata.track(name)));
        rig.answer(rig.due_fetch(), &names.iter().map(|name| (*name, 1)).collect::<Vec<_>>());
        rig
    }

    /// Lets the maximum age pass, and begins the fetch.
    fn periodic_fetch(&mut self) -> Fetch {
        self.now += LONG;
        self.due_fetch()
    }

    fn due_fetch(&self) -> Fetch {
        match self.metadata.poll(self.now) {
            Step::Fetch(fetch) => fetch,
            step => panic!("a fetch should be due, but the step is {step:?}"),
        }
    }

    /// Sleeps as a driver does, until the waker has announced a fetch; `None` once closed.
    fn await_fetch(&self) -> Option<Fetch> {
        let mut has_waker = false;
        block_on(poll_fn(|context| {
            if !std::mem::replace(&mut has_waker, true) {
                // Setting it wakes it, which leads to the first poll.
                self.metadata.set_waker(context.waker().clone());
                return Poll::Pending;
            }
            match self.metadata.poll(self.now) {
                Step::Fetch(fetch) => Poll::Ready(Some(fetch)),
                Step::Closed => Poll::Ready(None),
                _ => Poll::Pending,
            }
        }))
    }

    fn answer(&self, fetch: Fetch, topics: &[(&str, u8)]) {
        assert!(self.answer_unless_closed(fetch, topics));
    }

    /// Each topic has one partition.
    fn answer_unless_closed(&self, fetch: Fetch, topics: &[(&str, u8)]) -> bool {
        let topics: Vec<_> =
            topics.iter().map(|(name, epoch)| (*name, std::slice::from_ref(epoch))).collect();
        self.answer_with(fetch, &topics)
    }

    fn answer_with(&self, mut fetch: Fetch, topics: &[(&str, &[u8])]) -> bool {
        fetch.request(9, 0).unwrap();
        let outcome = self.metadata.update(fetch, &response(topics), self.now);
        outcome.inspect_err(|error| assert_eq!(error.kind(), ErrorKind::Closed, "{error}")).is_ok()
    }
}

/// A Metadata v9 frame with brokers 1 to 3. Each topic has a partition for each epoch, led by the broker of that number.
fn response(topics: &[(&str, &[u8])]) -> Vec<u8> {
    let mut frame = vec![0, 0, 0, 0, 0, 0, 0, 0, 0, 4];
    for id in 1..=3 {
        frame.extend([0, 0, 0, id, 2, b'h', 0, 0, 0, id, 0, 0]);
    }
    frame.extend([0, 0, 0, 0, 1, topics.len() as u8 + 1]);
    for &(name, epochs) in topics {
        frame.extend([0, 0, name.len() as u8 + 1].iter().chain(name.as_bytes()));
        frame.extend([0, epochs.len() as u8 + 1]);
        for (partition, &epoch) in (0..).zip(epochs) {
            frame.extend([0, 0, 0, 0, 0, partition, 0, 0, 0, epoch, 0, 0, 0, epoch, 1, 1, 1, 0]);
        }
        frame.extend([0, 0, 0, 0, 0]);
    }
    frame.extend([0, 0, 0, 0, 0]);
    frame
}

/// The route's epoch, which must have come with its leader.
fn epoch_of(route: Route) -> i32 {
    assert_eq!(
        route.leader_id().map(|leader| leader.get()),
        route.leader_epoch(),
        "a leader with another update's epoch"
    );
    route.leader_epoch().unwrap()
}

fn name_of(topic: &Topic) -> String {
    topic.name().to_owned()
}
