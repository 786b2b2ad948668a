//! The control plane across processes, with its state in Apache ZooKeeper, in Kafka's own layout.
//!
//! An address is as in Kafka's `zookeeper.connect`: `zk-1:2181,zk-2:2181/optional/chroot`. The calls
//! block their caller. They do their I/O on threads of their own, so they also work inside a runtime.

mod membership;
mod node;
mod observer;
mod transport;

use std::time::Duration;

use crate::broker_side::controller::store::StoreError;
use crate::broker_side::controller::store::zookeeper::ZooKeeper;
use crate::broker_side::server::IoThread;
use crate::{Error, ErrorKind};
pub use node::{ControlNode, ControlNodeBuilder};
pub use observer::Observer;

fn store(address: &str, session_timeout: Duration, io: &IoThread) -> Result<ZooKeeper, Error> {
    ZooKeeper::new(address, session_timeout, io.runtime.clone()).map_err(Error::invalid_input)
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        Self::new(ErrorKind::Connection, error.to_string())
    }
}
