//! The types of the settings for OIDC and MSK IAM.

use super::secret::Secret;
use super::value::{Value, one_of};

/// By the class's own name, because some distributions move Kafka's packages.
fn class_name(text: &str) -> &str {
    // With another setting joined to it, the end may be a part of a password.
    let is_class = text.chars().all(|c| c.is_alphanumeric() || "._$".contains(c));
    text.rsplit('.').next().filter(|_| is_class).unwrap_or(text)
}

/// What one of Java's callback handlers stands for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum LoginHandler {
    Oidc,
    MskIam,
    /// Passes on the token that a login handler has got.
    Relay,
}

impl Value for LoginHandler {
    fn parse(text: &str) -> Result<Self, String> {
        let handlers = [
            ("OAuthBearerLoginCallbackHandler", Self::Oidc),
            ("IAMOAuthBearerLoginCallbackHandler", Self::MskIam),
            ("IAMClientCallbackHandler", Self::MskIam),
            ("OAuthBearerSaslClientCallbackHandler", Self::Relay),
        ];
        one_of(class_name(text), &handlers)
            .map_err(|problem| format!("{problem}; other tokens come from Config::oauth_token_provider"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum OAuthMethod {
    Provider,
    Oidc,
}

impl Value for OAuthMethod {
    fn parse(text: &str) -> Result<Self, String> {
        one_of(text, &[("default", Self::Provider), ("oidc", Self::Oidc)])
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Grant {
    ClientCredentials,
    JwtBearer,
}

impl Grant {
    pub(crate) const JWT_BEARER: &str = "urn:ietf:params:oauth:grant-type:jwt-bearer";
}

/// librdkafka names the grant, and Java the class that asks for it.
impl Value for Grant {
    fn parse(text: &str) -> Result<Self, String> {
        let grants = [
            ("client_credentials", Self::ClientCredentials),
            (Self::JWT_BEARER, Self::JwtBearer),
            ("DefaultJwtRetriever", Self::ClientCredentials),
            ("ClientCredentialsJwtRetriever", Self::ClientCredentials),
            ("JwtBearerJwtRetriever", Self::JwtBearer),
            // The URL says that it is a file.
            ("FileJwtRetriever", Self::ClientCredentials),
        ];
        one_of(class_name(text), &grants)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum JwtAlgorithm {
    Rs256,
    Es256,
}

impl Value for JwtAlgorithm {
    fn parse(text: &str) -> Result<Self, String> {
        one_of(text, &[("RS256", Self::Rs256), ("ES256", Self::Es256)])
    }
}

/// `name=value` pairs, with commas.
#[derive(Clone, Debug)]
#[cfg_attr(not(feature = "sasl"), expect(dead_code))]
pub(crate) struct Extensions(pub(super) Vec<(String, Secret)>);

impl Value for Extensions {
    fn parse(text: &str) -> Result<Self, String> {
        let pair = |pair: &str| {
            let (name, value) = pair.split_once('=').ok_or("expected name=value pairs, with commas")?;
            Ok((name.trim().to_owned(), Secret(value.trim().to_owned())))
        };
        text.split(',').filter(|pair| !pair.trim().is_empty()).map(pair).collect::<Result<_, _>>().map(Self)
    }
}

/// A number from 0 to 1.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(not(any(feature = "msk-iam", feature = "oidc")), expect(dead_code))]
pub(crate) struct Share(pub(crate) f64);

impl Value for Share {
    fn parse(text: &str) -> Result<Self, String> {
        let share = text.parse().ok().filter(|share| (0.0..=1.0).contains(share));
        share.map(Self).ok_or_else(|| "expected a number from 0 to 1".into())
    }
}
