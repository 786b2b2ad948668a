//! Carries out a `Query` on the I/O thread.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::context::Context;
use super::link::Link;
use crate::client::query::{Query, QueryResponse};
use crate::publish::Reply;
use crate::time::FAR_FUTURE;
use crate::wire::{metadata_request, metadata_response};
use crate::{Cluster, Error, ErrorKind, Node};

pub(crate) struct Job {
    pub(crate) query: Query,
    pub(crate) timeout: Duration,
    pub(crate) reply: Reply<QueryResponse>,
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
) -> Result<QueryResponse, Error> {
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
        sleep(config.retry_delays().delay(round)).await;
        round = round.saturating_add(1);
    }
}

async fn ask(context: &Arc<Context>, broker: &Node, query: &Query) -> Result<QueryResponse, Error> {
    let attempt = async {
        let (link, mut sent_as) = (Link::new(broker.clone(), context), (0, 0));
        let nameable = |version| {
            query.topics.as_deref().filter(|names| metadata_request::can_look_at(names.len(), version))
        };
        let exchange = link.exchange(|connection, versions| {
            let header = connection.header(versions.any_metadata_version()?, &link.config().client_id);
            sent_as = (header.version, header.correlation_id);
            let names = nameable(header.version).map(|names| names.iter().map(String::as_str));
            metadata_request::encode(header, names, false)
        });
        let (connection, frame) = exchange.await?;
        let (api_version, correlation_id) = sent_as;
        let body = metadata_response::response_body(&frame, correlation_id, api_version)?;
        let wanted = query.topics.as_deref().filter(|_| nameable(api_version).is_none());
        let (cluster, len) = Cluster::decode_answer(body, api_version, wanted)?;
        let body = frame.slice_ref(&body[..len]);
        let listed =
            cluster.nodes().iter().find(|node| broker.is_seed() && is_at(node, broker, connection.peer()));
        Ok(QueryResponse { broker: listed.unwrap_or(broker).clone(), cluster, api_version, body })
    };
    attempt.await.map_err(|error: Error| error.at(broker))
}

fn is_at(node: &Node, seed: &Node, peer: SocketAddr) -> bool {
    let has_same_host =
        node.host().eq_ignore_ascii_case(seed.host()) || node.host().parse::<IpAddr>() == Ok(peer.ip());
    has_same_host && node.port() == seed.port()
}
