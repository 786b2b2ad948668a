//! What the calls share: the ways to a broker, and from its codes to errors.

use std::fmt::Display;

use super::outcomes::Results;
use crate::client::engine::{ClientRequest, Destination, Remedy, Response, Script, join_all};
use crate::client::leaders::ByPartition;
use crate::wire::messages::offsets::TopicPartitions;
use crate::wire::messages::{Outcome, millis};
use crate::{Error, ErrorCode, ErrorKind, NodeId};

/// A code of a response, with the broker's explanation if it gives one.
#[derive(Clone, Copy)]
pub(super) struct Status<'a>(pub(super) ErrorCode, pub(super) Option<&'a str>);

impl Status<'_> {
    pub(super) fn about(self, subject: impl Display) -> Result<(), Error> {
        let Self(code, message) = self;
        let explanation = message.filter(|text| !text.is_empty()).map(|text| format!(": {text}"));
        let message = || format!("{subject}: {code}{}", explanation.unwrap_or_default());
        match code {
            ErrorCode::NONE => Ok(()),
            ErrorCode::UNKNOWN_TOPIC_OR_PARTITION => {
                Err(Error::new(ErrorKind::Topic, message()).with_code(Some(code)))
            }
            _ => Err(Error::from_broker(code, message())),
        }
    }
}

/// A result for each of `keys`, whatever the response has left out or added.
pub(super) fn for_each<K: Ord, T>(
    keys: impl IntoIterator<Item = K>,
    answered: impl IntoIterator<Item = (K, Result<T, Error>)>,
) -> Results<K, T> {
    let mut answered = Results::from_iter(answered);
    let left_out = || Err(Error::new(ErrorKind::Malformed, "the response leaves out a part of the request"));
    let results = keys.into_iter().map(|key| {
        let result = answered.remove(&key).unwrap_or_else(left_out);
        (key, result)
    });
    results.collect()
}

pub(super) fn by_topic<V>(partitions: &ByPartition<V>) -> Vec<TopicPartitions> {
    TopicPartitions::group(partitions.keys().map(|key| (key.topic(), key.partition)))
}

/// How long a broker may take over a change: no longer than the client waits for its answer.
pub(super) async fn timeout_ms(script: &Script) -> i32 {
    millis(script.time_left().await.min(script.context.config.request_timeout)).max(1)
}

/// Runs a part of a call that asks one coordinator, which is then forgotten.
pub(super) async fn at_coordinator<T>(
    script: &Script,
    coordinator: Destination,
    part: impl Future<Output = T>,
) -> T {
    let outcome = part.await;
    script.with(move |dispatcher| dispatcher.forget_coordinator(&coordinator)).await;
    outcome
}

/// Asks one broker, again while that may help. `None` if the cluster doesn't list it, or no longer does.
pub(super) async fn ask_broker<R: ClientRequest + Clone>(
    script: &Script,
    request: &R,
    id: NodeId,
) -> Result<Option<Response<R::Response>>, Error> {
    let mut cluster = script.context.metadata.snapshot();
    if cluster.node(id).is_none() {
        cluster = script.refresh().await?;
    }
    let mut failures = 0;
    while let Some(broker) = cluster.node(id) {
        let error = match script.ask(request.clone(), Destination::Broker(broker.clone())).await {
            Ok(response) => match response.body.first_error().filter(|code| R::REMEDY(*code) != Remedy::Fail)
            {
                Some(code) => Error::from_broker(code, format!("{}: {code}", R::API)).at(broker),
                None => return Ok(Some(response)),
            },
            Err(error) => error,
        };
        script.context.metadata.request_update();
        if !script.may_pass(&error, failures).await || !script.back_off(failures).await {
            return Err(error);
        }
        failures += 1;
        cluster = script.context.metadata.snapshot();
    }
    Ok(None)
}

/// For what each broker knows a part of. If one leaves meanwhile, others have taken its part over, so all are asked again.
pub(super) async fn ask_all_brokers<R: ClientRequest + Clone>(
    script: &Script,
    request: &R,
) -> Result<Vec<Response<R::Response>>, Error> {
    loop {
        let cluster = script.refresh().await?;
        let asked = cluster.nodes().iter().map(|broker| ask_broker(script, request, broker.id()));
        let responses: Option<Vec<_>> = join_all(asked).await.into_iter().collect::<Result<_, _>>()?;
        let Some(responses) = responses else { continue };
        for Response { body, broker, .. } in &responses {
            Status(body.first_error().unwrap_or_default(), None)
                .about(R::API)
                .map_err(|error| error.at(broker))?;
        }
        return Ok(responses);
    }
}
