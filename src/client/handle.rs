//! The client's public handle.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::mpsc;

use super::engine::{Context, Job, KeepOpen, io_thread};
use super::query::{Query, QueryResponse};
use crate::publish::{Awaited, reply};
use crate::wire::metadata_request::check_topic_name;
use crate::{Config, Error, Metadata, Stats};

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
    context: Arc<Context>,
    queries: mpsc::UnboundedSender<Job>,
    #[cfg_attr(
        not(any(feature = "consumer", feature = "producer")),
        expect(dead_code, reason = "it is only dropped")
    )]
    pub(super) keep_open: Arc<KeepOpen>,
}

impl Client {
    /// Starts the thread and returns without waiting for the network. To learn whether the cluster
    /// can be reached, wait for something, such as [`Metadata::refresh`] or [`Metadata::await_topic`].
    ///
    /// # Errors
    /// If a setting is unusable, a certificate or key can't be read, or the thread can't be started.
    pub fn connect(config: Config) -> Result<Self, Error> {
        let (context, queries) = io_thread::start(config, None, |_| async {})?;
        let keep_open = Arc::new(KeepOpen(context.metadata.clone()));
        Ok(Self { context, queries, keep_open })
    }

    /// The metadata that this client keeps fresh. Clone it to hand it to other threads.
    pub fn metadata(&self) -> &Metadata {
        &self.context.metadata
    }

    /// [`Metadata::stats`] as of now, with the state of each connection.
    pub fn stats(&self) -> Stats {
        let connections = self
            .context
            .connections
            .lock()
            .iter()
            .map(|(broker, load)| (broker.clone(), load.state()))
            .collect();
        self.metadata().stats(Instant::now()).with_connections(connections)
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
        let (reply, awaited) = reply();
        // If the thread has ended, dropping the job reports that.
        let _ = self.queries.send(Job { query, timeout, reply });
        Ok(awaited)
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Client").field(self.metadata()).finish()
    }
}
