//! Keys and signatures that Java takes and rustls doesn't, in words, with the command that mends each.

use rustls::crypto::WebPkiSupportedAlgorithms;
use x509_cert::der::asn1::UintRef;
use x509_cert::der::oid::ObjectIdentifier;
use x509_cert::der::oid::db::{DB, rfc5912};
use x509_cert::der::{AnyRef, Decode};
use x509_cert::spki::{AlgorithmIdentifierRef, SubjectPublicKeyInfoRef};

use super::certificate::{Certificate, name_text};

const NEW_KEY: &str = "make a new key with: keytool -genkeypair -keyalg RSA -keysize 3072";
pub(super) const TRUST_DIRECTLY: &str = "trust that certificate itself, with: keytool -importcert";
const RSA_BITS: std::ops::RangeInclusive<usize> = 2048..=8192;

/// What is wrong with the certificate's key, for checking signatures.
pub(super) fn of_key(
    certificate: &Certificate<'_>,
    algorithms: &WebPkiSupportedAlgorithms,
) -> Option<String> {
    let algorithm = *certificate.public_key_info.decode_as::<Vec<AnyRef<'_>>>().ok()?.first()?;
    let is_known = algorithms.all.iter().any(|known| *known.public_key_alg_id() == *algorithm.value());
    let is_usable = is_known && rsa_bits(certificate).is_none_or(|bits| RSA_BITS.contains(&bits));
    (!is_usable).then(|| unusable_key(certificate))
}

pub(super) fn unusable_key(certificate: &Certificate<'_>) -> String {
    let key = public_key(certificate);
    let curve = key.as_ref().and_then(|key| key.algorithm.parameters_oid().ok());
    let kind = match rsa_bits(certificate) {
        Some(bits) => format!("RSA of {bits} bits"),
        None => curve.or(key.map(|key| key.algorithm.oid)).map_or("unknown".into(), name_of),
    };
    let provider = if curve == Some(rfc5912::SECP_521_R_1) { "use the provider aws-lc-rs, or " } else { "" };
    format!(
        "the key of \"{}\" is of a kind that rustls can't use ({kind}); {provider}{NEW_KEY}",
        name_text(certificate.subject)
    )
}

pub(super) fn of_signature(
    certificate: &Certificate<'_>,
    algorithms: &WebPkiSupportedAlgorithms,
) -> Option<String> {
    let algorithm = certificate.signature_algorithm;
    if algorithms.all.iter().any(|known| *known.signature_alg_id() == *algorithm.value()) {
        return None;
    }
    Some(format!(
        "\"{}\" is signed in a way that rustls doesn't accept ({}); sign it again with: openssl x509 -req -sha256, \
         or keytool -gencert without -sigalg",
        name_text(certificate.subject),
        name_of(algorithm.decode_as::<AlgorithmIdentifierRef<'_>>().ok()?.oid)
    ))
}

pub(super) fn of_issuer(certificate: &Certificate<'_>, is_trusted: bool) -> Option<String> {
    if !is_trusted && certificate.has_policy_constraints() {
        let name = name_text(certificate.subject);
        return Some(format!("rustls can't check the policy constraints of \"{name}\"; {TRUST_DIRECTLY}"));
    }
    (!certificate.may_issue(is_trusted)).then(|| {
        format!(
            "\"{}\" has signed a certificate, but isn't marked as a CA that may; make it again with: keytool -ext bc:c, \
             or openssl req -x509 -addext basicConstraints=critical,CA:TRUE",
            name_text(certificate.subject)
        )
    })
}

/// Of a broker's own certificate.
pub(super) fn of_extensions(certificate: &Certificate<'_>) -> Option<String> {
    if !certificate.may_serve_tls() {
        let needed = "its key usage must allow digitalSignature, its extended key usage serverAuth, and its Netscape type servers";
        return Some(needed.into());
    }
    let name = certificate.unsupported_extension()?.decode_as().map_or("unknown".into(), name_of);
    Some(format!(
        "it has an extension twice, or a critical one that can't be checked ({name}); {TRUST_DIRECTLY}"
    ))
}

/// Java compares names as text, and rustls as bytes.
pub(super) fn of_issuer_name(certificate: &Certificate<'_>, trusted: &[Certificate<'_>]) -> Option<String> {
    let issuer = name_text(certificate.issuer);
    let has_namesake = trusted.iter().any(|other| name_text(other.subject).eq_ignore_ascii_case(&issuer));
    (has_namesake && certificate.issuer != certificate.subject).then(|| {
        format!(
            "\"{}\" spells or encodes its issuer \"{issuer}\" otherwise than the trust store does; if that is the same \
             CA, sign it again with: openssl x509 -req -CA TRUSTED",
            name_text(certificate.subject)
        )
    })
}

pub(super) fn public_key<'a>(certificate: &Certificate<'a>) -> Option<SubjectPublicKeyInfoRef<'a>> {
    certificate.public_key_info.decode_as().ok()
}

fn rsa_bits(certificate: &Certificate<'_>) -> Option<usize> {
    let key = public_key(certificate).filter(|key| key.algorithm.oid == rfc5912::RSA_ENCRYPTION)?;
    let modulus = *Vec::<UintRef<'_>>::from_der(key.subject_public_key.raw_bytes()).ok()?.first()?;
    Some(modulus.as_bytes().len() * 8 - modulus.as_bytes().first()?.leading_zeros() as usize)
}

fn name_of(id: ObjectIdentifier) -> String {
    DB.by_oid(&id).map_or_else(|| id.to_string(), str::to_owned)
}
