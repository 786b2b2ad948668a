//! How a group's partitions are shared out, by its leader or by the coordinator. Topics and members are indices.

mod sticky;
#[cfg(test)]
mod tests;

use regex_lite::Regex;

pub(crate) use sticky::sticky;
#[cfg(feature = "consumer")]
pub(crate) use sticky::withhold_moving;

/// Topics, each with one of its partitions.
pub(crate) type Share = Vec<(usize, i32)>;

#[derive(Clone, Debug, Default)]
pub(crate) struct Subscriber {
    /// Without repeats.
    pub(crate) topics: Vec<usize>,
    /// What it claims to have. That may be stale, or not exist.
    pub(crate) owned: Share,
    /// Of the claim.
    pub(crate) generation: i32,
}

/// For each topic, in the members' order.
fn subscribers_by_topic(topics: usize, members: &[Subscriber]) -> Vec<Vec<usize>> {
    let mut subscribers = vec![Vec::new(); topics];
    for (index, member) in members.iter().enumerate() {
        for topic in &member.topics {
            subscribers[*topic].push(index);
        }
    }
    subscribers
}

/// Each topic is cut into consecutive runs, one for each of its subscribers.
pub(crate) fn range(partition_counts: &[usize], members: &[Subscriber]) -> Vec<Share> {
    let mut shares = vec![Share::new(); members.len()];
    for (topic, subscribers) in subscribers_by_topic(partition_counts.len(), members).iter().enumerate() {
        let count = partition_counts[topic];
        let mut partitions = (0..count as i32).map(|partition| (topic, partition));
        for (rank, member) in subscribers.iter().enumerate() {
            let length = count / subscribers.len() + usize::from(rank < count % subscribers.len());
            shares[*member].extend(partitions.by_ref().take(length));
        }
    }
    shares
}

/// All partitions are dealt out in turn.
#[cfg(feature = "consumer")]
pub(crate) fn round_robin(partition_counts: &[usize], members: &[Subscriber]) -> Vec<Share> {
    let mut shares = vec![Share::new(); members.len()];
    let mut last_served = None;
    for (topic, subscribers) in subscribers_by_topic(partition_counts.len(), members).iter().enumerate() {
        let next = subscribers.partition_point(|member| Some(*member) <= last_served);
        let turns = subscribers[next..].iter().chain(subscribers.iter().cycle());
        for (partition, member) in (0..partition_counts[topic] as i32).zip(turns) {
            shares[*member].push((topic, partition));
            last_served = Some(*member);
        }
    }
    shares
}

/// A subscription's pattern, which must match a whole name, as in Java and on the brokers.
pub(crate) fn whole_name_pattern(pattern: &str) -> Result<Regex, regex_lite::Error> {
    // On its own first, since `a)|(b` would fit the brackets.
    Regex::new(pattern).and_then(|_| Regex::new(&format!("^(?:{pattern})$")))
}
