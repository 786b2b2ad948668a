//! TLS, through rustls.

mod certificate;
mod failure;
mod formats;
#[cfg(all(fuzzing, feature = "oidc"))]
pub(super) mod fuzz;
mod host_names;
mod identity;
mod rotation;
mod stores;
mod verifier;
mod weakness;

use std::sync::Arc;

use rustls::ClientConfig;
use rustls::crypto::{self, CryptoProvider};
use rustls::pki_types::ServerName;
use rustls::version::{TLS12, TLS13};
use tokio::net::TcpStream;
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;
use tokio_rustls::{TlsConnector, client::TlsStream};

use crate::config::TlsProvider;
use crate::{Config, Error, ErrorKind, TlsVersions};
pub(super) use failure::explain;
#[cfg(feature = "oidc")]
pub(super) use identity::signing_key;
use rotation::Rotation;
use stores::Stores;
use verifier::Verifier;

pub(super) struct Tls(Arc<Mutex<Rotation>>);

/// What the files held at one time.
#[derive(Clone)]
struct Settings {
    client: Arc<ClientConfig>,
    verifier: Arc<Verifier>,
}

/// Named, because rustls can't choose if another crate has enabled a second provider.
pub(super) fn provider(config: &Config) -> Result<Arc<CryptoProvider>, Error> {
    match config.ssl_provider {
        #[cfg(feature = "aws-lc-rs")]
        None | Some(TlsProvider::AwsLcRs) => Ok(crypto::aws_lc_rs::default_provider().into()),
        #[cfg(not(feature = "aws-lc-rs"))]
        Some(TlsProvider::AwsLcRs) => {
            Err(Error::invalid_input("ssl.provider: this one needs kmeta's cargo feature `aws-lc-rs`"))
        }
        #[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds much faster")]
        _ => Ok(crypto::ring::default_provider().into()),
    }
}

impl Settings {
    fn new(config: &Config, stores: &mut Stores<'_>) -> Result<Self, Error> {
        let provider = provider(config)?;
        let versions = match config.ssl_enabled_protocols {
            TlsVersions::Any => &[&TLS13, &TLS12][..],
            TlsVersions::Only12 => &[&TLS12],
            TlsVersions::Only13 => &[&TLS13],
        };
        let algorithms = provider.signature_verification_algorithms;
        let verifier = Arc::new(Verifier::new(stores.trusted()?, algorithms, config.ssl_verify_host_name.0));
        let identities = stores.identities(&provider)?;
        let client = ClientConfig::builder_with_provider(provider)
            .with_protocol_versions(versions)
            .map_err(|error| Error::invalid_input(format!("ssl.enabled.protocols: {error}")))?
            .dangerous()
            .with_custom_certificate_verifier(verifier.clone())
            .with_client_cert_resolver(Arc::new(identities));
        Ok(Self { client: client.into(), verifier })
    }

    /// A broker whose key the client can't check doesn't say so. One more handshake
    /// gets it to show the key. That connection is used for nothing else.
    async fn refusal_of_key(&self, name: ServerName<'static>, stream: TcpStream) -> Option<Error> {
        let mut client = ClientConfig::clone(&self.client);
        client.dangerous().set_certificate_verifier(Arc::new(self.verifier.asking_for_any_key()));
        let error = TlsConnector::from(Arc::new(client)).connect(name, stream).await.err()?;
        explain(&error)
    }
}

impl Tls {
    /// Reads the certificates and keys.
    pub(super) fn new(config: &Config) -> Result<Self, Error> {
        Ok(Self(Arc::new(Mutex::new(Rotation::new(config)?))))
    }

    /// `host` is the advertised name, wherever `stream` really leads. `dial` opens another to the same place.
    pub(super) async fn connect(
        &self,
        host: &str,
        stream: TcpStream,
        dial: impl Future<Output = Option<TcpStream>>,
    ) -> Result<TlsStream<TcpStream>, Error> {
        let failed = |message: String| Error::new(ErrorKind::Tls, message);
        let name = ServerName::try_from(host.to_owned())
            .map_err(|_| failed(format!("{host:?} is no name that a certificate can have")))?;
        // Locked first, so that a disk that is stuck ties up only one thread.
        let mut rotation = self.0.clone().lock_owned().await;
        let settings = spawn_blocking(move || rotation.current())
            .await
            .map_err(|error| failed(format!("the certificates couldn't be checked for changes: {error}")))?;

        let error = match TlsConnector::from(settings.client.clone()).connect(name.clone(), stream).await {
            Ok(stream) => return Ok(stream),
            Err(error) => error,
        };
        if failure::may_be_about_key(&error)
            && let Some(stream) = dial.await
            && let Some(refusal) = settings.refusal_of_key(name, stream).await
        {
            return Err(refusal);
        }
        Err(explain(&error).unwrap_or_else(|| {
            Error::new(ErrorKind::Connection, format!("the TLS handshake broke off: {error}"))
        }))
    }
}
