//! The controls over transactions.

use super::EmbeddedCluster;
use crate::broker_side::server::data::NEWEST_TRANSACTION_VERSION;
use crate::{Error, ErrorCode};

pub(super) fn check_transaction_version(level: i16) -> Result<(), Error> {
    if (0..=NEWEST_TRANSACTION_VERSION).contains(&level) {
        return Ok(());
    }
    Err(Error::invalid_input(format!(
        "transaction.version is from 0 to {NEWEST_TRANSACTION_VERSION}, not {level}"
    )))
}

/// # Transactions
impl EmbeddedCluster {
    /// Aborts an open transaction as if it had outlasted its timeout. One is open from its first record on the brokers,
    /// so flush before this.
    ///
    /// # Errors
    /// If the id has no open transaction, or its coordinator isn't running.
    pub fn expire_transaction(&self, transactional_id: &str) -> Result<(), Error> {
        let _turn = self.brokers.lock();
        // No batch may come between a leader's verification and its append.
        let _paused = self.io.pause();
        let mut outcomes =
            self.directory.servers().into_iter().map(|server| server.expire_transaction(transactional_id));
        let problem = match outcomes.find(|outcome| *outcome != Err(ErrorCode::NOT_COORDINATOR)) {
            Some(Ok(true)) => return Ok(()),
            Some(Ok(false)) => "has no open transaction".to_owned(),
            Some(Err(code)) => format!("can't be expired: {code}"),
            None => "has no coordinator that is running".to_owned(),
        };
        Err(Error::invalid_input(format!("the transactional id {transactional_id:?} {problem}")))
    }

    /// Changes the [level of `transaction.version`](super::EmbeddedClusterBuilder::transaction_version). As with Kafka,
    /// a client learns of it only when it opens a connection.
    ///
    /// # Errors
    /// Unless the level is from 0 to 2.
    pub fn set_transaction_version(&self, level: i16) -> Result<(), Error> {
        check_transaction_version(level).map(|()| self.common.transaction_version.set(level))
    }
}
