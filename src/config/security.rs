//! The types of the security settings, and what they come to together.

use std::fmt;
use std::sync::Arc;

use super::secret::Secret;
use super::seeds::implied_protocol;
use super::tokens::OAuthMethod;
use super::value::{Value, one_of};
use super::{Config, Hook};
use crate::Error;

/// How connections are protected.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SecurityProtocol {
    /// Neither encrypted nor authenticated.
    Plaintext,
    /// TLS, with a client certificate if one is set. It needs the feature `tls`.
    Ssl,
    /// SASL without encryption. It needs the feature `sasl`.
    SaslPlaintext,
    /// SASL inside TLS. It needs both features.
    SaslSsl,
}

impl SecurityProtocol {
    pub(crate) fn uses_tls(self) -> bool {
        matches!(self, Self::Ssl | Self::SaslSsl)
    }

    pub(crate) fn uses_sasl(self) -> bool {
        matches!(self, Self::SaslPlaintext | Self::SaslSsl)
    }
}

impl Value for SecurityProtocol {
    fn parse(text: &str) -> Result<Self, String> {
        one_of(
            text,
            &[
                ("PLAINTEXT", Self::Plaintext),
                ("SSL", Self::Ssl),
                ("SASL_PLAINTEXT", Self::SaslPlaintext),
                ("SASL_SSL", Self::SaslSsl),
            ],
        )
    }
}

/// How a client proves who it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SaslMechanism {
    /// Sends the password as it is, so use it inside TLS.
    Plain,
    /// SCRAM with SHA-256. The broker must prove that it knows the password too.
    ScramSha256,
    /// SCRAM with SHA-512.
    ScramSha512,
    /// Sends a token from [`Config::oauth_token_provider`], from an OIDC endpoint, or for Amazon MSK.
    OAuthBearer,
    /// Amazon MSK's own mechanism, with the usual AWS credentials. It needs the feature `msk-iam`.
    AwsMskIam,
}

impl fmt::Display for SaslMechanism {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(MECHANISMS.iter().find(|(_, mechanism)| mechanism == self).map_or("", |(name, _)| name))
    }
}

const MECHANISMS: [(&str, SaslMechanism); 5] = [
    ("PLAIN", SaslMechanism::Plain),
    ("SCRAM-SHA-256", SaslMechanism::ScramSha256),
    ("SCRAM-SHA-512", SaslMechanism::ScramSha512),
    ("OAUTHBEARER", SaslMechanism::OAuthBearer),
    ("AWS_MSK_IAM", SaslMechanism::AwsMskIam),
];

impl Value for SaslMechanism {
    fn parse(text: &str) -> Result<Self, String> {
        one_of(text, &MECHANISMS)
    }
}

/// Which of TLS 1.2 and 1.3 may be used. Older versions never are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TlsVersions {
    /// Both.
    Any,
    /// TLS 1.2.
    Only12,
    /// TLS 1.3.
    Only13,
}

impl Value for TlsVersions {
    fn parse(text: &str) -> Result<Self, String> {
        let lists = |version: &str| text.split(',').any(|listed| listed.trim().eq_ignore_ascii_case(version));
        match (lists("TLSv1.2"), lists("TLSv1.3")) {
            (true, false) => Ok(Self::Only12),
            (false, true) => Ok(Self::Only13),
            (false, false) if !text.is_empty() => Err("it has neither TLSv1.2 nor TLSv1.3".into()),
            _ => Ok(Self::Any),
        }
    }
}

/// Whose cryptography rustls uses.
#[derive(Clone, Copy, Debug)]
pub(crate) enum TlsProvider {
    Ring,
    AwsLcRs,
}

impl Value for TlsProvider {
    fn parse(text: &str) -> Result<Self, String> {
        one_of(text, &[("ring", Self::Ring), ("aws-lc-rs", Self::AwsLcRs)])
    }
}

/// A bearer token for SASL OAUTHBEARER. `Debug` doesn't show it.
#[derive(Clone, Debug)]
#[cfg_attr(not(feature = "sasl"), expect(dead_code))]
pub struct OAuthToken {
    pub(crate) value: Secret,
    pub(crate) extensions: Vec<(String, Secret)>,
}

impl OAuthToken {
    /// A token as its issuer gave it, such as a JWT.
    pub fn new(value: impl Into<String>) -> Self {
        // One that was read from a file ends in a line break.
        Self { value: Secret(value.into().trim().to_owned()), extensions: Vec::new() }
    }

    /// Adds a SASL extension (KIP-342), such as Confluent Cloud's `logicalCluster`.
    #[must_use]
    pub fn extension(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.extensions.push((name.into(), Secret(value.into())));
        self
    }
}

pub(crate) type TokenProvider =
    dyn Fn() -> Result<OAuthToken, Box<dyn std::error::Error + Send + Sync>> + Send + Sync;

impl Config {
    /// Gives the tokens for SASL OAUTHBEARER. It is called for each authentication, on a thread where
    /// it may block, so it should keep a token for as long as that is valid.
    pub fn oauth_token_provider(
        mut self,
        provider: impl Fn() -> Result<OAuthToken, Box<dyn std::error::Error + Send + Sync>>
        + Send
        + Sync
        + 'static,
    ) -> Self {
        self.extras.token_provider = Some(Hook(Arc::new(provider)));
        self
    }

    /// `security.protocol`, or else what the prefixes of the seeds say, or of those that they replaced.
    fn chosen_protocol(&self) -> SecurityProtocol {
        let implied = implied_protocol(&self.bootstrap_servers).or(self.extras.earlier_prefix);
        self.security_protocol.or(implied).unwrap_or(SecurityProtocol::Plaintext)
    }

    /// Refuses seeds whose prefixes promise more protection than they would get.
    pub(crate) fn check_prefixes(&self, seeds: &str) -> Result<(), Error> {
        let (chosen, implied) =
            (self.chosen_protocol(), implied_protocol(seeds).unwrap_or(SecurityProtocol::Plaintext));
        let missing = [
            ("TLS", implied.uses_tls() && !chosen.uses_tls()),
            ("SASL", implied.uses_sasl() && !chosen.uses_sasl()),
        ];
        match missing.into_iter().find(|(_, is_missing)| *is_missing) {
            Some((layer, _)) => Err(Error::invalid_input(format!(
                "security.protocol: it has no {layer}, but a prefix in {} does",
                self.key("bootstrap.servers")
            ))),
            None => Ok(()),
        }
    }

    /// The protocol, if this build of the client can give it.
    #[cfg(feature = "client")]
    pub(crate) fn protocol(&self) -> Result<SecurityProtocol, Error> {
        self.check_prefixes(&self.bootstrap_servers)?;
        let protocol = self.chosen_protocol();
        let missing = [
            ("tls", protocol.uses_tls() && !cfg!(feature = "tls")),
            ("sasl", protocol.uses_sasl() && !cfg!(feature = "sasl")),
        ];
        match missing.into_iter().find(|(_, is_missing)| *is_missing) {
            Some((feature, _)) => Err(Error::invalid_input(format!(
                "security.protocol: this one needs kmeta's cargo feature `{feature}`"
            ))),
            None => Ok(protocol),
        }
    }

    /// Settings that the protocol leaves unused, which probably means that it was forgotten.
    pub(super) fn unused_security(&self) -> impl Iterator<Item = String> {
        let protocol = self.chosen_protocol();
        let has_tls = self.ssl_truststore_location.is_some()
            || self.ssl_truststore_certificates.is_some()
            || self.ssl_keystore_location.is_some()
            || self.ssl_certificate_location.is_some();
        let has_sasl =
            self.sasl_mechanism.is_some() || self.sasl_jaas_config.is_some() || self.sasl_username.is_some();
        let has_oidc = self.sasl_oauthbearer_token_endpoint_url.is_some()
            || self.sasl_oauthbearer_client_credentials_client_id.is_some();
        let uses_oidc = protocol.uses_sasl()
            && self.sasl_mechanism == Some(SaslMechanism::OAuthBearer)
            && self.sasl_oauthbearer_method != Some(OAuthMethod::Provider)
            && self.sasl_oauthbearer_token_endpoint_url.is_some();
        let unused_oidc = "the sasl.oauthbearer.* settings are not used, since the login isn't by OIDC";
        let unused = [
            (has_tls && !protocol.uses_tls()).then_some("ssl"),
            (has_sasl && !protocol.uses_sasl()).then_some("sasl"),
        ];
        unused
            .into_iter()
            .flatten()
            .map(|prefix| format!("the {prefix}.* settings are not used with this security.protocol"))
            .chain((has_oidc && !uses_oidc).then(|| unused_oidc.into()))
    }
}
