//! Brokers that aren't today's Apache Kafka. `quirks` gives their habits to the embedded cluster, and
//! `mocks` runs the test clusters of other clients. `python_clients` runs two clients on the embedded
//! cluster. `.ci/run other_brokers` installs what those need.

#[path = "../support/mod.rs"]
mod support;

mod mocks;
mod python_clients;
mod quirks;
