//! The producer as its users meet it, against the embedded cluster.

#[path = "../support/mod.rs"]
mod support;
#[path = "../support/warnings.rs"]
mod warnings;

mod batching;
mod buffer;
mod command;
mod doubles;
mod ending;
mod errors;
mod field_failures;
mod logins;
mod partitions;
mod records;
mod reports;
mod rig;
mod schedules;
mod settings;
mod tap;
mod topics;
