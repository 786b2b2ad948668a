//! Kafka's own `Metadata` as an oracle: `cargo test --test oracle -- --ignored`. It needs Java 17 and Maven.

#[path = "../support/mod.rs"]
mod support;

mod differences;
mod histories;
mod replay;
