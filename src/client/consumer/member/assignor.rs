//! The assignors of the classic protocol, and what its leader makes of the members' subscriptions.

use std::collections::BTreeMap;

use bytes::Bytes;

use crate::Error;
use crate::assignors::{Subscriber, range, round_robin, sticky, withhold_moving};
use crate::wire::messages::membership::{JoinedMember, Named};
use crate::wire::messages::offsets::TopicPartitions;
use crate::wire::messages::payloads::{Assignment, Payload, Subscription};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::client::consumer) enum Assignor {
    Range,
    RoundRobin,
    CooperativeSticky,
}

/// Each member's id and subscription. Static members come first, by their instance ids, so that a new member id
/// moves nothing (KIP-345).
pub(super) fn subscriptions(mut members: Vec<JoinedMember>) -> Vec<(String, Subscription)> {
    members.sort_by(|a, b| {
        (a.instance.is_none(), &a.instance, &a.member).cmp(&(b.instance.is_none(), &b.instance, &b.member))
    });
    let decode = |JoinedMember { member, subscription, .. }| {
        // One member's nonsense must not keep the others from their partitions.
        let decoded = Subscription::decode(&subscription)
            .inspect_err(|error| tracing::warn!(?member, "giving a member nothing: {error}"));
        (member, decoded.unwrap_or_default())
    };
    members.into_iter().map(decode).collect()
}

impl Assignor {
    /// The eager sticky one is passed over if another is left.
    pub(in crate::client::consumer) fn parse_list(list: &str) -> Result<Vec<Self>, Error> {
        let invalid = || {
            Error::invalid_input(format!(
                "partition.assignment.strategy: expected range, roundrobin or cooperative-sticky, got {list:?}"
            ))
        };
        let mut assignors = Vec::new();
        for name in list.split(',').map(str::trim).filter(|name| !name.is_empty()) {
            let name = name
                .trim_start_matches("org.apache.kafka.clients.consumer.")
                .trim_end_matches("Assignor")
                .to_ascii_lowercase();
            let assignor = match &*name {
                "range" => Self::Range,
                "roundrobin" => Self::RoundRobin,
                "cooperative-sticky" | "cooperativesticky" => Self::CooperativeSticky,
                _ if name.ends_with("sticky") => continue,
                _ => return Err(invalid()),
            };
            if !assignors.contains(&assignor) {
                assignors.push(assignor);
            }
        }
        if assignors.is_empty() { Err(invalid()) } else { Ok(assignors) }
    }

    /// Only then may a member keep its partitions while it joins, since the group may choose any of them (KIP-429).
    pub(in crate::client::consumer) fn are_cooperative(assignors: &[Self]) -> bool {
        assignors == [Self::CooperativeSticky]
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Range => "range",
            Self::RoundRobin => "roundrobin",
            Self::CooperativeSticky => "cooperative-sticky",
        }
    }

    /// An older leader of Java's reads the generation from here.
    pub(super) fn user_data(self, generation: i32) -> Bytes {
        if self == Self::CooperativeSticky {
            Bytes::copy_from_slice(&generation.to_be_bytes())
        } else {
            Bytes::new()
        }
    }

    pub(super) fn assign(
        self,
        members: &[(String, Subscription)],
        partition_counts: &BTreeMap<&str, usize>,
    ) -> Vec<Named> {
        let names = Vec::from_iter(partition_counts.keys().copied());
        let counts = Vec::from_iter(partition_counts.values().copied());
        let indices = ahash::AHashMap::<&str, usize>::from_iter(names.iter().copied().zip(0..));
        let subscribers = Vec::from_iter(members.iter().map(|(_, subscription)| {
            let mut topics =
                Vec::from_iter(subscription.topics.iter().filter_map(|name| indices.get(&**name).copied()));
            topics.sort_unstable();
            topics.dedup();
            let owned = TopicPartitions::each(&subscription.owned);
            let owned =
                owned.filter_map(|(name, partition)| Some((*indices.get(name)?, partition))).collect();
            Subscriber { topics, owned, generation: generation_of(subscription) }
        }));
        let shares = match self {
            Self::Range => range(&counts, &subscribers),
            Self::RoundRobin => round_robin(&counts, &subscribers),
            Self::CooperativeSticky => {
                let mut shares = sticky(&counts, &subscribers);
                withhold_moving(&mut shares, &counts, &subscribers);
                shares
            }
        };
        let encoded = members.iter().zip(shares).map(|((member, _), share)| {
            let topics =
                TopicPartitions::group(share.into_iter().map(|(topic, partition)| (names[topic], partition)));
            Named { name: member.clone(), bytes: Assignment { topics, ..Default::default() }.encode() }
        });
        encoded.collect()
    }
}

/// Before the subscription had a field for it (KIP-792), Java's and librdkafka's user data both ended with it.
fn generation_of(subscription: &Subscription) -> i32 {
    match subscription.user_data.last_chunk() {
        Some(bytes) if subscription.generation < 0 => i32::from_be_bytes(*bytes),
        _ => subscription.generation,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_generation_is_that_of_the_field_or_else_the_end_of_the_user_data() {
        let generation = |generation, user_data: &'static [u8]| {
            generation_of(&Subscription { generation, user_data: user_data.into(), ..Default::default() })
        };
        let librdkafkas = b"\0\0\0\x01\0\x01t\0\0\0\0\0\0\0\x07";
        assert_eq!(
            [
                generation(5, b"\0\0\0\x06"),
                generation(-1, b"\0\0\0\x06"),
                generation(-1, librdkafkas),
                generation(-1, b"")
            ],
            [5, 6, 7, -1]
        );
    }
}
