//! The producer as its users meet it, against the embedded cluster.

#![cfg(feature = "cli")]

#[path = "../support/mod.rs"]
mod support;

mod batching;
mod buffer;
mod command;
mod ending;
mod errors;
mod field_failures;
mod partitions;
mod records;
mod rig;
mod schedules;
mod settings;
mod tap;
mod topics;
