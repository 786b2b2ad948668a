//! One life of one broker, and how the controller's updates reach it.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak, mpsc};

use tokio::net::TcpListener;
use tokio::sync::{Notify, oneshot};

use crate::broker_side::controller::Delivery;
use crate::broker_side::controller::runner::{Answer, Handle, Transport};
use crate::broker_side::server::Server;
use crate::broker_side::server::data::Peers;
use crate::sync::Mutex;
use crate::wire::update_metadata::NEWEST_VERSION;
use crate::{ErrorCode, NodeId, Partition};

pub(super) struct Node {
    pub(super) server: Arc<Server>,
    /// While its metadata is held back, the updates that it has confirmed but not applied.
    held: Mutex<Option<Vec<Vec<u8>>>>,
    informed: Notify,
}

impl Node {
    pub(super) fn new(server: Server) -> Arc<Self> {
        Arc::new(Self { server: Arc::new(server), held: Mutex::default(), informed: Notify::new() })
    }

    fn apply(&self, body: &[u8]) -> ErrorCode {
        let receipt = self.server.apply_update(body, NEWEST_VERSION);
        let code =
            receipt.map_or(ErrorCode::INVALID_REQUEST, |receipt| receipt.refusal().unwrap_or_default());
        if code == ErrorCode::NONE {
            self.informed.notify_one();
        }
        code
    }

    fn receive(&self, body: Vec<u8>) -> ErrorCode {
        let mut held = self.held.lock();
        let Some(updates) = &mut *held else { return self.apply(&body) };
        updates.push(body);
        ErrorCode::NONE
    }

    pub(super) fn hold(&self) {
        self.held.lock().get_or_insert_default();
    }

    pub(super) fn release(&self) {
        let mut held = self.held.lock();
        for body in held.take().into_iter().flatten() {
            self.apply(&body);
        }
    }

    /// Serves the listener until the result is dropped.
    pub(super) fn listen(
        self: Arc<Self>,
        listener: TcpListener,
        runtime: &tokio::runtime::Handle,
    ) -> Listening {
        let ((stop, mut stopped), (closing, closed)) = (oneshot::channel(), mpsc::channel());
        runtime.spawn(async move {
            // Until its first update, a node would deny that any topic exists.
            tokio::select! {
                () = self.informed.notified() => self.server.clone().serve(&listener, async { drop(stopped.await) }).await,
                _ = &mut stopped => {}
            }
            drop((listener, closing));
        });
        Listening { stop: Some(stop), closed }
    }
}

/// Dropping it closes the port and every connection, and waits for that.
pub(super) struct Listening {
    stop: Option<oneshot::Sender<()>>,
    closed: mpsc::Receiver<()>,
}

impl Drop for Listening {
    fn drop(&mut self) {
        self.stop = None;
        // Nothing is ever sent: the task drops its end.
        let _ = self.closed.recv();
    }
}

/// The running nodes. It is the controllers' transport.
#[derive(Clone, Default)]
pub(super) struct Directory(pub(super) Arc<Mutex<BTreeMap<NodeId, Arc<Node>>>>);

impl Directory {
    pub(super) fn get(&self, id: NodeId) -> Option<Arc<Node>> {
        self.0.lock().get(&id).cloned()
    }

    pub(super) fn servers(&self) -> Vec<Arc<Server>> {
        self.0.lock().values().map(|node| node.server.clone()).collect()
    }

    pub(super) fn handles(&self) -> Vec<Handle> {
        self.0.lock().values().map(|node| node.server.controller.clone()).collect()
    }

    /// Weak, since the nodes that it lists keep it.
    pub(super) fn peers(&self) -> Box<dyn Peers> {
        Box::new(Arc::downgrade(&self.0))
    }
}

impl Peers for Weak<Mutex<BTreeMap<NodeId, Arc<Node>>>> {
    fn know_successor(&self, ours: Partition<'_>) -> bool {
        let Some(directory) = self.upgrade().map(Directory) else { return false };
        let followers = ours.replicas().filter(|id| Some(*id) != ours.leader_id());
        followers.filter_map(|id| directory.get(id)).any(|node| {
            node.server.cache.view().cluster().partition(ours.topic().name(), ours.id()).is_some_and(
                |theirs| {
                    // The epoch also rises when a follower leaves the ISR.
                    theirs.topic().id() == ours.topic().id()
                        && theirs.leader_epoch() > ours.leader_epoch()
                        && theirs.leader_id() != ours.leader_id()
                },
            )
        })
    }

    fn server(&self, id: NodeId) -> Option<Arc<Server>> {
        Some(Directory(self.upgrade()?).get(id)?.server.clone())
    }
}

impl Transport for Directory {
    /// Each node applies its updates on its own thread.
    fn send(&mut self, delivery: Delivery, answer: Answer) {
        if let Some(node) = self.get(delivery.ticket.broker.into()) {
            node.server.controller.clone().cast(move |_, _| answer.give(node.receive(delivery.body())));
        }
    }
}
