//! TLS, through rustls.

mod failure;
mod pem;
mod stores;
mod verifier;

use std::sync::Arc;

use rustls::pki_types::ServerName;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::version::{TLS12, TLS13};
use rustls::{ClientConfig, InconsistentKeys, crypto};
use tokio::net::TcpStream;
use tokio_rustls::{TlsConnector, client::TlsStream};

use crate::{Config, Error, ErrorKind, TlsVersions};
pub(super) use failure::explain;
use verifier::AnyName;

pub(super) struct Tls(TlsConnector);

impl Tls {
    /// Reads the certificates and keys.
    pub(super) fn new(config: &Config) -> Result<Self, Error> {
        // Named, because rustls can't choose if another crate has enabled a second provider.
        #[allow(
            deprecated,
            reason = "ring has no post-quantum key exchange, but builds with a C compiler alone"
        )]
        let provider = Arc::new(crypto::ring::default_provider());
        let versions = match config.ssl_enabled_protocols {
            TlsVersions::Any => &[&TLS13, &TLS12][..],
            TlsVersions::Only12 => &[&TLS12],
            TlsVersions::Only13 => &[&TLS13],
        };
        let builder = ClientConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(versions)
            .map_err(|error| Error::invalid_input(format!("ssl.enabled.protocols: {error}")))?;
        let roots = stores::roots(config)?;
        let builder = if config.ssl_verify_host_name.0 {
            builder.with_root_certificates(roots)
        } else {
            let algorithms = provider.signature_verification_algorithms;
            builder.dangerous().with_custom_certificate_verifier(Arc::new(AnyName { roots, algorithms }))
        };
        let client = match stores::identity(config)? {
            None => builder.with_no_client_auth(),
            Some((chain, key)) => {
                let unusable = |error| {
                    Error::invalid_input(format!(
                        "the client's private key can't be used with its certificate: {error}"
                    ))
                };
                let identity =
                    CertifiedKey::new(chain, provider.key_provider.load_private_key(key).map_err(unusable)?);
                // rustls can't read an X.509 v1 certificate to compare the keys, but a broker may accept it.
                if let Err(mismatch @ rustls::Error::InconsistentKeys(InconsistentKeys::KeyMismatch)) =
                    identity.keys_match()
                {
                    return Err(unusable(mismatch));
                }
                builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity)))
            }
        };
        Ok(Self(Arc::new(client).into()))
    }

    /// `host` is the advertised name, wherever `stream` really leads.
    pub(super) async fn connect(&self, host: &str, stream: TcpStream) -> Result<TlsStream<TcpStream>, Error> {
        let invalid =
            |_| Error::new(ErrorKind::Tls, format!("{host:?} is no name that a certificate can have"));
        let name = ServerName::try_from(host.to_owned()).map_err(invalid)?;
        self.0.connect(name, stream).await.map_err(|error| {
            explain(&error).unwrap_or_else(|| {
                Error::new(ErrorKind::Connection, format!("the TLS handshake broke off: {error}"))
            })
        })
    }
}
