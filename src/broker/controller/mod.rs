//! The control plane of one node: it registers, follows settings, and stands for controller.
//!
//! [`Controller`] is a state machine. Events and the time go in; it calls its store, and updates for
//! brokers come out. `runner` gives it a thread and a queue.

mod active;
pub(crate) mod admin;
mod candidacy;
pub(crate) mod catalog;
pub(crate) mod configs;
mod election;
pub(crate) mod layout;
#[cfg(feature = "zookeeper")]
pub(crate) mod mirror;
mod notifications;
mod placement;
mod queues;
pub(crate) mod runner;
pub(crate) mod state;
pub(crate) mod store;
#[cfg(all(test, not(loom)))]
mod tests;

use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fmt, io};

use crate::broker_side::cache::MetadataCache;
use crate::{ErrorCode, TopicId};
pub(crate) use active::Active;
use active::Reign;
use configs::Configs;
pub(crate) use election::Motion;
use layout::{ConfigChange, Registration};
use notifications::Notifications;
pub(crate) use queues::{Delivery, Ticket};
use store::{Notice, Session, Store, StoreError, Watcher};

/// The pause before the store is tried again after a failure.
const RECOVERY_BACKOFF: Duration = Duration::from_millis(100);

/// What holds the records, if anything does.
pub(crate) trait Replicas: Send + Sync {
    /// Whether this replica is to stay out of the ISR although its broker is live.
    fn is_held_out(&self, topic: &str, partition: i32, broker: i32) -> bool;

    fn delete_topic(&self, name: &str, id: Option<TopicId>) -> io::Result<()>;
}

/// What the nodes in one process have in common.
pub(crate) struct Shared {
    pub(crate) store: Box<dyn Store>,
    pub(crate) configs: Configs,
    pub(crate) replicas: Arc<dyn Replicas>,
}

pub(crate) enum Event {
    Store(Notice),
    /// With the broker's answer, or `None` if there was none.
    Delivered(Ticket, Option<ErrorCode>),
}

#[derive(Debug)]
pub(crate) enum Failure {
    /// Another controller has been elected.
    Deposed,
    Store(StoreError),
}

pub(crate) type Outcome<T = ()> = Result<T, Failure>;

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        Self::Store(error)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Deposed => f.write_str("another controller has been elected"),
            Self::Store(error) => error.fmt(f),
        }
    }
}

pub(crate) struct Controller {
    id: i32,
    registration: Registration,
    /// This node's own, for its broker epoch.
    cache: Arc<MetadataCache>,
    shared: Arc<Shared>,
    watcher: Watcher,
    session: Option<Box<dyn Session>>,
    reign: Option<Reign>,
    config_changes: Notifications,
    /// Set while this node's picture of the store may be wrong: when to read it all again.
    recover_at: Option<Instant>,
    /// Until it has recovered.
    last_failure: Option<String>,
    random: fastrand::Rng,
    /// An instant with its time on the wall clock, from which all later ones are counted.
    origin: (Instant, i64),
    /// How many sessions have expired.
    pub(crate) expiries: u64,
}

impl Controller {
    /// It starts with the first [`tick`](Self::tick).
    pub(crate) fn new(
        id: i32,
        registration: Registration,
        cache: Arc<MetadataCache>,
        shared: Arc<Shared>,
        watcher: Watcher,
        random: fastrand::Rng,
        origin: (Instant, i64),
    ) -> Self {
        cache.set_broker_epoch(candidacy::UNREGISTERED);
        let (session, reign, config_changes, recover_at) =
            (None, None, Notifications::CONFIG, Some(origin.0));
        Self {
            id,
            registration,
            cache,
            shared,
            watcher,
            session,
            reign,
            config_changes,
            recover_at,
            last_failure: None,
            random,
            origin,
            expiries: 0,
        }
    }

    fn unix_ms(&self, now: Instant) -> i64 {
        self.origin.1 + now.saturating_duration_since(self.origin.0).as_millis() as i64
    }

    fn session(&self) -> Result<&dyn Session, StoreError> {
        self.session.as_deref().ok_or(StoreError::Expired)
    }

    fn active(&mut self, now: Instant) -> Option<Active<'_>> {
        let (reign, session) = (self.reign.as_mut()?, self.session.as_deref()?);
        Some(Active { reign, id: self.id, session, shared: &self.shared, random: &mut self.random, now })
    }

    fn if_active(&mut self, now: Instant, work: impl FnOnce(&mut Active<'_>) -> Outcome) -> Outcome {
        self.active(now).map_or(Ok(()), |mut active| work(&mut active))
    }

    /// Does something that only the controller can. `None` if this node isn't it, or stops being it.
    pub(crate) fn as_controller<T>(
        &mut self,
        now: Instant,
        work: impl FnOnce(&mut Active<'_>) -> Outcome<T>,
    ) -> Option<T> {
        self.recover_at.is_none().then_some(())?;
        let outcome = work(&mut self.active(now)?);
        outcome.map_err(|failure| self.on_failure(&failure, now)).ok()
    }

    /// Whether it has caught up with the store, as far as it has been told.
    pub(crate) fn is_in_step(&self) -> bool {
        self.recover_at.is_none()
    }

    pub(crate) fn handle(&mut self, event: Event, now: Instant) {
        let outcome = match event {
            Event::Delivered(ticket, answer) => {
                if let Some(code) = answer.and_then(ErrorCode::unless_none) {
                    tracing::warn!(broker = ticket.broker, %code, "a broker refused an update");
                }
                self.reign.iter_mut().for_each(|reign| reign.queues.settle(ticket, answer.is_some(), now));
                Ok(())
            }
            // Recovering reads everything, and arms every watch.
            Event::Store(_) if self.recover_at.is_some() => Ok(()),
            Event::Store(Notice::Session) => self.stand(now),
            Event::Store(Notice::Data(path)) if path == layout::CONTROLLER => self.stand(now),
            Event::Store(Notice::Children(path)) if path == layout::CONFIG_CHANGES => {
                self.on_config_changes(now)
            }
            Event::Store(notice) => self.if_active(now, |active| active.on_notice(&notice)),
        };
        outcome.unwrap_or_else(|failure| self.on_failure(&failure, now));
    }

    /// Does what is due, and gives the updates to send now. Call it after every event or call.
    pub(crate) fn tick(&mut self, now: Instant) -> Vec<Delivery> {
        if self.recover_at.take_if(|at| *at <= now).is_some() {
            match self.recover(now) {
                Ok(()) => self.last_failure = None,
                Err(failure) => self.on_failure(&failure, now),
            }
        }
        self.as_controller(now, |active| {
            if active.reign.balance_check.is_some_and(|at| at <= now) {
                active.check_balance()?;
            }
            active.finish_deletions()
        });
        self.reign.as_mut().map_or_else(Vec::new, |reign| reign.queues.take_due(now))
    }

    /// When to call [`tick`](Self::tick) if no event comes.
    pub(crate) fn deadline(&self) -> Option<Instant> {
        let (balance, retry) = self
            .reign
            .as_ref()
            .map_or((None, None), |reign| (reign.balance_check, reign.queues.next_retry()));
        [self.recover_at.or(balance), retry].into_iter().flatten().min()
    }

    fn on_failure(&mut self, failure: &Failure, now: Instant) {
        // Recovering is tried ten times a second, for as long as an outage lasts.
        let message = failure.to_string();
        if self.last_failure.as_ref() != Some(&message) {
            tracing::warn!(broker = self.id, "{message}");
        }
        self.last_failure = Some(message);
        self.recover_at = Some(now + RECOVERY_BACKOFF);
        match failure {
            Failure::Deposed => self.resign(),
            Failure::Store(StoreError::Expired) => {
                self.resign();
                self.session = None;
                self.expiries += 1;
            }
            Failure::Store(_) => {}
        }
    }

    fn recover(&mut self, now: Instant) -> Outcome {
        self.register(now)?;
        // The watch comes first, so that no change falls between it and the reading.
        let news = self.config_changes.read::<ConfigChange>(self.session()?, self.unix_ms(now))?;
        self.shared.configs.reload_all(self.session()?)?;
        self.config_changes.acknowledge(&news);

        let epoch = self.reign.as_ref().map(|reign| reign.epoch);
        self.stand(now)?;
        self.if_active(
            now,
            |active| if Some(active.reign.epoch) == epoch { active.take_over() } else { Ok(()) },
        )
    }

    fn on_config_changes(&mut self, now: Instant) -> Outcome {
        let session = self.session()?;
        let news = self.config_changes.read::<ConfigChange>(session, self.unix_ms(now))?;
        let entities: Vec<_> = news.items.iter().filter_map(configs::Entity::named_by).collect();
        self.shared.configs.reload(session, &entities)?;
        // Any broker may purge, so some of these fail.
        session.commit_each(&news.purge.iter().map(|op| vec![op.clone()]).collect::<Vec<_>>());
        self.config_changes.acknowledge(&news);
        self.if_active(now, |active| active.on_configs(&entities))
    }
}

/// As Kafka's ids: never all zeros, and never starting with a dash, which tools would take for a flag.
pub(crate) fn random_id(random: &mut fastrand::Rng) -> TopicId {
    let ids = std::iter::repeat_with(|| TopicId::from_bytes(random.u128(2..).to_be_bytes()));
    ids.flatten().find(|id| !id.to_string().starts_with('-')).expect("the supply is endless")
}
