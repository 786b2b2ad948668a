//! The client's keys, and which of them a broker is shown.

use std::sync::Arc;

use rustls::SignatureScheme;
use rustls::client::ResolvesClientCert;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::PrivateKeyDer;
use rustls::sign::CertifiedKey;
use x509_cert::der::asn1::OctetStringRef;
use x509_cert::der::oid::db::rfc5912::ID_EC_PUBLIC_KEY;
use x509_cert::der::{AnyRef, Decode, Encode, Tag, TagNumber};

use super::certificate::{Certificate, name_text, tagged};
use super::formats::KeyEntry;
use super::weakness;

#[derive(Debug)]
pub(super) struct Identities {
    keys: Vec<Arc<CertifiedKey>>,
    /// librdkafka shows its certificate to any broker. Java shows none that the broker hasn't asked for.
    is_always_shown: bool,
}

impl Identities {
    /// A key that can't be used is passed over, unless it leaves none.
    pub(super) fn new(
        entries: Vec<KeyEntry>,
        provider: &CryptoProvider,
        is_always_shown: bool,
    ) -> Result<Self, String> {
        let mut keys = Vec::new();
        let mut problems = Vec::new();
        for entry in entries {
            match load(entry, provider) {
                Ok(key) => keys.push(Arc::new(key)),
                Err(problem) => problems.push(problem),
            }
        }
        for problem in problems {
            if keys.is_empty() {
                return Err(problem);
            }
            tracing::warn!("a key of the key store is passed over: {}", problem.escape_debug());
        }
        Ok(Self { keys, is_always_shown })
    }
}

/// Checks the key against the first certificate, if there is one.
pub(super) fn load(
    KeyEntry { key, chain }: KeyEntry,
    provider: &CryptoProvider,
) -> Result<CertifiedKey, String> {
    let own = chain.first().map(|der| Certificate::parse(der)).transpose();
    let own = own.map_err(|_| "the client's certificate is malformed")?;
    let mismatch = "the client's private key can't be used with its certificate, which is for another key";
    let load = |key| provider.key_provider.load_private_key(key).ok();
    let key = load(key.clone_key()).or_else(|| load(with_public_half(&key, own.as_ref()?)?));
    let Some(own) = own else {
        let unusable = "the private key is of a kind that rustls can't use, or is an EC key that lacks its public half; \
                        then put its certificate in the same file";
        return Ok(CertifiedKey::new(chain, key.ok_or(unusable)?));
    };
    let key = key.ok_or_else(|| {
        let is_ec = weakness::public_key(&own).is_some_and(|key| key.algorithm.oid == ID_EC_PUBLIC_KEY);
        let is_usable_curve =
            is_ec && weakness::of_key(&own, &provider.signature_verification_algorithms).is_none();
        if is_usable_curve { mismatch.to_owned() } else { weakness::unusable_key(&own) }
    })?;
    if key
        .public_key()
        .is_some_and(|key| own.public_key_info.to_der().is_ok_and(|certified| *key != *certified))
    {
        return Err(mismatch.into());
    }
    Ok(CertifiedKey::new(chain, key))
}

/// The one key in a PEM file or a store, with its password and the setting that gives that.
#[cfg(feature = "oidc")]
pub(in crate::client::net) fn signing_key(
    bytes: &[u8],
    (setting, password): (&'static str, &Option<crate::config::Secret>),
    provider: &CryptoProvider,
) -> Result<Arc<dyn rustls::sign::SigningKey>, String> {
    use super::formats::{Access, Contents, Password, Purpose};

    let password = Password::new(setting, password);
    let mut contents = Contents::default();
    contents.add(
        bytes,
        Access { purpose: Purpose::Identity, store_password: password, key_password: password },
    )?;
    let [entry] = <[_; 1]>::try_from(contents.into_keys()).map_err(|_| "expected one private key")?;
    Ok(load(entry, provider)?.key)
}

/// Java leaves the public half out of an EC key, and ring wants it, to check that the halves belong together.
fn with_public_half(
    key: &PrivateKeyDer<'_>,
    certificate: &Certificate<'_>,
) -> Option<PrivateKeyDer<'static>> {
    let field =
        |sequence, index: usize| Some(Vec::<AnyRef<'_>>::from_der(sequence).ok()?.get(index)?.value());
    let sec1 = match key {
        PrivateKeyDer::Pkcs8(_) => field(key.secret_der(), 2)?,
        _ => key.secret_der(),
    };
    let point = weakness::public_key(certificate)?.subject_public_key;
    // A point is a tag and two coordinates. Older JDKs write the secret with a sign, or without leading zeros.
    let width = point.raw_bytes().len() / 2;
    let mut secret: Vec<u8> =
        field(sec1, 1)?.iter().rev().copied().chain(std::iter::repeat(0)).take(width).collect();
    secret.reverse();
    let public_key = Tag::ContextSpecific { constructed: true, number: TagNumber(1) };
    let fields = [
        1.to_der(),
        OctetStringRef::new(&secret).ok()?.to_der(),
        tagged(public_key, &[point.to_der().ok()?]),
    ];
    let fields: Vec<_> = fields.into_iter().collect::<Result<_, _>>().ok()?;
    Some(PrivateKeyDer::Sec1(tagged(Tag::Sequence, &fields).ok()?.into()))
}

impl ResolvesClientCert for Identities {
    /// `authorities` are the subjects in the broker's trust store, if it names any.
    fn resolve(&self, authorities: &[&[u8]], schemes: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        let comparable = |name| name_text(name).to_lowercase();
        let wanted: Vec<_> =
            authorities.iter().filter_map(|der| AnyRef::from_der(der).ok()).map(comparable).collect();
        let is_wanted = |identity: &CertifiedKey| {
            let chain = identity.cert.iter().filter_map(|der| Certificate::parse(der).ok());
            chain
                .flat_map(|it| [it.issuer, it.subject])
                .any(|name| wanted.contains(&name_text(name).to_lowercase()))
        };
        let mut usable = self.keys.iter().filter(|identity| identity.key.choose_scheme(schemes).is_some());
        let chosen = usable.find(|identity| wanted.is_empty() || self.is_always_shown || is_wanted(identity));
        if chosen.is_none() && self.has_certs() {
            tracing::warn!("no client certificate is shown, since none is from a CA that the broker names");
        }
        chosen.cloned()
    }

    fn has_certs(&self) -> bool {
        !self.keys.is_empty()
    }
}
