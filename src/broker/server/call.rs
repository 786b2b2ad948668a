//! One request, as its handler sees it.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::sync::Arc;

use super::Server;
use super::connection::Client;
use crate::acl::Acl;
use crate::broker_side::controller::admin::{Verdict, refuse};
use crate::wire::messages::{Incoming, Request};
use crate::{Cluster, ErrorCode};

pub(crate) enum Reaction {
    Respond(Vec<u8>),
    StaySilent,
    HangUp,
}

/// For an error that an ACL has led to.
pub(super) fn denied<T>(code: ErrorCode) -> Verdict<T> {
    refuse(code, "no ACL allows it")
}

pub(super) struct Call<'a> {
    pub(super) server: &'a Server,
    pub(super) incoming: &'a Incoming,
    pub(super) version: i16,
    pub(super) peer: SocketAddr,
    pub(super) principal: Arc<str>,
    /// As they were when it came, so that all of its checks agree.
    pub(super) acls: Arc<BTreeSet<Acl>>,
    pub(super) client: &'a Client,
    /// If set, the handler must change nothing, and answer everything with this code.
    pub(super) refusal: Option<ErrorCode>,
    /// Whether ACLs are the reason for that, and no fault.
    pub(super) is_denied: bool,
}

impl Call<'_> {
    pub(super) fn admit(&self) -> Verdict {
        match self.refusal {
            None => Ok(()),
            Some(code) if self.is_denied => denied(code),
            Some(code) => refuse(code, "this failure was injected"),
        }
    }

    pub(super) fn unserved(&self) -> Reaction {
        self.explain_unserved();
        Reaction::HangUp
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

    /// Whether ACLs allow it as a whole. If not, the code becomes the call's refusal.
    fn authorize(&self, _: &Call<'_>) -> Result<(), ErrorCode> {
        Ok(())
    }

    async fn handle(&self, call: &Call<'_>) -> Reaction;
}
