//! What the SASL settings come to together: a password, or a source of tokens.

use super::security::TokenProvider;
use super::tokens::{LoginHandler, OAuthMethod};
use super::{Config, Hook, SaslMechanism, Secret};
use crate::Error;

/// What to authenticate with.
#[derive(Clone, Debug)]
pub(crate) enum Credentials {
    Password { mechanism: SaslMechanism, username: String, password: Secret },
    Token(Hook<TokenProvider>),
    Oidc,
    MskIam,
}

impl Config {
    /// `None` if the protocol has no SASL.
    pub(crate) fn credentials(&self) -> Result<Option<Credentials>, Error> {
        if !self.protocol()?.uses_sasl() {
            return Ok(None);
        }
        let key = self.key("sasl.mechanism");
        let unset = format!("{key}: GSSAPI (Kerberos), which is also its default, is not supported");
        let credentials = match self.sasl_mechanism.ok_or_else(|| Error::invalid_input(unset))? {
            SaslMechanism::AwsMskIam => Credentials::MskIam,
            SaslMechanism::OAuthBearer => self.token_source()?,
            mechanism => self.password(mechanism)?,
        };
        Ok(Some(credentials))
    }

    fn token_source(&self) -> Result<Credentials, Error> {
        let handlers = [self.sasl_login_callback_handler_class, self.sasl_client_callback_handler_class];
        let is_msk = handlers.contains(&Some(LoginHandler::MskIam));
        let is_oidc = match self.sasl_oauthbearer_method {
            Some(method) => method == OAuthMethod::Oidc,
            None => {
                self.sasl_oauthbearer_token_endpoint_url.is_some()
                    || handlers.contains(&Some(LoginHandler::Oidc))
            }
        };
        let problem = match (self.extras.token_provider.clone(), is_oidc, is_msk) {
            (Some(provider), false, false) => return Ok(Credentials::Token(provider)),
            (None, true, false) => return Ok(Credentials::Oidc),
            (None, false, true) => return Ok(Credentials::MskIam),
            (None, false, false) => "OAUTHBEARER needs",
            _ => "OAUTHBEARER takes only one of",
        };
        Err(Error::invalid_input(format!(
            "{}: {problem} sasl.oauthbearer.token.endpoint.url, MSK's sasl.login.callback.handler.class, or a \
             token provider from Config::oauth_token_provider",
            self.key("sasl.mechanism")
        )))
    }

    fn password(&self, mechanism: SaslMechanism) -> Result<Credentials, Error> {
        let jaas = self.sasl_jaas_config.clone().unwrap_or_default();
        let username = agreed("sasl.username", mechanism, self.sasl_username.clone(), jaas.username)?;
        let password = agreed("sasl.password", mechanism, self.sasl_password.clone(), jaas.password)?;
        if username.contains('\0') || password.0.contains('\0') {
            return Err(Error::invalid_input(
                "sasl.username, sasl.password: SASL can't carry a NUL character",
            ));
        }
        Ok(Credentials::Password { mechanism, username, password })
    }

    /// The options of `sasl.jaas.config` that start so, without that start.
    pub(crate) fn jaas_options<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
        let options = self.sasl_jaas_config.iter().flat_map(|jaas| &jaas.options.0);
        options.filter_map(move |(name, value)| Some((name.strip_prefix(prefix)?, value.as_str())))
    }

    #[cfg(any(feature = "msk-iam", feature = "oidc"))]
    pub(crate) fn jaas_option(&self, name: &str) -> Option<&str> {
        let value = self.sasl_jaas_config.as_ref()?.options.0.get(name)?;
        Some(value.trim()).filter(|value| !value.is_empty())
    }

    /// SASL extensions (KIP-342), by Java's way and librdkafka's.
    pub(crate) fn sasl_extensions(&self) -> Vec<(String, Secret)> {
        let listed = self.sasl_oauthbearer_extensions.iter().flat_map(|extensions| extensions.0.clone());
        let from_jaas =
            self.jaas_options("extension_").map(|(name, value)| (name.into(), Secret(value.into())));
        from_jaas.chain(listed).collect()
    }
}

/// A value that Java's key, librdkafka's, or both may give.
fn agreed<T: PartialEq>(
    key: &str,
    mechanism: SaslMechanism,
    own: Option<T>,
    from_jaas: Option<T>,
) -> Result<T, Error> {
    match (own, from_jaas) {
        (Some(own), Some(from_jaas)) if own != from_jaas => {
            Err(Error::invalid_input(format!("{key}: sasl.jaas.config gives another")))
        }
        (own, from_jaas) => own
            .or(from_jaas)
            .ok_or_else(|| Error::invalid_input(format!("{key}: {mechanism} needs it, or sasl.jaas.config"))),
    }
}
