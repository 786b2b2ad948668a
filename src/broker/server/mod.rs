//! A node that listens: it reads requests, and answers each from its own cache.

pub(crate) mod authorizer;
pub(crate) mod call;
pub(crate) mod connection;
#[cfg(feature = "embedded")]
pub(crate) mod data;
pub(crate) mod dispatch;
mod handlers;
pub(crate) mod intercept;
mod io_thread;
#[cfg(feature = "embedded")]
pub(crate) mod security;
pub(crate) mod unserved;
pub(crate) mod versions;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use crate::broker_side::cache::{MetadataCache, Receipt, View};
use crate::broker_side::controller::Shared;
use crate::broker_side::controller::layout::Registration;
use crate::broker_side::controller::runner::{Handle, Runner};
use crate::time::after;
use crate::{Error, Node};
use authorizer::Authorizer;
use intercept::Interceptor;
pub(crate) use io_thread::IoThread;
use unserved::Explanations;

/// The name of the one listener that a node has, whatever its security protocol.
const LISTENER: &str = "PLAINTEXT";

pub(crate) struct Server {
    pub(crate) id: i32,
    pub(crate) cache: Arc<MetadataCache>,
    pub(crate) controller: Handle,
    shared: Arc<Shared>,
    /// Fired when the cache changes or a log grows.
    pub(crate) changed: Notify,
    interceptor: Option<Arc<dyn Interceptor>>,
    authorizer: Arc<Authorizer>,
    explanations: Arc<Explanations>,
    /// What its properties file would say of who and where it is.
    pub(crate) identity: BTreeMap<&'static str, String>,
    #[cfg(feature = "embedded")]
    security: Arc<security::Security>,
    /// Without them it serves only metadata and admin requests.
    #[cfg(feature = "embedded")]
    records: Option<data::RecordState>,
}

fn identity(node: &Node, listening_on: SocketAddr) -> BTreeMap<&'static str, String> {
    let mut identity = BTreeMap::from([
        ("advertised.listeners", format!("{LISTENER}://{}", node.address())),
        ("broker.id", node.id().to_string()),
        ("listeners", format!("{LISTENER}://{listening_on}")),
        ("node.id", node.id().to_string()),
    ]);
    identity.extend(node.rack().map(|rack| ("broker.rack", rack.to_owned())));
    identity
}

impl Server {
    /// A node without records, and its control plane, which has yet to register and to run.
    pub(crate) fn new(
        node: &Node,
        listening_on: SocketAddr,
        cluster_id: &str,
        shared: Arc<Shared>,
    ) -> (Self, Runner) {
        let creates = shared.configs.of_all_brokers().flag("auto.create.topics.enable");
        let cache =
            Arc::new(MetadataCache::new(cluster_id).auto_create_topics(creates).trusting_full_updates());
        let registration =
            Registration::new(LISTENER, node.host(), node.port(), node.rack().map(str::to_owned));
        let runner = Runner::new(node.id().get(), registration, cache.clone(), shared.clone());
        let server = Self {
            id: node.id().get(),
            cache,
            controller: runner.handle(),
            shared,
            changed: Notify::new(),
            interceptor: None,
            authorizer: Arc::default(),
            explanations: Arc::default(),
            identity: identity(node, listening_on),
            #[cfg(feature = "embedded")]
            security: Arc::default(),
            #[cfg(feature = "embedded")]
            records: None,
        };
        (server, runner)
    }

    #[cfg(not(feature = "embedded"))]
    fn has_records(&self) -> bool {
        false
    }

    /// Takes the body of an UpdateMetadata request.
    pub(crate) fn apply_update(&self, body: &[u8], version: i16) -> Result<Receipt, Error> {
        let receipt = self.cache.apply(body, version)?;
        #[cfg(feature = "embedded")]
        self.forget_offsets(&receipt);
        #[cfg(feature = "embedded")]
        self.look_at_transactions_soon();
        self.changed.notify_waiters();
        Ok(receipt)
    }

    /// Calls `check` after each change, until it says that it is done or the time is up. Gives its last value.
    async fn watch<T>(&self, patience: Duration, mut check: impl FnMut(&View) -> (bool, T)) -> T {
        let deadline: Instant = after(Instant::now().into_std(), patience).into();
        loop {
            // Made before the check, so that it hears of any change after it.
            let changed = self.changed.notified();
            let (is_done, value) = check(&self.cache.view());
            if is_done || Instant::now() >= deadline || timeout_at(deadline, changed).await.is_err() {
                return value;
            }
        }
    }
}
