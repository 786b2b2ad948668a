//! The embedded cluster, against Kafka's clients and tools and against Kafka itself.

mod clients;
mod differences;
mod groups;
mod history;
mod secured;
mod segments;
mod transactions;
