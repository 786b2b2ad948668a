//! The flat arrays that hold one topic's partitions.

use super::{Leaders, Leadership, NONE, NodeId, Nodes, ReplicaLists};
use crate::ErrorCode;

/// The available partitions of every fully available topic up to this size.
static EVERY_PARTITION: [i32; 4096] = {
    let mut ids = [0; 4096];
    let mut id = 0;
    while id < ids.len() {
        ids[id] = id as i32;
        id += 1;
    }
    ids
};

/// What a healthy topic of ordinary size doesn't need. The lists are sorted by partition.
#[derive(Clone, Default, PartialEq)]
struct Irregular {
    available: Box<[i32]>,
    errors: Box<[(u32, ErrorCode)]>,
    /// Leaders that were reported, but are missing from the broker list.
    unlisted: Box<[(u32, i32)]>,
}

#[derive(Clone)]
#[repr(C)]
pub(crate) struct Partitions {
    /// Only leaders that can be reached, so that a route needs no second look.
    leaders: Leaders,
    irregular: Option<Box<Irregular>>,
    replicas: ReplicaLists,
}

impl Partitions {
    pub(crate) fn empty() -> Self {
        Self { leaders: Leaders::default(), irregular: None, replicas: ReplicaLists::uniform(&[], 0) }
    }

    /// `leaders` are as reported; `errors` is sorted by partition; `nodes` are brokers, not seeds.
    pub(crate) fn new(
        mut leaders: Leaders,
        errors: &[(u32, ErrorCode)],
        replicas: ReplicaLists,
        nodes: &Nodes,
    ) -> Self {
        let are_all_listed = nodes.contains_all(&leaders);
        if are_all_listed && errors.is_empty() && leaders.len() <= EVERY_PARTITION.len() {
            return Self { leaders, irregular: None, replicas };
        }
        let mut available = Vec::with_capacity(leaders.len());
        let mut unlisted = Vec::new();
        if are_all_listed {
            available.extend(0..leaders.len() as i32);
        } else {
            for partition in 0..leaders.len() {
                let entry = leaders.get(partition).unwrap_or(Leadership::NONE);
                if nodes.contains(NodeId::new(entry.leader)) {
                    available.push(partition as i32);
                    continue;
                }
                if entry.leader >= 0 {
                    unlisted.push((partition as u32, entry.leader));
                }
                leaders.set(partition, Leadership { leader: NONE, ..entry });
            }
        }
        let irregular =
            Irregular { available: available.into(), errors: errors.into(), unlisted: unlisted.into() };
        Self { leaders, irregular: Some(Box::new(irregular)), replicas }
    }

    /// A copy for the broker list `nodes`, in which `edits` replace leaders and clear their errors.
    pub(crate) fn edited(&self, edits: &[(u32, Leadership)], nodes: &Nodes) -> Self {
        let mut leaders = self.leaders.clone();
        for (partition, _) in self.irregular.iter().flat_map(|irregular| &irregular.unlisted) {
            leaders.set(*partition as usize, self.reported(*partition as usize));
        }
        let mut errors = self.errors().to_vec();
        for (partition, leadership) in edits {
            leaders.set(*partition as usize, *leadership);
            if let Ok(position) = errors.binary_search_by_key(partition, |(failed, _)| *failed) {
                errors[position].1 = ErrorCode::NONE;
            }
        }
        errors.retain(|(_, code)| *code != ErrorCode::NONE);
        Self::new(leaders, &errors, self.replicas.clone(), nodes)
    }

    pub(super) fn heap_bytes(&self) -> usize {
        let irregular = self.irregular.as_deref().map_or(0, |lists| {
            size_of_val(lists)
                + size_of_val(&*lists.available)
                + size_of_val(&*lists.errors)
                + size_of_val(&*lists.unlisted)
        });
        self.leaders.heap_bytes() + irregular + self.replicas.heap_bytes()
    }

    pub(crate) fn forget_epochs(&mut self) {
        self.leaders.forget_epochs();
    }

    #[inline]
    pub(crate) fn leaders(&self) -> &Leaders {
        &self.leaders
    }

    #[inline]
    pub(crate) fn available(&self) -> &[i32] {
        match &self.irregular {
            None => &EVERY_PARTITION[..self.leaders.len()],
            Some(irregular) => &irregular.available,
        }
    }

    /// Whether every partition has a listed leader and no error. It can be false although they do.
    pub(crate) fn is_regular(&self) -> bool {
        self.irregular.is_none()
    }

    pub(crate) fn errors(&self) -> &[(u32, ErrorCode)] {
        self.irregular.as_ref().map_or(&[], |irregular| &irregular.errors)
    }

    pub(crate) fn replicas(&self) -> &ReplicaLists {
        &self.replicas
    }

    pub(crate) fn error(&self, partition: usize) -> ErrorCode {
        find(self.errors(), partition).unwrap_or_default()
    }

    /// The partition's entry with the leader that the broker named, listed or not.
    pub(crate) fn reported(&self, partition: usize) -> Leadership {
        let entry = self.leaders.get(partition).unwrap_or(Leadership::NONE);
        let unlisted = self.irregular.as_ref().and_then(|irregular| find(&irregular.unlisted, partition));
        Leadership { leader: unlisted.unwrap_or(entry.leader), ..entry }
    }

    /// True only if both hold the same. It can be false although they do.
    pub(crate) fn is_identical(&self, other: &Self) -> bool {
        self.leaders == other.leaders && self.irregular == other.irregular && self.replicas == other.replicas
    }
}

fn find<T: Copy>(sorted: &[(u32, T)], partition: usize) -> Option<T> {
    let position = sorted.binary_search_by_key(&partition, |(key, _)| *key as usize).ok()?;
    Some(sorted[position].1)
}
