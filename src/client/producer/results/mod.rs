//! How a record's fate reaches its sender: through a `Delivery`, a callback, a listener or a flush.

mod callbacks;
mod deliveries;
mod delivery;
mod outcome;
mod promise;
mod scope;
mod watch;

pub use deliveries::Deliveries;
pub use delivery::{Delivered, Delivery};
pub(crate) use outcome::Receipt;
pub(crate) use promise::Promise;
pub(crate) use scope::{Failures, Scope};
pub(crate) use watch::Watcher;
