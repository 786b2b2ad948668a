//! With `-e` the command is meant to end, so it must not wait for ever for a cluster or a partition that has gone.

use std::time::{Duration, Instant};

use kmeta::{Consumer, TopicPartition};

use crate::failure::Failure;

pub struct Outage {
    timeout: Duration,
    bytes_received: u64,
    /// Since when no record has come and no broker has answered.
    silent_since: Option<Instant>,
    has_asked: bool,
    /// Since when no record has come, and a partition that is still to be read has had no leader.
    leaderless_since: Option<Instant>,
}

impl Outage {
    pub fn new(timeout: Duration) -> Self {
        Self { timeout, bytes_received: 0, silent_since: None, has_asked: false, leaderless_since: None }
    }

    pub fn note_record(&mut self) {
        self.silent_since = None;
        self.leaderless_since = None;
    }

    pub fn check_leaders<'a>(
        &mut self,
        consumer: &Consumer,
        mut unfinished: impl Iterator<Item = &'a TopicPartition>,
    ) -> Result<(), Failure> {
        let cluster = consumer.metadata().snapshot();
        let leader = |key: &TopicPartition| cluster.topic(key.topic())?.partition(key.partition())?.leader();
        let Some(key) = unfinished.find(|key| leader(key).is_none()) else {
            self.leaderless_since = None;
            return Ok(());
        };
        if self.leaderless_since.get_or_insert_with(Instant::now).elapsed() < self.timeout {
            return Ok(());
        }
        let cause = if cluster.topic(key.topic()).is_none() { "; the topic is gone" } else { "" };
        Err(Failure::Failed(format!("{key} has had no leader for {:?}{cause}", self.timeout)))
    }

    /// Call it after each poll that gives nothing.
    pub fn check(&mut self, consumer: &Consumer) -> Result<(), Failure> {
        let received = consumer.broker_stats().iter().map(|broker| broker.bytes_received()).sum();
        if received > std::mem::replace(&mut self.bytes_received, received) || self.silent_since.is_none() {
            self.silent_since = Some(Instant::now());
            self.has_asked = false;
        }
        let silence = self.silent_since.map_or(Duration::ZERO, |since| since.elapsed());
        // A broker may hold a fetch or a join for longer, so one is given something to answer.
        if silence > self.timeout / 4 && !std::mem::replace(&mut self.has_asked, true) {
            consumer.metadata().request_update();
        }
        if silence < self.timeout {
            return Ok(());
        }
        let cause = consumer.metadata().last_failure().map(|failure| format!("; last: {failure}"));
        Err(Failure::Failed(format!(
            "no broker has answered for {:?}{}",
            self.timeout,
            cause.unwrap_or_default()
        )))
    }
}
