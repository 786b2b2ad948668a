//! Trusts a broker where Java's client would. rustls checks the path to a CA, its signatures, times and name
//! constraints; what Java allows or forbids beyond that is here.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{
    AlgorithmIdentifier, CertificateDer, InvalidSignature, ServerName, SignatureVerificationAlgorithm,
    UnixTime,
};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

use super::certificate::{Certificate, MAX_CHAIN, Restated};
use super::failure::refusal;
use super::formats::Chain;
use super::{host_names, weakness};

/// P-521, Ed448, and RSASSA-PSS keys with each hash.
const OTHER_SCHEMES: [u16; 5] = [0x0603, 0x0808, 0x0809, 0x080a, 0x080b];

#[derive(Clone, Debug)]
pub(super) struct Verifier {
    /// A broker may show any of them as its own.
    trusted: Arc<Chain>,
    /// Those of them that may sign for others.
    authorities: Arc<RootCertStore>,
    algorithms: WebPkiSupportedAlgorithms,
    checks_host_name: bool,
    asks_for_any_key: bool,
}

impl Verifier {
    pub(super) fn new(trusted: Chain, algorithms: WebPkiSupportedAlgorithms, checks_host_name: bool) -> Self {
        let mut authorities = RootCertStore::empty();
        authorities.add_parsable_certificates(issuers(&trusted, true));
        Self {
            trusted: trusted.into(),
            authorities: authorities.into(),
            algorithms,
            checks_host_name,
            asks_for_any_key: false,
        }
    }

    /// One that also asks for keys that it can't check, so that it gets to name such a key when it refuses it.
    pub(super) fn asking_for_any_key(&self) -> Self {
        Self { asks_for_any_key: true, ..self.clone() }
    }

    fn check_path(
        &self,
        restated: &Restated,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<(), Error> {
        let algorithms: Vec<_> =
            self.algorithms.all.iter().map(|&algorithm| OverOriginal { algorithm, restated }).collect();
        let algorithms: Vec<_> =
            algorithms.iter().map(|it| it as &dyn SignatureVerificationAlgorithm).collect();
        verify_server_cert_signed_by_trust_anchor(
            &ParsedCertificate::try_from(&restated.der[..].into())?,
            &self.authorities,
            &issuers(intermediates, false).collect::<Vec<_>>(),
            now,
            &algorithms,
        )
    }

    /// The first fault on the way to a trusted CA that rustls would call a bad signature or an unknown issuer.
    fn weakness_in_path(
        &self,
        own: &Certificate<'_>,
        intermediates: &[CertificateDer<'_>],
    ) -> Option<String> {
        let trusted: Vec<_> = self.trusted.iter().filter_map(|der| Certificate::parse(der).ok()).collect();
        let shown: Vec<_> = intermediates.iter().filter_map(|der| Certificate::parse(der).ok()).collect();
        let mut signed = own;
        let mut found = None;
        for _ in 0..MAX_CHAIN {
            let is_issuer = |other: &&Certificate<'_>| other.subject == signed.issuer;
            let root = trusted.iter().find(is_issuer);
            let Some(issuer) = root.or_else(|| shown.iter().find(is_issuer)) else {
                return weakness::of_issuer_name(signed, &trusted);
            };
            found = found
                .or_else(|| weakness::of_key(issuer, &self.algorithms))
                .or_else(|| weakness::of_signature(signed, &self.algorithms))
                .or_else(|| {
                    weakness::of_issuer(issuer, root.is_some()).filter(|_| issuer.subject != own.subject)
                });
            if root.is_some() {
                return found;
            }
            signed = issuer;
        }
        None
    }
}

fn issuers<'a>(all: &'a [CertificateDer<'_>], are_trusted: bool) -> impl Iterator<Item = CertificateDer<'a>> {
    all.iter()
        .filter(move |der| Certificate::parse(der).is_ok_and(|it| it.may_issue(are_trusted)))
        .map(|der| der[..].into())
}

fn read<'a>(der: &'a CertificateDer<'_>) -> Result<(Certificate<'a>, Restated), CertificateError> {
    let certificate = Certificate::parse(der).map_err(|_| CertificateError::BadEncoding)?;
    let restated = certificate.restate(host_names::implied_name(&certificate).as_deref());
    Ok((certificate, restated.map_err(|_| CertificateError::BadEncoding)?))
}

fn check_times(certificate: &Certificate<'_>, time: UnixTime) -> Result<(), CertificateError> {
    let validity = certificate.validity().map_err(|_| CertificateError::BadEncoding)?;
    match validity.map(UnixTime::since_unix_epoch) {
        [not_before, _] if time < not_before => {
            Err(CertificateError::NotValidYetContext { time, not_before })
        }
        [_, not_after] if time > not_after => Err(CertificateError::ExpiredContext { time, not_after }),
        _ => Ok(()),
    }
}

fn check_host_name(
    certificate: &Certificate<'_>,
    restated: &Restated,
    name: &ServerName<'_>,
) -> Result<(), Error> {
    let implied = host_names::implied_name(certificate);
    let mut patterns = certificate.dns_names().into_iter().chain(implied.as_deref().map(str::as_bytes));
    if let ServerName::DnsName(host) = name
        && patterns.any(|pattern| host_names::wildcard_matches(pattern, host.as_ref()))
    {
        return Ok(());
    }
    verify_server_name(&ParsedCertificate::try_from(&restated.der[..].into())?, name)
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        der: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let (certificate, restated) = read(der)?;
        check_times(&certificate, now)?;
        let is_pinned = self.trusted.iter().any(|trusted| trusted == der);
        if !is_pinned {
            self.check_path(&restated, intermediates, now)
                .map_err(|error| self.weakness_in_path(&certificate, intermediates).map_or(error, refusal))?;
        }
        if let Some(weakness) = weakness::of_key(&certificate, &self.algorithms) {
            return Err(refusal(weakness));
        }
        if !is_pinned && let Some(weakness) = weakness::of_extensions(&certificate) {
            return Err(refusal(weakness));
        }
        if self.checks_host_name {
            check_host_name(&certificate, &restated, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        der: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, &read(der)?.1.der.into(), signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        der: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, &read(der)?.1.der.into(), signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        let mut schemes = self.algorithms.supported_schemes();
        if self.asks_for_any_key {
            let others: Vec<_> = OTHER_SCHEMES
                .map(SignatureScheme::from)
                .into_iter()
                .filter(|it| !schemes.contains(it))
                .collect();
            schemes.extend(others);
        }
        schemes
    }
}

/// Checks a restated certificate's signature over what its CA really signed. No other certificate can borrow
/// that: one with the same bytes isn't marked as a CA, so rustls takes it for no issuer.
#[derive(Debug)]
struct OverOriginal<'a> {
    algorithm: &'static dyn SignatureVerificationAlgorithm,
    restated: &'a Restated,
}

impl SignatureVerificationAlgorithm for OverOriginal<'_> {
    fn verify_signature(
        &self,
        public_key: &[u8],
        message: &[u8],
        signature: &[u8],
    ) -> Result<(), InvalidSignature> {
        let Restated { signed_part, original_signed_part, .. } = self.restated;
        let signed = if message == signed_part { original_signed_part } else { message };
        self.algorithm.verify_signature(public_key, signed, signature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        self.algorithm.public_key_alg_id()
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        self.algorithm.signature_alg_id()
    }
}
