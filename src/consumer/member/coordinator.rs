//! Reaching the group's coordinator, wherever it is at the moment.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use tokio::time::{sleep, timeout_at};

use crate::client::{Context, Link};
use crate::wire::messages::find_coordinator::FindCoordinatorRequest;
use crate::wire::messages::{Endpoint, Request};
use crate::{Error, ErrorCode, ErrorKind};

pub(super) struct Coordinator {
    context: Arc<Context>,
    group: String,
    /// A connection of its own, since a join holds up whatever is behind it.
    link: Option<Rc<Link>>,
}

/// Closes a connection whose request has been given up, since the next would wait behind that.
struct Unanswered(Option<Rc<Link>>);

impl Drop for Unanswered {
    fn drop(&mut self) {
        self.0.iter().for_each(|link| link.close());
    }
}

impl Coordinator {
    pub(super) fn new(context: Arc<Context>, group: String) -> Self {
        Self { context, group, link: None }
    }

    /// Tries until the response's `code` isn't one that passes by itself. The error is a timeout, or one that a retry can't cure.
    pub(super) async fn call<R: Request>(
        &mut self,
        request: &R,
        deadline: Instant,
        code: impl Fn(&R::Response) -> ErrorCode,
    ) -> Result<R::Response, Error> {
        let config = self.context.metadata.config();
        let (backoff, mut last_failure) = (config.retry_delays(), None);
        let attempts = async {
            for failures in 0.. {
                match self.attempt(request, &code).await {
                    Err(error) if error.is_retriable() => last_failure = Some(error),
                    outcome => return Some(outcome),
                }
                sleep(backoff.delay(failures)).await;
            }
            None
        };
        timeout_at(deadline.into(), attempts).await.ok().flatten().unwrap_or_else(|| {
            // A coordinator that hangs may have been replaced.
            self.link = None;
            let cause = last_failure.map(|failure| format!("; last: {failure}")).unwrap_or_default();
            Err(Error::new(
                ErrorKind::TimedOut,
                format!("the coordinator of group {:?} didn't answer {} in time{cause}", self.group, R::API),
            ))
        })
    }

    async fn attempt<R: Request>(
        &mut self,
        request: &R,
        code: impl Fn(&R::Response) -> ErrorCode,
    ) -> Result<R::Response, Error> {
        let link = match self.link.take() {
            Some(link) => link,
            None => self.find().await?,
        };
        let response = exchange(&link, request).await?;
        let code = code(&response);
        if ![ErrorCode::NOT_COORDINATOR, ErrorCode::COORDINATOR_NOT_AVAILABLE].contains(&code) {
            self.link = Some(link.clone());
        }
        if code.is_retriable() { Err(self.refusal(R::API, code).at(link.broker())) } else { Ok(response) }
    }

    async fn find(&self) -> Result<Rc<Link>, Error> {
        let cluster = self.context.metadata.snapshot();
        let anyone =
            Link::new(cluster.nodes()[fastrand::usize(..cluster.nodes().len())].clone(), &self.context);
        let asked = exchange(&anyone, &FindCoordinatorRequest { key: self.group.clone(), key_type: 0 }).await;
        // The list of brokers may be out of date.
        let found = asked.inspect_err(|_| self.context.metadata.report_disconnect())?;
        let code = found.error.unless_none();
        let node = Endpoint { id: found.id, host: found.host, port: found.port, rack: None }
            .to_node()
            .filter(|_| code.is_none());
        let node = node.ok_or_else(|| {
            self.refusal(FindCoordinatorRequest::API, code.unwrap_or(ErrorCode::COORDINATOR_NOT_AVAILABLE))
                .at(anyone.broker())
        })?;
        Ok(if node.id() == anyone.broker().id() && node.address() == anyone.broker().address() {
            anyone
        } else {
            Link::new(node, &self.context)
        })
    }

    /// It names the coordinator, if that is known.
    pub(super) fn refusal(&self, what: impl std::fmt::Display, code: ErrorCode) -> Error {
        let error = Error::from_broker(code, format!("{what} for group {:?}: {code}", self.group));
        self.link.iter().map(|link| link.broker()).fold(error, Error::at)
    }
}

async fn exchange<R: Request>(link: &Rc<Link>, request: &R) -> Result<R::Response, Error> {
    let mut unanswered = Unanswered(Some(link.clone()));
    let outcome = link.call(request).await;
    unanswered.0 = None;
    outcome.map(|(response, ..)| response)
}
