//! Asking one broker directly, past the merge rules: for tools that show what a broker says.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::time::{sleep, timeout};

use super::link::Link;
use super::{Client, Context};
use crate::publish::{Awaited, Reply, reply};
use crate::time::{Backoff, FAR_FUTURE};
use crate::wire::metadata_request::{self, check_topic_name};
use crate::wire::metadata_response;
use crate::{Cluster, Error, ErrorKind, Node};

/// What to ask in [`Client::query`], and whom. By default: all topics, from the first seed that answers.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Query {
    topics: Option<Vec<String>>,
    broker: Option<Node>,
}

impl Query {
    /// Asks for these topics only. It never creates one.
    pub fn topics(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let mut names: Vec<String> = names.into_iter().map(Into::into).collect();
        names.sort_unstable();
        names.dedup();
        Self { topics: Some(names), ..self }
    }

    /// Asks this broker, once.
    pub fn broker(self, broker: Node) -> Self {
        Self { broker: Some(broker), ..self }
    }
}

/// One broker's answer to a [`Query`].
#[derive(Debug)]
pub struct Response {
    cluster: Cluster,
    broker: Node,
    api_version: i16,
    body: Bytes,
}

impl Response {
    /// The answer, as [`Cluster::decode`] reads it.
    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    /// Who answered. It is a [seed](Node::is_seed) if no listed broker advertises the seed's address.
    pub fn broker(&self) -> &Node {
        &self.broker
    }

    /// The version of Metadata that was used.
    pub fn api_version(&self) -> i16 {
        self.api_version
    }

    /// The response's body, as [`Cluster::decode`] takes it.
    pub fn body(&self) -> &[u8] {
        &self.body
    }
}

impl Client {
    /// Asks a broker for its own view, over a connection of its own. The answer goes through no
    /// merge rule and doesn't change [`metadata`](Self::metadata).
    ///
    /// # Errors
    /// If the chosen broker fails, or no seed or known broker answers within `timeout`.
    pub fn query(&self, query: Query, timeout: Duration) -> Result<Response, Error> {
        self.submit(query, timeout)?.wait(Duration::MAX).unwrap_or_else(|| Err(Error::closed()))
    }

    /// See [`query`](Self::query).
    pub async fn query_async(&self, query: Query, timeout: Duration) -> Result<Response, Error> {
        self.submit(query, timeout)?.wait_async(Duration::MAX).await.unwrap_or_else(|| Err(Error::closed()))
    }

    fn submit(&self, query: Query, timeout: Duration) -> Result<Awaited<Response>, Error> {
        query.topics.iter().flatten().try_for_each(|name| check_topic_name(name))?;
        let (reply, awaited) = reply();
        // If the thread has ended, dropping the job reports that.
        let _ = self.queries.send(Job { query, timeout, reply });
        Ok(awaited)
    }
}

pub(super) struct Job {
    query: Query,
    timeout: Duration,
    reply: Reply<Response>,
}

pub(super) async fn answer(context: Arc<Context>, job: Job) {
    let mut last_failure = None;
    let attempts = async {
        match &job.query.broker {
            Some(broker) => ask(&context, broker, &job.query).await,
            None => ask_anyone(&context, &job.query, job.timeout, &mut last_failure).await,
        }
    };
    let result = timeout(job.timeout.min(FAR_FUTURE), attempts).await.unwrap_or_else(|_| {
        let cause =
            last_failure.map(|failure| format!("; the last attempt failed: {failure}")).unwrap_or_default();
        let error = Error::new(ErrorKind::TimedOut, format!("no answer within {:?}{cause}", job.timeout));
        Err(job.query.broker.iter().fold(error, Error::at))
    });
    job.reply.give(result);
}

/// Goes round the seeds and the known brokers, for as long as a retry could help.
async fn ask_anyone(
    context: &Arc<Context>,
    query: &Query,
    total_time: Duration,
    last_failure: &mut Option<Error>,
) -> Result<Response, Error> {
    let (metadata, config) = (&context.metadata, context.metadata.config());
    let mut round = 0_u32;
    loop {
        let seeds = metadata.seeds();
        let known =
            metadata.snapshot().nodes().iter().filter(|node| !node.is_seed()).cloned().collect::<Vec<_>>();
        // At first each gets only its share of the time, so that a silent one can't use it all.
        let patience = (total_time / (seeds.len() + known.len()) as u32)
            .saturating_mul(round.saturating_add(1))
            .min(FAR_FUTURE);
        let mut may_retry = false;
        for broker in seeds.iter().chain(&known) {
            let silent =
                |_| Err(Error::new(ErrorKind::TimedOut, format!("no answer within {patience:?}")).at(broker));
            match timeout(patience, ask(context, broker, query)).await.unwrap_or_else(silent) {
                Ok(response) => return Ok(response),
                Err(error) if error.is_verdict() => return Err(error),
                Err(error) => {
                    may_retry |= error.is_retriable();
                    *last_failure = Some(error);
                }
            }
        }
        if let Some(error) = last_failure.take_if(|_| !may_retry) {
            return Err(error);
        }
        sleep(Backoff::new(config.retry_backoff, config.retry_backoff_max).delay(round)).await;
        round = round.saturating_add(1);
    }
}

async fn ask(context: &Arc<Context>, broker: &Node, query: &Query) -> Result<Response, Error> {
    let attempt = async {
        let (link, mut sent_as) = (Link::new(broker.clone(), context), (0, 0));
        let exchange = link.exchange(|connection, versions| {
            let header =
                connection.header(versions.metadata_version()?, &context.metadata.config().client_id);
            sent_as = (header.version, header.correlation_id);
            metadata_request::encode(
                header,
                query.topics.as_ref().map(|names| names.iter().map(String::as_str)),
                false,
            )
        });
        let ((connection, frame), (api_version, correlation_id)) = (exchange.await?, sent_as);
        let body = frame.slice_ref(metadata_response::response_body(&frame, correlation_id, api_version)?);
        let cluster = Cluster::decode(&body, api_version)?;
        let listed =
            cluster.nodes().iter().find(|node| broker.is_seed() && is_at(node, broker, connection.peer()));
        Ok(Response { broker: listed.unwrap_or(broker).clone(), cluster, api_version, body })
    };
    attempt.await.map_err(|error: Error| error.at(broker))
}

fn is_at(node: &Node, seed: &Node, peer: SocketAddr) -> bool {
    let has_same_host =
        node.host().eq_ignore_ascii_case(seed.host()) || node.host().parse::<IpAddr>() == Ok(peer.ip());
    has_same_host && node.port() == seed.port()
}
