//! `kmeta node`, `describe --zookeeper` and `watch --zookeeper`, as processes on a real ZooKeeper.
//!
//! ```sh
//! scripts/zookeeper start
//! cargo test --all-features --test zookeeper -- --ignored
//! ```

#![cfg(feature = "cli")]
#![cfg(unix)]

#[allow(dead_code, unused_imports, reason = "nodes serve only some of these")]
#[path = "../embedded/requests.rs"]
mod requests;
#[path = "../support/mod.rs"]
mod support;

mod admin;
mod failures;
mod joining;
mod observing;
mod rig;
