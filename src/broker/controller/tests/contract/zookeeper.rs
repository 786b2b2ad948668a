//! A fresh chroot in the server of `scripts/zookeeper start`.

use std::collections::HashMap;
use std::process::Command;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use zookeeper_client::{Client, SessionInfo};

use crate::broker_side::controller::store::zookeeper::ZooKeeper;
use crate::broker_side::controller::store::{Session, Store, StoreResult, Watcher};
use crate::broker_side::controller::tests::rig::{PATIENCE, Site};
use crate::broker_side::server::IoThread;
use crate::sync::Mutex;

const SESSION_TIMEOUT: Duration = Duration::from_secs(60);

struct Recording {
    server: String,
    store: ZooKeeper,
    sessions: Mutex<HashMap<i64, SessionInfo>>,
    io: IoThread,
}

impl Store for Recording {
    fn connect(&self, watcher: Watcher) -> StoreResult<Box<dyn Session>> {
        let session = self.store.open(watcher)?;
        self.sessions.lock().insert(session.id(), session.credentials().unwrap());
        Ok(Box::new(session))
    }
}

impl Recording {
    /// Attaches a second client to the session, and closes it.
    fn expire(&self, id: i64) {
        // Or the owner would reconnect, and take its session back before it is closed.
        let _paused = self.io.pause();
        let (server, session) = (self.server.clone(), self.sessions.lock()[&id].clone());
        let (other, (report, closed)) = (IoThread::start().unwrap(), mpsc::channel());
        other.runtime.spawn(async move {
            let connector = Client::connector().with_session_timeout(SESSION_TIMEOUT).with_session(session);
            let mut states = connector.connect(&server).await.unwrap().state_watcher();
            while !states.state().is_terminated() && !states.changed().await.is_terminated() {}
            report.send(()).unwrap();
        });
        closed.recv_timeout(PATIENCE).unwrap();
    }
}

pub(super) fn site() -> Site {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/zookeeper");
    let output = Command::new(script).arg("address").output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let server = String::from_utf8(output.stdout).unwrap().trim().to_owned();

    let (io, address) = (IoThread::start().unwrap(), format!("{server}/contract-{:x}", fastrand::u64(..)));
    let store = ZooKeeper::new(&address, SESSION_TIMEOUT, io.runtime.clone()).unwrap();
    store.make_root().unwrap();
    let store = Arc::new(Recording { server, store, sessions: Mutex::default(), io });
    Site { store: store.clone(), expire: Arc::new(move |id| store.expire(id)) }
}
