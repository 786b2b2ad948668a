//! Against Apache Kafka, kcat and Kafka's own tools:
//!
//! ```sh
//! scripts/kafka/cluster start
//! cargo test --all-features --test kafka -- --ignored --skip soak::
//! ```

#[path = "../support/http_server.rs"]
mod http_server;
#[path = "../support/mod.rs"]
mod support;

mod admin;
mod agreement;
mod cluster;
mod consumer;
mod embedded;
mod exactly_once;
mod examples;
mod failover;
mod java;
mod kcat_flags;
mod kraft;
mod members;
mod mixed_groups;
mod producer;
mod protocol;
mod requests;
mod security;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod soak;
