//! Asks for the ends of the partitions that aren't being fetched, so that their lag can feed an alert.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::cursor::Cursor;
use crate::client::consumer::feed::Feed;
use crate::client::consumer::mailbox::Token;
use crate::client::engine::{Destination, Dispatcher, Pending};
use crate::wire::messages::list_offsets::{LATEST, ListOffsetsRequest, PartitionToList};
use crate::{Cluster, ErrorCode, NodeId};

const INTERVAL: Duration = Duration::from_secs(1);

struct Question {
    pending: Pending<ListOffsetsRequest>,
    feeds: Vec<(Arc<Feed>, Token)>,
}

/// A failure is made up for by the next round.
#[derive(Default)]
pub(super) struct EndWatch {
    next_round: Option<Instant>,
    by_leader: BTreeMap<NodeId, Question>,
}

impl EndWatch {
    pub(super) fn ask_if_due<'a>(
        &mut self,
        cursors: impl Iterator<Item = &'a Cursor>,
        cluster: &Cluster,
        dispatcher: &mut Dispatcher,
    ) {
        if self.next_round.is_some_and(|time| !dispatcher.is_due(time)) {
            return;
        }
        dispatcher.wake_by(*self.next_round.insert(dispatcher.now() + INTERVAL));
        let mut by_leader = BTreeMap::<NodeId, Vec<_>>::new();
        for cursor in cursors {
            match cluster.leader(cursor.key().topic(), cursor.key().partition) {
                Some(leader) => by_leader.entry(leader.id()).or_default().push(cursor),
                None => drop(dispatcher.context.metadata.report_error(ErrorCode::LEADER_NOT_AVAILABLE)),
            }
        }
        for (id, cursors) in by_leader {
            let Some(leader) = cluster.node(id).filter(|_| !self.by_leader.contains_key(&id)) else {
                continue;
            };
            let wanted = cursors.iter().map(|cursor| cursor.key()).map(|key| {
                (
                    key.topic(),
                    PartitionToList { partition: key.partition, current_leader_epoch: -1, timestamp: LATEST },
                )
            });
            let request = ListOffsetsRequest::of(wanted, dispatcher.context.config.isolation_level);
            let pending = dispatcher.send(request, Destination::Broker(leader.clone()), dispatcher.never());
            let feeds = cursors.iter().map(|cursor| (cursor.feed.clone(), cursor.token)).collect();
            self.by_leader.insert(id, Question { pending, feeds });
        }
    }

    pub(super) fn read(&mut self, dispatcher: &Dispatcher) {
        self.by_leader.retain(|_, question| {
            let Some(outcome) = question.pending.take() else { return true };
            let listed =
                HashMap::<_, _>::from_iter(outcome.iter().flat_map(|response| response.body.partitions()));
            for (feed, token) in &question.feeds {
                match listed.get(&(feed.key.topic(), feed.key.partition)) {
                    Some(end) if end.error == ErrorCode::NONE => feed.raise_end(*token, end.offset),
                    Some(refused) => drop(dispatcher.context.metadata.report_error(refused.error)),
                    None => {}
                }
            }
            false
        });
    }
}
