//! PKCS#12 (RFC 7292), with Java's arrangements of passwords: none for the certificates, or another for the keys.

use hmac::digest::FixedOutputReset;
use hmac::{EagerHash, Hmac, KeyInit, Mac};
use pkcs12::cms::encrypted_data::EncryptedData;
use pkcs12::kdf::{Pkcs12KeyType, derive_key};
use pkcs12::pfx::Pfx;
use pkcs12::safe_bag::{SafeBag, SafeContents};
use pkcs12::{AuthenticatedSafe, CertBag, MacData};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use sha1::Sha1;
use sha2::{Sha224, Sha256, Sha384, Sha512, Sha512_224, Sha512_256};
use x509_cert::der::oid::ObjectIdentifier;
use x509_cert::der::oid::db::rfc5911::ID_ENCRYPTED_DATA;
use x509_cert::der::{self, AnyRef, Decode};

use super::encryption::{Decryptor, Undecrypted, bmp_forms};
use super::{Access, Chain, Contents, KeyEntry, Purpose};
use crate::client::net::tls::certificate::{Certificate, MAX_CHAIN};

const LOCAL_KEY_ID: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.9.21");
/// keytool's mark on a trusted certificate.
const JAVA_TRUST: ObjectIdentifier = ObjectIdentifier::new_unwrap("2.16.840.1.113894.746875.1.1");
const CONVERT: &str = "keytool -importkeystore -srckeystore OLD -destkeystore NEW -deststoretype PKCS12";
/// Each key's chain is looked for among all certificates.
const MAX_KEYS: usize = 100;

struct StoredCertificate {
    der: CertificateDer<'static>,
    key_id: Option<Vec<u8>>,
    is_trusted: bool,
}

pub(super) fn read(bytes: &[u8], access: Access<'_>, contents: &mut Contents) -> Result<(), String> {
    let pfx = Pfx::from_der(bytes).map_err(|_| {
        format!("not a PKCS#12 store that can be read: it is cut short, or not in DER; try: {CONVERT}")
    })?;
    let mut decryptor = Decryptor::default();
    let explain = |problem: Undecrypted| problem.explain(access.store_password, CONVERT);
    let bags = bags(&pfx, access.store_password.text, &mut decryptor).map_err(explain)?;
    let certificates = certificates(&bags).map_err(|error| explain(error.into()))?;

    if access.purpose == Purpose::Trust {
        // Java trusts what keytool has marked, and each key's own certificate. OpenSSL marks nothing.
        let has_marks = certificates.iter().any(|it| it.is_trusted);
        let trusted =
            certificates.into_iter().filter(|it| !has_marks || it.is_trusted || it.key_id.is_some());
        contents.certificates.extend(trusted.map(|it| it.der));
        return Ok(());
    }

    let passwords: Vec<_> =
        access.key_password.text.into_iter().chain([access.store_password.text.unwrap_or("")]).collect();
    for bag in &bags {
        let value = value_of(bag).map_err(|error| explain(error.into()))?;
        let key = match bag.bag_id {
            pkcs12::PKCS_12_KEY_BAG_OID => value.to_vec(),
            pkcs12::PKCS_12_PKCS8_KEY_BAG_OID => decryptor
                .private_key(value, &passwords)
                .map_err(|problem| problem.explain(access.key_password, CONVERT))?,
            _ => continue,
        };
        if contents.entries.len() == MAX_KEYS {
            return Err(format!("it has over the limit of {MAX_KEYS} keys"));
        }
        let key_id = attribute(bag, LOCAL_KEY_ID);
        if let Some(own) = certificates.iter().find(|it| it.key_id.as_deref() == key_id) {
            let chain = chain_of(&own.der, &certificates);
            contents.entries.push(KeyEntry { key: PrivateKeyDer::Pkcs8(key.into()), chain });
        }
    }
    Ok(())
}

fn bags(pfx: &Pfx, password: Option<&str>, decryptor: &mut Decryptor) -> Result<Vec<SafeBag>, Undecrypted> {
    let safes = pfx.auth_safe.content.value();
    // Without a password, Java too reads what isn't encrypted, unchecked.
    if let Some((mac, password)) = pfx.mac_data.as_ref().zip(password) {
        decryptor.charge(mac.iterations)?;
        check_mac(mac, safes, password)?;
    }
    let mut bags = Vec::new();
    for safe in AuthenticatedSafe::from_der(safes)? {
        if safe.content_type == ID_ENCRYPTED_DATA {
            let info = safe.content.decode_as::<EncryptedData>()?.enc_content_info;
            let encrypted = info.encrypted_content.ok_or(Undecrypted::Unsupported)?;
            let plain =
                decryptor.decrypt(&info.content_enc_alg, encrypted.as_bytes(), &[password.unwrap_or("")])?;
            bags.extend(SafeContents::from_der(&plain)?);
        } else {
            bags.extend(SafeContents::from_der(safe.content.value())?);
        }
    }
    Ok(bags)
}

fn check_mac(mac: &MacData, data: &[u8], password: &str) -> Result<(), Undecrypted> {
    let matches = match mac.mac.algorithm.oid.to_string().as_str() {
        "1.3.14.3.2.26" => mac_matches::<Sha1>,
        "2.16.840.1.101.3.4.2.1" => mac_matches::<Sha256>,
        "2.16.840.1.101.3.4.2.2" => mac_matches::<Sha384>,
        "2.16.840.1.101.3.4.2.3" => mac_matches::<Sha512>,
        "2.16.840.1.101.3.4.2.4" => mac_matches::<Sha224>,
        "2.16.840.1.101.3.4.2.5" => mac_matches::<Sha512_224>,
        "2.16.840.1.101.3.4.2.6" => mac_matches::<Sha512_256>,
        _ => return Err(Undecrypted::Unsupported),
    };
    if bmp_forms(password).any(|bmp| matches(mac, data, &bmp)) {
        Ok(())
    } else {
        Err(Undecrypted::WrongPassword)
    }
}

fn mac_matches<D: EagerHash + FixedOutputReset>(mac: &MacData, data: &[u8], bmp: &[u8]) -> bool {
    let key_bytes = <D as sha1::Digest>::output_size();
    let key = derive_key::<D>(bmp, mac.mac_salt.as_bytes(), Pkcs12KeyType::Mac, mac.iterations, key_bytes);
    let hmac = key.ok().and_then(|key| Hmac::<D>::new_from_slice(&key).ok());
    hmac.is_some_and(|hmac| hmac.chain_update(data).verify_slice(mac.mac.digest.as_bytes()).is_ok())
}

fn certificates(bags: &[SafeBag]) -> der::Result<Vec<StoredCertificate>> {
    let stored = |bag| {
        Ok(StoredCertificate {
            der: CertBag::from_der(value_of(bag)?)?.cert_value.as_bytes().to_vec().into(),
            key_id: attribute(bag, LOCAL_KEY_ID).map(Vec::from),
            is_trusted: attribute(bag, JAVA_TRUST).is_some(),
        })
    };
    bags.iter().filter(|bag| bag.bag_id == pkcs12::PKCS_12_CERT_BAG_OID).map(stored).collect()
}

fn value_of(bag: &SafeBag) -> der::Result<&[u8]> {
    AnyRef::from_der(&bag.bag_value).map(|tagged| tagged.value())
}

fn attribute(bag: &SafeBag, oid: ObjectIdentifier) -> Option<&[u8]> {
    let attribute = bag.bag_attributes.as_ref()?.iter().find(|attribute| attribute.oid == oid)?;
    attribute.values.iter().next().map(|value| value.value())
}

/// The store keeps no order, so each certificate is followed to its issuer.
fn chain_of(own: &CertificateDer<'static>, all: &[StoredCertificate]) -> Chain {
    let all: Vec<_> =
        all.iter().filter_map(|it| Some((&it.der, Certificate::parse(&it.der).ok()?))).collect();
    let issuer_of = |der: &&CertificateDer<'static>| {
        let certificate = Certificate::parse(der).ok().filter(|it| it.issuer != it.subject)?;
        all.iter().find(|(_, other)| other.subject == certificate.issuer).map(|(der, _)| *der)
    };
    std::iter::successors(Some(own), issuer_of).take(MAX_CHAIN).cloned().collect()
}
