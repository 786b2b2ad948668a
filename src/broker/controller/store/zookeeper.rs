//! The store in Apache ZooKeeper.

use std::collections::{HashSet, VecDeque};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use tokio::runtime::Handle;
use zookeeper_client::{
    Acls, Client, CreateMode, Error, EventType, MultiWriteError, MultiWriter, OneshotWatcher, Stat,
};

use super::{
    Action, Conflict, Mode, Notice, Op, Session, Store, StoreError, StoreResult, Watch, Watcher, Znode,
};
use crate::sync::Mutex;

/// How many requests may await their answers. A ZooKeeper server stops reading at 1,000 from all its clients.
const READS_IN_FLIGHT: usize = 500;
const TRANSACTIONS_IN_FLIGHT: usize = 8;
/// Transactions are sized to leave room for this.
const MAX_CHROOT_BYTES: usize = 256;
/// How long ending a session waits for the server to confirm.
const CLOSE_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub(crate) struct ZooKeeper {
    servers: String,
    chroot: String,
    session_timeout: Duration,
    /// It runs the sessions. Calls block, so they must come from other threads.
    runtime: Handle,
}

impl ZooKeeper {
    /// `address` is as in Kafka's `zookeeper.connect`: `host:port` pairs with commas, and maybe a path.
    pub(crate) fn new(address: &str, session_timeout: Duration, runtime: Handle) -> Result<Self, String> {
        let (servers, chroot) =
            address.trim().split_at(address.trim().find('/').unwrap_or(address.trim().len()));
        let servers: Vec<_> = servers.split(',').map(str::trim).collect();
        let is_server = |server: &&str| {
            !server.is_empty()
                && server.rsplit_once(':').is_none_or(|(host, port)| {
                    server.ends_with(']')
                        || (!host.is_empty() && port.parse::<u16>().is_ok_and(|port| port > 0))
                })
        };
        let chroot = chroot.trim_end_matches('/');
        let is_name = |name: &str| !["", ".", ".."].contains(&name) && !name.contains(char::is_control);
        if !servers.iter().all(is_server)
            || !chroot.split('/').skip(1).all(is_name)
            || chroot.len() > MAX_CHROOT_BYTES
        {
            return Err(format!(
                "{address:?} is not a ZooKeeper address, such as zk-1:2181,zk-2:2181/kafka, with a path of up to {MAX_CHROOT_BYTES} bytes"
            ));
        }
        // The protocol counts milliseconds in 32 bits.
        let session_timeout =
            session_timeout.clamp(Duration::from_millis(1), Duration::from_secs(24 * 60 * 60));
        Ok(Self { servers: servers.join(","), chroot: chroot.into(), session_timeout, runtime })
    }

    /// Creates the chroot, unless it exists.
    pub(crate) fn make_root(&self) -> StoreResult<()> {
        if self.chroot.is_empty() {
            return Ok(());
        }
        let session = Self { chroot: String::new(), ..self.clone() }.connect(Arc::new(drop))?;
        // Reading first needs no right to write above the chroot.
        if session.read_one(&self.chroot, Watch::No)?.is_some() {
            return Ok(());
        }
        let ends = self.chroot.match_indices('/').skip(1).map(|(end, _)| end).chain([self.chroot.len()]);
        super::ensure(&*session, ends.map(|end| &self.chroot[..end]))
    }

    pub(crate) fn open(&self, watcher: Watcher) -> StoreResult<ZooKeeperSession> {
        let (address, timeout) = (format!("{}{}", self.servers, self.chroot), self.session_timeout);
        let client = block_on(&self.runtime, async move {
            let unreachable = |error| {
                StoreError::Failed(format!("can't reach ZooKeeper at {address} within {timeout:?}: {error}"))
            };
            Client::connector().with_session_timeout(timeout).connect(&address).await.map_err(unreachable)
        })?;
        let watches = Arc::new(Watches { armed: Mutex::default(), watcher });
        let (mut states, (ending, ended)) = (client.state_watcher(), mpsc::channel::<()>());
        let on_end = watches.clone();
        self.runtime.spawn(async move {
            while !states.state().is_terminated() && !states.changed().await.is_terminated() {}
            (on_end.watcher)(Notice::Session);
            drop(ending);
        });
        Ok(ZooKeeperSession { link: Some(Link { client, watches }), runtime: self.runtime.clone(), ended })
    }
}

impl Store for ZooKeeper {
    fn connect(&self, watcher: Watcher) -> StoreResult<Box<dyn Session>> {
        Ok(Box::new(self.open(watcher)?))
    }
}

/// Unlike tokio's own, this may be called inside another runtime.
fn block_on<T: Send + 'static>(
    runtime: &Handle,
    work: impl Future<Output = StoreResult<T>> + Send + 'static,
) -> StoreResult<T> {
    let (reply, result) = mpsc::sync_channel(1);
    runtime.spawn(async move { drop(reply.send(work.await)) });
    result.recv().unwrap_or(Err(StoreError::Expired))
}

/// The watches that have yet to fire, so that each is armed only once.
struct Watches {
    armed: Mutex<HashSet<Notice>>,
    watcher: Watcher,
}

impl Watches {
    fn needs(&self, watch: Watch, notice: impl FnOnce() -> Notice) -> bool {
        watch == Watch::Yes && !self.armed.lock().contains(&notice())
    }

    fn arm(self: &Arc<Self>, notice: Notice, oneshot: OneshotWatcher) {
        if self.armed.lock().insert(notice.clone()) {
            let watches = self.clone();
            tokio::spawn(async move {
                let event = oneshot.changed().await;
                watches.armed.lock().remove(&notice);
                if event.event_type != EventType::Session {
                    (watches.watcher)(notice);
                }
            });
        }
    }
}

#[derive(Clone)]
struct Link {
    client: Client,
    watches: Arc<Watches>,
}

type Pending<'a, T> = std::pin::Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// The client sends a request when its future is made, so holding several is what pipelines them.
async fn pipelined<T>(window: usize, requests: impl Iterator<Item = Pending<'_, T>>) -> Vec<T> {
    let (mut in_flight, mut results) = (VecDeque::with_capacity(window), Vec::new());
    for request in requests {
        in_flight.push_back(request);
        if in_flight.len() == window
            && let Some(oldest) = in_flight.pop_front()
        {
            results.push(oldest.await);
        }
    }
    for request in in_flight {
        results.push(request.await);
    }
    results
}

impl Link {
    fn failure(&self, doing: &str, error: &Error) -> StoreError {
        if *error == Error::SessionExpired || self.client.state().is_terminated() {
            StoreError::Expired
        } else {
            StoreError::Failed(format!("ZooKeeper: {doing}: {error}"))
        }
    }

    fn read<'a>(&'a self, path: &'a str, watch: Watch) -> Pending<'a, StoreResult<Option<Znode>>> {
        let finish = move |read: Result<(Vec<u8>, Stat), Error>| match read {
            Ok((data, stat)) => {
                let owner = Some(stat.ephemeral_owner).filter(|owner| *owner != 0);
                Ok(Some(Znode {
                    data,
                    version: stat.version,
                    created_in: stat.czxid,
                    created_at_ms: stat.ctime,
                    owner,
                }))
            }
            Err(Error::NoNode) => Ok(None),
            // A secured Kafka cluster keeps its brokers' settings from the world.
            Err(Error::NoAuth) if path.starts_with("/config/") => Ok(None),
            Err(error) => Err(self.failure(&format!("reading {path:?}"), &error)),
        };
        if !self.watches.needs(watch, || Notice::Data(path.into())) {
            let reading = self.client.get_data(path);
            return Box::pin(async move { finish(reading.await) });
        }
        // Only `exists` can watch a node that is missing. The read follows it on the wire.
        let (watching, reading) = (self.client.check_and_watch_stat(path), self.client.get_data(path));
        Box::pin(async move {
            let (_, oneshot) =
                watching.await.map_err(|error| self.failure(&format!("watching {path:?}"), &error))?;
            self.watches.arm(Notice::Data(path.into()), oneshot);
            finish(reading.await)
        })
    }

    async fn children(&self, path: &str, watch: Watch) -> StoreResult<Option<Vec<String>>> {
        let listed = if self.watches.needs(watch, || Notice::Children(path.into())) {
            self.client.list_and_watch_children(path).await.map(|(names, oneshot)| {
                self.watches.arm(Notice::Children(path.into()), oneshot);
                names
            })
        } else {
            self.client.list_children(path).await
        };
        match listed {
            Ok(mut names) => {
                names.sort_unstable();
                Ok(Some(names))
            }
            Err(Error::NoNode) => Ok(None),
            Err(error) => Err(self.failure(&format!("listing {path:?}"), &error)),
        }
    }

    fn commit<'a>(&'a self, ops: &'a [Op]) -> Pending<'a, StoreResult<()>> {
        let mut writer = self.client.new_multi_writer();
        let committing = ops.iter().try_for_each(|op| add(&mut writer, op)).map(|()| writer.commit());
        Box::pin(async move {
            let (index, error) = match committing.map_err(|error| self.failure("writing", &error))?.await {
                Ok(_) => return Ok(()),
                Err(MultiWriteError::RequestFailed { source }) => {
                    return Err(self.failure("writing", &source));
                }
                Err(MultiWriteError::OperationFailed { index, source }) => (index, source),
            };
            let conflict = match error {
                Error::NoNode | Error::NoChildrenForEphemerals => Conflict::Missing,
                Error::NodeExists => Conflict::Exists,
                Error::BadVersion => Conflict::BadVersion,
                Error::NotEmpty => Conflict::NotEmpty,
                _ => {
                    return Err(self.failure(
                        &format!("writing {:?}", ops.get(index).map_or("", |op| &op.path)),
                        &error,
                    ));
                }
            };
            Err(StoreError::Conflict(index, conflict))
        })
    }
}

fn add(writer: &mut MultiWriter<'_>, Op { path, action }: &Op) -> Result<(), Error> {
    match action {
        Action::Check(version) => writer.add_check_version(path, *version),
        Action::Set(data, version) => writer.add_set_data(path, data, *version),
        Action::Delete => writer.add_delete(path, None),
        Action::Create(data, mode) => {
            let mode = match mode {
                Mode::Persistent => CreateMode::Persistent,
                Mode::Ephemeral => CreateMode::Ephemeral,
                Mode::Sequential => CreateMode::PersistentSequential,
            };
            writer.add_create(path, data, &mode.with_acls(Acls::anyone_all()))
        }
    }
}

pub(crate) struct ZooKeeperSession {
    /// `None` only while it is dropped.
    link: Option<Link>,
    runtime: Handle,
    /// Disconnects when the session has ended.
    ended: mpsc::Receiver<()>,
}

impl ZooKeeperSession {
    /// With these, another client can take the session over.
    #[cfg(all(test, not(loom), feature = "embedded"))]
    pub(crate) fn credentials(&self) -> Option<zookeeper_client::SessionInfo> {
        self.link.as_ref().map(|link| link.client.session().clone())
    }

    fn run<T: Send + 'static, F: Future<Output = StoreResult<T>> + Send + 'static>(
        &self,
        work: impl FnOnce(Link) -> F,
    ) -> StoreResult<T> {
        block_on(&self.runtime, work(self.link.clone().ok_or(StoreError::Expired)?))
    }
}

impl Session for ZooKeeperSession {
    fn id(&self) -> i64 {
        self.link.as_ref().map_or(0, |link| link.client.session_id().0)
    }

    fn read(&self, paths: &[String], watch: Watch) -> StoreResult<Vec<Option<Znode>>> {
        let paths = paths.to_vec();
        self.run(|link| async move {
            pipelined(READS_IN_FLIGHT, paths.iter().map(|path| link.read(path, watch)))
                .await
                .into_iter()
                .collect()
        })
    }

    fn children(&self, path: &str, watch: Watch) -> StoreResult<Option<Vec<String>>> {
        let path = path.to_owned();
        self.run(|link| async move { link.children(&path, watch).await })
    }

    fn commit(&self, ops: &[Op]) -> StoreResult<()> {
        let ops = ops.to_vec();
        self.run(|link| async move { link.commit(&ops).await })
    }

    fn commit_each(&self, transactions: &[Vec<Op>]) -> Vec<StoreResult<()>> {
        let (count, transactions) = (transactions.len(), transactions.to_vec());
        // Small ones can go in greater numbers.
        let window = if transactions.iter().all(|ops| ops.len() <= 2) {
            READS_IN_FLIGHT
        } else {
            TRANSACTIONS_IN_FLIGHT
        };
        let outcomes = self.run(|link| async move {
            Ok(pipelined(window, transactions.iter().map(|ops| link.commit(ops))).await)
        });
        outcomes.unwrap_or_else(|error| vec![Err(error); count])
    }
}

impl Drop for ZooKeeperSession {
    /// Waits a little, so that the others learn at once of a process that is about to exit.
    fn drop(&mut self) {
        self.link = None;
        // Nothing is ever sent.
        let _ = self.ended.recv_timeout(CLOSE_PATIENCE);
    }
}
