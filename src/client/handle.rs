//! The client's public handle.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::asking::Round;
use super::engine::{Caller, Calls, Context, IoThread, KeepOpen};
use super::query::{Query, QueryResponse};
use crate::publish::Awaited;
use crate::wire::metadata_request::check_topic_name;
use crate::{BrokerStats, Config, Error, Metadata, Stats};

/// Keeps a [`Metadata`] fresh from one I/O thread of its own, so callers need no runtime.
///
/// ```
/// # #[cfg(feature = "embedded")] {
/// use std::time::Duration;
/// use kmeta::{Client, Config};
///
/// # let cluster = kmeta::embedded::EmbeddedCluster::builder().brokers(3).topic("orders", 6, 3).start()?;
/// # let servers = cluster.bootstrap_servers();
/// let client = Client::connect(Config::new(servers))?;
/// let orders = client.metadata().await_topic("orders", Duration::from_secs(10))?;
/// assert_eq!(orders.with_topic(|topic| topic.partition_count()), Ok(6));
/// # }
/// # Ok::<(), kmeta::Error>(())
/// ```
///
/// Dropping it [closes](Metadata::close) the metadata and ends the thread, without waiting for it.
/// If producers or consumers were made from it, that happens once they have ended too.
/// Making one reads only local certificate files, and dropping one never blocks, so both are safe in async code.
pub struct Client {
    pub(super) context: Arc<Context>,
    pub(super) caller: Caller,
    pub(super) keep_open: Arc<KeepOpen>,
}

impl Client {
    /// Starts the thread and returns without waiting for the network. To learn whether the cluster
    /// can be reached, wait for something, such as [`Metadata::refresh`] or [`Metadata::await_topic`].
    ///
    /// # Errors
    /// If a setting is unusable, a certificate or key can't be read, or the thread can't be started.
    pub fn connect(config: Config) -> Result<Self, Error> {
        let thread = IoThread::new(config, None)?;
        let context = thread.context.clone();
        let (caller, calls) = Caller::new(&context);
        thread.start(|| Calls::new(calls))?;
        let keep_open = Arc::new(KeepOpen(context.metadata.clone()));
        Ok(Self { context, caller, keep_open })
    }

    /// The metadata that this client keeps fresh. Clone it to hand it to other threads.
    pub fn metadata(&self) -> &Metadata {
        &self.context.metadata
    }

    /// [`Metadata::stats`] as of now, with the state of each connection.
    pub fn stats(&self) -> Stats {
        let connections =
            self.broker_stats().into_iter().map(|it| (it.broker().clone(), it.state())).collect();
        self.metadata().stats(Instant::now()).with_connections(connections)
    }

    /// The figures of each known broker, and of any seed that is in use, sorted by id. Producers and consumers
    /// have their own. It works out quantiles, so call it every few seconds, not for every record.
    pub fn broker_stats(&self) -> Vec<BrokerStats> {
        self.context.broker_stats()
    }

    /// Asks a broker for its own view, over a connection of its own. The answer goes through no
    /// merge rule and doesn't change [`metadata`](Self::metadata).
    ///
    /// ```
    /// # #[cfg(feature = "embedded")] {
    /// # use std::time::Duration;
    /// # use kmeta::{Client, Config, Query};
    /// # let cluster = kmeta::embedded::EmbeddedCluster::builder().brokers(3).topic("orders", 6, 3).start()?;
    /// # let client = Client::connect(Config::new(cluster.bootstrap_servers()))?;
    /// let response = client.query(Query::new().topics(["orders"]), Duration::from_secs(10))?;
    /// assert_eq!(response.cluster().nodes().len(), 3);
    /// # }
    /// # Ok::<(), kmeta::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the chosen broker fails, no seed or known broker answers within `timeout`, or a name is over
    /// 32,767 bytes. A topic that is missing or denied is no error: the answer has it with its code.
    pub fn query(&self, query: Query, timeout: Duration) -> Result<QueryResponse, Error> {
        self.submit(query, timeout)?.wait(Duration::MAX).unwrap_or_else(|| Err(Error::closed()))
    }

    /// See [`query`](Self::query).
    pub async fn query_async(&self, query: Query, timeout: Duration) -> Result<QueryResponse, Error> {
        self.submit(query, timeout)?.wait_async(Duration::MAX).await.unwrap_or_else(|| Err(Error::closed()))
    }

    fn submit(&self, query: Query, timeout: Duration) -> Result<Awaited<QueryResponse>, Error> {
        query.topics.iter().flatten().try_for_each(|name| check_topic_name(name))?;
        let Query { topics, broker } = query;
        Ok(self.caller.run(move |dispatcher| {
            let mut round = Round::new(topics, broker, timeout, dispatcher.now());
            move |dispatcher| round.turn(dispatcher)
        }))
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Client").field(self.metadata()).finish()
    }
}
