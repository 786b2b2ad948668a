//! Creating, describing, growing and deleting topics.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, mem};

use super::arguments::{by_name, check_text, names};
use super::outcomes::Results;
use super::requests::{Status, for_each, timeout_ms};
use super::showing::{Expected, await_shown};
use super::{Admin, NewTopic, Outcomes};
use crate::client::asking::QueryRequest;
use crate::client::engine::{Destination, Script};
use crate::publish::Awaited;
use crate::wire::messages::topics::{
    CreatePartitionsRequest, CreateTopicsRequest, DeleteTopicsRequest, TopicToCreate, TopicToDelete,
    TopicToExpand,
};
use crate::{Cluster, Error, ErrorCode, Topic};

/// A [`Topic`] as one broker has just described it.
#[derive(Clone)]
pub struct TopicDescription {
    answer: Arc<Cluster>,
    name: String,
}

impl Deref for TopicDescription {
    type Target = Topic;

    fn deref(&self) -> &Topic {
        self.answer.topic(&self.name).expect("it is made only of an answer that has the topic")
    }
}

impl fmt::Debug for TopicDescription {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Topic::fmt(self, f)
    }
}

/// # Topics
///
/// Creating, growing and deleting return once [`metadata`](Self::metadata) shows the change, unless
/// [`awaiting_snapshot`](Self::awaiting_snapshot) is off.
impl Admin {
    twins! {
        /// A name that is taken gives `TOPIC_ALREADY_EXISTS`, and so does a creation that is repeated after a lost answer.
        pub fn create_topics | create_topics_async(
            &self,
            topics: impl IntoIterator<Item = NewTopic>,
            timeout: Duration,
        ) -> Result<Outcomes<String, ()>, Error> {
            self.change(to_create(topics)?, timeout, async |script, topics| create(script, topics, false).await)
        }

        /// Says of each whether this call has created it. One that exists stays as it is, and needs no right to create it.
        pub fn create_topics_if_missing | create_topics_if_missing_async(
            &self,
            topics: impl IntoIterator<Item = NewTopic>,
            timeout: Duration,
        ) -> Result<Outcomes<String, bool>, Error> {
            self.change(to_create(topics)?, timeout, create_missing)
        }

        /// Says whether the controller would create them, and creates nothing.
        pub fn validate_topics | validate_topics_async(
            &self,
            topics: impl IntoIterator<Item = NewTopic>,
            timeout: Duration,
        ) -> Result<Outcomes<String, ()>, Error> {
            let checker = self.clone().awaiting_snapshot(false);
            checker.change(to_create(topics)?, timeout, async |script, topics| create(script, topics, true).await)
        }

        /// Adds partitions until each topic has so many. Keys then go to other partitions than before.
        pub fn grow_topics | grow_topics_async(
            &self,
            counts: impl IntoIterator<Item = (impl Into<String>, i32)>,
            timeout: Duration,
        ) -> Result<Outcomes<String, ()>, Error> {
            self.change(by_name(counts)?, timeout, grow)
        }

        /// Deletes topics, with their records and the groups' offsets in them.
        pub fn delete_topics | delete_topics_async(
            &self,
            topics: impl IntoIterator<Item = impl Into<String>>,
            timeout: Duration,
        ) -> Result<Outcomes<String, ()>, Error> {
            self.change(names(topics)?, timeout, delete)
        }

        /// Asks a broker, and not the snapshot. A missing topic gives `UNKNOWN_TOPIC_OR_PARTITION` at once, and isn't created.
        pub fn describe_topics | describe_topics_async(
            &self,
            topics: impl IntoIterator<Item = impl Into<String>>,
            timeout: Duration,
        ) -> Result<Outcomes<String, TopicDescription>, Error> {
            self.start_each(names(topics)?, timeout, async |script, topics| describe(script, topics.into_keys()).await)
        }

        /// Asks a broker, and not the snapshot, so it answers at once and knows of a deletion. A denied topic is an error.
        pub fn topic_exists | topic_exists_async(&self, topic: &str, timeout: Duration) -> Result<bool, Error> {
            let name = check_text(topic).map(|()| topic.to_owned())?;
            self.start(timeout, async |script| exists(script, name).await)
        }

        /// The names of all topics that the client may see, in order. Kafka's own are among them.
        pub fn list_topics | list_topics_async(&self, timeout: Duration) -> Result<Vec<String>, Error> {
            self.start(timeout, list)
        }
    }

    /// Tries again what the controller has put off for a quota, and waits for the rest to show.
    fn change<V: Clone + Send + 'static, T: Send + 'static>(
        &self,
        topics: BTreeMap<String, V>,
        timeout: Duration,
        attempt: impl AsyncFn(&Script, BTreeMap<String, V>) -> Result<Changed<T>, Error> + Send + 'static,
    ) -> Awaited<Outcomes<String, T>> {
        let awaits_snapshot = self.awaits_snapshot;
        self.start_each(topics, timeout, async move |script, mut topics| {
            let mut results = attempt(script, topics.clone()).await?;
            for failures in 0.. {
                topics.retain(|name, _| has_code(&results[name], ErrorCode::THROTTLING_QUOTA_EXCEEDED));
                if topics.is_empty() || !script.back_off(failures).await {
                    break;
                }
                match attempt(script, topics.clone()).await {
                    Ok(more) => results.extend(more),
                    Err(error) => {
                        results.extend(mem::take(&mut topics).into_keys().map(|it| (it, Err(error.clone()))))
                    }
                }
            }
            if awaits_snapshot {
                await_shown(script, &mut results).await;
            }
            Ok(results.into_iter().map(|(name, result)| (name, result.map(|(_, value)| value))).collect())
        })
    }
}

type Changed<T> = Results<String, (Expected, T)>;

fn has_code<T>(result: &Result<T, Error>, code: ErrorCode) -> bool {
    result.as_ref().is_err_and(|error| error.code() == Some(code))
}

fn changed(name: String, status: Status<'_>, expected: Expected) -> (String, Result<(Expected, ()), Error>) {
    let result = status.about(format_args!("topic {name:?}")).map(|()| (expected, ()));
    (name, result)
}

fn to_create(topics: impl IntoIterator<Item = NewTopic>) -> Result<BTreeMap<String, TopicToCreate>, Error> {
    let topics = topics.into_iter().map(|topic| Ok((topic.name.clone(), topic.into_wire()?)));
    by_name(topics.collect::<Result<Vec<_>, Error>>()?)
}

async fn create(
    script: &Script,
    topics: BTreeMap<String, TopicToCreate>,
    validate_only: bool,
) -> Result<Changed<()>, Error> {
    let timeout_ms = timeout_ms(script).await;
    let request =
        CreateTopicsRequest { topics: topics.values().cloned().collect(), timeout_ms, validate_only };
    let answered = script.ask(request, Destination::Controller).await?.body.topics.into_iter();
    let answered =
        answered.map(|it| changed(it.name, Status(it.error, it.message.as_deref()), Expected::Topic(it.id)));
    Ok(for_each(topics.into_keys(), answered))
}

async fn create_missing(
    script: &Script,
    mut topics: BTreeMap<String, TopicToCreate>,
) -> Result<Changed<bool>, Error> {
    let found = || Ok((Expected::Topic(None), false));
    let described = describe(script, topics.keys().cloned()).await?;
    let existing = described.into_iter().filter(|(_, result)| result.is_ok());
    let mut results = Results::from_iter(existing.map(|(name, _)| (name, found())));
    topics.retain(|name, _| !results.contains_key(name));
    if !topics.is_empty() {
        for (name, result) in create(script, topics, false).await? {
            let is_taken = has_code(&result, ErrorCode::TOPIC_ALREADY_EXISTS);
            results
                .insert(name, if is_taken { found() } else { result.map(|(expected, ())| (expected, true)) });
        }
    }
    Ok(results)
}

async fn grow(script: &Script, counts: BTreeMap<String, i32>) -> Result<Changed<()>, Error> {
    let topics = counts.iter().map(|(name, count)| TopicToExpand {
        name: name.clone(),
        count: *count,
        assignments: None,
    });
    let timeout_ms = timeout_ms(script).await;
    let request = CreatePartitionsRequest { topics: topics.collect(), timeout_ms, validate_only: false };
    let answered =
        script.ask(request, Destination::Controller).await?.body.topics.into_iter().filter_map(|it| {
            let expected = Expected::Partitions(*counts.get(&it.name)?);
            Some(changed(it.name, Status(it.error, it.message.as_deref()), expected))
        });
    Ok(for_each(counts.keys().cloned(), answered))
}

async fn delete(script: &Script, topics: BTreeMap<String, ()>) -> Result<Changed<()>, Error> {
    let request = DeleteTopicsRequest {
        topics: topics.keys().map(|name| TopicToDelete { name: Some(name.clone()), id: None }).collect(),
        names: topics.keys().cloned().collect(),
        timeout_ms: timeout_ms(script).await,
    };
    let answered = script.ask(request, Destination::Controller).await?.body.topics.into_iter();
    let answered = answered.filter_map(|it| {
        Some(changed(it.name?, Status(it.error, it.message.as_deref()), Expected::Gone(it.id)))
    });
    Ok(for_each(topics.into_keys(), answered))
}

/// The names must be in order.
async fn describe(
    script: &Script,
    names: impl Iterator<Item = String>,
) -> Result<Results<String, TopicDescription>, Error> {
    let names = Vec::from_iter(names);
    let response = script.ask(QueryRequest { topics: Some(names.clone()) }, Destination::AnyBroker).await?;
    let answer = Arc::new(response.body.cluster);
    let answered = answer.topics().map(|topic| {
        let name = topic.name().to_owned();
        let status = Status(topic.error().unwrap_or_default(), None).about(format_args!("topic {name:?}"));
        (name.clone(), status.map(|()| TopicDescription { answer: answer.clone(), name }))
    });
    Ok(for_each(names, answered))
}

async fn exists(script: &Script, name: String) -> Result<bool, Error> {
    match describe(script, [name].into_iter()).await?.into_values().find_map(Result::err) {
        None => Ok(true),
        Some(error) => match error.code() {
            Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION) => Ok(false),
            // It is being created.
            Some(ErrorCode::LEADER_NOT_AVAILABLE) => Ok(true),
            _ => Err(error),
        },
    }
}

async fn list(script: &Script) -> Result<Vec<String>, Error> {
    let answer = script.ask(QueryRequest { topics: None }, Destination::AnyBroker).await?.body;
    let mut names = Vec::from_iter(answer.cluster.topics().map(|topic| topic.name().to_owned()));
    names.sort_unstable();
    Ok(names)
}
