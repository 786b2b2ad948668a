//! A cluster with an admin.

use std::ops::Deref;

pub use kmeta::admin::*;
pub use kmeta::embedded::{Api, EmbeddedCluster, Fault};
pub use kmeta::{Client, Config, ErrorCode, ErrorKind, Position};

pub use crate::support::fake_broker::PATIENCE;
pub use crate::support::sim::ms;

pub struct Rig {
    pub admin: Admin,
    pub client: Client,
    cluster: EmbeddedCluster,
}

impl Deref for Rig {
    type Target = EmbeddedCluster;

    fn deref(&self) -> &EmbeddedCluster {
        &self.cluster
    }
}

impl Rig {
    /// Three brokers, and topic "t" with two partitions.
    pub fn new() -> Self {
        let builder = EmbeddedCluster::builder().set("offsets.topic.num.partitions", "3");
        let cluster = builder.topic("t", 2, 3).start().unwrap();
        let client = Client::connect(Config::new(cluster.bootstrap_servers()).retry_backoff(ms(5))).unwrap();
        Self { admin: Admin::from_client(&client), client, cluster }
    }

    pub fn count(&self, api: Api) -> usize {
        self.take_requests().iter().filter(|request| request.api() == api).count()
    }
}

/// In the order of their keys; `NONE` for a success.
pub fn codes<K, T>(outcomes: Outcomes<K, T>) -> Vec<ErrorCode> {
    let code = |(_, result): (K, Result<T, kmeta::Error>)| {
        result.map_or_else(|it| it.code().unwrap(), |_| ErrorCode::NONE)
    };
    outcomes.into_iter().map(code).collect()
}
