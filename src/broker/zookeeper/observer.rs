//! Reads a cluster from ZooKeeper, and never writes.

use std::fmt;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use crate::broker_side::cache::MetadataCache;
use crate::broker_side::controller::layout::{self, ClusterId, Stored};
use crate::broker_side::controller::mirror::Mirror;
use crate::broker_side::controller::store::zookeeper::ZooKeeper;
use crate::broker_side::controller::store::{Notice, Session, Store, Watch};
use crate::broker_side::server::IoThread;
use crate::wire::metadata_question::Question;
use crate::wire::update_metadata::NEWEST_VERSION;
use crate::{Cluster, Error, ErrorKind};

const METADATA_VERSION: i16 = 12;
/// One event in a cluster changes many nodes, which are best shown together.
const SETTLING: Duration = Duration::from_millis(50);

/// Shows what ZooKeeper holds of a cluster, be it of kmeta's nodes or of Kafka 3.x, as a broker would answer it.
///
/// With a ZooKeeper server at hand:
///
/// ```no_run
/// use std::time::Duration;
/// use kmeta::zookeeper::Observer;
///
/// let mut observer = Observer::new("localhost:2181/kafka", Duration::from_secs(10))?.topics(["orders"]);
/// assert!(observer.read()?.topic("orders").is_some());
///
/// // Until nothing has changed for a minute.
/// while let Some(cluster) = observer.follow(Duration::from_secs(60))? {
///     println!("{} brokers", cluster.nodes().len());
/// }
/// # Ok::<(), kmeta::Error>(())
/// ```
pub struct Observer {
    address: String,
    topics: Option<Vec<String>>,
    listener: Option<String>,
    following: Option<Following>,
    store: ZooKeeper,
    /// Dropped after the session that it closes.
    _io: IoThread,
}

struct Following {
    session: Box<dyn Session>,
    notices: mpsc::Receiver<Notice>,
    cluster_id: String,
    mirror: Mirror,
}

impl Observer {
    /// It connects when it first reads. `timeout` bounds connecting, and is its session's timeout.
    ///
    /// # Errors
    /// [`InvalidInput`](ErrorKind::InvalidInput) if the [address](super) is malformed.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use kmeta::{ErrorKind, zookeeper::Observer};
    /// let error = Observer::new("localhost:port", Duration::from_secs(10)).unwrap_err();
    /// assert_eq!(error.kind(), ErrorKind::InvalidInput);
    /// ```
    pub fn new(zookeeper: &str, timeout: Duration) -> Result<Self, Error> {
        let io = IoThread::start()?;
        let store = super::store(zookeeper, timeout, &io)?;
        Ok(Self { address: zookeeper.into(), topics: None, listener: None, following: None, store, _io: io })
    }

    /// Reads only these topics.
    #[must_use]
    pub fn topics(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { topics: Some(names.into_iter().map(Into::into).collect()), following: None, ..self }
    }

    /// Shows brokers at this listener's addresses. Otherwise it is the first listener of the first broker.
    #[must_use]
    pub fn listener(self, name: impl Into<String>) -> Self {
        Self { listener: Some(name.into()), ..self }
    }

    /// The cluster now. A malformed node is logged with its path, and left out.
    ///
    /// # Errors
    /// - [`Connection`](ErrorKind::Connection) if ZooKeeper can't be reached. A retry can help.
    /// - [`WrongCluster`](ErrorKind::WrongCluster) if it has no cluster at this path.
    /// - [`InvalidInput`](ErrorKind::InvalidInput) if no broker has the chosen listener.
    pub fn read(&self) -> Result<Cluster, Error> {
        self.render(&self.open(Watch::No)?)
    }

    /// The first call gives the cluster at once. Later ones wait for a change, and give `None` if
    /// none comes within `timeout`. It keeps a watch on each partition that it shows.
    ///
    /// # Errors
    /// As [`read`](Self::read). The next call starts afresh.
    pub fn follow(&mut self, timeout: Duration) -> Result<Option<Cluster>, Error> {
        let (following, has_changed) = match self.following.take() {
            None => (self.open(Watch::Yes)?, true),
            Some(mut following) => {
                let first =
                    following.notices.recv_timeout(timeout).ok().inspect(|_| std::thread::sleep(SETTLING));
                let notices: Vec<_> = first.into_iter().chain(following.notices.try_iter()).collect();
                if !notices.is_empty() {
                    following.mirror.follow(&*following.session, &notices)?;
                }
                (following, !notices.is_empty())
            }
        };
        let cluster = has_changed.then(|| self.render(&following)).transpose();
        self.following = Some(following);
        cluster
    }

    fn open(&self, watch: Watch) -> Result<Following, Error> {
        let (sender, notices) = mpsc::channel();
        let session = self.store.connect(Arc::new(move |notice| drop(sender.send(notice))))?;
        if session.children(layout::BROKERS, Watch::No)?.is_none() {
            return Err(Error::new(
                ErrorKind::WrongCluster,
                format!("{} has no {}; is the chroot right?", self.address, layout::BROKERS),
            ));
        }
        let cluster_id = ClusterId::from_node(
            layout::CLUSTER_ID,
            session.read_one(layout::CLUSTER_ID, Watch::No)?.as_ref(),
        );
        let mirror = Mirror::read(&*session, self.topics.clone(), watch)?;
        Ok(Following { session, notices, cluster_id: cluster_id.map(|id| id.0).unwrap_or_default(), mirror })
    }

    /// Through a broker's cache, so that errors and offline replicas are as a broker would give them.
    fn render(&self, Following { mirror, cluster_id, .. }: &Following) -> Result<Cluster, Error> {
        let cache = MetadataCache::new(cluster_id);
        cache.apply(&mirror.update(), NEWEST_VERSION)?;
        let (view, listeners) = (cache.view(), mirror.listeners());
        let listener = self.listener.as_deref().or(listeners.first().copied()).unwrap_or_default();
        if !listeners.is_empty() && !listeners.contains(&listener) {
            return Err(Error::invalid_input(format!(
                "no broker has the listener {listener:?}; they have {listeners:?}"
            )));
        }
        let mut body = Vec::new();
        view.answer_question(
            &Question::about(self.topics.as_deref(), METADATA_VERSION),
            listener,
            None,
            None,
            &mut body,
        );
        Cluster::decode(&body, METADATA_VERSION)
    }
}

impl fmt::Debug for Observer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Observer").field(&self.address).finish()
    }
}
