//! Agreeing on versions with a broker, also one that hangs up on a newer ApiVersions than it knows.

use std::collections::HashMap;

use super::Connection;
use crate::sync::Mutex;
use crate::wire::{ApiVersions, Handshake};
use crate::{Error, ErrorKind, Node};

#[derive(Clone, Copy)]
struct Greeting {
    /// Of ApiVersions.
    version: i16,
    /// Whether the broker has hung up on it since it last worked.
    is_in_doubt: bool,
}

/// How to greet each broker that has ever hung up on a greeting, by its address.
#[derive(Default)]
pub(super) struct Greetings(Mutex<HashMap<String, Greeting>>);

impl Greetings {
    pub(super) fn is_in_doubt(&self, broker: &Node) -> bool {
        self.0.lock().get(&broker.address()).is_some_and(|greeting| greeting.is_in_doubt)
    }

    /// After a hang-up, the next call starts with v0. A broker that is stopping hangs up too, so an older
    /// version is kept only if the newer fails again once v0 has been answered.
    pub(super) async fn greet(
        &self,
        broker: &Node,
        connect: impl AsyncFn() -> Result<Connection, Error>,
        new_handshake: impl Fn() -> Handshake,
    ) -> Result<(Connection, ApiVersions), Error> {
        // Each takes a new connection, since a SASL port allows only one. The outer error is that of connecting.
        let attempt = async |version| {
            let mut connection = connect().await?;
            let agreed = agree_on_versions(&mut connection, new_handshake().at_version(version)).await;
            Ok::<_, Error>(agreed.map(|versions| (connection, versions)))
        };
        let is_hang_up = |error: &Error| error.kind() == ErrorKind::Connection;
        let remember = |version, is_in_doubt| {
            self.0.lock().insert(broker.address(), Greeting { version, is_in_doubt });
        };

        let known = self.0.lock().get(&broker.address()).copied();
        let last = known.map_or_else(|| new_handshake().version(), |known| known.version);
        if known.is_none_or(|known| !known.is_in_doubt) {
            let outcome = attempt(last).await?;
            if outcome.as_ref().is_err_and(is_hang_up) {
                remember(last, true);
            }
            return outcome;
        }
        let at_v0 = attempt(0).await??;
        for version in at_v0.1.handshakes_to_try(last) {
            let outcome = attempt(version).await?;
            if !outcome.as_ref().is_err_and(is_hang_up) {
                remember(version, false);
                return outcome;
            }
        }
        remember(0, false);
        Ok(at_v0)
    }
}

pub(super) async fn agree_on_versions(
    connection: &mut Connection,
    mut handshake: Handshake,
) -> Result<ApiVersions, Error> {
    loop {
        let request = handshake.request(connection.header(0, "").correlation_id);
        if let Some(versions) = handshake.response(&connection.call(request).await?)? {
            return Ok(versions);
        }
    }
}
