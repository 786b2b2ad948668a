//! Admin calls and their commands, on the embedded cluster. `tests/kafka/admin` has each call on Kafka too.

#[path = "../support/mod.rs"]
mod support;

mod commands;
mod failures;
mod rig;
mod snapshot;
