//! The files that hold certificates and keys. A format is told by its content, as Java does for PKCS#12
//! under the name JKS.

mod encryption;
mod jks;
mod pem;
mod pkcs12;

use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::certificate::Certificate;
use crate::config::Secret;

pub(super) type Chain = Vec<CertificateDer<'static>>;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    /// Keys stay encrypted, and need no password.
    Trust,
    Identity,
}

/// A password, if it is set, and the key that sets it.
#[derive(Clone, Copy)]
pub(super) struct Password<'a> {
    pub(super) setting: &'static str,
    pub(super) text: Option<&'a str>,
}

impl<'a> Password<'a> {
    pub(super) fn new(setting: &'static str, secret: &'a Option<Secret>) -> Self {
        Self { setting, text: secret.as_ref().map(|secret| secret.0.as_str()) }
    }

    fn is_wrong(self) -> String {
        format!("{} is wrong or missing", self.setting)
    }
}

/// What a file is read for, and with which passwords.
#[derive(Clone, Copy)]
pub(super) struct Access<'a> {
    pub(super) purpose: Purpose,
    pub(super) store_password: Password<'a>,
    pub(super) key_password: Password<'a>,
}

/// A key of a Java store, with its certificates.
pub(super) struct KeyEntry {
    pub(super) key: PrivateKeyDer<'static>,
    pub(super) chain: Chain,
}

/// What the files for one purpose hold together.
#[derive(Default)]
pub(super) struct Contents {
    /// Those to trust, or else those of PEM files.
    pub(super) certificates: Chain,
    /// That of a PEM file.
    key: Option<PrivateKeyDer<'static>>,
    entries: Vec<KeyEntry>,
    pub(super) has_pem: bool,
}

impl Contents {
    /// Each with its own certificates, and then those of PEM files.
    pub(super) fn into_keys(mut self) -> Vec<KeyEntry> {
        self.entries.extend(self.key.map(|key| KeyEntry { key, chain: Chain::new() }));
        for entry in &mut self.entries {
            entry.chain.extend_from_slice(&self.certificates);
        }
        self.entries
    }

    pub(super) fn add(&mut self, bytes: &[u8], access: Access<'_>) -> Result<(), String> {
        match bytes {
            _ if jks::has_magic(bytes) => jks::read(bytes, access, self),
            _ if Certificate::parse(bytes).is_ok() => Err(
                "a certificate in DER, not PEM; convert it with: openssl x509 -inform der -in OLD -out NEW"
                    .into(),
            ),
            // A DER sequence with a long length.
            [0x30, 0x80..=0x84, ..] => pkcs12::read(bytes, access, self),
            _ => pem::read(&String::from_utf8_lossy(bytes), access, self),
        }
    }
}
