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
mod types;
mod unpack;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use event_listener::EventListener;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::task::spawn_local;

use crate::client::engine;
use crate::sync::Mutex;
use crate::{Client, Config, Error, Metadata};
use mailbox::{Errand, Mailbox, Order, Token, closed};
use member::assignor::Assignor;
use partitions::Tracked;
use prefetch::Held;
pub use record::ConsumedRecord;
pub use types::{Position, Rebalance, TopicPartition};
use unpack::Unpacker;

/// How often in a row a login may fail, after one has succeeded, before the caller is told.
const LOGIN_RETRIES: u32 = 3;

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
    metadata: Metadata,
    config: Arc<Config>,
    orders: UnboundedSender<Order>,
    errands: UnboundedSender<Errand>,
    last_token: Token,
    /// How many subscriptions have been sent, and whether the last has topics.
    subscription: (u64, bool),
    /// The mutex keeps the consumer `Sync` without asking that of the callback.
    on_rebalance: Option<Mutex<OnRebalance>>,
    is_in_callback: bool,
    is_closed: bool,
    /// Whether to warn of a commit that finds no stored offset, until one has.
    doubts_storing: bool,
    /// While a stream is pending.
    listener: Option<EventListener>,
}

/// Tells the caller when the I/O thread ends, however it does.
struct Ending(Arc<Mailbox>);

impl Drop for Ending {
    fn drop(&mut self) {
        self.0.end();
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
        let assignors = Assignor::parse_list(&config.partition_assignment_strategy)?;
        if config.group_id.as_ref().is_some_and(|id| id.is_empty() || id.len() > i16::MAX as usize) {
            return Err(Error::invalid_input("group.id: must have 1 to 32767 bytes"));
        }
        let mailbox = Arc::new(Mailbox::new());
        let (orders, order_box) = unbounded_channel();
        let (errands, errand_box) = unbounded_channel();
        let ending = Ending(mailbox.clone());
        let to_member = errands.clone();
        let client = client.map(|client| client.keep_open.clone());
        let context = engine::start_with(config, client, move |context| async move {
            spawn_local(fetcher::run(context.clone(), ending.0.clone(), order_box, to_member));
            member::run(&context, &ending.0, errand_box, assignors).await;
            context.close_own_metadata();
        })?;
        Ok(Self {
            current: None,
            mailbox,
            partitions: BTreeMap::new(),
            metadata: context.metadata.clone(),
            config: context.config.clone(),
            orders,
            errands,
            last_token: 0,
            subscription: (0, false),
            on_rebalance: None,
            is_in_callback: false,
            is_closed: false,
            doubts_storing: true,
            listener: None,
        })
    }

    /// The metadata by which it finds leaders. Closing that ends the consumer at once, without a commit,
    /// and all who share it.
    pub fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    fn config(&self) -> &Config {
        &self.config
    }

    /// If the I/O thread has ended, the next poll says so.
    fn order(&self, order: Order) {
        let _ = self.orders.send(order);
    }

    fn send_errand(&self, errand: Errand) {
        let _ = self.errands.send(errand);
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
