//! Authenticating a connection, and doing so again before its session ends (KIP-368).

#[cfg(fuzzing)]
pub(super) mod fuzz;
#[cfg(any(feature = "msk-iam", feature = "oidc"))]
mod http;
mod mechanism;
#[cfg(feature = "msk-iam")]
mod msk_iam;
#[cfg(feature = "oidc")]
mod oidc;
#[cfg(any(feature = "msk-iam", feature = "oidc"))]
mod renewal;
mod source;

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::Connection;
use crate::config::Credentials;
use crate::time::{Backoff, after};
use crate::wire::ApiVersions;
use crate::wire::sasl;
use crate::{Config, Error, ErrorCode, ErrorKind};
use mechanism::Exchange;
use source::Source;

/// A broker closes a connection that authenticates again within a second.
const SHORTEST_SESSION: Duration = Duration::from_millis(1050);

/// A mechanism that has begun, and its first message.
type Login = (Exchange, Vec<u8>);

pub(super) struct Sasl {
    source: Source,
    client_id: String,
    mechanism_key: &'static str,
    backoff: Backoff,
}

impl Sasl {
    pub(super) fn new(credentials: Credentials, config: &Config) -> Result<Arc<Self>, Error> {
        Ok(Arc::new(Self {
            source: Source::new(credentials, config)?,
            client_id: config.client_id.clone(),
            mechanism_key: config.key("sasl.mechanism"),
            backoff: config.retry_delays(),
        }))
    }

    /// `host` is the broker's advertised name.
    pub(super) async fn start(&self, host: &str) -> Result<Login, Error> {
        self.source.login(host).await
    }

    /// `None` if the session never ends.
    pub(super) async fn authenticate(
        self: &Arc<Self>,
        connection: &mut Connection,
        versions: &ApiVersions,
        (mut exchange, mut token): Login,
    ) -> Result<Option<Session>, Error> {
        let mechanism = exchange.mechanism();
        let started = Instant::now();
        let refused = |problem: String| {
            Error::new(
                ErrorKind::Authentication,
                format!("SASL {mechanism} authentication failed: {problem}"),
            )
        };

        let header = connection.header(sasl::handshake_version(versions)?, &self.client_id);
        let frame = connection.call(sasl::handshake_request(header, &mechanism.to_string())).await?;
        let (code, offered) = sasl::handshake_response(&frame, header)?;
        let problem = match code {
            ErrorCode::NONE => None,
            ErrorCode::UNSUPPORTED_SASL_MECHANISM => {
                Some(format!("this port has only {offered:?}; check {}", self.mechanism_key))
            }
            ErrorCode::ILLEGAL_SASL_STATE => {
                Some("this port doesn't use SASL; check security.protocol".to_owned())
            }
            code => Some(code.to_string()),
        };
        if let Some(problem) = problem {
            return Err(refused(problem).with_code(Some(code)));
        }

        loop {
            let header = connection.header(sasl::authenticate_version(versions)?, &self.client_id);
            let frame = connection.call(sasl::authenticate_request(header, &token)).await?;
            let answer = sasl::authenticate_response(&frame, header)?;
            if answer.code != ErrorCode::NONE {
                let message = answer
                    .message
                    .map_or_else(|| answer.code.to_string(), |message| exchange.safe_to_show(message));
                return Err(refused(message).with_code(Some(answer.code)));
            }
            match exchange.answer(answer.token).map_err(refused)? {
                Some(next) => token = next,
                None => {
                    tracing::debug!(%mechanism, address = %connection.peer, lifetime = ?answer.lifetime, "authenticated");
                    return Ok(answer.lifetime.map(|lifetime| Session::new(self.clone(), started, lifetime)));
                }
            }
        }
    }
}

/// A login that expires.
pub(crate) struct Session {
    sasl: Arc<Sasl>,
    renew_at: Instant,
    ends_at: Instant,
}

impl Session {
    fn new(sasl: Arc<Sasl>, started: Instant, lifetime: Duration) -> Self {
        let at = |share: f64| Instant::from(after(started.into_std(), lifetime.mul_f64(share)));
        // Early enough for the exchange to finish, and spread so that connections don't renew at once.
        let renew_at = at(0.7 + 0.15 * fastrand::f64()).max(Instant::now() + SHORTEST_SESSION);
        Self { sasl, renew_at, ends_at: at(1.0) }
    }

    /// Waits until the session is due. It still serves then, so a token provider that fails is asked again.
    pub(crate) async fn next_login(&self, host: &str) -> Result<Login, Error> {
        let mut due = self.renew_at;
        let mut failures = 0;
        loop {
            sleep_until(due).await;
            let error = match self.sasl.start(host).await {
                Ok(login) => return Ok(login),
                Err(error) => error,
            };
            due = after(Instant::now().into_std(), self.sasl.backoff.delay(failures)).into();
            if due >= self.ends_at {
                return Err(error);
            }
            tracing::warn!("will retry: {error}");
            failures = failures.saturating_add(1);
        }
    }

    /// Nothing may be in flight.
    pub(crate) async fn renew(
        self,
        connection: &mut Connection,
        versions: &ApiVersions,
        login: Login,
    ) -> Result<Option<Self>, Error> {
        self.sasl.authenticate(connection, versions, login).await
    }
}
