//! One request, as its handler sees it.

use std::net::SocketAddr;

use super::Server;
use crate::broker_side::controller::admin::{Verdict, refuse};
use crate::wire::messages::{Incoming, Request};
use crate::{Cluster, Error, ErrorCode, ErrorKind};

pub(crate) enum Reaction {
    Respond(Vec<u8>),
    StaySilent,
    HangUp,
}

pub(super) struct Call<'a> {
    pub(super) server: &'a Server,
    pub(super) incoming: &'a Incoming,
    pub(super) version: i16,
    pub(super) peer: SocketAddr,
    /// If set, the handler must change nothing, and answer everything with this code.
    pub(super) refusal: Option<ErrorCode>,
}

impl Call<'_> {
    pub(super) fn admit(&self) -> Verdict {
        self.refusal.map_or(Ok(()), |code| refuse(code, "this failure was injected"))
    }

    pub(super) fn unserved(&self) -> Error {
        let message = format!("v{} of API key {} is not served", self.version, self.incoming.api_key);
        Error::new(ErrorKind::UnsupportedVersion, message)
    }

    pub(super) fn reply<R: Request>(&self, response: &R::Response) -> Reaction {
        Reaction::Respond(self.incoming.respond::<R>(response, self.version))
    }
}

pub(super) trait Handler {
    /// The topics that it names.
    fn topics(&self, _: &Cluster) -> Vec<String> {
        Vec::new()
    }

    /// The topics that it is about without naming them.
    fn implied_topics(&self, _: &Server) -> Vec<String> {
        Vec::new()
    }

    async fn handle(&self, call: &Call<'_>) -> Reaction;
}
