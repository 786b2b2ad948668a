//! SaslHandshake and SaslAuthenticate: how far one connection is with its login, or with a new one (KIP-368).

use std::mem;
use std::time::{Duration, Instant};

use super::Users;
use super::scram::{Challenge, Hash};
use crate::ErrorCode;
use crate::broker_side::controller::admin::{Verdict, refuse};
use crate::broker_side::controller::catalog::items;
use crate::broker_side::server::call::{Call, Handler, Reaction};
use crate::broker_side::server::handlers::fields;
use crate::time::after;
use crate::wire::messages::Api;
use crate::wire::messages::login::{
    SaslAuthenticateRequest, SaslAuthenticateResponse, SaslHandshakeRequest, SaslHandshakeResponse,
};

pub(crate) enum Login {
    NotNeeded,
    AwaitingHandshake,
    /// With the hash of SCRAM, or none for PLAIN.
    AwaitingToken(Option<Hash>),
    AwaitingProof(Box<Challenge>),
    Done {
        until: Option<Instant>,
    },
    /// The connection closes once the client has been told.
    Failed,
}

impl Login {
    /// The error says why the connection must close.
    pub(in crate::broker_side::server) fn admits(&self, api: Api) -> Result<(), &'static str> {
        match (self, api) {
            (Self::NotNeeded, _) | (_, Api::ApiVersions | Api::SaslHandshake | Api::SaslAuthenticate) => {
                Ok(())
            }
            (Self::Done { until }, _) if until.is_none_or(|until| Instant::now() < until) => Ok(()),
            (Self::Done { .. }, _) => {
                Err("a request whose login is older than connections.max.reauth.ms is not served")
            }
            _ => Err("a request without a SASL login is not served"),
        }
    }
}

impl Handler for SaslHandshakeRequest {
    async fn handle(&self, call: &Call<'_>) -> Reaction {
        let settings = call.server.shared.configs.of_broker(call.server.id);
        let enabled =
            items(settings.text("sasl.enabled.mechanisms")).filter(|_| call.server.security.users.is_some());
        let mechanisms = Vec::from_iter(enabled.map(str::to_owned));
        let mut login = call.client.login.lock();
        let error = call.refusal.unwrap_or_else(|| match *login {
            Login::AwaitingHandshake | Login::Done { .. } if call.version == 0 => {
                call.explain("SaslHandshake v0 is not served, only v1".into());
                ErrorCode::UNSUPPORTED_VERSION
            }
            Login::AwaitingHandshake | Login::Done { .. } if mechanisms.contains(&self.mechanism) => {
                ErrorCode::NONE
            }
            Login::AwaitingHandshake | Login::Done { .. } => ErrorCode::UNSUPPORTED_SASL_MECHANISM,
            _ => ErrorCode::ILLEGAL_SASL_STATE,
        });
        match (&*login, error, &*self.mechanism) {
            (Login::NotNeeded, ..) => {}
            (_, ErrorCode::NONE, asked)
                if call.client.first_mechanism.get_or_init(|| asked.into()) != asked =>
            {
                call.explain("a login by another mechanism than the connection's first is not served".into());
                *login = Login::Failed;
            }
            (_, ErrorCode::NONE, "SCRAM-SHA-256") => *login = Login::AwaitingToken(Some(Hash::Sha256)),
            (_, ErrorCode::NONE, "SCRAM-SHA-512") => *login = Login::AwaitingToken(Some(Hash::Sha512)),
            (_, ErrorCode::NONE, _) => *login = Login::AwaitingToken(None),
            _ => *login = Login::Failed,
        }
        call.reply::<Self>(&SaslHandshakeResponse { error, mechanisms })
    }
}

/// The next state and the token for the client, after the client's.
fn step(
    call: &Call<'_>,
    users: &Users,
    login: Login,
    token: &str,
    lifetime_ms: i64,
) -> Verdict<(Login, String)> {
    call.admit()?;
    let proven = match login {
        Login::AwaitingToken(None) => users.check_plain(token).map(|user| (user.to_owned(), String::new())),
        Login::AwaitingToken(Some(hash)) => match Challenge::new(hash, users, token) {
            Some((challenge, answer)) => return Ok((Login::AwaitingProof(challenge.into()), answer)),
            None => None,
        },
        Login::AwaitingProof(challenge) => challenge.verify(token),
        _ => return refuse(ErrorCode::ILLEGAL_SASL_STATE, "a SaslHandshake must come first"),
    };
    let Some((user, answer)) = proven else {
        return refuse(ErrorCode::SASL_AUTHENTICATION_FAILED, "the username or the password is wrong");
    };
    if *call.client.first_user.get_or_init(|| user.clone()) != user {
        return refuse(ErrorCode::SASL_AUTHENTICATION_FAILED, "a connection can't change its user");
    }
    *call.client.principal.lock() = format!("User:{user}").into();
    let until = (lifetime_ms > 0).then(|| after(Instant::now(), Duration::from_millis(lifetime_ms as u64)));
    Ok((Login::Done { until }, answer))
}

impl Handler for SaslAuthenticateRequest {
    async fn handle(&self, call: &Call<'_>) -> Reaction {
        let lifetime_ms =
            call.server.shared.configs.of_broker(call.server.id).number("connections.max.reauth.ms");
        let mut login = call.client.login.lock();
        let token = str::from_utf8(&self.token).unwrap_or_default();
        let verdict = match &call.server.security.users {
            Some(users) => step(call, users, mem::replace(&mut *login, Login::Failed), token, lifetime_ms),
            None => refuse(ErrorCode::ILLEGAL_SASL_STATE, "this listener has no SASL"),
        };
        let (error, message) = fields(&verdict);
        let mut response = SaslAuthenticateResponse { error, message, ..Default::default() };
        if let Ok((next, token)) = verdict {
            response.session_lifetime_ms = if matches!(next, Login::Done { .. }) { lifetime_ms } else { 0 };
            response.token = token.into();
            *login = next;
        }
        call.reply::<Self>(&response)
    }
}
