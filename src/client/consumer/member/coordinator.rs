//! Reaching the group's coordinator, wherever it is at the moment.

use std::ops::ControlFlow;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use tokio::time::{sleep_until, timeout_at};

use crate::client::consumer::LOGIN_RETRIES;
use crate::client::engine::{ClientRequest, Context, Link};
use crate::time::after;
use crate::wire::messages::find_coordinator::FindCoordinatorRequest;
use crate::wire::messages::{Endpoint, Request};
use crate::{Error, ErrorCode, ErrorKind};

pub(super) struct Coordinator {
    context: Arc<Context>,
    group: String,
    /// A connection of its own, since a join holds up whatever is behind it.
    link: Option<Rc<Link>>,
}

/// The attempts at one request.
pub(super) struct Retries {
    deadline: Instant,
    failures: u32,
    last_failure: Option<Error>,
}

impl Retries {
    pub(super) fn until(deadline: Instant) -> Self {
        Self { deadline, failures: 0, last_failure: None }
    }
}

/// After these, the coordinator is looked for again.
const MAY_HAVE_MOVED: [ErrorCode; 3] =
    [ErrorCode::NOT_COORDINATOR, ErrorCode::COORDINATOR_NOT_AVAILABLE, ErrorCode::REQUEST_TIMED_OUT];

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
    pub(super) async fn call<R: ClientRequest>(
        &mut self,
        request: &R,
        deadline: Instant,
        code: impl Fn(&R::Response) -> ErrorCode,
    ) -> Result<R::Response, Error> {
        let mut retries = Retries::until(deadline);
        loop {
            match self.try_once(request, &mut retries, deadline, &code).await {
                ControlFlow::Break(outcome) => return outcome,
                ControlFlow::Continue(retry_at) => sleep_until(retry_at.into()).await,
            }
        }
    }

    /// One step of [`call`](Self::call), which waits for an answer until `patience`. It gives the outcome, or when to try again.
    pub(super) async fn try_once<R: ClientRequest>(
        &mut self,
        request: &R,
        retries: &mut Retries,
        patience: Instant,
        code: impl Fn(&R::Response) -> ErrorCode,
    ) -> ControlFlow<Result<R::Response, Error>, Instant> {
        if Instant::now() >= retries.deadline {
            let cause =
                retries.last_failure.as_ref().map(|failure| format!("; last: {failure}")).unwrap_or_default();
            let message =
                format!("the coordinator of group {:?} didn't answer {} in time{cause}", self.group, R::API);
            return ControlFlow::Break(Err(Error::new(ErrorKind::TimedOut, message)));
        }
        let outcome = timeout_at(patience.min(retries.deadline).into(), self.attempt(request, code)).await;
        let may_pass = |error: &Error| {
            error.is_retriable()
                || (retries.failures < LOGIN_RETRIES && self.context.is_later_login_failure(error))
        };
        match outcome {
            Ok(Err(error)) if may_pass(&error) => retries.last_failure = Some(error),
            Ok(outcome) => return ControlFlow::Break(outcome),
            // A coordinator that hangs may have been replaced.
            Err(_) => self.link = None,
        }
        let delay = self.context.config.retry_delays().delay(retries.failures);
        retries.failures = retries.failures.saturating_add(1);
        ControlFlow::Continue(after(Instant::now(), delay).min(retries.deadline))
    }

    async fn attempt<R: ClientRequest>(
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
        if !MAY_HAVE_MOVED.contains(&code) {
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

async fn exchange<R: ClientRequest>(link: &Rc<Link>, request: &R) -> Result<R::Response, Error> {
    let mut unanswered = Unanswered(Some(link.clone()));
    let outcome = link.call(request).await;
    unanswered.0 = None;
    outcome.map(|(response, _)| response)
}
