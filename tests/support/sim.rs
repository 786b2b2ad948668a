//! Drives a `Metadata` by hand, on a clock that jumps to the next deadline.

use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use kmeta::driver::{Accepted, Fetch, Step};
use kmeta::{Config, Error, ErrorKind, FetchReason, LookupError, Metadata, Node, NodeId, TopicHandle};

use super::model::{Reply, Request};

pub const FOREVER: Duration = Duration::MAX;

pub const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub fn config() -> Config {
    Config::new("seed-1.test:9092,seed-2.test:9092")
}

pub struct Sim {
    pub metadata: Metadata,
    pub now: Instant,
    pub api_version: i16,
    pub rebootstraps: usize,
}

/// A fetch whose request is on its way.
pub struct Sent {
    pub fetch: Fetch,
    pub request: Request,
    /// How far the clock had to move before it was due.
    pub waited: Duration,
}

/// A fetch that has ended.
#[derive(Debug)]
pub struct Round {
    pub reason: FetchReason,
    pub broker: Node,
    pub request: Request,
    pub waited: Duration,
}

impl Sim {
    pub fn new(config: Config) -> Self {
        Self {
            metadata: Metadata::new(config).unwrap(),
            now: Instant::now(),
            api_version: 13,
            rebootstraps: 0,
        }
    }

    /// Tracks the topics of `world`, and has bootstrapped from it.
    pub fn following(config: Config, world: &Reply) -> (Self, Vec<TopicHandle>) {
        let mut sim = Self::new(config);
        let handles = world.topics.iter().map(|topic| sim.metadata.track(&topic.name).unwrap()).collect();
        sim.round(world);
        (sim, handles)
    }

    /// The next fetch, if one is due within `limit`; the clock stops there otherwise.
    pub fn fetch_within(&mut self, limit: Duration) -> Option<Fetch> {
        let end = self.now + limit;
        loop {
            match self.metadata.poll(self.now) {
                Step::Fetch(fetch) => return Some(fetch),
                Step::Rebootstrap => self.rebootstraps += 1,
                Step::Wait(_) if self.now == end => return None,
                Step::Wait(until) => {
                    assert!(until > self.now, "a driver would spin");
                    self.now = until.min(end);
                }
                step => panic!("unexpected {step:?}"),
            }
        }
    }

    pub fn is_quiet_for(&mut self, time: Duration) -> bool {
        self.fetch_within(time).is_none()
    }

    pub fn send(&mut self) -> Sent {
        self.send_within(secs(86_400)).expect("no fetch is due within a day")
    }

    pub fn send_within(&mut self, limit: Duration) -> Option<Sent> {
        let start = self.now;
        let mut fetch = self.fetch_within(limit)?;
        let framed = fetch.request(self.api_version, 0).unwrap();
        assert_eq!(framed[..4], (framed.len() as u32 - 4).to_be_bytes());
        Some(Sent { fetch, request: Request::decode(&framed[4..]), waited: self.now - start })
    }

    /// Answers with exactly `reply`, whatever was asked.
    pub fn answer(&mut self, sent: Sent, reply: &Reply) -> Result<Accepted, Error> {
        self.metadata.update(sent.fetch, &reply.frame(self.api_version), self.now)
    }

    /// The next fetch, answered by a broker that knows `world`.
    pub fn round(&mut self, world: &Reply) -> Round {
        let sent = self.send();
        let round = sent.summary();
        self.answer(sent, &world.answering(&round.request)).unwrap();
        round
    }

    /// A full update from bytes that were encoded beforehand; for counting and timing.
    pub fn apply(&mut self, frame: &[u8]) {
        self.metadata.request_update();
        self.answer_next(frame);
    }

    pub fn answer_next(&mut self, frame: &[u8]) {
        let fetch = self.request();
        self.metadata.update(fetch, frame, self.now).unwrap();
    }

    /// The next fetch, ready for its response.
    pub fn request(&mut self) -> Fetch {
        let mut fetch = self.fetch_within(secs(86_400)).expect("no fetch is due within a day");
        fetch.request(self.api_version, 0).unwrap();
        fetch
    }

    pub fn refresh(&mut self, world: &Reply) -> Round {
        self.metadata.request_update();
        self.round(world)
    }

    pub fn fail_with(&mut self, kind: ErrorKind) -> Round {
        let sent = self.send();
        let round = sent.summary();
        self.metadata.failed_update(sent.fetch, Error::new(kind, "as the test decided"), self.now);
        round
    }

    pub fn fail(&mut self) -> Round {
        self.fail_with(ErrorKind::Connection)
    }

    /// Each partition's usable leader and its epoch, with -1 for none. All three ways of reading must agree.
    pub fn leaders(&self, topic: &TopicHandle) -> Result<Vec<(i32, i32)>, LookupError> {
        let by_handle = topic.with_topic(leaders);
        assert_eq!(self.metadata.reader().topic(topic).map(leaders), by_handle);
        assert_eq!(self.metadata.with_topic(topic, leaders), by_handle);
        if by_handle != Err(LookupError::Forgotten) {
            assert_eq!(self.metadata.with_topic(topic.name(), leaders), by_handle);
        }
        by_handle
    }
}

impl Sent {
    fn summary(&self) -> Round {
        Round {
            reason: self.fetch.reason(),
            broker: self.fetch.broker().clone(),
            request: self.request.clone(),
            waited: self.waited,
        }
    }
}

pub fn leaders(topic: &kmeta::Topic) -> Vec<(i32, i32)> {
    let routes = (0..topic.partition_count() as i32).map(|partition| topic.route_to(partition).unwrap());
    let leaders: Vec<_> = routes
        .map(|route| (route.leader_id().map_or(-1, NodeId::get), route.leader_epoch().unwrap_or(-1)))
        .collect();
    let with_leader: Vec<_> =
        (0..).zip(&leaders).filter(|(_, (leader, _))| *leader >= 0).map(|(id, _)| id).collect();
    assert_eq!(topic.available_partitions(), with_leader);
    leaders
}

/// Polls a future once, so that a test can interleave a waiter with the driver.
pub fn poll_once<F: Future + ?Sized>(future: Pin<&mut F>) -> Option<F::Output> {
    match future.poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(output) => Some(output),
        Poll::Pending => None,
    }
}

pub fn at_once<F: Future>(future: F) -> F::Output {
    poll_once(pin!(future)).expect("it had to wait")
}
