//! The consumer. Its I/O thread fetches and keeps it in its group; the caller's thread unpacks records,
//! keeps the positions, and decides what is committed. Each partition has a `Feed` between the two.

mod closing;
mod committing;
mod feed;
mod fetcher;
#[cfg(any(fuzzing, test))]
pub(crate) mod fuzz;
mod handle;
mod mailbox;
mod member;
mod partitions;
mod place;
mod polling;
mod prefetch;
mod queries;
mod reader;
mod rebalancing;
mod record;
mod run;
mod stats;
mod stream;
mod transacting;
mod types;
mod unpack;

use std::collections::BTreeMap;
use std::fmt;
use std::ops::ControlFlow;
use std::sync::Arc;

use event_listener::EventListener;

use crate::client::engine::{Caller, Calls, Context, Dispatcher, IoThread, Machine};
use crate::client::group_offsets::Membership;
use crate::sync::Mutex;
use crate::{BrokerStats, Client, Config, Error, GroupProtocol, Metadata};
use feed::Feed;
use fetcher::Fetcher;
pub use handle::ConsumerHandle;
use mailbox::{Mailbox, closed};
use member::{Assignor, Member};
use prefetch::Prefetch;
use reader::Reader;
use rebalancing::Unsettled;
pub use record::ConsumedRecord;
pub use stats::{ConsumerStats, PartitionStats};
pub use stream::PartitionStream;
pub use types::{ConsumerEvent, Rebalance};
use types::{Position, TopicPartition};

type Feeds = BTreeMap<TopicPartition, Arc<Feed>>;
type OnRebalance = Box<dyn FnMut(&mut Consumer, &Rebalance) + Send>;

/// Reads records, from partitions that you [`assign`](Self::assign) or that its group gives it once
/// it has [`subscribe`](Self::subscribe)d. It has its own I/O thread, so callers need no runtime.
///
/// ```
/// # #[cfg(all(feature = "embedded", feature = "producer"))] {
/// use std::time::Duration;
/// use kmeta::{Config, Consumer, OffsetReset};
///
/// # let cluster = kmeta::embedded::EmbeddedCluster::builder().brokers(1).topic("orders", 1, 1).start()?;
/// # let servers = cluster.bootstrap_servers();
/// # kmeta::Producer::connect(Config::new(&servers))?.send(kmeta::Record::new("orders").value("two apples"))?.wait()?;
/// let config = Config::new(&servers).group_id("billing").auto_offset_reset(OffsetReset::Earliest);
/// let mut consumer = Consumer::connect(config)?;
/// consumer.subscribe(["orders"])?;
/// let record = consumer.poll(Duration::from_secs(30))?.expect("an order was sent");
/// assert_eq!((record.offset(), record.value()), (0, Some(&b"two apples"[..])));
/// consumer.close(Duration::from_secs(10))?;
/// # }
/// # Ok::<(), kmeta::Error>(())
/// ```
///
/// Dropping it leaves the group in the background and commits nothing, since a panic may have cut
/// the work on the last record short. [`close`](Self::close) commits.
pub struct Consumer {
    reader: Reader,
    mailbox: Arc<Mailbox>,
    handle: ConsumerHandle,
    /// As the handle has them.
    feeds: Feeds,
    /// How many have been sent to the member.
    subscriptions: u64,
    is_subscribed: bool,
    /// Whether a rebalance leaves it the partitions that stay.
    is_incremental: bool,
    /// As of the assignment that the caller has. The member's own may be newer.
    membership: Membership,
    /// A rebalance that the caller has been told of, and that takes effect when it comes back.
    unsettled: Option<Unsettled>,
    /// Whether a partition has gone with uncovered progress, since the last rewind.
    has_dropped_progress: bool,
    /// To a transaction, ever.
    has_offered_offsets: bool,
    /// The mutex keeps the consumer `Sync` without asking that of the callback.
    on_rebalance: Option<Mutex<OnRebalance>>,
    is_in_callback: bool,
    is_closed: bool,
    /// While a stream is pending.
    listener: Option<EventListener>,
}

/// The consumer's half of the I/O thread.
pub(crate) struct Machines {
    member: Member,
    fetcher: Fetcher,
    queries: Calls,
    handle: ConsumerHandle,
}

impl Machine for Machines {
    fn turn(&mut self, dispatcher: &mut Dispatcher) -> ControlFlow<()> {
        self.member.turn(dispatcher);
        self.fetcher.turn(dispatcher);
        if self.fetcher.is_closed(dispatcher)
            && let Some(reply) = self.member.take_close_reply()
        {
            reply.give(Ok(()));
            return ControlFlow::Break(());
        }
        self.queries.turn(dispatcher)
    }
}

/// However the I/O thread ends, the caller is told.
impl Drop for Machines {
    fn drop(&mut self) {
        self.handle.end();
    }
}

impl Consumer {
    /// Starts the I/O thread, and returns without waiting for the network.
    ///
    /// # Errors
    /// If the settings are unusable, or the thread can't be started.
    pub fn connect(config: Config) -> Result<Self, Error> {
        Self::start(config, None)
    }

    /// As [`connect`](Self::connect), on the metadata of `client`. It has its own I/O thread and connections, so
    /// closing it leaves the client and its other users running. Make `config` from a clone of the client's.
    ///
    /// # Errors
    /// As [`connect`](Self::connect), or if `bootstrap.servers` or a setting on metadata differs from the client's.
    pub fn from_client(client: &Client, config: Config) -> Result<Self, Error> {
        Self::start(config, Some(client))
    }

    fn start(config: Config, client: Option<&Client>) -> Result<Self, Error> {
        let thread = IoThread::new(config, client.map(|client| &client.keep_open))?;
        let (consumer, machines) = Self::new(thread.context.clone())?;
        thread.start(machines)?;
        Ok(consumer)
    }

    /// Also gives what makes its state machines, on the thread that is to run those.
    pub(crate) fn new(context: Arc<Context>) -> Result<(Self, impl FnOnce() -> Machines + Send), Error> {
        let assignors = Assignor::parse_list(&context.config.partition_assignment_strategy)?;
        let config = &context.config;
        let ids = [
            ("group.id", &config.group_id),
            ("group.instance.id", &config.group_instance_id),
            ("group.remote.assignor", &config.group_remote_assignor),
        ];
        for (key, id) in ids {
            if id.as_ref().is_some_and(|id| id.is_empty() || id.len() > i16::MAX as usize) {
                return Err(Error::invalid_input(format!("{key}: must have 1 to 32767 bytes")));
            }
        }
        if config.max_poll_records == 0 {
            return Err(Error::invalid_input("max.poll.records: must be above 0"));
        }
        let (fetcher, fetcher_commands) = context.commands();
        let (member, member_commands) = context.commands();
        let (caller, queries) = Caller::new(&context);
        let mailbox = Arc::new(Mailbox::new(context.clone(), fetcher, member));
        let prefetch = Prefetch::new(context.waker.clone());
        let handle = ConsumerHandle::new(mailbox.clone(), caller, prefetch.clone());
        let consumer = Self {
            reader: Reader::new(mailbox.clone(), None),
            mailbox: mailbox.clone(),
            handle: handle.clone(),
            feeds: Feeds::new(),
            subscriptions: 0,
            is_subscribed: false,
            is_incremental: config.group_protocol == GroupProtocol::Consumer
                || Assignor::are_cooperative(&assignors),
            membership: Membership::OUTSIDER,
            unsettled: None,
            has_dropped_progress: false,
            has_offered_offsets: false,
            on_rebalance: None,
            is_in_callback: false,
            is_closed: false,
            listener: None,
        };
        let machines = move || Machines {
            fetcher: Fetcher::new(fetcher_commands, mailbox, prefetch),
            member: Member::new(member_commands, handle.clone(), assignors),
            queries: Calls::new(queries),
            handle,
        };
        Ok((consumer, machines))
    }

    /// For any thread or task: to commit, pause and resume, and to ask for offsets and figures. Clones are cheap.
    pub fn handle(&self) -> &ConsumerHandle {
        &self.handle
    }

    /// The metadata by which it finds leaders. Closing that ends the consumer at once, without a commit,
    /// and all who share it.
    pub fn metadata(&self) -> &Metadata {
        &self.mailbox.context.metadata
    }

    /// As [`ConsumerHandle::stats`].
    pub fn stats(&self) -> ConsumerStats {
        self.handle().stats()
    }

    /// As [`Client::broker_stats`], for this consumer's own connections.
    pub fn broker_stats(&self) -> Vec<BrokerStats> {
        self.mailbox.context.broker_stats()
    }

    fn config(&self) -> &Config {
        &self.mailbox.context.config
    }

    fn ensure_free(&self) -> Result<(), Error> {
        match self {
            Self { is_closed: true, .. } => Err(closed()),
            Self { is_in_callback: true, .. } => {
                Err(Error::invalid_input("a rebalance callback can't poll, subscribe, assign or close"))
            }
            _ => Ok(()),
        }
    }
}

impl fmt::Debug for Consumer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Consumer")
            .field("group", &self.config().group_id)
            .field("partitions", &self.feeds.keys())
            .finish_non_exhaustive()
    }
}
