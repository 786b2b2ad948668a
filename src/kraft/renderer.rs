//! From a topic as the log states it to a snapshot's arrays, as a broker would answer.

use super::brokers::OnListener;
use super::disks::Disks;
use super::partitions::PartitionTable;
use crate::ErrorCode;
use crate::cluster::{
    Leaders, Leadership, NONE, Nodes, Partitions, PartitionsBuilder, ReplicaLists, Row, Word,
};

/// Its buffers are reused from topic to topic.
#[derive(Default)]
pub(super) struct Renderer {
    builder: PartitionsBuilder,
    leaders: Vec<Leadership>,
    replicas: Vec<Word>,
    offline: Vec<Word>,
}

impl Renderer {
    /// `nodes` are the live ones of `brokers`, by which the disks have been judged. `None` if the numbers have a gap.
    pub(super) fn render(
        &mut self,
        table: &PartitionTable,
        disks: &Disks,
        brokers: OnListener<'_>,
        nodes: &Nodes,
    ) -> Option<Partitions> {
        if table.has_gap() {
            return None;
        }
        self.healthy(table, disks, nodes).or_else(|| self.any(table, disks, brokers, nodes))
    }

    /// `None` unless all have a live leader and as many replicas, each online and in sync.
    fn healthy(&mut self, table: &PartitionTable, disks: &Disks, nodes: &Nodes) -> Option<Partitions> {
        let factor = table.iter().next()?.disks.len().max(1);
        // Each is overwritten. The table has this many words if it is healthy, so that bounds the room.
        self.leaders.resize(table.iter().len(), Leadership::NONE);
        self.replicas
            .resize(Some(table.iter().len() * factor).filter(|count| *count <= table.word_count())?, [0; 4]);
        let mut are_online = true;
        for ((partition, leadership), ids) in
            table.iter().zip(&mut self.leaders).zip(self.replicas.chunks_exact_mut(factor))
        {
            if partition.isr.is_some() || partition.disks.len() != factor {
                return None;
            }
            *leadership = partition.leadership;
            for (id, position) in ids.iter_mut().zip(partition.disks) {
                let disk = disks.get(*position);
                *id = disk.broker;
                are_online &= disk.is_online;
            }
        }
        let partitions = are_online.then(|| {
            Partitions::new(
                Leaders::new(&self.leaders),
                &[],
                ReplicaLists::uniform(&self.replicas, factor),
                nodes,
            )
        })?;
        (partitions.available().len() == self.leaders.len()).then_some(partitions)
    }

    fn any(
        &mut self,
        table: &PartitionTable,
        disks: &Disks,
        brokers: OnListener<'_>,
        nodes: &Nodes,
    ) -> Option<Partitions> {
        self.builder.begin(table.iter().len());
        for (number, partition) in (0..).zip(table.iter()) {
            self.replicas.clear();
            self.offline.clear();
            for disk in partition.disks.iter().map(|position| disks.get(*position)) {
                self.replicas.push(disk.broker);
                if !disk.is_online {
                    self.offline.push(disk.broker);
                }
            }
            let mut leadership = partition.leadership;
            let is_listed = nodes.contains(leadership.leader.into());
            let error = if is_listed { ErrorCode::NONE } else { brokers.leader_error(leadership.leader) };
            if error != ErrorCode::NONE {
                leadership.leader = NONE;
            }
            let replicas = &self.replicas[..];
            let row = Row {
                error,
                leadership,
                replicas,
                isr: partition.isr.unwrap_or(replicas),
                offline: &self.offline[..],
            };
            self.builder.put(number, row).ok()?;
        }
        self.builder.finish(nodes)
    }
}
