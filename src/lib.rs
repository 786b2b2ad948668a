//! A lock-free Kafka metadata core: which partition, which leader, which address.
//!
//! A [`Metadata`] holds a cluster's brokers, topics and partitions as immutable snapshots. Any
//! number of threads look up routes in it without waiting for each other or for a refresh.
//!
#![cfg_attr(all(feature = "client", feature = "embedded"), doc = "```")]
#![cfg_attr(not(all(feature = "client", feature = "embedded")), doc = "```ignore")]
//! use std::time::Duration;
//! use kmeta::{Client, Config};
//!
//! # let cluster = kmeta::embedded::EmbeddedCluster::builder().topic("orders", 6, 3).start()?;
//! # let bootstrap_servers = cluster.bootstrap_servers();
//! let client = Client::connect(Config::new(bootstrap_servers))?;
//! let orders = client.metadata().await_topic("orders", Duration::from_secs(10))?;
//!
//! let mut reader = client.metadata().reader(); // one for each thread
//! let route = reader.route(&orders, b"customer-42")?;
//! println!("partition {}, leader {:?}", route.partition(), route.leader_id());
//! # assert_eq!(route.leader_id(), cluster.leader_id("orders", route.partition())?);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A call that waits has the plain name, and its async twin ends in `_async` and runs on any executor. The
//! modules `embedded` and `zookeeper` have only blocking calls. Of other crates, only `bytes` 1 and the
//! `Stream` of `futures-core` 0.3 appear in the API.
//!
//! | Feature | Adds |
//! |---|---|
//! | none | the core, driven by [your own sockets](driver); no tokio and no C compiler |
//! | `client` | `Client`, whose one I/O thread keeps a `Metadata` fresh |
//! | `producer` (default) | `Producer` and `TransactionalProducer`, on the client |
//! | `consumer` | `Consumer`, with groups and offsets |
//! | `admin` | `admin::Admin`: topics, settings, groups, offsets, transactions and ACLs |
//! | `tls`, `sasl` | those parts of `security.protocol`, for the client and the embedded cluster |
//! | `oidc`, `msk-iam` | logins with tokens from an OIDC endpoint, and to Amazon MSK |
//! | `aws-lc-rs` | TLS through aws-lc-rs in place of ring: P-521, and post-quantum key exchange |
//! | `properties` | settings from `.properties` files |
//! | `metrics` | `record` on [`Stats`] and the client's other figures, for `metrics` 0.25 |
//! | `gzip`, `snappy`, `lz4`, `zstd` | those compression codecs |
//! | `lz4-levels` | LZ4's slower and tighter levels; it compiles C |
//! | `broker` | `broker::MetadataCache`, for proxies and brokers; no tokio |
//! | `kraft` | `kraft::Replay` and `LogReader`, for Kafka's metadata log; no tokio. With `client`, `kraft::Observer` |
//! | `embedded` | `embedded::EmbeddedCluster`, a Kafka cluster for tests |
//! | `zookeeper` | `zookeeper::ControlNode` and `Observer`: the control plane on Apache ZooKeeper |
//! | `controller` | nothing public: it is what those two share, and they turn it on |
//! | `cli` | the `kmeta` binary |

#![deny(unsafe_code)]
#![cfg_attr(loom, allow(dead_code, reason = "the client has no sockets there"))]
#![cfg_attr(docsrs, feature(doc_cfg))]

// Each module uses only those above it.
#[macro_use]
mod doc_example;

mod sync;

mod time;

mod error_code;

mod error;

mod config;

mod cluster;

mod partitioner;

mod publish;

mod wire;

mod metadata;

pub mod driver;

#[cfg(any(feature = "admin", feature = "embedded"))]
pub mod acl;
#[cfg(all(feature = "controller", not(any(feature = "admin", feature = "embedded"))))]
#[allow(dead_code, unused_imports, reason = "a node on ZooKeeper has no ACLs")]
mod acl;

#[cfg(any(feature = "consumer", feature = "embedded", feature = "kraft", feature = "producer"))]
#[cfg_attr(
    all(feature = "kraft", not(feature = "embedded")),
    allow(dead_code, unused_imports, reason = "the metadata log uses a part")
)]
mod records;

#[cfg(feature = "kraft")]
pub mod kraft;

#[cfg(any(feature = "consumer", feature = "embedded"))]
mod assignors;

#[cfg(feature = "client")]
mod client;

// The name `broker` is taken by the public path of its cache.
#[cfg(feature = "broker")]
#[path = "broker/mod.rs"]
mod broker_side;

#[cfg(all(test, loom))]
#[path = "../loom_tests/mod.rs"]
mod loom_tests;

#[cfg(all(test, feature = "consumer", feature = "embedded", feature = "producer"))]
#[path = "../tests/simulation/mod.rs"]
mod simulation;

#[cfg(all(fuzzing, target_arch = "x86_64"))]
#[doc(hidden)]
pub use partitioner::fuzz::fuzz_many_keys;

#[cfg(all(fuzzing, feature = "kraft"))]
#[doc(hidden)]
pub use kraft::fuzz::fuzz_metadata_log;

#[cfg(all(fuzzing, feature = "sasl"))]
#[doc(hidden)]
pub use client::net::fuzz_sasl;

#[cfg(all(fuzzing, feature = "oidc"))]
#[doc(hidden)]
pub use client::net::{fuzz_key_store, fuzz_token_response};

#[cfg(all(fuzzing, feature = "embedded"))]
#[doc(hidden)]
pub use broker_side::log::fuzz_recovery;

#[cfg(all(fuzzing, feature = "embedded"))]
#[doc(hidden)]
pub use embedded::fuzz_request;

#[cfg(all(fuzzing, feature = "consumer"))]
#[doc(hidden)]
pub use client::consumer::fuzz::fuzz_fetch;

/// The manual's examples, which use every feature between them.
#[cfg(all(doctest, feature = "cli", feature = "metrics"))]
mod manual {
    #[doc = include_str!("../README.md")]
    mod readme {}
    #[doc = include_str!("../docs/admin.md")]
    mod admin {}
    #[doc = include_str!("../docs/behaviour.md")]
    mod behaviour {}
    #[doc = include_str!("../docs/broker-side.md")]
    mod broker_side {}
    #[doc = include_str!("../docs/coming-from-kafka.md")]
    mod coming_from_kafka {}
    #[doc = include_str!("../docs/concurrency.md")]
    mod concurrency {}
    #[doc = include_str!("../docs/configuration.md")]
    mod configuration {}
    #[doc = include_str!("../docs/consumer.md")]
    mod consumer {}
    #[doc = include_str!("../docs/embedded-cluster.md")]
    mod embedded_cluster {}
    #[doc = include_str!("../docs/embedding.md")]
    mod embedding {}
    #[doc = include_str!("../docs/kraft.md")]
    mod kraft {}
    #[doc = include_str!("../docs/monitoring.md")]
    mod monitoring {}
    #[doc = include_str!("../docs/producer.md")]
    mod producer {}
    #[doc = include_str!("../docs/rust-rdkafka.md")]
    mod rust_rdkafka {}
    #[doc = include_str!("../docs/security.md")]
    mod security {}
    #[doc = include_str!("../docs/transactions.md")]
    mod transactions {}
}

#[cfg(feature = "broker")]
pub use broker_side::cache as broker;
#[cfg(feature = "embedded")]
pub use broker_side::embedded;
#[cfg(feature = "zookeeper")]
pub use broker_side::zookeeper;
#[cfg(all(feature = "client", not(loom)))]
pub use client::Client;
#[cfg(any(feature = "consumer", feature = "producer"))]
pub use client::GroupOffsets;
#[cfg(any(feature = "admin", feature = "consumer"))]
pub use client::Position;
#[cfg(all(feature = "admin", not(loom)))]
pub use client::admin;
#[cfg(feature = "consumer")]
pub use client::consumer::{
    ConsumedRecord, Consumer, ConsumerEvent, ConsumerHandle, ConsumerStats, PartitionStats, PartitionStream,
    Rebalance,
};
#[cfg(feature = "producer")]
pub use client::producer::{
    BatchStats, Delivered, Deliveries, Delivery, Ending, Producer, ProducerStats, Record, Transaction,
    TransactionError, TransactionalProducer,
};
#[cfg(feature = "client")]
pub use client::{BrokerStats, Distribution, Query, QueryResponse};
#[cfg(any(feature = "admin", feature = "consumer", feature = "embedded", feature = "producer"))]
pub use cluster::TopicPartition;
pub use cluster::{
    Change, Cluster, ClusterBuilder, Node, NodeId, NodeIds, Partition, PartitionSpec, Route, Topic, TopicId,
    TopicSpec, Version,
};
pub use config::{
    Acks, Compression, Config, GroupProtocol, IsolationLevel, OAuthToken, OffsetReset, RecoveryStrategy,
    SaslMechanism, SecurityProtocol, TlsVersions,
};
pub use error::{Error, ErrorKind, LookupError};
pub use error_code::ErrorCode;
pub use metadata::{
    ConnectionState, FetchReason, Listener, Metadata, Reader, Snapshot, Stats, Subscriber, TopicHandle,
    TopicRef, Update,
};
pub use partitioner::{
    KeyColumn, KeyOffset, Keys, Partitioner, RowGroups, StandardPartitioner, Sticky, murmur2,
};
#[cfg(any(feature = "consumer", feature = "embedded", feature = "producer"))]
pub use wire::Header;
