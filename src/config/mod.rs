//! Typed settings, which can also be given as strings under Java's key names.

mod by_key;
mod checks;
mod consuming;
mod jaas;
mod keys;
#[cfg(feature = "sasl")]
mod logins;
mod network;
mod other_keys;
mod producing;
#[cfg(feature = "properties")]
mod properties;
mod providers;
mod references;
mod secret;
mod security;
mod seeds;
mod settings;
#[cfg(feature = "client")]
mod sharing;
mod special_values;
mod tokens;
mod unknown_keys;
mod value;
mod warnings;

use std::fmt;
use std::sync::Arc;

use crate::time::Backoff;
use by_key::{Given, Warning};
pub use consuming::{GroupProtocol, IsolationLevel, OffsetReset};
#[cfg(feature = "sasl")]
pub(crate) use logins::Credentials;
pub(crate) use producing::PartitionerScheme;
pub use producing::{Acks, Compression};
use providers::Providers;
pub(crate) use secret::Secret;
pub use security::{OAuthToken, SaslMechanism, SecurityProtocol, TlsVersions};
pub(crate) use security::{TlsProvider, TokenProvider};
pub(crate) use seeds::parse_seeds;
pub use settings::Config;
pub(crate) use tokens::{Grant, JwtAlgorithm};

/// Of a properties file, or one that a config provider reads. Above a whole bundle of certificates.
const MAX_FILE_BYTES: usize = 4 << 20;

/// What is not the value of a setting.
#[derive(Clone, Debug, Default)]
pub(crate) struct Extras {
    token_provider: Option<Hook<TokenProvider>>,
    pub(crate) rewrite_address: Option<Hook<RewriteAddress>>,
    warnings: Vec<Warning>,
    given: Given,
    providers: Providers,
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

    #[cfg(feature = "client")]
    pub(crate) fn request_timed_out(&self) -> crate::Error {
        let message =
            format!("no response within {} ({:?})", self.key("request.timeout.ms"), self.request_timeout);
        crate::Error::new(crate::ErrorKind::TimedOut, message)
    }

    pub(crate) fn may_rebootstrap(&self) -> bool {
        self.metadata_recovery_strategy == RecoveryStrategy::Rebootstrap
    }
}
