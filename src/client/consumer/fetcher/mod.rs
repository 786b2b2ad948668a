//! Fetches ahead of the caller. Each partition first finds its offset, then checks that against its
//! leader's epochs, and then is fetched.

mod errors;
mod fetching;
mod locating;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::spawn_local;
use tokio::time::sleep_until;

use super::LOGIN_RETRIES;
use super::mailbox::{Errand, Mailbox, News, Order, Token};
use super::place::Start;
use super::prefetch::Prefetch;
use super::types::TopicPartition;
use crate::client::engine::{Alarm, ClientRequest, Context, Link, MissingTopics, Pool};
use crate::time::{FAR_FUTURE, after};
use crate::wire::messages::Api;
use crate::{Cluster, Config, Error, ErrorCode, ErrorKind, Metadata, Node, NodeId, TopicHandle, TopicId};
use errors::IsFinal;

/// The pause after a failure that the caller has been told of.
const FAILURE_BACKOFF: Duration = Duration::from_secs(1);
/// A failed refresh publishes nothing, so partitions without a leader look again this often.
const RECHECK: Duration = Duration::from_millis(100);

struct Feed {
    token: Token,
    start: Start,
    topic: TopicHandle,
    topic_id: Option<TopicId>,
    /// The leader epoch under which its offset is known to be in the log.
    checked_in: Option<i32>,
    /// The highest leader epoch that the metadata has been told of.
    reported_epoch: i32,
    is_paused: bool,
    is_busy: bool,
    /// Not before this time, unless the leader epoch is above this one by then.
    retry: Option<(Instant, i32)>,
    failures: u32,
    /// The end of the log, as the caller was last told.
    end: Option<i64>,
    /// When it last got records, so that no partition is always at the end of a full response.
    served: u64,
}

/// One partition in a request.
#[derive(Clone, Copy)]
struct Asked {
    token: Token,
    start: Start,
    leader_epoch: i32,
    topic_id: Option<TopicId>,
    served: u64,
}

type Batch = Vec<(TopicPartition, Asked)>;

/// Each has its own connections, so that a lookup doesn't wait behind a long poll.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Task {
    Lookup,
    Check,
    Fetch,
}

/// What a task that has waited on the network does with its result.
type Sequel = Box<dyn FnOnce(&mut Fetcher)>;

struct Fetcher {
    metadata: Metadata,
    context: Arc<Context>,
    mailbox: Arc<Mailbox>,
    member: UnboundedSender<Errand>,
    prefetch: Arc<Prefetch>,
    feeds: BTreeMap<TopicPartition, Feed>,
    /// For lookups and checks, and for fetches.
    pools: [Pool; 2],
    /// The brokers with a request under way, and whether it is a fetch.
    busy: BTreeSet<(NodeId, bool)>,
    sequels: UnboundedSender<Sequel>,
    responses: u64,
    missing: MissingTopics,
}

pub(super) async fn run(
    context: Arc<Context>,
    mailbox: Arc<Mailbox>,
    mut orders: UnboundedReceiver<Order>,
    member: UnboundedSender<Errand>,
) {
    let alarm = Arc::<Alarm>::default();
    let (metadata, (sequels, mut results)) = (context.metadata.clone(), unbounded_channel::<Sequel>());
    let (mut updates, prefetch) = (metadata.subscribe(), Prefetch::new(alarm.clone()));
    let pools = [Pool::new(context.clone()), Pool::new(context.clone())];
    let mut fetcher = Fetcher {
        metadata,
        context,
        mailbox,
        member,
        prefetch,
        feeds: BTreeMap::new(),
        pools,
        busy: BTreeSet::new(),
        sequels,
        responses: 0,
        missing: MissingTopics::default(),
    };
    loop {
        // All at once, so that a new assignment goes out in one request.
        while let Ok(order) = orders.try_recv() {
            fetcher.obey(order);
        }
        let wake_at = fetcher.turn(&fetcher.metadata.snapshot(), Instant::now());
        fetcher.mailbox.signal.notify();
        tokio::select! {
            Some(order) = orders.recv() => fetcher.obey(order),
            Some(sequel) = results.recv() => sequel(&mut fetcher),
            Ok(_) = updates.next_update_async(Duration::MAX) => {}
            () = alarm.rung() => {}
            () = sleep_until(wake_at.into()) => {}
        }
    }
}

impl Fetcher {
    fn config(&self) -> &Config {
        &self.context.config
    }

    fn obey(&mut self, order: Order) {
        match order {
            Order::Stop(key) => drop(self.feeds.remove(&key)),
            Order::Start { key, token, start, topic_id, not_before, is_paused } => {
                let Ok(topic) = self.metadata.track(key.topic()) else { return };
                let retry = Some((not_before, i32::MAX));
                self.feeds.insert(
                    key,
                    Feed {
                        token,
                        start,
                        topic,
                        topic_id,
                        checked_in: None,
                        reported_epoch: -1,
                        is_paused,
                        is_busy: false,
                        retry,
                        failures: 0,
                        end: None,
                        served: 0,
                    },
                );
            }
        }
    }

    /// Sends what can be sent, and gives the time at which to look again.
    fn turn(&mut self, cluster: &Cluster, now: Instant) -> Instant {
        self.pools.iter_mut().for_each(|pool| pool.follow(cluster));
        self.missing.follow(cluster);
        let (mut wake_at, mut uncommitted, mut troubled) = (after(now, FAR_FUTURE), Batch::new(), Vec::new());
        let (mut requests, mut leaders) = (BTreeMap::<(NodeId, Task), Batch>::new(), BTreeSet::new());
        for (key, feed) in &mut self.feeds {
            let route = feed.topic.with_topic(|topic| (topic.route_to(key.partition).ok(), topic.id()));
            let (route, topic_id) = route.unwrap_or_default();
            let (leader, leader_epoch) = (
                route.and_then(|route| route.leader_id()),
                route.and_then(|route| route.leader_epoch()).unwrap_or(-1),
            );
            leaders.extend(leader);
            let asked =
                Asked { token: feed.token, start: feed.start, leader_epoch, topic_id, served: feed.served };
            let is_recreated = feed.topic_id.zip(topic_id).is_some_and(|(known, current)| known != current);
            match (feed.retry.filter(|(at, epoch)| *at > now && leader_epoch <= *epoch), feed.start, leader) {
                _ if feed.is_busy => {}
                (_, Start::At(_), _) if feed.is_paused => {}
                (Some((at, _)), ..) => wake_at = wake_at.min(at),
                (None, Start::Committed, _) => uncommitted.push((key.clone(), asked)),
                (None, _, None) => troubled.push((key.clone(), asked, false)),
                (None, Start::At(_), _) if is_recreated => troubled.push((key.clone(), asked, true)),
                // That leader has been deposed, and its log may lack the offset (KIP-320).
                (None, Start::At(place), _) if place.epoch > leader_epoch.max(feed.reported_epoch) => {
                    feed.reported_epoch = place.epoch;
                    // If the metadata is closed, this thread is about to end.
                    let _ = self.metadata.observe_leader_epoch(key.topic(), key.partition, place.epoch);
                    wake_at = now;
                }
                (None, start, Some(leader)) => {
                    feed.topic_id = topic_id.or(feed.topic_id);
                    let task = match start {
                        Start::At(place)
                            if place.epoch >= 0
                                && leader_epoch >= 0
                                && feed.checked_in != Some(leader_epoch) =>
                        {
                            Task::Check
                        }
                        Start::At(_) => Task::Fetch,
                        _ => Task::Lookup,
                    };
                    requests.entry((leader, task)).or_default().push((key.clone(), asked));
                }
            }
        }

        for (key, asked, is_recreated) in &troubled {
            wake_at = wake_at.min(now + RECHECK);
            if *is_recreated {
                self.reset(key, asked, "the topic was recreated");
            } else {
                self.missing.note("consumer", cluster.topic(key.topic()), key.partition, now);
                self.on_no_leader(key, asked, cluster);
            }
        }
        if !uncommitted.is_empty() {
            self.find_committed(uncommitted);
        }
        let mut requests: Vec<_> = requests.into_iter().collect();
        // When memory is short, the broker that has waited longest gets it.
        requests.sort_by_cached_key(|(_, batch)| batch.iter().map(|(_, asked)| asked.served).max());
        for ((leader, task), batch) in requests {
            let Some(node) =
                cluster.node(leader).filter(|_| !self.busy.contains(&(leader, task == Task::Fetch)))
            else {
                continue;
            };
            let link = self.pools[usize::from(task == Task::Fetch)].link(node);
            match task {
                Task::Lookup => self.look_up(link, batch),
                Task::Check => self.check(link, batch),
                Task::Fetch => self.fetch(link, batch, leaders.len()),
            }
        }
        wake_at
    }

    fn on_no_leader(&mut self, key: &TopicPartition, asked: &Asked, cluster: &Cluster) {
        let topic = cluster.topic(key.topic());
        if topic.is_some() {
            self.metadata.report_error(ErrorCode::LEADER_NOT_AVAILABLE);
        }
        let of_topic = topic
            .and_then(|topic| Some(Error::of_topic(topic.name(), topic.error()?)))
            .filter(|error| !error.is_retriable() || self.config().metadata_fail_on_unknown_topic);
        if let Some(error) = of_topic {
            self.report(key, asked, error);
        } else if let Some(error) = self.metadata.last_failure().filter(Error::is_verdict) {
            self.fail(key, asked, error);
        }
    }

    /// The partition, unless the caller has restarted or stopped it since it was asked for.
    fn feed(&mut self, key: &TopicPartition, asked: &Asked) -> Option<&mut Feed> {
        self.feeds.get_mut(key).filter(|feed| feed.token == asked.token)
    }

    fn set_busy(&mut self, batch: &Batch, is_busy: bool) {
        batch.iter().for_each(|(key, asked)| {
            self.feed(key, asked).into_iter().for_each(|feed| feed.is_busy = is_busy)
        });
    }

    /// Keeps the partitions busy until `work` is done, and then gives its result to `sequel`.
    fn spawn<T: 'static>(
        &mut self,
        batch: Batch,
        work: impl Future<Output = T> + 'static,
        sequel: impl FnOnce(&mut Self, &Batch, T) + 'static,
    ) {
        self.set_busy(&batch, true);
        let sequels = self.sequels.clone();
        spawn_local(async move {
            let result = work.await;
            // The fetcher ends only with the thread.
            let _ = sequels.send(Box::new(move |fetcher| {
                fetcher.set_busy(&batch, false);
                sequel(fetcher, &batch, result);
            }));
        });
    }

    /// Sends a request to a leader. If it fails, each of its partitions does.
    fn ask<R: ClientRequest + 'static>(
        &mut self,
        link: Rc<Link>,
        request: R,
        batch: Batch,
        on_response: impl FnOnce(&mut Self, &Batch, R::Response, &Node, i16) + 'static,
    ) {
        let slot = (link.broker().id(), R::API == Api::Fetch);
        self.busy.insert(slot);
        let work = async move { (link.call(&request).await, link) };
        self.spawn(batch, work, move |fetcher, batch, (outcome, link)| {
            fetcher.busy.remove(&slot);
            match outcome {
                Ok((response, version)) => on_response(fetcher, batch, response, link.broker(), version),
                Err(error)
                    if R::API == Api::OffsetForLeaderEpoch
                        && error.kind() == ErrorKind::UnsupportedVersion =>
                {
                    batch.iter().for_each(|(key, asked)| fetcher.pass_check(key, asked));
                }
                Err(error) => {
                    fetcher.metadata.report_disconnect();
                    batch.iter().for_each(|(key, asked)| fetcher.fail(key, asked, error.clone()));
                }
            }
        });
    }

    /// `None` if the response left the partition out.
    fn refuse(
        &mut self,
        key: &TopicPartition,
        asked: &Asked,
        broker: &Node,
        code: Option<ErrorCode>,
        is_final: IsFinal,
    ) {
        let code = code.unwrap_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
        self.metadata.report_error(code);
        let error = Error::from_broker(code, format!("{key}: {code}")).at(broker);
        if is_final(code) { self.report(key, asked, error) } else { self.retry(key, asked, &error) }
    }

    /// The caller is told only of what a retry can't cure.
    fn fail(&mut self, key: &TopicPartition, asked: &Asked, error: Error) {
        let failures = self.feed(key, asked).map_or(0, |feed| feed.failures);
        if error.is_retriable() || (failures < LOGIN_RETRIES && self.context.is_later_login_failure(&error)) {
            self.retry(key, asked, &error);
        } else {
            self.report(key, asked, error);
        }
    }

    fn retry(&mut self, key: &TopicPartition, asked: &Asked, error: &Error) {
        let failures = self.feed(key, asked).map_or(0, |feed| feed.failures);
        // An unusual failure may never pass, so it is told of, less and less often.
        if !error.is_retriable() && failures.saturating_add(1).is_power_of_two() {
            tracing::warn!("will retry: {error}");
        } else {
            tracing::debug!("will retry: {error}");
        }
        let backoff = self.config().retry_delays();
        if let Some(feed) = self.feed(key, asked) {
            feed.retry = Some((after(Instant::now(), backoff.delay(feed.failures)), asked.leader_epoch));
            feed.failures = feed.failures.saturating_add(1);
        }
    }

    fn report(&mut self, key: &TopicPartition, asked: &Asked, error: Error) {
        if let Some(feed) = self.feed(key, asked) {
            feed.retry = Some((Instant::now() + FAILURE_BACKOFF, i32::MAX));
            self.mailbox.post(key, asked.token, News::Failed(error));
        }
    }
}
