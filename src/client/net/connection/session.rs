//! What authenticating needs of a connection.

use std::net::SocketAddr;
use std::rc::Rc;

use bytes::Bytes;
use tokio::sync::{RwLockWriteGuard, mpsc};

use super::{Command, Connection, State};
use crate::Error;

/// While it lives, no other request is sent.
pub(in crate::client::net) struct Exclusive<'a> {
    connection: &'a Connection,
    _turn: RwLockWriteGuard<'a, ()>,
}

/// Doesn't keep the connection open.
pub(in crate::client::net) struct WeakConnection {
    commands: mpsc::WeakUnboundedSender<Command>,
    state: Rc<State>,
    peer: SocketAddr,
}

impl Connection {
    /// Waits for the requests in flight.
    pub(in crate::client::net) async fn exclusive(&self) -> Exclusive<'_> {
        Exclusive { connection: self, _turn: self.state.turn.write().await }
    }

    pub(in crate::client::net) fn downgrade(&self) -> WeakConnection {
        WeakConnection { commands: self.commands.downgrade(), state: self.state.clone(), peer: self.peer }
    }

    /// Ends the connection as if it had broken with this error.
    pub(in crate::client::net) fn fail(&self, error: Error) {
        // It may have ended already.
        let _ = self.commands.send(Command::End(Err(error)));
    }
}

impl Exclusive<'_> {
    pub(in crate::client::net) async fn call(&self, request: Vec<u8>) -> Result<Bytes, Error> {
        self.connection.send(vec![request.into()], true).await
    }
}

impl WeakConnection {
    pub(in crate::client::net) fn upgrade(&self) -> Option<Connection> {
        Some(Connection { commands: self.commands.upgrade()?, state: self.state.clone(), peer: self.peer })
    }

    pub(in crate::client::net) async fn ended(&self) {
        self.state.ended.notified().await;
    }
}
