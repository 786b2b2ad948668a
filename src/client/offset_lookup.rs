//! Asks the leaders of any partitions for offsets, until all have answered.

use std::collections::{BTreeMap, HashMap};
use std::mem;
use std::time::{Duration, Instant};

use super::engine::{Destination, Dispatcher, Pending, Remedy, Response, errors};
use crate::time::after;
use crate::wire::messages::list_offsets::{ListOffsetsRequest, ListOffsetsResponse, PartitionToList};
use crate::{Cluster, Error, ErrorCode, ErrorKind, Node, TopicHandle};

/// A failed refresh publishes nothing, so it looks again this often.
const RECHECK: Duration = Duration::from_millis(50);

/// A topic and a partition.
type Key = (String, i32);

pub(super) struct OffsetLookup {
    /// Those that aren't being asked for, each with its timestamp.
    waiting: BTreeMap<Key, i64>,
    in_flight: Vec<Pending<ListOffsetsRequest>>,
    found: Vec<(Key, i64)>,
    _topics: Vec<TopicHandle>,
    /// Only after this refresh does a missing partition count as missing.
    refresh: Option<u64>,
    failures: u32,
    last_failure: Option<Error>,
    retry_at: Instant,
    deadline: Instant,
}

impl OffsetLookup {
    pub(super) fn new(wanted: BTreeMap<Key, i64>, deadline: Instant, dispatcher: &Dispatcher) -> Self {
        let mut names = Vec::from_iter(wanted.keys().map(|(topic, _)| topic));
        names.dedup();
        Self {
            // If the metadata is closed, this thread is about to end.
            _topics: names.iter().filter_map(|name| dispatcher.context.metadata.track(name).ok()).collect(),
            waiting: wanted,
            in_flight: Vec::new(),
            found: Vec::new(),
            refresh: None,
            failures: 0,
            last_failure: None,
            retry_at: dispatcher.now(),
            deadline,
        }
    }

    /// The offsets, once all are known. A partition with no record as late as its timestamp has none.
    pub(super) fn turn(&mut self, dispatcher: &mut Dispatcher) -> Result<Option<Vec<(Key, i64)>>, Error> {
        for pending in mem::take(&mut self.in_flight) {
            match pending.take() {
                Some(outcome) => self.read(&pending.request(), outcome, dispatcher)?,
                None => self.in_flight.push(pending),
            }
        }
        if self.waiting.is_empty() && self.in_flight.is_empty() {
            return Ok(Some(mem::take(&mut self.found)));
        }
        if dispatcher.is_due(self.deadline) {
            let cause = self.last_failure.as_ref().map(|failure| format!("; last: {failure}"));
            let message = format!("not every leader gave its offsets in time{}", cause.unwrap_or_default());
            return Err(Error::new(ErrorKind::TimedOut, message));
        }
        if !self.waiting.is_empty() && dispatcher.is_due(self.retry_at) {
            self.ask(dispatcher)?;
        }
        Ok(None)
    }

    fn ask(&mut self, dispatcher: &mut Dispatcher) -> Result<(), Error> {
        let metadata = dispatcher.context.metadata.clone();
        // Before the snapshot is taken, so that this has the refresh's news.
        let is_fresh = self.refresh.is_some_and(|ticket| metadata.is_refresh_over(ticket));
        let cluster = dispatcher.cluster();
        let mut by_leader = BTreeMap::new();
        for (key, timestamp) in mem::take(&mut self.waiting) {
            match leader_of(&key, &cluster) {
                Ok((leader, current_leader_epoch)) => {
                    let wanted = PartitionToList { partition: key.1, current_leader_epoch, timestamp };
                    by_leader
                        .entry(leader.id())
                        .or_insert_with(|| (leader, Vec::new()))
                        .1
                        .push((key.0, wanted));
                }
                Err(Some(code)) if is_fresh && code != ErrorCode::LEADER_NOT_AVAILABLE => {
                    return Err(Error::new(ErrorKind::Topic, describe(&key, code)).with_code(Some(code)));
                }
                Err(code) => {
                    if let Some(verdict) = metadata.last_failure().filter(Error::is_verdict) {
                        return Err(verdict);
                    }
                    self.refresh.get_or_insert_with(|| metadata.begin_refresh());
                    metadata.report_error(ErrorCode::LEADER_NOT_AVAILABLE);
                    let failure = code.map(|code| Error::from_broker(code, describe(&key, code)));
                    self.last_failure = failure.or_else(|| metadata.last_failure());
                    self.waiting.insert(key, timestamp);
                    dispatcher.wake_by(dispatcher.now() + RECHECK);
                }
            }
        }
        for (leader, wanted) in by_leader.into_values() {
            let request = ListOffsetsRequest::of(wanted, dispatcher.context.config.isolation_level);
            self.in_flight.push(dispatcher.send(request, Destination::Broker(leader.clone()), self.deadline));
        }
        Ok(())
    }

    fn read(
        &mut self,
        request: &ListOffsetsRequest,
        outcome: Result<Response<ListOffsetsResponse>, Error>,
        dispatcher: &Dispatcher,
    ) -> Result<(), Error> {
        let listed =
            HashMap::<_, _>::from_iter(outcome.iter().flat_map(|response| response.body.partitions()));
        let mut failure = None;
        for topic in &request.topics {
            for wanted in &topic.partitions {
                let key = (topic.name.clone(), wanted.partition);
                let answer = listed.get(&(&*key.0, key.1)).map(|it| (it.error, it.offset));
                failure =
                    Some(match (&outcome, answer.unwrap_or((ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, -1))) {
                        (Err(error), _) if dispatcher.may_pass(error, self.failures) => error.clone(),
                        (Err(error), _) => return Err(error.clone()),
                        (Ok(_), (ErrorCode::NONE, offset)) => {
                            self.found.extend((offset >= 0).then_some((key, offset)));
                            continue;
                        }
                        (Ok(response), (code, _)) => {
                            dispatcher.context.metadata.report_error(code);
                            let error = Error::from_broker(code, describe(&key, code)).at(&response.broker);
                            if errors::list_offsets(code) == Remedy::Fail {
                                return Err(error);
                            }
                            error
                        }
                    });
                self.waiting.insert(key, wanted.timestamp);
            }
        }
        if failure.is_some() {
            self.retry_at =
                after(dispatcher.now(), dispatcher.context.config.retry_delays().delay(self.failures));
            self.failures = self.failures.saturating_add(1);
            self.last_failure = failure;
        }
        Ok(())
    }
}

/// With its epoch. The error is `None` if no broker has spoken of the topic yet.
fn leader_of<'a>(
    (topic, partition): &Key,
    cluster: &'a Cluster,
) -> Result<(&'a Node, i32), Option<ErrorCode>> {
    let topic = cluster.topic(topic).ok_or(None)?;
    let partition =
        topic.partition(*partition).ok_or(topic.error().unwrap_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION))?;
    let leader = partition.leader().ok_or(ErrorCode::LEADER_NOT_AVAILABLE)?;
    Ok((leader, partition.leader_epoch().unwrap_or(-1)))
}

fn describe((topic, partition): &Key, code: ErrorCode) -> String {
    format!("partition {partition} of topic {topic:?}: {code}")
}
