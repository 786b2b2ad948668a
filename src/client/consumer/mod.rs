//! The consumer. Its I/O thread fetches and keeps it in its group; the caller's thread unpacks records,
//! keeps the positions, and decides what is committed.

mod committing;
mod fetcher;
#[cfg(any(fuzzing, test))]
pub(crate) mod fuzz;
mod mailbox;
mod member;
mod partitions;
mod place;
mod polling;
mod prefetch;
mod record;
mod stored;
mod transacting;
mod types;
mod unpack;

use std::collections::BTreeMap;
use std::fmt;
use std::ops::ControlFlow;
use std::sync::Arc;

use event_listener::EventListener;

use crate::client::engine::{Commands, Context, Dispatcher, IoThread, Machine};
use crate::client::group_offsets::Membership;
use crate::sync::Mutex;
use crate::{BrokerStats, Client, Config, Error, Metadata};
use fetcher::Fetcher;
use mailbox::{FetcherCommand, Mailbox, MemberCommand, Token, closed};
use member::Member;
use member::assignor::Assignor;
use partitions::Tracked;
use prefetch::{Held, Prefetch};
pub use record::ConsumedRecord;
pub use types::{Position, Rebalance, TopicPartition};
use unpack::Unpacker;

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
    /// The records that are being given out, and the memory that they hold.
    current: Option<(Unpacker, Arc<Held>)>,
    mailbox: Arc<Mailbox>,
    partitions: BTreeMap<TopicPartition, Tracked>,
    context: Arc<Context>,
    /// If the I/O thread has ended, the next poll says so.
    fetcher: Commands<FetcherCommand>,
    member: Commands<MemberCommand>,
    last_token: Token,
    /// How many subscriptions have been sent, and whether the last has topics.
    subscription: (u64, bool),
    /// As of the assignment that the caller has. The member's own may be newer.
    membership: Membership,
    /// Whether a partition has gone with uncovered progress, since the last rewind.
    has_dropped_progress: bool,
    /// The mutex keeps the consumer `Sync` without asking that of the callback.
    on_rebalance: Option<Mutex<OnRebalance>>,
    is_in_callback: bool,
    is_closed: bool,
    /// Whether to warn of a commit that finds no stored offset, until one has.
    doubts_storing: bool,
    /// While a stream is pending.
    listener: Option<EventListener>,
}

/// The consumer's half of the I/O thread.
pub(crate) struct Machines {
    member: Member,
    fetcher: Fetcher,
    mailbox: Arc<Mailbox>,
}

impl Machine for Machines {
    fn turn(&mut self, dispatcher: &mut Dispatcher) -> ControlFlow<()> {
        self.member.turn(dispatcher)?;
        self.fetcher.turn(dispatcher);
        ControlFlow::Continue(())
    }
}

/// However the I/O thread ends, the caller is told.
impl Drop for Machines {
    fn drop(&mut self) {
        self.mailbox.end();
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
        if context.config.group_id.as_ref().is_some_and(|id| id.is_empty() || id.len() > i16::MAX as usize) {
            return Err(Error::invalid_input("group.id: must have 1 to 32767 bytes"));
        }
        let mailbox = Arc::new(Mailbox::new());
        let (fetcher, fetcher_commands) = context.commands();
        let (member, member_commands) = context.commands();
        let consumer = Self {
            current: None,
            mailbox: mailbox.clone(),
            partitions: BTreeMap::new(),
            context: context.clone(),
            fetcher,
            member: member.clone(),
            last_token: 0,
            subscription: (0, false),
            membership: Membership::OUTSIDER,
            has_dropped_progress: false,
            on_rebalance: None,
            is_in_callback: false,
            is_closed: false,
            doubts_storing: true,
            listener: None,
        };
        let machines = move || {
            let now = (context.clock)();
            Machines {
                fetcher: Fetcher::new(
                    fetcher_commands,
                    member,
                    mailbox.clone(),
                    Prefetch::new(context.waker.clone()),
                ),
                member: Member::new(context, member_commands, mailbox.clone(), assignors, now),
                mailbox,
            }
        };
        Ok((consumer, machines))
    }

    /// The metadata by which it finds leaders. Closing that ends the consumer at once, without a commit,
    /// and all who share it.
    pub fn metadata(&self) -> &Metadata {
        &self.context.metadata
    }

    /// As [`Client::broker_stats`], for this consumer's own connections.
    pub fn broker_stats(&self) -> Vec<BrokerStats> {
        self.context.broker_stats()
    }

    fn config(&self) -> &Config {
        &self.context.config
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

    fn ensure_group(&self) -> Result<(), Error> {
        self.config().group_id.as_ref().map(drop).ok_or_else(|| Error::invalid_input("this needs a group.id"))
    }
}

impl fmt::Debug for Consumer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Consumer")
            .field("group", &self.config().group_id)
            .field("partitions", &self.partitions.keys())
            .finish_non_exhaustive()
    }
}
