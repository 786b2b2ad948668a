//! What authenticating needs of a connection.

use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::{mpsc, oneshot};

use super::{Command, Connection, Outgoing, State};
use crate::Error;

/// No other request is sent until it is released. Without that, the connection must be ended.
pub(in crate::client::net) struct Exclusive<'a> {
    connection: &'a Connection,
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
        self.state.held_back.borrow_mut().get_or_insert_default();
        let (drained, has_drained) = oneshot::channel();
        // If the connection has ended, the first call says so.
        let _ = self.commands.send(Command::Drain(drained));
        let _ = has_drained.await;
        Exclusive { connection: self }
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
        let (reply, response) = oneshot::channel();
        let pieces = vec![request.into()];
        self.connection.send(Outgoing { pieces, is_answered: true, expected_hold: Duration::ZERO, reply });
        self.connection.state.clone().outcome(response).await
    }

    /// Sends what was held back.
    pub(in crate::client::net) fn release(self) {
        for request in self.connection.state.held_back.take().unwrap_or_default() {
            self.connection.send(request);
        }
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
