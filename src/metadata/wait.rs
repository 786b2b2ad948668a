//! Waiting for an update or for topics. Each wait is a `Goal`, shared by its blocking and async form.

use std::cell::Cell;
use std::ptr;
use std::sync::Arc;
use std::time::Duration;

use super::demand::Want;
use super::{Metadata, Shared, TopicHandle};
use crate::{Cluster, Error, ErrorCode, ErrorKind, Version};

thread_local! {
    /// The metadata for which this is an I/O thread. It is only compared.
    static SERVED: Cell<*const Shared> = const { Cell::new(ptr::null()) };
}

pub(super) trait Goal {
    type Output;

    /// The outcome, if the wait is over.
    fn check(&mut self, metadata: &Metadata) -> Option<Self::Output>;

    fn timed_out(self, metadata: &Metadata, timeout: Duration) -> Self::Output;

    fn refused(self, error: Error) -> Self::Output;
}

impl Metadata {
    pub(super) fn wait<G: Goal>(&self, mut goal: G, timeout: Duration) -> G::Output {
        if let Err(error) = self.may_block(timeout) {
            return goal.check(self).unwrap_or_else(|| goal.refused(error));
        }
        let outcome = self.shared.progress.signal.wait(timeout, || goal.check(self));
        outcome.unwrap_or_else(|| goal.timed_out(self, timeout))
    }

    pub(super) async fn wait_async<G: Goal>(&self, mut goal: G, timeout: Duration) -> G::Output {
        let outcome = self.shared.progress.signal.wait_async(timeout, || goal.check(self)).await;
        outcome.unwrap_or_else(|| goal.timed_out(self, timeout))
    }

    /// Says that the calling thread fetches this metadata, or sends by it, for the rest of its life.
    #[cfg(feature = "client")]
    pub(crate) fn set_io_thread(&self) {
        SERVED.set(Arc::as_ptr(&self.shared));
    }

    /// The thread that fetches would wait for itself, and one that sends would hold up every record.
    #[cfg(feature = "client")]
    pub(crate) fn is_closed(&self) -> bool {
        self.shared.progress.ensure_open().is_err()
    }

    /// A [`refresh`](Self::refresh) for a state machine, which can't wait. It gives a ticket.
    #[cfg(feature = "client")]
    pub(crate) fn begin_refresh(&self) -> u64 {
        self.shared.demand.request_refresh()
    }

    #[cfg(feature = "client")]
    pub(crate) fn refresh_outcome(&self, ticket: u64) -> Option<Result<Version, Error>> {
        UpdateGoal::Ticket(ticket).check(self)
    }

    fn may_block(&self, timeout: Duration) -> Result<(), Error> {
        let is_io_thread = SERVED.get() == Arc::as_ptr(&self.shared);
        if is_io_thread && !timeout.is_zero() {
            return Err(Error::invalid_input("a callback on the I/O thread can't wait for its own metadata"));
        }
        Ok(())
    }

    /// Ends a wait if the metadata is closed, `reached` has an outcome, or waiting is hopeless.
    fn outcome<T>(&self, reached: impl FnOnce() -> Option<Result<T, Error>>) -> Option<Result<T, Error>> {
        let progress = &self.shared.progress;
        progress.ensure_open().err().map(Err).or_else(reached).or_else(|| progress.fatal_failure().map(Err))
    }

    pub(crate) fn timeout_error(&self, timeout: Duration, what: &str) -> Error {
        let cause = self
            .last_failure()
            .map(|failure| format!("; the last fetch failed: {failure}"))
            .unwrap_or_default();
        Error::new(ErrorKind::TimedOut, format!("timed out after {timeout:?} waiting for {what}{cause}"))
    }
}

enum UpdateGoal {
    Above(Version),
    Ticket(u64),
}

impl Goal for UpdateGoal {
    type Output = Result<Version, Error>;

    fn check(&mut self, metadata: &Metadata) -> Option<Self::Output> {
        metadata.outcome(|| match *self {
            Self::Above(seen) => Some(metadata.version()).filter(|version| *version > seen).map(Ok),
            Self::Ticket(ticket) => {
                metadata.shared.progress.is_served(ticket).then(|| Ok(metadata.version()))
            }
        })
    }

    fn timed_out(self, metadata: &Metadata, timeout: Duration) -> Self::Output {
        Err(metadata.timeout_error(timeout, "a metadata update"))
    }

    fn refused(self, error: Error) -> Self::Output {
        Err(error)
    }
}

/// A topic with at least this partition.
struct TopicGoal {
    handle: TopicHandle,
    partition: i32,
    /// The version at which this waiter last asked for an update.
    asked_at: Option<Version>,
}

impl TopicGoal {
    fn new(handle: TopicHandle, partition: i32) -> Self {
        Self { handle, partition, asked_at: None }
    }

    fn look(&mut self, metadata: &Metadata, cluster: &Cluster) -> Option<Result<TopicHandle, Error>> {
        let name = self.handle.name();
        let Some(topic) = self.handle.find_in(cluster) else {
            // Otherwise it is new, and its fetch is due without asking.
            let forgotten = || Err(Error::new(ErrorKind::Topic, format!("topic {name:?} was forgotten")));
            return self.handle.entry().is_forgotten().then(forgotten);
        };
        if topic.partition(self.partition).is_some() {
            return Some(Ok(self.handle.clone()));
        }
        // Ask even when giving up, so that a retry finds a verdict that has been lifted.
        if self.asked_at.replace(cluster.version) != Some(cluster.version) {
            metadata.shared.demand.raise(Want::WAITER);
        }
        let fails_fast = metadata.shared.config.metadata_fail_on_unknown_topic;
        let is_final = |code: &ErrorCode| {
            code.rejects_topic() || (fails_fast && *code == ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)
        };
        topic.error().filter(is_final).map(|code| Err(Error::of_topic(name, code)))
    }
}

impl Goal for TopicGoal {
    type Output = Result<TopicHandle, Error>;

    fn check(&mut self, metadata: &Metadata) -> Option<Self::Output> {
        metadata.outcome(|| self.look(metadata, &metadata.snapshot()))
    }

    fn timed_out(self, metadata: &Metadata, timeout: Duration) -> Self::Output {
        let (snapshot, name) = (metadata.snapshot(), self.handle.name());
        let topic = self.handle.find_in(&snapshot);
        let code = topic.and_then(|topic| topic.error());
        let what = match (code, topic) {
            (Some(code), _) => format!("topic {name:?}, last answered with {code}"),
            (None, Some(topic)) => format!(
                "partition {} of topic {name:?}, which has {}",
                self.partition,
                topic.partition_count()
            ),
            (None, None) => format!("topic {name:?}"),
        };
        Err(metadata.timeout_error(timeout, &what).with_code(code))
    }

    fn refused(self, error: Error) -> Self::Output {
        Err(error)
    }
}

/// Several goals under one deadline, each with its own outcome.
struct TopicsGoal {
    waiting: Vec<(usize, TopicGoal)>,
    outcomes: Vec<Option<Result<TopicHandle, Error>>>,
}

impl TopicsGoal {
    fn new(metadata: &Metadata, names: &[impl AsRef<str>]) -> Self {
        let mut goal = Self { waiting: Vec::with_capacity(names.len()), outcomes: vec![None; names.len()] };
        let names: Vec<&str> = names.iter().map(AsRef::as_ref).collect();
        let mut batch = metadata.shared.registry.batch();
        for (position, name) in names.into_iter().enumerate() {
            match batch.track(name) {
                Ok(handle) => goal.waiting.push((position, TopicGoal::new(handle, 0))),
                Err(error) => goal.outcomes[position] = Some(Err(error)),
            }
        }
        drop(batch);
        metadata.shared.demand.raise(Want::POLL);
        goal
    }
}

impl Goal for TopicsGoal {
    type Output = Vec<Result<TopicHandle, Error>>;

    fn check(&mut self, metadata: &Metadata) -> Option<Self::Output> {
        self.waiting.retain_mut(|(position, goal)| {
            self.outcomes[*position] = goal.check(metadata);
            self.outcomes[*position].is_none()
        });
        self.waiting.is_empty().then(|| self.outcomes.drain(..).flatten().collect())
    }

    fn timed_out(mut self, metadata: &Metadata, timeout: Duration) -> Self::Output {
        for (position, goal) in self.waiting {
            self.outcomes[position] = Some(goal.timed_out(metadata, timeout));
        }
        self.outcomes.into_iter().flatten().collect()
    }

    fn refused(self, error: Error) -> Self::Output {
        self.outcomes.into_iter().map(|outcome| outcome.unwrap_or_else(|| Err(error.clone()))).collect()
    }
}

/// Waiting. Each blocking call has an `_async` twin, whose future is `Send` and runs on any executor.
/// `Duration::MAX` waits for ever.
///
/// Every wait fails with [`TimedOut`](ErrorKind::TimedOut) (naming the last failed fetch) or
/// [`Closed`](ErrorKind::Closed), or early with a failure that waiting can't cure, such as
/// [`Authentication`](ErrorKind::Authentication). In a delivery callback, which runs on the thread that fetches, a call
/// that would have to block fails at once with [`InvalidInput`](ErrorKind::InvalidInput).
impl Metadata {
    /// Waits until the version is above `seen`, and returns it. The update may have begun before
    /// the call, and may be partial, a leader hint or a rebootstrap; [`refresh`](Self::refresh) promises more.
    pub fn await_update(&self, seen: Version, timeout: Duration) -> Result<Version, Error> {
        self.wait(UpdateGoal::Above(seen), timeout)
    }

    /// See [`await_update`](Self::await_update).
    pub async fn await_update_async(&self, seen: Version, timeout: Duration) -> Result<Version, Error> {
        self.wait_async(UpdateGoal::Above(seen), timeout).await
    }

    /// Asks for a full update, and waits until one that began after this call is published.
    pub fn refresh(&self, timeout: Duration) -> Result<Version, Error> {
        self.wait(UpdateGoal::Ticket(self.shared.demand.request_refresh()), timeout)
    }

    /// See [`refresh`](Self::refresh).
    pub async fn refresh_async(&self, timeout: Duration) -> Result<Version, Error> {
        self.wait_async(UpdateGoal::Ticket(self.shared.demand.request_refresh()), timeout).await
    }

    /// Tracks a topic and waits until it has partitions. It creates nothing, unless
    /// [`request_creation`](Self::request_creation) was called for the topic.
    ///
    /// A denied or badly named topic fails at once. A missing one is asked for until the timeout,
    /// whose [`code`](Error::code) is then the topic's last error; see also
    /// [`Config::metadata_fail_on_unknown_topic`](crate::Config::metadata_fail_on_unknown_topic).
    pub fn await_topic(&self, name: &str, timeout: Duration) -> Result<TopicHandle, Error> {
        self.await_partition(name, 0, timeout)
    }

    /// See [`await_topic`](Self::await_topic).
    pub async fn await_topic_async(&self, name: &str, timeout: Duration) -> Result<TopicHandle, Error> {
        self.await_partition_async(name, 0, timeout).await
    }

    /// As [`await_topic`](Self::await_topic), but refreshes until the topic has grown to include `partition`.
    pub fn await_partition(
        &self,
        name: &str,
        partition: i32,
        timeout: Duration,
    ) -> Result<TopicHandle, Error> {
        self.wait(self.partition_goal(name, partition)?, timeout)
    }

    /// See [`await_partition`](Self::await_partition).
    pub async fn await_partition_async(
        &self,
        name: &str,
        partition: i32,
        timeout: Duration,
    ) -> Result<TopicHandle, Error> {
        self.wait_async(self.partition_goal(name, partition)?, timeout).await
    }

    /// As [`await_topic`](Self::await_topic) for each name, in one request and under one deadline.
    /// The results are in the order of the names.
    pub fn await_topics(
        &self,
        names: &[impl AsRef<str>],
        timeout: Duration,
    ) -> Vec<Result<TopicHandle, Error>> {
        self.wait(TopicsGoal::new(self, names), timeout)
    }

    /// See [`await_topics`](Self::await_topics).
    pub async fn await_topics_async(
        &self,
        names: &[impl AsRef<str>],
        timeout: Duration,
    ) -> Vec<Result<TopicHandle, Error>> {
        self.wait_async(TopicsGoal::new(self, names), timeout).await
    }

    fn partition_goal(&self, name: &str, partition: i32) -> Result<TopicGoal, Error> {
        if partition < 0 {
            return Err(Error::invalid_input(format!("partition {partition} of topic {name:?} is negative")));
        }
        Ok(TopicGoal::new(self.track(name)?, partition))
    }
}
