//! The consumer as its users meet it, against the embedded cluster.

#![cfg(feature = "cli")]

#[path = "../support/mod.rs"]
mod support;

mod command;
mod commits;
mod failures;
mod groups;
mod positions;
mod reading;
mod rig;
