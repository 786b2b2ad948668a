//! Where the secret for each login comes from.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::Login;
use super::mechanism::Exchange;
#[cfg(feature = "msk-iam")]
use super::msk_iam::MskIam;
#[cfg(feature = "oidc")]
use super::{oidc, renewal::Renewed};
use crate::config::{Credentials, Hook, Secret, TokenProvider};
use crate::time::FAR_FUTURE;
use crate::{Config, Error, ErrorKind, OAuthToken, SaslMechanism};

pub(super) struct Source {
    kind: Kind,
    extensions: Vec<(String, Secret)>,
    /// Short enough to be named as the cause, before connecting as a whole times out.
    patience: Duration,
}

enum Kind {
    Password {
        mechanism: SaslMechanism,
        username: String,
        password: Secret,
    },
    /// The lock is held while it runs, so that one that is stuck ties up only one thread.
    Provider(Hook<TokenProvider>, Arc<Mutex<()>>),
    #[cfg(feature = "oidc")]
    Oidc(Renewed<String>),
    #[cfg(feature = "msk-iam")]
    MskIam(MskIam),
}

impl Source {
    pub(super) fn new(credentials: Credentials, config: &Config) -> Result<Self, Error> {
        #[cfg(not(all(feature = "msk-iam", feature = "oidc")))]
        let missing = |feature| {
            let key = config.key("sasl.mechanism");
            Error::invalid_input(format!(
                "{key}: with these settings it needs kmeta's cargo feature `{feature}`"
            ))
        };
        let extensions = config.sasl_extensions();
        super::mechanism::extension_fields(&extensions).map_err(Error::invalid_input)?;
        let kind = match credentials {
            Credentials::Password { mechanism, username, password } => {
                Kind::Password { mechanism, username, password }
            }
            Credentials::Token(provider) => Kind::Provider(provider, Arc::default()),
            #[cfg(feature = "oidc")]
            Credentials::Oidc => Kind::Oidc(oidc::tokens(config)?),
            #[cfg(not(feature = "oidc"))]
            Credentials::Oidc => return Err(missing("oidc")),
            #[cfg(feature = "msk-iam")]
            Credentials::MskIam => Kind::MskIam(MskIam::new(config)?),
            #[cfg(not(feature = "msk-iam"))]
            Credentials::MskIam => return Err(missing("msk-iam")),
        };
        let setup_timeout =
            config.socket_connection_setup_timeout.min(config.socket_connection_setup_timeout_max);
        Ok(Self { kind, extensions, patience: setup_timeout.min(FAR_FUTURE) / 4 * 3 })
    }

    /// `host` is the broker's advertised name.
    #[cfg_attr(not(feature = "msk-iam"), expect(unused_variables))]
    pub(super) async fn login(&self, host: &str) -> Result<Login, Error> {
        let failed = |problem: String| Error::new(ErrorKind::Authentication, problem);
        let mut token = match &self.kind {
            Kind::Password { mechanism, username, password } => {
                return Exchange::with_password(*mechanism, username.clone(), password.clone());
            }
            Kind::Provider(provider, turn) => {
                self.ask(provider.clone(), turn.clone()).await.map_err(failed)?
            }
            #[cfg(feature = "oidc")]
            Kind::Oidc(tokens) => OAuthToken::new(tokens.get(self.patience).await.map_err(failed)?),
            #[cfg(feature = "msk-iam")]
            Kind::MskIam(iam) => return iam.login(host, self.patience).await.map_err(failed),
        };
        token.extensions.extend_from_slice(&self.extensions);
        Exchange::with_token(token).map_err(failed)
    }

    async fn ask(&self, provider: Hook<TokenProvider>, turn: Arc<Mutex<()>>) -> Result<OAuthToken, String> {
        let call = async {
            let turn = turn.lock_owned().await;
            let answer = spawn_blocking(move || {
                let _turn = turn;
                provider.0()
            });
            answer.await.unwrap_or_else(|_| Err("it panicked".into()))
        };
        let late = |_| Err(format!("it gave no token within {:?}", self.patience).into());
        let token = timeout(self.patience, call).await.unwrap_or_else(late);
        token.map_err(|error| format!("the OAuth token provider failed: {error}"))
    }
}
