//! Brokers that aren't today's Apache Kafka. `quirks` gives their habits to the embedded cluster, and
//! `mocks` runs the test clusters of other clients: `.ci/run other_brokers`.

#[path = "../support/mod.rs"]
mod support;

mod mocks;
mod quirks;
