//! Typed settings, which can also be given as strings under Java's key names.

mod consuming;
mod jaas;
mod other_keys;
mod producing;
#[cfg(feature = "properties")]
mod properties;
mod security;
mod seeds;
mod settings;
mod value;

use std::fmt;
use std::sync::Arc;

use crate::Error;
use crate::time::Backoff;
pub use consuming::{IsolationLevel, OffsetReset};
pub use producing::{Acks, Compression};
#[cfg(feature = "sasl")]
pub(crate) use security::Credentials;
pub(crate) use security::Secret;
use security::TokenProvider;
pub use security::{OAuthToken, SaslMechanism, SecurityProtocol, TlsVersions};
pub(crate) use seeds::parse_seeds;
pub use settings::Config;
use settings::SETTINGS;

/// What no key sets.
#[derive(Clone, Debug, Default)]
pub(crate) struct Extras {
    token_provider: Option<Hook<TokenProvider>>,
    pub(crate) rewrite_address: Option<Hook<RewriteAddress>>,
    warnings: Vec<String>,
    /// Kept so that overriding the seeds of a file does not drop their protection.
    earlier_prefix: Option<SecurityProtocol>,
}

type RewriteAddress = dyn Fn(&str, u16) -> Option<(String, u16)> + Send + Sync;

/// A function of the user's.
pub(crate) struct Hook<F: ?Sized>(pub(crate) Arc<F>);

impl<F: ?Sized> Clone for Hook<F> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<F: ?Sized> fmt::Debug for Hook<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Hook")
    }
}

/// What to do when the known brokers stop answering.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum RecoveryStrategy {
    /// Start again from the seeds (KIP-899 and KIP-1102).
    Rebootstrap,
    /// Keep trying the known brokers.
    None,
}

impl Config {
    /// The default settings, with these seeds: `host:port` pairs, separated by commas.
    pub fn new(bootstrap_servers: impl Into<String>) -> Self {
        Self::default().bootstrap_servers(bootstrap_servers)
    }

    /// Sets one setting by Java's or librdkafka's key for it. Times are in milliseconds.
    ///
    /// A key that is known but doesn't apply here, such as a serializer's, is passed over. Any other
    /// gives a [warning](Self::warnings).
    ///
    /// # Errors
    /// If the value doesn't fit the key, or it is a security setting that kmeta doesn't support.
    pub fn set(mut self, key: &str, value: &str) -> Result<Self, Error> {
        self.set_from("", key, value).map(|()| self)
    }

    /// `place` starts each message.
    fn set_from(&mut self, place: &str, key: &str, value: &str) -> Result<(), Error> {
        let (key, value) = (key.trim(), value.trim());
        let invalid = |problem| Error::invalid_input(format!("{place}{problem}"));
        let value = &*value::normalized(key, value);
        let Some(outcome) = self.set_known(key, value) else {
            let known: Vec<_> = SETTINGS.iter().flat_map(|(keys, _)| *keys).copied().collect();
            let warning = other_keys::judge(key, value, &known).map_err(invalid)?;
            self.extras.warnings.extend(warning.map(|warning| format!("{place}{warning}")));
            return Ok(());
        };
        outcome.map_err(|problem| invalid(format!("{key}: {problem}")))?;
        // Checked now, while it is known where the value came from.
        let has_seeds = SETTINGS[0].0.contains(&key) && !value.is_empty();
        if has_seeds {
            self.extras.earlier_prefix = seeds::implied_protocol(value).or(self.extras.earlier_prefix);
        }
        let seeds = if has_seeds { parse_seeds(value).map(drop) } else { Ok(()) };
        seeds.and_then(|()| self.check_ranges()).map_err(|error| invalid(error.to_string()))
    }

    /// What looks like a mistake, but doesn't keep the settings from being used: unknown keys, and
    /// security settings that the protocol doesn't use. [`Metadata::new`](crate::Metadata::new) logs them.
    pub fn warnings(&self) -> Vec<String> {
        self.extras.warnings.iter().cloned().chain(self.unused_security()).collect()
    }

    /// Sends the client elsewhere than a host and port say, as for a tunnel or a container. It is
    /// asked for seeds and brokers alike; `None` leaves the address alone. Snapshots still show the
    /// advertised address, and TLS still verifies the advertised name.
    pub fn rewrite_address(
        mut self,
        rewrite: impl Fn(&str, u16) -> Option<(String, u16)> + Send + Sync + 'static,
    ) -> Self {
        self.extras.rewrite_address = Some(Hook(Arc::new(rewrite)));
        self
    }

    pub(crate) fn retry_delays(&self) -> Backoff {
        Backoff::new(self.retry_backoff, self.retry_backoff_max)
    }

    pub(crate) fn may_rebootstrap(&self) -> bool {
        self.metadata_recovery_strategy == RecoveryStrategy::Rebootstrap
    }

    /// Refuses the values with which nothing could ever work.
    pub(crate) fn check_ranges(&self) -> Result<(), Error> {
        if self.client_id.len() > i16::MAX as usize {
            return Err(Error::invalid_input("client.id: longer than 32767 bytes"));
        }
        let must_be_positive = [
            ("request.timeout.ms", self.request_timeout.is_zero()),
            ("socket.connection.setup.timeout.ms", self.socket_connection_setup_timeout.is_zero()),
            ("socket.connection.setup.timeout.max.ms", self.socket_connection_setup_timeout_max.is_zero()),
            (
                "metadata.recovery.rebootstrap.trigger.ms",
                self.metadata_recovery_rebootstrap_trigger.is_zero(),
            ),
            ("receive.message.max.bytes", self.receive_message_max_bytes == 0),
        ];
        match must_be_positive.into_iter().find(|(_, is_zero)| *is_zero) {
            Some((key, _)) => Err(Error::invalid_input(format!("{key}: must be above 0"))),
            None => Ok(()),
        }
    }
}
