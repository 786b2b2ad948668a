//! CreateTopics, CreatePartitions and DeleteTopics. Any node serves them, and answers once its own
//! cache shows the change.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{each_once, fields};
use crate::acl::{Operation, ResourceType};
use crate::broker_side::cache::Access;
use crate::broker_side::controller::admin::{Placement, Verdict, refuse};
use crate::broker_side::controller::catalog::SETTINGS;
use crate::broker_side::controller::layout::{Assignment, Overrides};
use crate::broker_side::server::call::{Call, Handler, Reaction, denied};
use crate::time::from_millis;
use crate::wire::messages::topics::{
    CreatePartitionsRequest, CreatePartitionsResponse, CreateTopicsRequest, CreateTopicsResponse,
    CreatedConfig, CreatedTopic, DeleteTopicsRequest, DeleteTopicsResponse, DeletedTopic, ExpandedTopic,
    TopicToCreate, TopicToDelete,
};
use crate::{Cluster, ErrorCode, Topic};

/// The most topics, and the most partitions, that one request may add.
const MAX_TOPICS: usize = 10_000;
const MAX_PARTITIONS: i64 = 200_000;
/// How long an answer waits for a deletion to end, so that the name can be used again at once.
const DELETION_GRACE: Duration = Duration::from_secs(1);

impl Call<'_> {
    fn admit_size(&self, partitions: impl ExactSizeIterator<Item = i64>) -> Verdict {
        self.admit()?;
        if partitions.len() <= MAX_TOPICS
            && (partitions.len() == 1 || partitions.sum::<i64>() <= MAX_PARTITIONS)
        {
            return Ok(());
        }
        refuse(
            ErrorCode::POLICY_VIOLATION,
            format!("one request may add {MAX_TOPICS} topics and {MAX_PARTITIONS} partitions"),
        )
    }

    /// Waits until `shows` is true of the topic. A request without a timeout doesn't wait.
    async fn await_topic(
        &self,
        name: &str,
        started: Instant,
        timeout_ms: i32,
        shows: impl Fn(Option<&Topic>) -> bool,
    ) -> Verdict {
        let check = |cluster: &Cluster| timeout_ms <= 0 || shows(cluster.topic(name));
        let patience = from_millis(timeout_ms).saturating_sub(started.elapsed());
        let is_shown =
            self.server.watch(patience, |view| (check(view.cluster()), check(view.cluster()))).await;
        if is_shown {
            Ok(())
        } else {
            refuse(ErrorCode::REQUEST_TIMED_OUT, "the change is stored, but this node hasn't seen it yet")
        }
    }
}

fn placement(topic: &TopicToCreate) -> Verdict<Placement> {
    let (partitions, factor) = (topic.partitions, i32::from(topic.replication_factor));
    if topic.assignments.is_empty() {
        return Ok(Placement::Counts(
            (partitions != -1).then_some(partitions),
            (factor != -1).then_some(factor),
        ));
    }
    if (partitions, factor) != (-1, -1) {
        return refuse(ErrorCode::INVALID_REQUEST, "give either counts or assignments");
    }
    let mut assignments: Vec<_> = topic.assignments.iter().collect();
    assignments.sort_by_key(|assignment| assignment.partition);
    if !assignments.iter().zip(0..).all(|(assignment, number)| assignment.partition == number) {
        return refuse(
            ErrorCode::INVALID_REPLICA_ASSIGNMENT,
            "partitions must be numbered from 0, without gaps",
        );
    }
    Ok(Placement::Exactly(assignments.into_iter().map(|assignment| assignment.brokers.clone()).collect()))
}

fn plan(call: &Call<'_>, topic: &TopicToCreate) -> Verdict<(Placement, Overrides)> {
    if !call.may_create(&topic.name) {
        return denied(ErrorCode::TOPIC_AUTHORIZATION_FAILED);
    }
    let placement = placement(topic)?;
    match topic.configs.iter().map(|config| Some((config.name.clone(), config.value.clone()?))).collect() {
        Some(config) => Ok((placement, Overrides { config })),
        None => refuse(ErrorCode::INVALID_CONFIG, "a setting's value is null"),
    }
}

fn describe_new(call: &Call<'_>, name: &str, assignment: &Assignment, overrides: Overrides) -> CreatedTopic {
    let settings = call.server.shared.configs.of_topic(name, call.server.id).with_topic(overrides);
    let configs = SETTINGS.iter().filter(|setting| !setting.topic_key.is_empty()).filter_map(|setting| {
        let (source, _, value) = settings.values(setting).next()?;
        Some(CreatedConfig {
            name: setting.topic_key.into(),
            value: Some(value.into()),
            source: source as i8,
            ..Default::default()
        })
    });
    CreatedTopic {
        id: assignment.id,
        partitions: assignment.replicas.len() as i32,
        replication_factor: assignment.replicas[0].len() as i16,
        configs: call.may(Operation::DescribeConfigs, ResourceType::Topic, name).then(|| configs.collect()),
        ..Default::default()
    }
}

impl Handler for CreateTopicsRequest {
    fn topics(&self, _: &Cluster) -> Vec<String> {
        self.topics.iter().map(|topic| topic.name.clone()).collect()
    }

    async fn handle(&self, call: &Call<'_>) -> Reaction {
        let admitted = call.admit_size(
            self.topics.iter().map(|topic| i64::from(topic.partitions).max(topic.assignments.len() as i64)),
        );
        let started = Instant::now();
        let validate_only = self.validate_only;
        let wanted = each_once(&self.topics, |topic| &topic.name);
        let plans = Vec::from_iter(wanted.iter().map(|(topic, is_unique)| {
            admitted
                .clone()
                .and(is_unique.clone())
                .and_then(|()| Ok((topic.name.clone(), plan(call, topic)?)))
        }));
        // All in one turn of the control plane, so that the controller hears of them together.
        let stored = call.server.administer(move |controller| {
            let create = |plan: Verdict<(String, (Placement, Overrides))>| {
                let (name, (placement, overrides)) = plan?;
                Ok((controller.create_topic(&name, &placement, &overrides, validate_only)?, overrides))
            };
            Ok(Vec::from_iter(plans.into_iter().map(create)))
        });
        let stored = stored.await.unwrap_or_else(|refusal| vec![Err(refusal); wanted.len()]);

        let mut topics = Vec::new();
        for ((topic, _), stored) in wanted.into_iter().zip(stored) {
            let confirm = async {
                let (mut assignment, overrides) = stored?;
                assignment.id.take_if(|_| validate_only);
                let exists =
                    |known: Option<&Topic>| validate_only || known.is_some_and(|it| it.id() == assignment.id);
                call.await_topic(&topic.name, started, self.timeout_ms, exists).await?;
                Ok(describe_new(call, &topic.name, &assignment, overrides))
            };
            let verdict = confirm.await;
            let (error, message) = fields(&verdict);
            topics.push(CreatedTopic {
                name: topic.name.clone(),
                error,
                message,
                ..verdict.unwrap_or_default()
            });
        }
        call.reply::<Self>(&CreateTopicsResponse { throttle_ms: 0, topics })
    }
}

impl Handler for CreatePartitionsRequest {
    fn topics(&self, _: &Cluster) -> Vec<String> {
        self.topics.iter().map(|topic| topic.name.clone()).collect()
    }

    async fn handle(&self, call: &Call<'_>) -> Reaction {
        let admitted = call.admit_size(self.topics.iter().map(|topic| topic.count.max(0).into()));
        let (started, validate_only, mut topics) = (Instant::now(), self.validate_only, Vec::new());
        for (topic, is_unique) in each_once(&self.topics, |topic| &topic.name) {
            let expand = async {
                admitted.clone().and(is_unique)?;
                call.authorize_topic(Operation::Alter, &topic.name).or_else(denied)?;
                let (name, count) = (topic.name.clone(), topic.count);
                let replicas: Option<Vec<_>> =
                    topic.assignments.as_ref().map(|all| all.iter().map(|one| one.brokers.clone()).collect());
                call.server
                    .administer(move |controller| {
                        controller.add_partitions(&name, count, replicas.as_deref(), validate_only)
                    })
                    .await?;
                let has_grown = |known: Option<&Topic>| {
                    validate_only || known.is_some_and(|known| known.partition(count - 1).is_some())
                };
                call.await_topic(&topic.name, started, self.timeout_ms, has_grown).await
            };
            let (error, message) = fields(&expand.await);
            topics.push(ExpandedTopic { name: topic.name.clone(), error, message });
        }
        call.reply::<Self>(&CreatePartitionsResponse { throttle_ms: 0, topics })
    }
}

impl DeleteTopicsRequest {
    fn all(&self) -> Vec<TopicToDelete> {
        let by_name = self.names.iter().map(|name| TopicToDelete { name: Some(name.clone()), id: None });
        by_name.chain(self.topics.iter().cloned()).collect()
    }
}

fn name_to_delete(topic: &TopicToDelete, cluster: &Cluster) -> Verdict<String> {
    match (&topic.name, topic.id.map(|id| cluster.topic_by_id(id))) {
        (Some(name), None) => Ok(name.clone()),
        (None, Some(Some(known))) => Ok(known.name().to_owned()),
        (None, Some(None)) => refuse(ErrorCode::UNKNOWN_TOPIC_ID, "no topic has this id"),
        _ => refuse(ErrorCode::INVALID_REQUEST, "give either a name or an id"),
    }
}

/// Waits until the store has let go of the topic, which it doesn't while a replica is down.
async fn await_deletion(call: &Call<'_>, name: &str, deadline: Instant) -> Verdict {
    while Instant::now() < deadline {
        let owned = name.to_owned();
        if !call.server.administer(move |controller| controller.has_topic(&owned)).await? {
            break;
        }
        sleep(Duration::from_millis(1)).await;
    }
    Ok(())
}

impl Handler for DeleteTopicsRequest {
    fn topics(&self, cluster: &Cluster) -> Vec<String> {
        self.all().iter().filter_map(|topic| name_to_delete(topic, cluster).ok()).collect()
    }

    async fn handle(&self, call: &Call<'_>) -> Reaction {
        let (all, started, view, mut marked) =
            (self.all(), Instant::now(), call.server.cache.view(), Vec::new());
        for (topic, is_unique) in each_once(&all, |topic| (&topic.name, topic.id)) {
            let named = name_to_delete(topic, view.cluster());
            let name = named.as_ref().ok().or(topic.name.as_ref()).cloned();
            let id = topic.id.or_else(|| view.cluster().topic(name.as_ref()?)?.id());
            let mark = async {
                let name = call.admit().and(is_unique).and(named)?;
                // As in KRaft, the right on the cluster will do.
                call.authorize_cluster(Operation::Delete)
                    .or_else(|_| call.authorize_topic(Operation::Delete, &name))
                    .or_else(denied)?;
                call.server.administer(move |controller| controller.delete_topic(&name).map(|()| name)).await
            };
            marked.push((name, id, mark.await));
        }

        // One grace for all, so that a dead replica doesn't cost it once for each topic.
        let (deadline, mut topics) =
            (Instant::now() + DELETION_GRACE.min(from_millis(self.timeout_ms)), Vec::new());
        for (name, id, verdict) in marked {
            let confirm = async {
                let name = verdict?;
                await_deletion(call, &name, deadline).await?;
                let is_gone = |known: Option<&Topic>| known.is_none_or(|known| known.id() != id);
                call.await_topic(&name, started, self.timeout_ms, is_gone).await
            };
            let (error, message) = fields(&confirm.await);
            topics.push(DeletedTopic { name, id, error, message });
        }
        call.reply::<Self>(&DeleteTopicsResponse { throttle_ms: 0, topics })
    }
}
