//! DescribeLogDirs and AlterReplicaLogDirs. Each broker has one log dir, which is the one that they all share.

use std::collections::BTreeSet;
use std::path::Path;

use crate::acl::Operation;
use crate::broker_side::server::call::{Call, Handler, Reaction};
use crate::wire::messages::log_dirs::{
    AlterReplicaLogDirsRequest, AlterReplicaLogDirsResponse, DescribeLogDirsRequest, DescribeLogDirsResponse,
    LogDir, ReplicaSize, TopicSizes,
};
use crate::wire::messages::offsets::{CommittedPartition, CommittedTopic, TopicPartitions};
use crate::{ErrorCode, Partition};

impl Call<'_> {
    fn hosts(&self, partition: &Partition<'_>) -> bool {
        partition.replicas().any(|id| id.get() == self.server.id)
    }
}

impl Handler for DescribeLogDirsRequest {
    fn authorize(&self, call: &Call<'_>) -> Result<(), ErrorCode> {
        call.authorize_cluster(Operation::Describe)
    }

    async fn handle(&self, call: &Call<'_>) -> Reaction {
        if let Some(error) = call.refusal {
            return call.reply::<Self>(&DescribeLogDirsResponse { error, ..Default::default() });
        }
        let view = call.server.cache.view();
        let wanted = self.topics.as_deref().map(|topics| BTreeSet::from_iter(TopicPartitions::each(topics)));
        let is_wanted = |it: &Partition<'_>| {
            wanted.as_ref().is_none_or(|all| all.contains(&(it.topic().name(), it.id())))
        };
        let topics = view.cluster().topics().map(|topic| {
            let sizes =
                topic.partitions().filter(|it| call.hosts(it) && is_wanted(it)).filter_map(|partition| {
                    let bytes = call.server.with_log(partition, |log| Ok(log.size() as i64)).ok()?;
                    Some(ReplicaSize { partition: partition.id(), bytes, ..Default::default() })
                });
            TopicSizes { name: topic.name().to_owned(), partitions: sizes.collect() }
        });
        let dir = LogDir {
            path: call.server.record_state().logs.folder().display().to_string(),
            topics: topics.filter(|topic| !topic.partitions.is_empty()).collect(),
            ..Default::default()
        };
        call.reply::<Self>(&DescribeLogDirsResponse { dirs: vec![dir], ..Default::default() })
    }
}

impl Handler for AlterReplicaLogDirsRequest {
    fn authorize(&self, call: &Call<'_>) -> Result<(), ErrorCode> {
        call.authorize_cluster(Operation::Alter)
    }

    async fn handle(&self, call: &Call<'_>) -> Reaction {
        let view = call.server.cache.view();
        let mut topics = Vec::new();
        for dir in &self.dirs {
            let is_known = Path::new(&dir.path) == call.server.record_state().logs.folder();
            for TopicPartitions { name, partitions } in &dir.topics {
                let outcome = |&partition| {
                    let error = match view.cluster().partition(name, partition).filter(|it| call.hosts(it)) {
                        _ if !is_known => ErrorCode::LOG_DIR_NOT_FOUND,
                        Some(_) => ErrorCode::NONE,
                        None => ErrorCode::REPLICA_NOT_AVAILABLE,
                    };
                    CommittedPartition { partition, error: call.refusal.unwrap_or(error) }
                };
                topics.push(CommittedTopic {
                    name: name.clone(),
                    partitions: partitions.iter().map(outcome).collect(),
                });
            }
        }
        call.reply::<Self>(&AlterReplicaLogDirsResponse { throttle_ms: 0, topics })
    }
}
