//! Registering as a broker, and standing for controller.

use std::time::Instant;

use super::active::Reign;
use super::layout::{self, Claim};
use super::store::{Conflict, Mode, Op, StoreError, StoreResult, Watch, ensure};
use super::{Controller, Outcome};

/// A broker epoch that refuses all updates. Those for several earlier lives can come in any order.
pub(super) const UNREGISTERED: i64 = i64::MAX;

impl Controller {
    /// Opens a session unless there is one, and registers in it unless that has been done.
    pub(crate) fn register(&mut self, now: Instant) -> StoreResult<()> {
        if self.session.is_none() {
            self.session = Some(self.shared.store.connect(self.watcher.clone())?);
        }
        let (session, path) = (self.session()?, layout::child(layout::BROKERS, self.id));
        let mut node = session.read_one(&path, Watch::No)?;
        if node.is_none() {
            ensure(session, layout::FOLDERS)?;
            // The full update may come before the epoch is known, and a refused one isn't sent again.
            self.cache.set_broker_epoch(-1);
            let create = Op::create(&path, self.registration.encode(self.unix_ms(now)), Mode::Ephemeral);
            let outcome = match session.commit(&[create]) {
                Ok(()) | Err(StoreError::Conflict(_, Conflict::Exists)) => session.read_one(&path, Watch::No),
                Err(error) => Err(error),
            };
            node = outcome.inspect_err(|error| {
                self.cache.set_broker_epoch(UNREGISTERED);
                if matches!(error, StoreError::Failed(_)) {
                    // We may be registered, in a life whose updates we refuse. So end it.
                    self.resign();
                    self.session = None;
                }
            })?;
        }
        let owner = Some(self.session()?.id());
        let epoch = node.filter(|node| node.owner == owner).map(|node| node.created_in);
        self.cache.set_broker_epoch(epoch.unwrap_or(UNREGISTERED));
        let taken = || StoreError::Failed(format!("another broker is registered with id {}", self.id));
        epoch.map(drop).ok_or_else(taken)
    }

    /// Reads who is controller and acts on it: resigns, claims the vacant role, or takes it up.
    pub(super) fn stand(&mut self, now: Instant) -> Outcome {
        loop {
            let session = self.session()?;
            // The epoch comes first. If the claim is ours after it, only our own election can have raised it last.
            let epoch_node = session.read_one(layout::CONTROLLER_EPOCH, Watch::No)?;
            let claim = session.read_one(layout::CONTROLLER, Watch::Yes)?;
            let is_ours = claim.as_ref().is_some_and(|claim| claim.owner == Some(session.id()));
            let epoch = epoch_node
                .as_ref()
                .map_or(Some(0), |node| str::from_utf8(&node.data).ok()?.trim().parse::<i32>().ok());
            let epoch = epoch.filter(|epoch| (0..i32::MAX).contains(epoch));
            let epoch = epoch
                .ok_or_else(|| StoreError::Failed(format!("{} is not an epoch", layout::CONTROLLER_EPOCH)))?;

            if is_ours && self.reign.as_ref().is_some_and(|reign| reign.epoch == epoch) {
                return Ok(());
            }
            self.resign();
            let ops = match (claim, epoch_node) {
                (Some(_), Some(node)) if is_ours => {
                    tracing::info!(broker = self.id, epoch, "elected controller");
                    self.reign = Some(Reign::new(epoch, node.version));
                    return self.take_up(now);
                }
                (Some(_), _) => return Ok(()),
                (None, None) => vec![Op::create(layout::CONTROLLER_EPOCH, "0", Mode::Persistent)],
                (None, Some(node)) => vec![
                    Op::create(
                        layout::CONTROLLER,
                        Claim { brokerid: self.id }.encode(self.unix_ms(now)),
                        Mode::Ephemeral,
                    ),
                    Op::set(layout::CONTROLLER_EPOCH, (epoch + 1).to_string(), Some(node.version)),
                ],
            };
            // Won, lost, or won with the reply lost: the next reading tells.
            match self.session()?.commit(&ops) {
                Ok(()) | Err(StoreError::Conflict(..)) => {}
                Err(error) => return Err(error.into()),
            }
        }
    }

    /// A failure in taking over gives the role up, so that a healthier node can have it.
    fn take_up(&mut self, now: Instant) -> Outcome {
        let outcome = self.if_active(now, |active| active.take_over());
        if outcome.is_err() {
            // If this fails too, the claim is still ours, and recovering takes it up again.
            let _ = self.if_active(now, |active| active.abdicate());
            self.resign();
        }
        outcome
    }

    pub(super) fn resign(&mut self) {
        if let Some(reign) = self.reign.take() {
            tracing::info!(broker = self.id, epoch = reign.epoch, "resigned as controller");
        }
    }
}
