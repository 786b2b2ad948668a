//! How a group's leader shares out the partitions.

use std::collections::{BTreeMap, BTreeSet};

use crate::Error;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::client::consumer) enum Assignor {
    /// Each topic is cut into consecutive runs, one for each of its subscribers.
    Range,
    /// All partitions are dealt out in turn.
    RoundRobin,
}

/// The partitions of each member, by topic.
pub(super) type Shares<'a> = BTreeMap<&'a str, BTreeMap<&'a str, Vec<i32>>>;

impl Assignor {
    /// Sticky ones are passed over if another is left, since Java lists one by default.
    pub(in crate::client::consumer) fn parse_list(list: &str) -> Result<Vec<Self>, Error> {
        let invalid = || {
            Error::invalid_input(format!(
                "partition.assignment.strategy: expected range, roundrobin or both, got {list:?}"
            ))
        };
        let mut assignors = Vec::new();
        for name in list.split(',').map(str::trim).filter(|name| !name.is_empty()) {
            let name = name
                .trim_start_matches("org.apache.kafka.clients.consumer.")
                .trim_end_matches("Assignor")
                .to_ascii_lowercase();
            match [Self::Range, Self::RoundRobin].into_iter().find(|assignor| assignor.name() == name) {
                Some(assignor) if !assignors.contains(&assignor) => assignors.push(assignor),
                None if !name.ends_with("sticky") => return Err(invalid()),
                _ => {}
            }
        }
        if assignors.is_empty() { Err(invalid()) } else { Ok(assignors) }
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Range => "range",
            Self::RoundRobin => "roundrobin",
        }
    }

    pub(super) fn assign<'a>(
        self,
        members: &'a BTreeMap<String, BTreeSet<String>>,
        partition_counts: &'a BTreeMap<String, usize>,
    ) -> Shares<'a> {
        let mut shares: Shares<'a> = members.keys().map(|id| (&**id, BTreeMap::new())).collect();
        let mut last_served = None;
        for (topic, &count) in partition_counts {
            let subscribers: Vec<&str> =
                members.iter().filter(|(_, topics)| topics.contains(topic)).map(|(id, _)| &**id).collect();
            let (Some(even), Some(extra)) =
                (count.checked_div(subscribers.len()), count.checked_rem(subscribers.len()))
            else {
                continue;
            };
            let mut runs = subscribers
                .iter()
                .enumerate()
                .flat_map(|(rank, id)| std::iter::repeat_n(*id, even + usize::from(rank < extra)));
            for partition in 0..count {
                last_served = match self {
                    Self::Range => runs.next(),
                    Self::RoundRobin => Some(
                        subscribers
                            [subscribers.partition_point(|id| Some(*id) <= last_served) % subscribers.len()],
                    ),
                };
                if let Some(id) = last_served {
                    shares.entry(id).or_default().entry(topic).or_default().push(partition as i32);
                }
            }
        }
        shares
    }
}
