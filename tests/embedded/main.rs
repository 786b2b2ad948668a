//! The embedded cluster as its users meet it, with `kafka-protocol` as the client's codec.

#[path = "../support/mod.rs"]
mod support;

mod admin;
#[cfg(unix)]
mod command;
mod connections;
mod controls;
mod data_folder;
mod faults;
mod fetch;
mod fetch_sessions;
mod groups;
mod produce;
mod requests;
mod transactions;
mod versions;
