//! A request's way to its handler, past whatever faults a test has asked for.

use std::net::SocketAddr;
use std::pin::Pin;

use super::call::{Call, Handler, Reaction};
use crate::wire::messages::{Api, Request};
use crate::{Error, ErrorCode};

/// A well-formed request.
pub(crate) struct Arrival<'a> {
    pub(crate) broker: i32,
    pub(crate) api: Api,
    pub(crate) version: i16,
    pub(crate) client_id: &'a str,
    pub(crate) peer: SocketAddr,
    pub(crate) topics: Vec<String>,
}

/// What happens at one point of a request's way.
pub(crate) enum Effect {
    Wait(Pin<Box<dyn Future<Output = ()> + Send>>),
    Fail(ErrorCode),
    HangUp,
}

pub(crate) trait Interceptor: Send + Sync {
    fn newest_version(&self, api: Api) -> Option<i16>;

    /// What is to happen before the request is carried out, and what after.
    fn on_arrival(&self, arrival: Arrival<'_>) -> [Vec<Effect>; 2];
}

/// Decodes the request, and then goes on as [`intercept`].
pub(super) async fn run<R: Request + Handler>(call: Call<'_>) -> Result<Reaction, Error> {
    Ok(intercept(R::API, &call.incoming.request::<R>()?, call).await)
}

pub(super) async fn intercept(api: Api, request: &impl Handler, mut call: Call<'_>) -> Reaction {
    call.refusal = request.authorize(&call).err();
    call.is_denied = call.refusal.is_some();
    let Some(interceptor) = &call.server.interceptor else { return request.handle(&call).await };
    let mut topics = request.topics(call.server.cache.view().cluster());
    topics.extend(request.implied_topics(call.server));
    let arrival = Arrival {
        broker: call.server.id,
        api,
        version: call.version,
        client_id: &call.incoming.client_id,
        peer: call.peer,
        topics,
    };
    let mut reaction = Reaction::HangUp;
    for (is_before, effects) in [true, false].into_iter().zip(interceptor.on_arrival(arrival)) {
        for effect in effects {
            match effect {
                Effect::Wait(over) => over.await,
                Effect::Fail(code) => call.refusal = call.refusal.or(Some(code)),
                Effect::HangUp => return Reaction::HangUp,
            }
        }
        // To fail a reply, the request is handled once in earnest and once refused.
        if is_before || call.refusal.is_some() {
            reaction = request.handle(&call).await;
        }
    }
    reaction
}
