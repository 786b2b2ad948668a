//! The partition for records without a key: it stays for a batch, and avoids slow brokers (KIP-794).

use super::settings::Settings;
use crate::Topic;

/// After this many draws, any candidate will do.
const MAX_DRAWS: usize = 1000;

#[derive(Default)]
pub(super) struct AdaptiveSticky {
    partition: Option<i32>,
    bytes: usize,
    candidates: Vec<i32>,
}

impl AdaptiveSticky {
    /// `backlog` gives a partition's queued batches, or `None` if it is stalled. `longest` is the topic's greatest.
    #[inline(always)]
    pub(super) fn partition(
        &mut self,
        topic: &Topic,
        settings: &Settings,
        longest: impl FnOnce() -> u32,
        backlog: impl Fn(i32) -> Option<u32>,
    ) -> i32 {
        let can_stay = |number: &i32| {
            topic
                .route_to(*number)
                .is_ok_and(|route| route.leader_id().is_some() || topic.available_partitions().is_empty())
        };
        self.partition.filter(can_stay).unwrap_or_else(|| self.draw(topic, settings, longest(), &backlog))
    }

    /// It moves on with a full batch, so that none is left part-filled, or else after two batches' worth.
    #[inline(always)]
    pub(super) fn note(&mut self, record_bytes: usize, filled_batch: bool, batch_bytes: usize) {
        self.bytes += record_bytes;
        // A full batch has fewer bytes of records than its size, so "a batch's worth" is generous.
        if (filled_batch && self.bytes >= batch_bytes - batch_bytes / 4) || self.bytes >= 2 * batch_bytes {
            self.partition = None;
        }
    }

    #[cold]
    fn draw(
        &mut self,
        topic: &Topic,
        settings: &Settings,
        longest: u32,
        backlog: &dyn Fn(i32) -> Option<u32>,
    ) -> i32 {
        let config = &settings.config;
        let rack =
            Some(&*config.client_rack).filter(|rack| config.partitioner_rack_aware && !rack.is_empty());
        let mut candidates = topic.available_partitions();
        if rack.is_some() || !config.partitioner_availability_timeout.is_zero() {
            self.candidates.clear();
            self.candidates.extend(candidates.iter().filter(|number| backlog(**number).is_some()));
            let is_near = |number: &i32| topic.leader(*number).is_some_and(|leader| leader.rack() == rack);
            if rack.is_some() && self.candidates.iter().any(is_near) {
                self.candidates.retain(is_near);
            }
            candidates = if self.candidates.is_empty() { candidates } else { &self.candidates };
        }

        let any = || match candidates {
            [] => fastrand::i32(0..topic.partition_count() as i32),
            _ => candidates[fastrand::usize(..candidates.len())],
        };
        // Keeping a draw with these odds gives each the weight `longest + 1 - own`, without a pass over all.
        let is_kept = |number: &i32| {
            !config.partitioner_adaptive_partitioning_enable
                || fastrand::u32(..=longest) >= backlog(*number).unwrap_or(longest).min(longest)
        };
        let number = std::iter::repeat_with(any).take(MAX_DRAWS).find(is_kept).unwrap_or_else(any);
        self.partition = Some(number);
        self.bytes = 0;
        number
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::cluster::{Label, Leaders, Leadership, Nodes, Partitions, ReplicaLists, TopicHead};
    use crate::{Config, Node};

    /// The share of each of three partitions, which brokers 0 to 2 in racks "a", "b" and "b" lead.
    fn shares(config: Config, backlogs: [Option<u32>; 3]) -> [u32; 3] {
        let nodes = Arc::new(Nodes::new(
            (0..).zip(["a", "b", "b"]).map(|(id, rack)| Node::new(id.into(), "h", 1, Some(rack))).collect(),
        ));
        let leaders = Leaders::new(&[0, 1, 2].map(|leader| Leadership { leader, epoch: 0 }));
        let partitions = Partitions::new(leaders, &[], ReplicaLists::uniform_packed::<1>(&[], 0), &nodes);
        let topic = Topic::new(Label::new("t", 0), nodes, TopicHead::default(), partitions);
        let (settings, longest, mut counts) =
            (Settings::new(config, None).unwrap(), backlogs.into_iter().flatten().max().unwrap_or(0), [0; 3]);
        fastrand::seed(1);
        for _ in 0..80_000 {
            counts[AdaptiveSticky::default().partition(
                &topic,
                &settings,
                || longest,
                |number| backlogs[number as usize],
            ) as usize] += 1;
        }
        counts.map(|count| (count + 1667) * 24 / 80_000)
    }

    #[test]
    fn shorter_queues_are_drawn_more_often() {
        assert_eq!(shares(Config::default(), [Some(0), Some(3), Some(1)]), [12, 3, 9]);
        assert_eq!(
            shares(
                Config::default().partitioner_adaptive_partitioning_enable(false),
                [Some(0), Some(3), Some(1)]
            ),
            [8, 8, 8]
        );
    }

    #[test]
    fn stalled_partitions_and_other_racks_are_avoided_while_there_is_a_choice() {
        let wary = || Config::default().set("partitioner.availability.timeout.ms", "1").unwrap();
        assert_eq!(shares(wary(), [None, Some(0), Some(0)]), [0, 12, 12]);
        assert_eq!(shares(wary(), [None; 3]), [8, 8, 8]);
        let near = |rack| Config::default().client_rack(rack).partitioner_rack_aware(true);
        assert_eq!(shares(near("a"), [Some(0); 3]), [24, 0, 0]);
        assert_eq!(shares(near("c"), [Some(0); 3]), [8, 8, 8]);
    }
}
