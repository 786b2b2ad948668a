//! The transaction coordinator, for the older protocol and for KIP-890's second. A change counts only once it is written.

mod state;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use bytes::Bytes;

use super::{Identity, Write};
use crate::ErrorCode as Code;
use crate::broker_side::log::Marker;
use crate::wire::messages::payloads::{Payload, TransactionKey, TransactionValue, version_of};
pub(crate) use state::{State, Transaction};

/// What the coordinator needs from outside.
pub(crate) struct Surroundings<'a> {
    pub(crate) unix_ms: i64,
    /// The leader epoch of its partition.
    pub(crate) coordinator_epoch: i32,
    pub(crate) max_timeout_ms: i64,
    /// Whether `transaction.version` is 2, which decides how the coordinator itself aborts.
    pub(crate) allows_v2: bool,
    pub(crate) producer_ids: &'a mut Range<i64>,
    pub(crate) write: Write<'a>,
}

impl Surroundings<'_> {
    fn fresh_id(&mut self) -> Result<i64, Code> {
        self.producer_ids.next().ok_or(Code::COORDINATOR_LOAD_IN_PROGRESS)
    }
}

/// A marker that one partition still needs.
pub(crate) struct DueMarker {
    pub(crate) transactional_id: String,
    pub(crate) partition: (String, i32),
    pub(crate) marker: Marker,
}

/// The transactional ids of one partition of `__transaction_state`.
#[derive(Default)]
pub(crate) struct Transactions {
    pub(crate) by_id: BTreeMap<String, Transaction>,
    /// Those that are decided, and not complete.
    preparing: BTreeSet<String>,
}

impl Transactions {
    /// Takes the next record of the log. One that can't be read is reported and passed over.
    pub(crate) fn replay(&mut self, key: &[u8], value: Option<&[u8]>) {
        let mut apply = || {
            let id = TransactionKey::decode(&Bytes::copy_from_slice(key))?.transactional_id;
            let stored =
                value.map(|value| TransactionValue::decode(&Bytes::copy_from_slice(value))).transpose()?;
            self.set(&id, stored.map(Transaction::from_stored).transpose()?);
            Ok(())
        };
        if version_of(key) == Some(TransactionKey::WRITTEN) {
            apply().unwrap_or_else(|error: crate::Error| {
                tracing::warn!("skipping a record of the transaction topic: {error}")
            });
        }
    }

    fn set(&mut self, id: &str, transaction: Option<Transaction>) {
        if transaction.as_ref().is_some_and(|transaction| transaction.state.is_preparing()) {
            self.preparing.insert(id.to_owned());
        } else {
            self.preparing.remove(id);
        }
        match transaction {
            Some(transaction) => self.by_id.insert(id.to_owned(), transaction),
            None => self.by_id.remove(id),
        };
    }

    fn store(&mut self, id: &str, next: Transaction, outside: &mut Surroundings<'_>) -> Result<(), Code> {
        let key = TransactionKey { transactional_id: id.to_owned() }.encode();
        (outside.write)(&[(key, Some(next.to_stored(outside.unix_ms).encode()))], None)?;
        self.set(id, Some(next));
        Ok(())
    }

    /// InitProducerId. A producer that names its `current` identity wants only a new epoch for itself (KIP-360).
    pub(crate) fn init(
        &mut self,
        id: &str,
        timeout_ms: i32,
        current: Option<Identity>,
        outside: &mut Surroundings<'_>,
    ) -> Result<Identity, Code> {
        if !(1..=outside.max_timeout_ms).contains(&timeout_ms.into()) {
            return Err(Code::INVALID_TRANSACTION_TIMEOUT);
        }
        let known = match self.by_id.get(id) {
            Some(known) => known.clone(),
            None => Transaction::new(outside.fresh_id()?),
        };
        let current = current.filter(|_| known.epoch >= 0);
        let is_own = |(producer_id, epoch): Identity| {
            producer_id == known.producer_id
                || (Some(producer_id) == known.previous_id && epoch >= i16::MAX - 1)
        };
        if !current.is_none_or(is_own) {
            return Err(Code::PRODUCER_FENCED);
        }
        if known.state == State::Ongoing {
            self.fence(id, outside)?;
        }
        if known.state == State::Ongoing || known.state.is_preparing() {
            return Err(Code::CONCURRENT_TRANSACTIONS);
        }
        let last_epoch = current.map(|(_, epoch)| epoch);
        let mut next =
            Transaction { timeout_ms, state: State::Empty, started_at: -1, last_epoch, ..known.clone() };
        match last_epoch {
            // The answer to the last such request was lost.
            Some(epoch) if epoch != known.epoch && last_epoch == known.last_epoch => {}
            Some(epoch) if epoch != known.epoch => return Err(Code::PRODUCER_FENCED),
            _ if known.is_exhausted() => {
                next.previous_id = Some(known.producer_id);
                next.producer_id = outside.fresh_id()?;
                next.epoch = 0;
            }
            _ => next.epoch += 1,
        }
        let identity = next.identity();
        self.store(id, next, outside).map(|()| identity)
    }

    /// A producer that has been told its next identity must wait for the last transaction's markers.
    fn check_not_early(&self, id: &str, identity: Identity) -> Result<(), Code> {
        let known = self.by_id.get(id).filter(|known| known.is_v2 && known.state.is_preparing());
        if known.is_some_and(|known| known.next_identity() == identity) {
            Err(Code::CONCURRENT_TRANSACTIONS)
        } else {
            Ok(())
        }
    }

    /// The transaction to which this producer may add.
    fn addable(&self, id: &str, (producer_id, epoch): Identity) -> Result<&Transaction, Code> {
        self.check_not_early(id, (producer_id, epoch))?;
        let known = self.by_id.get(id).filter(|known| known.producer_id == producer_id);
        match known.ok_or(Code::INVALID_PRODUCER_ID_MAPPING)? {
            known if known.epoch != epoch => Err(Code::PRODUCER_FENCED),
            known if known.state.is_preparing() => Err(Code::CONCURRENT_TRANSACTIONS),
            known => Ok(known),
        }
    }

    /// The first add starts the transaction's clock.
    pub(crate) fn add(
        &mut self,
        id: &str,
        identity: Identity,
        partitions: BTreeSet<(String, i32)>,
        is_v2: bool,
        outside: &mut Surroundings<'_>,
    ) -> Result<(), Code> {
        let known = self.addable(id, identity)?;
        let is_ongoing = known.state == State::Ongoing;
        if is_ongoing && partitions.is_subset(&known.partitions) {
            return Ok(());
        }
        let started_at = if is_ongoing { known.started_at } else { outside.unix_ms };
        let mut next = Transaction { state: State::Ongoing, started_at, is_v2, ..known.clone() };
        next.partitions.extend(partitions);
        self.store(id, next, outside)
    }

    /// What a leader asks before a transaction's first batch. Otherwise a late one would open a transaction that nothing ends.
    pub(crate) fn admit(
        &mut self,
        id: &str,
        identity: Identity,
        partition: (String, i32),
        is_v2: bool,
        outside: &mut Surroundings<'_>,
    ) -> Result<(), Code> {
        if is_v2 {
            return self.add(id, identity, [partition].into(), true, outside);
        }
        let is_added = self.addable(id, identity)?.partitions.contains(&partition);
        if is_added { Ok(()) } else { Err(Code::TRANSACTION_ABORTABLE) }
    }

    /// EndTxn. Gives the identity for the next transaction.
    pub(crate) fn end(
        &mut self,
        id: &str,
        (producer_id, epoch): Identity,
        is_commit: bool,
        is_v2: bool,
        outside: &mut Surroundings<'_>,
    ) -> Result<Identity, Code> {
        self.check_not_early(id, (producer_id, epoch))?;
        let known = self.by_id.get(id).ok_or(Code::INVALID_PRODUCER_ID_MAPPING)?;
        let has_overflowed =
            is_v2 && known.previous_id == Some(producer_id) && epoch == i16::MAX - 1 && known.epoch == 0;
        if known.producer_id != producer_id && !has_overflowed {
            return Err(Code::INVALID_PRODUCER_ID_MAPPING);
        }
        // Under the second protocol the decision raises the epoch, so a request that repeats it is one behind.
        let is_current = epoch == known.epoch;
        let is_behind = has_overflowed || epoch.checked_add(1) == Some(known.epoch);
        let decision = known.state.decision().filter(|_| if is_v2 { is_behind } else { is_current });
        match decision {
            Some(decided) if decided != is_commit => return Err(Code::INVALID_TXN_STATE),
            Some(_) if known.state.is_preparing() => return Err(Code::CONCURRENT_TRANSACTIONS),
            Some(_) => return Ok(known.identity()),
            None if !is_current || known.state.is_preparing() => return Err(Code::PRODUCER_FENCED),
            // Such a producer can't know whether anything was added, so its abort always succeeds.
            None if known.state == State::Ongoing || (is_v2 && !is_commit) => {}
            None => return Err(Code::INVALID_TXN_STATE),
        }
        let state = if is_commit { State::PrepareCommit } else { State::PrepareAbort };
        let mut next = Transaction { state, is_v2, ..known.clone() };
        if known.state != State::Ongoing {
            next.started_at = outside.unix_ms;
        }
        if is_v2 {
            next.next_id = known.is_exhausted().then(|| outside.fresh_id()).transpose()?;
            next.last_epoch = Some(epoch);
            next.epoch = epoch.saturating_add(1);
        }
        let identity = next.next_identity();
        self.store(id, next, outside).map(|()| identity)
    }

    /// Aborts an open transaction under a higher epoch. Gives whether there was one.
    pub(crate) fn fence(&mut self, id: &str, outside: &mut Surroundings<'_>) -> Result<bool, Code> {
        let Some(known) = self.by_id.get(id).filter(|known| known.state == State::Ongoing) else {
            return Ok(false);
        };
        let next = Transaction {
            state: State::PrepareAbort,
            // Under the second protocol, the producer may go on after its own abort.
            next_id: (outside.allows_v2 && known.is_exhausted())
                .then(|| outside.producer_ids.next())
                .flatten(),
            epoch: known.epoch.saturating_add(1),
            last_epoch: outside.allows_v2.then_some(known.epoch),
            is_v2: outside.allows_v2,
            ..known.clone()
        };
        self.store(id, next, outside).map(|()| true)
    }

    pub(crate) fn abort_overdue(&mut self, outside: &mut Surroundings<'_>) -> Result<(), Code> {
        let is_overdue = |known: &Transaction| {
            known.state == State::Ongoing
                && known.started_at.saturating_add(known.timeout_ms.into()) < outside.unix_ms
        };
        let overdue = Vec::from_iter(
            self.by_id.iter().filter(|(_, known)| is_overdue(known)).map(|(id, _)| id.clone()),
        );
        overdue.iter().try_for_each(|id| self.fence(id, outside).map(drop))
    }

    pub(crate) fn due_markers(&self, coordinator_epoch: i32) -> Vec<DueMarker> {
        let mut due = Vec::new();
        for id in &self.preparing {
            let Transaction { producer_id, epoch, state, partitions, .. } = &self.by_id[id];
            let is_commit = *state == State::PrepareCommit;
            let marker =
                Marker { producer_id: *producer_id, producer_epoch: *epoch, is_commit, coordinator_epoch };
            let of_partition = |partition: &(String, i32)| DueMarker {
                transactional_id: id.clone(),
                partition: partition.clone(),
                marker,
            };
            due.extend(partitions.iter().map(of_partition));
        }
        due
    }

    /// Completes the transactions that have all their markers now. Gives whether any still lack some.
    pub(crate) fn complete(
        &mut self,
        written: &[DueMarker],
        outside: &mut Surroundings<'_>,
    ) -> Result<bool, Code> {
        for DueMarker { transactional_id, partition, .. } in written {
            if let Some(known) =
                self.by_id.get_mut(transactional_id).filter(|known| known.state.is_preparing())
            {
                known.partitions.remove(partition);
            }
        }
        for id in self.preparing.clone() {
            let mut next = self.by_id[&id].clone();
            if !next.partitions.is_empty() {
                continue;
            }
            next.state =
                if next.state == State::PrepareCommit { State::CompleteCommit } else { State::CompleteAbort };
            if let Some(next_id) = next.next_id.take() {
                next.previous_id = Some(next.producer_id);
                next.producer_id = next_id;
                next.epoch = 0;
            }
            self.store(&id, next, outside)?;
        }
        Ok(!self.preparing.is_empty())
    }
}

#[cfg(test)]
mod tests;
