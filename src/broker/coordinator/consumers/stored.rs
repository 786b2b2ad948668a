//! How a group under KIP-848 is kept as records, in Kafka's format.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::{ConsumerGroup, Member, by_topic, flatten};
use crate::broker_side::coordinator::{Entry, Moment};
use crate::wire::messages::payloads::{
    CurrentKey, CurrentValue, GroupEpochKey, GroupEpochValue, MemberKey, MemberValue, Payload,
    TargetEpochKey, TargetKey, TargetValue, version_of,
};
use crate::{Error, ErrorCode};

impl Member {
    /// Stable, with partitions to give up, or waiting for others to give some up.
    fn state(&self) -> i8 {
        if !self.revoking.is_empty() {
            1
        } else if self.target.is_subset(&self.assigned) {
            0
        } else {
            2
        }
    }
}

impl ConsumerGroup {
    fn encode(&self) -> BTreeMap<Bytes, Bytes> {
        let group = || self.id.clone();
        let mut records = BTreeMap::new();
        if self.exists() {
            records.insert(
                GroupEpochKey { group: group() }.encode(),
                GroupEpochValue { epoch: self.epoch }.encode(),
            );
            records.insert(
                TargetEpochKey { group: group() }.encode(),
                GroupEpochValue { epoch: self.target_epoch }.encode(),
            );
        }
        for (id, member) in &self.members {
            let current = CurrentValue {
                epoch: member.epoch,
                previous_epoch: member.previous_epoch,
                state: member.state(),
                assigned: by_topic(&member.assigned),
                revoking: by_topic(&member.revoking),
            };
            let target = TargetValue { topics: by_topic(&member.target) };
            records.insert(MemberKey { group: group(), member: id.clone() }.encode(), member.stored.encode());
            records.insert(TargetKey { group: group(), member: id.clone() }.encode(), target.encode());
            records.insert(CurrentKey { group: group(), member: id.clone() }.encode(), current.encode());
        }
        records
    }

    /// Writes the records that have changed. Kafka wants tombstones in the reverse order of their keys' versions.
    pub(super) fn store(&mut self, moment: &mut Moment<'_>) -> Result<(), ErrorCode> {
        if !self.is_dirty {
            return Ok(());
        }
        let records = self.encode();
        let gone = self
            .records
            .keys()
            .rev()
            .filter(|key| !records.contains_key(*key))
            .map(|key| (key.clone(), None));
        let changed = records.iter().filter(|(key, value)| self.records.get(*key) != Some(value));
        let entries: Vec<Entry> =
            gone.chain(changed.map(|(key, value)| (key.clone(), Some(value.clone())))).collect();
        if !entries.is_empty() {
            (moment.write)(&entries, None)?;
            self.changed_at = moment.unix_ms;
        }
        self.records = records;
        self.is_dirty = false;
        Ok(())
    }

    /// It must be empty.
    pub(in crate::broker_side::coordinator) fn delete(
        &mut self,
        moment: &mut Moment<'_>,
    ) -> Result<(), ErrorCode> {
        *self = Self { records: std::mem::take(&mut self.records), is_dirty: true, ..Self::new(&self.id) };
        self.store(moment)
    }

    /// Takes the next of its records from the log, which was written at `timestamp`.
    pub(in crate::broker_side::coordinator) fn replay(
        &mut self,
        key: &Bytes,
        value: Option<&Bytes>,
        timestamp: i64,
    ) -> Result<(), Error> {
        let epoch =
            || Ok::<_, Error>(value.map(GroupEpochValue::decode).transpose()?.unwrap_or_default().epoch);
        match (version_of(key).unwrap_or_default(), value) {
            (GroupEpochKey::WRITTEN, _) => self.epoch = epoch()?,
            (TargetEpochKey::WRITTEN, _) => self.target_epoch = epoch()?,
            (MemberKey::WRITTEN, None) => drop(self.members.remove(&MemberKey::decode(key)?.member)),
            (MemberKey::WRITTEN, Some(value)) => self.member_of(key)?.stored = MemberValue::decode(value)?,
            (TargetKey::WRITTEN, Some(value)) => {
                self.member_of(key)?.target = flatten(&TargetValue::decode(value)?.topics)
            }
            (CurrentKey::WRITTEN, Some(value)) => {
                let current = CurrentValue::decode(value)?;
                let member = self.member_of(key)?;
                member.epoch = current.epoch;
                member.previous_epoch = current.previous_epoch;
                member.assigned = flatten(&current.assigned);
                member.revoking = flatten(&current.revoking);
            }
            // The member's own tombstone follows.
            _ => {}
        }
        match value {
            Some(value) => self.records.insert(key.clone(), value.clone()),
            None => self.records.remove(key),
        };
        self.changed_at = timestamp;
        Ok(())
    }

    /// All keys of a member have one layout.
    fn member_of(&mut self, key: &Bytes) -> Result<&mut Member, Error> {
        Ok(self.members.entry(MemberKey::decode(key)?.member).or_default())
    }
}
