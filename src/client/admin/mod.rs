//! Admin calls: topics, settings, leaders and replicas, offsets, groups, transactions and ACLs. Start with [`Admin`].

/// Declares a blocking call and its async twin. The body checks the arguments, and starts the call.
macro_rules! twins {
    ($(
        $(#[$doc:meta])*
        pub fn $name:ident | $twin:ident(&$admin:ident $(, $argument:ident: $type:ty)* $(,)?) -> $output:ty $start:block
    )*) => {$(
        $(#[$doc])*
        pub fn $name(&$admin $(, $argument: $type)*) -> $output {
            let awaited = $start;
            awaited.wait(Duration::MAX).unwrap_or_else(|| Err(Error::closed()))
        }

        #[doc = concat!("See [`", stringify!($name), "`](Self::", stringify!($name), ").")]
        pub async fn $twin(&$admin $(, $argument: $type)*) -> $output {
            let awaited = $start;
            awaited.wait_async(Duration::MAX).await.unwrap_or_else(|| Err(Error::closed()))
        }
    )*};
}

mod acls;
mod arguments;
mod cluster;
mod configs;
mod group_offsets;
mod groups;
mod new_topic;
mod offsets;
mod outcomes;
mod replicas;
mod requests;
mod showing;
mod topics;
mod transactions;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::engine::{Caller, Context, KeepOpen, Script};
use crate::publish::Awaited;
use crate::{BrokerStats, Client, Config, Error, Metadata};
pub use cluster::{ClusterDescription, Feature};
pub use configs::{ConfigChanges, ConfigEntry, ConfigResource, ConfigSource};
pub use groups::{GroupDescription, GroupListing, GroupMember, GroupPartition};
pub use new_topic::NewTopic;
pub use outcomes::Outcomes;
pub use replicas::{Election, Reassignment};
pub use topics::TopicDescription;
pub use transactions::{TransactionDescription, TransactionListing};

/// Administers a cluster, from a client's I/O thread. Clones are cheap, and share it.
///
/// ```
/// # #[cfg(feature = "embedded")] {
/// use std::time::Duration;
/// use kmeta::Config;
/// use kmeta::admin::{Admin, NewTopic};
///
/// # let cluster = kmeta::embedded::EmbeddedCluster::builder().start()?;
/// # let servers = cluster.bootstrap_servers();
/// let admin = Admin::connect(Config::new(servers))?;
/// let orders = NewTopic::new("orders").partitions(6).replicas(3).config("retention.ms", "86400000");
/// admin.create_topics_if_missing([orders], Duration::from_secs(30))?.into_result()?;
/// assert_eq!(admin.metadata().snapshot().topic("orders").unwrap().partition_count(), 6);
/// # }
/// # Ok::<(), kmeta::Error>(())
/// ```
///
/// # Errors
/// A call on many things gives [`Outcomes`], with a result for each. It fails as a whole if an argument is wrong, or if a
/// request that all of them depend on fails. A change may take effect although its call has timed out, or its future was
/// dropped.
#[derive(Clone)]
pub struct Admin {
    caller: Caller,
    context: Arc<Context>,
    keep_open: Arc<KeepOpen>,
    awaits_snapshot: bool,
}

impl Admin {
    /// On a client of its own. It returns without waiting for the network.
    ///
    /// # Errors
    /// As [`Client::connect`].
    pub fn connect(config: Config) -> Result<Self, Error> {
        Client::connect(config).map(|client| Self::from_client(&client))
    }

    /// With the client's settings, thread and [`Metadata`], which it keeps open. So producers that are made from the same
    /// client know of a topic as soon as it is created.
    pub fn from_client(client: &Client) -> Self {
        Self {
            caller: client.caller.clone(),
            context: client.context.clone(),
            keep_open: client.keep_open.clone(),
            awaits_snapshot: true,
        }
    }

    /// Whether creating, growing and deleting topics waits until [`metadata`](Self::metadata) shows the change. It does
    /// unless this is set.
    #[must_use]
    pub fn awaiting_snapshot(self, awaits_snapshot: bool) -> Self {
        Self { awaits_snapshot, ..self }
    }

    /// As [`Client::broker_stats`], and of the same connections.
    pub fn broker_stats(&self) -> Vec<BrokerStats> {
        self.context.broker_stats()
    }

    /// The metadata from which it takes its routes.
    pub fn metadata(&self) -> &Metadata {
        &self.keep_open.0
    }

    fn start<T: Send + 'static>(
        &self,
        timeout: Duration,
        call: impl AsyncFnOnce(&Script) -> Result<T, Error> + Send + 'static,
    ) -> Awaited<T> {
        self.caller.script(timeout, async move |script| {
            // Seeds are no destinations, and this is where a wrong address or password shows.
            if script.context.metadata.snapshot().is_bootstrap() {
                script.refresh().await?;
            }
            call(script).await
        })
    }

    /// For a call on many things, which takes no request if there are none.
    fn start_each<K: Send + 'static, V: Send + 'static, T: Send + 'static>(
        &self,
        items: BTreeMap<K, V>,
        timeout: Duration,
        call: impl AsyncFnOnce(&Script, BTreeMap<K, V>) -> Result<outcomes::Results<K, T>, Error> + Send + 'static,
    ) -> Awaited<Outcomes<K, T>> {
        self.start(timeout, async move |script| {
            if items.is_empty() {
                Ok(Outcomes(BTreeMap::new()))
            } else {
                call(script, items).await.map(Outcomes)
            }
        })
    }
}

impl fmt::Debug for Admin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Admin").field(self.metadata()).finish()
    }
}
