//! Structures that travel as bytes behind their own version: what consumers tell each other through
//! their group, and the records of `__consumer_offsets` and `__transaction_state`.

use bytes::{BufMut, Bytes};

use super::codec::{Decoder, Field, structures};
use super::consumer_group::PartitionsById;
use super::offsets::TopicPartitions;
use crate::Error;
use crate::wire::writer::Writer;

pub(crate) trait Payload: Field {
    const NAME: &str;
    const WRITTEN: i16;
    const FIRST_FLEXIBLE: i16 = i16::MAX;

    fn encode(&self) -> Bytes {
        let mut writer = Writer::new(Vec::new(), Self::WRITTEN >= Self::FIRST_FLEXIBLE);
        writer.bytes.put_i16(Self::WRITTEN);
        self.write(&mut writer, Self::WRITTEN);
        writer.bytes.into()
    }

    /// Newer versions only add at the end, so bytes that are left are passed over.
    fn decode(bytes: &Bytes) -> Result<Self, Error> {
        let version = version_of(bytes).unwrap_or(0);
        let body = bytes.slice(bytes.len().min(2)..);
        Self::read(&mut Decoder::new(&body, version, version >= Self::FIRST_FLEXIBLE), Self::NAME)
            .map_err(|fault| fault.within(format_args!("{} v{version}", Self::NAME)))
    }
}

pub(crate) fn version_of(bytes: &[u8]) -> Option<i16> {
    bytes.first_chunk().copied().map(i16::from_be_bytes)
}

macro_rules! payloads {
    ($($type:ident: $name:literal, written as $version:literal $(, flexible from $flexible:literal)?;)*) => {$(
        impl Payload for $type {
            const NAME: &str = $name;
            const WRITTEN: i16 = $version;
            $(const FIRST_FLEXIBLE: i16 = $flexible;)?
        }
    )*};
}

payloads! {
    Subscription: "subscription", written as 3;
    Assignment: "assignment", written as 0;
    OffsetKey: "offset key", written as 1;
    OffsetValue: "offset", written as 3, flexible from 4;
    GroupKey: "group key", written as 2;
    GroupValue: "group", written as 3, flexible from 4;
    GroupEpochKey: "group epoch key", written as 3;
    GroupEpochValue: "group epoch", written as 0, flexible from 0;
    MemberKey: "member key", written as 5;
    MemberValue: "member", written as 0, flexible from 0;
    TargetEpochKey: "target epoch key", written as 6;
    TargetKey: "target key", written as 7;
    TargetValue: "target", written as 0, flexible from 0;
    CurrentKey: "current assignment key", written as 8;
    CurrentValue: "current assignment", written as 0, flexible from 0;
    TransactionKey: "transaction key", written as 0;
    TransactionValue: "transaction", written as 1, flexible from 1;
}

structures! {
    Subscription {
        topics: Vec<String>,
        user_data: Bytes,
        owned: Vec<TopicPartitions> [1..],
        generation: i32 [2..] = -1,
        rack: Option<String> [3..],
    }

    Assignment {
        topics: Vec<TopicPartitions>,
        user_data: Bytes,
    }

    /// Key versions 0 and 1.
    OffsetKey {
        group: String,
        topic: String,
        partition: i32,
    }

    OffsetValue {
        offset: i64,
        leader_epoch: i32 [3..] = -1,
        metadata: String,
        committed_at: i64,
        expires_at: i64 [1..=1] = -1,
    }

    /// Key version 2.
    GroupKey {
        group: String,
    }

    GroupValue {
        protocol_type: String,
        generation: i32,
        protocol: Option<String>,
        leader: Option<String>,
        changed_at: i64 [2..] = -1,
        members: Vec<StoredMember>,
    }

    StoredMember {
        member: String,
        instance: Option<String> [3..],
        client_id: String,
        host: String,
        rebalance_timeout_ms: i32 [1..],
        session_timeout_ms: i32,
        subscription: Bytes,
        assignment: Bytes,
    }

    /// This and those up to `CurrentValue` are of KIP-848's groups.
    GroupEpochKey {
        group: String,
    }

    /// Also the value of a `TargetEpochKey`.
    GroupEpochValue {
        epoch: i32,
    }

    MemberKey {
        group: String,
        member: String,
    }

    MemberValue {
        instance: Option<String>,
        rack: Option<String>,
        client_id: String,
        host: String,
        topics: Vec<String>,
        pattern: Option<String>,
        rebalance_timeout_ms: i32 = -1,
        assignor: Option<String>,
    }

    TargetEpochKey {
        group: String,
    }

    TargetKey {
        group: String,
        member: String,
    }

    TargetValue {
        topics: Vec<PartitionsById>,
    }

    CurrentKey {
        group: String,
        member: String,
    }

    CurrentValue {
        epoch: i32,
        previous_epoch: i32,
        state: i8,
        assigned: Vec<PartitionsById>,
        revoking: Vec<PartitionsById>,
    }

    TransactionKey {
        transactional_id: String,
    }

    TransactionValue {
        producer_id: i64,
        producer_epoch: i16,
        timeout_ms: i32,
        state: i8,
        topics: Option<Vec<TopicPartitions>>,
        updated_at: i64,
        started_at: i64;
        0 => previous_producer_id: Option<i64> [1..],
        1 => next_producer_id: Option<i64> [1..],
        2 => client_transaction_version: i16 [1..],
    }
}
