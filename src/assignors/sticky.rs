//! The sticky assignor: balance first, and then as few moves as that allows.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use ahash::AHashMap;
use fixedbitset::FixedBitSet;

use super::{Share, Subscriber, subscribers_by_topic};

/// The claim on a partition that has the highest generation.
#[derive(Clone, Copy, PartialEq)]
enum Claim {
    None,
    Of { member: usize, generation: i32 },
    Tied { generation: i32 },
}

/// By topic and partition.
fn claims(partition_counts: &[usize], members: &[Subscriber]) -> Vec<Vec<Claim>> {
    let mut claims = Vec::from_iter(partition_counts.iter().map(|count| vec![Claim::None; *count]));
    for (index, subscriber) in members.iter().enumerate() {
        for (topic, partition) in &subscriber.owned {
            let Some(claim) = claims[*topic].get_mut(*partition as usize) else { continue };
            *claim = match *claim {
                Claim::Of { generation, .. } | Claim::Tied { generation }
                    if generation > subscriber.generation =>
                {
                    *claim
                }
                Claim::Of { member, .. } if member == index => *claim,
                Claim::Of { generation, .. } | Claim::Tied { generation }
                    if generation == subscriber.generation =>
                {
                    Claim::Tied { generation }
                }
                _ => Claim::Of { member: index, generation: subscriber.generation },
            };
        }
    }
    claims
}

#[derive(Clone)]
struct Pile {
    topics: FixedBitSet,
    partitions: AHashMap<usize, Vec<i32>>,
}

impl Pile {
    fn add(&mut self, topic: usize, partition: i32) {
        self.topics.insert(topic);
        self.partitions.entry(topic).or_default().push(partition);
    }

    fn take_one_of(&mut self, wanted: &FixedBitSet) -> Option<(usize, i32)> {
        let topic = self.topics.intersection(wanted).next()?;
        let partitions = self.partitions.get_mut(&topic)?;
        self.topics.set(topic, partitions.len() > 1);
        Some((topic, partitions.pop()?))
    }
}

struct Member {
    topics: FixedBitSet,
    count: usize,
    /// The topics of both piles.
    held: FixedBitSet,
    kept: Pile,
    /// Passing one of these on stops no reader.
    gained: Pile,
}

impl Member {
    fn gain(&mut self, topic: usize, partition: i32) {
        self.gained.add(topic, partition);
        self.held.insert(topic);
        self.count += 1;
    }

    fn keep(&mut self, topic: usize, partition: i32) {
        self.kept.add(topic, partition);
        self.held.insert(topic);
        self.count += 1;
    }

    fn give_one_of(&mut self, wanted: &FixedBitSet) -> Option<(usize, i32)> {
        let (topic, partition) = self.gained.take_one_of(wanted).or_else(|| self.kept.take_one_of(wanted))?;
        self.held.set(topic, self.gained.topics.contains(topic) || self.kept.topics.contains(topic));
        self.count -= 1;
        Some((topic, partition))
    }

    fn can_give_to(&self, other: &Self) -> bool {
        !self.held.is_disjoint(&other.topics)
    }
}

/// No member ends with two partitions more than another that could take one of them.
pub(crate) fn sticky(partition_counts: &[usize], subscribers: &[Subscriber]) -> Vec<Share> {
    let no_topics = FixedBitSet::with_capacity(partition_counts.len());
    let empty = Pile { topics: no_topics.clone(), partitions: AHashMap::new() };
    let mut members = Vec::from_iter(subscribers.iter().map(|subscriber| {
        let mut topics = no_topics.clone();
        topics.extend(subscriber.topics.iter().copied());
        Member { topics, count: 0, held: no_topics.clone(), kept: empty.clone(), gained: empty.clone() }
    }));
    let mut unowned = vec![Vec::new(); partition_counts.len()];
    for (topic, claims) in claims(partition_counts, subscribers).into_iter().enumerate() {
        for (partition, claim) in (0..).zip(claims) {
            match claim {
                Claim::Of { member, .. } if members[member].topics.contains(topic) => {
                    members[member].keep(topic, partition);
                }
                _ => unowned[topic].push(partition),
            }
        }
    }
    deal(&unowned, subscribers, &mut members);
    while level(&mut members) {}
    members.into_iter().map(into_share).collect()
}

/// Each goes to the subscriber that has least. Topics with few subscribers come first, since they leave little choice.
fn deal(unowned: &[Vec<i32>], subscribers: &[Subscriber], members: &mut [Member]) {
    let mut topics = Vec::from_iter(subscribers_by_topic(unowned.len(), subscribers).into_iter().enumerate());
    topics.retain(|(topic, _)| !unowned[*topic].is_empty());
    topics.sort_by_key(|(_, takers)| takers.len());
    for (topic, takers) in topics {
        let mut takers =
            BinaryHeap::from_iter(takers.into_iter().map(|index| Reverse((members[index].count, index))));
        for partition in &unowned[topic] {
            let Some(mut least) = takers.peek_mut() else { break };
            let Reverse((count, index)) = &mut *least;
            members[*index].gain(topic, *partition);
            *count += 1;
        }
    }
}

/// Moves partitions from those who have most to those who have least, and says whether it moved any.
/// Each move lowers the sum of the squares of the counts, so this ends.
fn level(members: &mut [Member]) -> bool {
    let mut givers =
        BTreeSet::from_iter(members.iter().enumerate().map(|(index, member)| (member.count, index)));
    let mut takers = givers.clone();
    let mut has_moved = false;
    'moves: while let (Some(&(most, richest)), Some(&(least, poorest))) = (givers.last(), takers.first()) {
        // From both ends by turns, since either search may have to pass most members.
        let mut richer = givers.range((least + 2, 0)..).rev().map(|(_, other)| (*other, poorest));
        let mut poorer =
            takers.iter().take_while(|(count, _)| count + 2 <= most).map(|(_, other)| (richest, *other));
        let can_move = |(giver, taker): &(usize, usize)| members[*giver].can_give_to(&members[*taker]);
        let (giver, taker) = loop {
            let Some(to_poorest) = richer.next() else {
                takers.pop_first();
                continue 'moves;
            };
            let Some(from_richest) = poorer.next() else {
                givers.pop_last();
                continue 'moves;
            };
            if let Some(pair) = [from_richest, to_poorest].into_iter().find(can_move) {
                break pair;
            }
        };
        let [from, to] = members.get_disjoint_mut([giver, taker]).expect("their counts differ");
        for set in [&mut givers, &mut takers] {
            if set.remove(&(from.count, giver)) {
                set.insert((from.count - 1, giver));
            }
            if set.remove(&(to.count, taker)) {
                set.insert((to.count + 1, taker));
            }
        }
        let (topic, partition) = from.give_one_of(&to.topics).expect("it can give");
        to.gain(topic, partition);
        has_moved = true;
    }
    has_moved
}

fn into_share(member: Member) -> Share {
    let mut share = Share::with_capacity(member.count);
    for (topic, partitions) in member.kept.partitions.into_iter().chain(member.gained.partitions) {
        share.extend(partitions.into_iter().map(|partition| (topic, partition)));
    }
    share.sort_unstable();
    share
}

/// A partition that moves goes to nobody until its owner has let go, and joined again (KIP-429).
#[cfg(feature = "consumer")]
pub(crate) fn withhold_moving(shares: &mut [Share], partition_counts: &[usize], members: &[Subscriber]) {
    let claims = claims(partition_counts, members);
    for (index, share) in shares.iter_mut().enumerate() {
        share.retain(|(topic, partition)| match claims[*topic][*partition as usize] {
            Claim::None => true,
            Claim::Of { member, .. } => member == index,
            Claim::Tied { .. } => false,
        });
    }
}
