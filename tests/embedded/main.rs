//! The embedded cluster as its users meet it, with `kafka-protocol` as the client's codec.

#[path = "../support/mod.rs"]
mod support;

#[path = "../support/warnings.rs"]
mod warnings;

mod access;
mod admin;
#[cfg(unix)]
mod command;
mod compaction;
mod connections;
mod controls;
mod data_folder;
mod faults;
mod fetch;
mod fetch_sessions;
mod groups;
mod listeners;
mod other_requests;
mod produce;
mod requests;
mod seeding;
mod transactions;
mod versions;
