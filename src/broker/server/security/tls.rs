//! A broker's side of TLS, through rustls.

use std::fmt::Display;
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig, crypto};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use x509_cert::Certificate;
use x509_cert::der::Decode;

use crate::{Error, ErrorKind};

pub(crate) struct Tls(TlsAcceptor);

fn unusable(what: &str, problem: impl Display) -> Error {
    Error::invalid_input(format!("the brokers can't use {what}: {problem}"))
}

fn certificates(what: &str, pem: &str) -> Result<Vec<CertificateDer<'static>>, Error> {
    let all: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(without_bom(pem)).collect();
    let all = all.map_err(|error| unusable(what, error))?;
    if all.is_empty() { Err(unusable(what, "there is no PEM block \"BEGIN CERTIFICATE\"")) } else { Ok(all) }
}

fn without_bom(pem: &str) -> &[u8] {
    pem.trim_start_matches('\u{feff}').as_bytes()
}

impl Tls {
    /// With `client_ca`, each client needs a certificate that it has signed.
    pub(crate) fn new(chain: &str, key: &str, client_ca: Option<&str>) -> Result<Self, Error> {
        #[allow(
            deprecated,
            reason = "ring has no post-quantum key exchange, but builds with a C compiler alone"
        )]
        let provider = Arc::new(crypto::ring::default_provider());
        let verifier = match client_ca {
            None => WebPkiClientVerifier::no_client_auth(),
            Some(pem) => {
                let mut roots = RootCertStore::empty();
                for certificate in certificates("the clients' CA", pem)? {
                    roots.add(certificate).map_err(|error| unusable("the clients' CA", error))?;
                }
                let builder = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
                builder.build().map_err(|error| unusable("the clients' CA", error))?
            }
        };
        let chain = certificates("their certificate", chain)?;
        // The parser's message may quote the key.
        let key = PrivateKeyDer::from_pem_slice(without_bom(key)).map_err(|_| {
            unusable("their key", "there is no sound PEM block of an unencrypted private key")
        })?;
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_client_cert_verifier(verifier).with_single_cert(chain, key))
            .map_err(|error| unusable("their certificate with their key", error))?;
        Ok(Self(Arc::new(config).into()))
    }

    /// Also gives the subject of the client's certificate, as Java writes it.
    pub(in crate::broker_side::server) async fn accept(
        &self,
        stream: TcpStream,
    ) -> Result<(TlsStream<TcpStream>, Option<String>), Error> {
        let failed = |problem: &dyn Display| {
            Error::new(ErrorKind::Tls, format!("the TLS handshake failed: {problem}"))
        };
        let stream = self.0.accept(stream).await.map_err(|error| match error.kind() {
            std::io::ErrorKind::InvalidData => failed(&error),
            _ => error.into(),
        })?;
        let certificate = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
        let certificate =
            certificate.map(|der| Certificate::from_der(der)).transpose().map_err(|error| failed(&error))?;
        Ok((stream, certificate.map(|it| it.tbs_certificate().subject().to_string())))
    }
}
