//! The calls through which a client, ours or yours, keeps a `Metadata` fresh.

use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use super::demand::Want;
use super::fetch::Plan;
use super::publisher::Draft;
use super::writer::Writer;
use super::{Accepted, Fetch, FetchReason, Metadata, Shared};
use crate::cluster::Nodes;
use crate::config::parse_seeds;
use crate::time::{FAR_FUTURE, after};
use crate::wire::Handshake;
use crate::{Config, Error, ErrorCode, ErrorKind, Node};

/// How soon to poll again while retired snapshots wait to be freed.
const RECLAIM_TICK: Duration = Duration::from_secs(1);

/// What the driver should do next.
///
/// A later release gives a new kind of step only to drivers that ask for it, so a wildcard arm can just stop.
#[derive(Debug)]
#[non_exhaustive]
pub enum Step {
    /// Send this request.
    Fetch(Fetch),
    /// Poll again at this time, or sooner if the [waker](Metadata::set_waker) fires.
    Wait(Instant),
    /// Close all connections, drop the fetch in flight, and poll again: the next fetch goes to a
    /// seed. The known routes stay readable meanwhile.
    Rebootstrap,
    /// The metadata is closed. Stop.
    Closed,
}

/// Driving it with your own sockets. The time is passed in, so tests can run on a virtual clock.
impl Metadata {
    /// Sets the waker that fires when [`poll`](Self::poll) may have a new answer. It also fires now.
    pub fn set_waker(&self, waker: Waker) {
        self.shared.demand.set_waker(waker);
    }

    /// Says what to do next, and frees retired snapshots. Keep polling while a fetch is in flight.
    ///
    /// ```
    /// use std::time::Instant;
    /// use kmeta::driver::Step;
    /// use kmeta::{Config, Error, ErrorKind, Metadata};
    ///
    /// let (metadata, now) = (Metadata::new(Config::new("kafka-1:9092,kafka-2:9092"))?, Instant::now());
    /// let Step::Fetch(first) = metadata.poll(now) else { panic!("a first fetch is due at once") };
    /// let failed = first.broker().clone();
    /// metadata.failed_update(first, Error::new(ErrorKind::Connection, "refused"), now);
    ///
    /// let Step::Wait(later) = metadata.poll(now) else { panic!("it backs off") };
    /// let Step::Fetch(second) = metadata.poll(later) else { panic!("and tries again") };
    /// assert_ne!(*second.broker(), failed);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn poll(&self, now: Instant) -> Step {
        let shared = &*self.shared;
        // Taken before the check for closing, so that a `close` after that check wakes the driver.
        let wants = shared.demand.take();
        // Read before the new topics, so that a fetch which serves a `refresh` has all tracked before it.
        let ticket = shared.demand.last_ticket();
        let Ok(mut writer) = shared.writer() else {
            return Step::Closed;
        };
        writer.absorb(shared, wants, now);
        shared.publisher.hand_over(&mut writer.garbage);
        writer.garbage.reclaim();
        if writer.rotation.take_rebootstrap(now) {
            writer.rebootstrap(shared, now);
            return Step::Rebootstrap;
        }

        let due_at = writer.fetch_due_at(now);
        if due_at.is_some_and(|due_at| due_at <= now)
            && let Some(fetch) = writer.begin_fetch(self, ticket, now)
        {
            return Step::Fetch(fetch);
        }
        let reclaim_at = (!writer.garbage.is_empty()).then(|| after(now, RECLAIM_TICK));
        let deadlines = [due_at, reclaim_at, writer.rotation.rebootstrap_at()];
        Step::Wait(deadlines.into_iter().flatten().min().unwrap_or(after(now, FAR_FUTURE)))
    }

    /// The exchange with which to open a connection to this broker or seed.
    pub fn handshake(&self, broker: &Node) -> Handshake {
        self.handshake_as(&self.shared.config, broker)
    }

    /// For one who shares the metadata, and has a client id and software name of their own.
    pub(crate) fn handshake_as(&self, config: &Config, broker: &Node) -> Handshake {
        let snapshot = self.snapshot();
        // The broker answers a mismatch by demanding a rebootstrap, so ask only if that is allowed.
        let is_checked =
            config.metadata_cluster_check_enable && config.may_rebootstrap() && !broker.is_seed();
        Handshake::new(&config.client_id, snapshot.id().filter(|_| is_checked).map(|id| (id, broker.id())))
            .with_software_of(config)
    }

    /// Takes the response to `fetch` (the frame without its size prefix), and publishes a snapshot.
    ///
    /// # Errors
    /// If the response is malformed, has no brokers or a top-level error, or comes from another
    /// cluster. That counts as a failed fetch, and the previous snapshot stays. After
    /// [`Malformed`](ErrorKind::Malformed), close the connection.
    pub fn update(&self, fetch: Fetch, frame: &[u8], now: Instant) -> Result<Accepted, Error> {
        let mut writer = self.shared.writer()?;
        writer.end_fetch(self, &fetch)?;
        writer.apply(&self.shared, &fetch, frame, now).map_err(|error| {
            let error = error.at(fetch.broker());
            writer.rotation.answered_badly(fetch.broker().id(), &self.snapshot());
            writer.fail(&self.shared, &fetch.plan, &error, false, now);
            error
        })
    }

    /// Says that `fetch` got no response: connecting, the handshake, writing or reading failed.
    ///
    /// An error of the kind [`Authentication`](ErrorKind::Authentication), [`Tls`](ErrorKind::Tls) or
    /// [`UnsupportedVersion`](ErrorKind::UnsupportedVersion) ends every wait, until a fetch succeeds.
    /// So does [`WrongProtocol`](ErrorKind::WrongProtocol) once no candidate is left.
    pub fn failed_update(&self, fetch: Fetch, error: Error, now: Instant) {
        if let Ok(mut writer) = self.shared.writer()
            && writer.end_fetch(self, &fetch).is_ok()
        {
            writer.fail_unanswered(&self.shared, &fetch.plan, error, now);
        }
    }

    /// Says that a connection broke, or couldn't be made, that no fetch was using. That asks for a full update, since the
    /// broker may have died. It never waits for an update in progress.
    pub fn report_disconnect(&self) {
        self.shared.demand.raise(Want::DISCONNECT);
    }

    /// Starts again from the seeds, whatever [`Config::metadata_recovery_strategy`](crate::Config::metadata_recovery_strategy) says.
    pub fn rebootstrap(&self) {
        self.shared.demand.raise(Want::REBOOTSTRAP);
    }

    /// The current bootstrap list, which is never empty.
    pub fn seeds(&self) -> Vec<Node> {
        self.shared.writer.lock().rotation.seeds().all().iter().rev().cloned().collect()
    }

    /// Replaces the seeds for the next time that they are needed, which is now if no broker has answered yet.
    ///
    /// # Errors
    /// If `servers` isn't a list of `host:port` pairs, has a prefix that promises more security than is in
    /// use, or the metadata is closed.
    pub fn set_bootstrap_servers(&self, servers: &str) -> Result<(), Error> {
        self.shared.config.check_prefixes(servers)?;
        let seeds = Arc::new(Nodes::seeds(&parse_seeds(servers)?));
        self.shared.writer()?.rotation.set_seeds(seeds);
        if self.snapshot().is_bootstrap() {
            self.rebootstrap();
        }
        Ok(())
    }
}

impl Writer {
    /// Takes in all that other threads have asked for since the last poll.
    fn absorb(&mut self, shared: &Shared, wants: Want, now: Instant) {
        if self.tracked.adopt(shared.registry.take_arrivals()) {
            self.schedule.topic_added();
        }
        if !self.tracked.awaiting_creation().is_empty() {
            self.tracked.drop_lapsed_wishes(&shared.published.load());
        }
        self.tracked.prune();

        if wants.includes(Want::REBOOTSTRAP) {
            self.rotation.force_rebootstrap();
        } else if let Some(plan) = self.in_flight.take_if(|plan| shared.demand.is_abandoned(plan.id)) {
            self.fail_unanswered(
                shared,
                &plan,
                Error::new(ErrorKind::Connection, "the fetch was given up"),
                now,
            );
        }
        if wants.includes(Want::DISCONNECT) {
            self.schedule.disconnected(self.in_flight.is_some(), now);
        }
        if wants.includes(Want::REQUESTED) {
            self.schedule.renew_interest();
        }
        let reasons = [
            (Want::REQUESTED, FetchReason::Requested),
            (Want::STALE_ROUTE, FetchReason::StaleRoute),
            (Want::WAITER, FetchReason::Waiter),
        ];
        if let Some((_, reason)) = reasons.into_iter().find(|(want, _)| wants.includes(*want)) {
            self.schedule.want_full(reason);
        }
    }

    /// `None` while a fetch is in flight.
    fn fetch_due_at(&self, now: Instant) -> Option<Instant> {
        let partial_wanted =
            !self.tracked.unanswered().is_empty() || !self.tracked.awaiting_creation().is_empty();
        self.in_flight.is_none().then(|| self.schedule.due_at(partial_wanted, now))
    }

    fn begin_fetch(&mut self, metadata: &Metadata, ticket: u64, now: Instant) -> Option<Fetch> {
        let (candidates, broker) = self.rotation.begin(&metadata.snapshot(), now)?;
        let all_topics = metadata.shared.config.metadata_all_topics;
        let (unanswered, to_create) = (self.tracked.unanswered(), self.tracked.awaiting_creation());
        let reason = self.schedule.begin(!unanswered.is_empty(), !to_create.is_empty(), all_topics, now);
        let (topics, serves) = match reason {
            FetchReason::CreateTopic => (Some(to_create.into()), None),
            FetchReason::NewTopic => (Some(unanswered.into()), None),
            _ => ((!all_topics).then(|| self.tracked.labels()), Some(ticket)),
        };
        self.fetch_count += 1;
        *self.counted.refreshes.entry(reason).or_default() += 1;
        let plan = Plan { id: self.fetch_count, reason, topics, serves, broker };
        let topic_count = plan.topics.as_ref().map(|topics| topics.len());
        tracing::debug!(%reason, full = plan.is_full(), topics = topic_count, "refreshing metadata");
        self.in_flight = Some(plan.clone());
        Some(Fetch::new(metadata, plan, candidates))
    }

    fn end_fetch(&mut self, metadata: &Metadata, fetch: &Fetch) -> Result<(), Error> {
        if !fetch.belongs_to(metadata) {
            return Err(Error::invalid_input("the fetch belongs to another Metadata"));
        }
        match self.in_flight.take_if(|plan| plan.id == fetch.plan.id) {
            Some(_) => Ok(()),
            None => Err(Error::new(ErrorKind::Connection, "the fetch was overtaken by a rebootstrap")),
        }
    }

    fn fail_unanswered(&mut self, shared: &Shared, plan: &Plan, error: Error, now: Instant) {
        let error = self.rotation.answering_seed().into_iter().fold(error, Error::after_answer_from);
        let all_failed = self.rotation.mark_unreachable(plan.broker.id(), &shared.published.load());
        self.fail(shared, plan, &error.at(&plan.broker), all_failed, now);
    }

    fn fail(&mut self, shared: &Shared, plan: &Plan, error: &Error, all_failed: bool, now: Instant) {
        tracing::warn!(reason = %plan.reason, %error, "metadata refresh failed");
        // A known address that leads to another cluster has been reused; the seeds may still be right.
        let is_misdirected = error.kind() == ErrorKind::WrongCluster && !plan.broker.is_seed();
        if (is_misdirected && self.rotation.is_settled())
            || error.code() == Some(ErrorCode::REBOOTSTRAP_REQUIRED)
        {
            self.rotation.advise_rebootstrap();
        }
        let is_fatal = match error.kind() {
            ErrorKind::WrongCluster => !is_misdirected,
            ErrorKind::WrongProtocol => all_failed,
            _ => error.is_verdict(),
        };
        self.schedule.failed(now);
        self.counted.failures += 1;
        shared.progress.record_failure(error, is_fatal);
    }

    fn rebootstrap(&mut self, shared: &Shared, now: Instant) {
        tracing::info!("starting again from the bootstrap servers");
        if self.in_flight.take().is_some() {
            self.schedule.failed(now);
        }
        self.schedule.want_bootstrap();
        let mut draft = Draft::open(shared);
        if draft.cluster.is_bootstrap() {
            draft.cluster.nodes = self.rotation.seeds().clone();
        }
        draft.publish(None, &mut self.garbage);
    }
}
