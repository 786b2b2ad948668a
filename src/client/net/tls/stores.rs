//! Certificates and keys from the settings. A store's format is told by its content, as Java does
//! for PKCS#12 under the name JKS.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use p12_keystore::{KeyStore, KeyStoreEntry, Pkcs12ImportPolicy};
use pkcs8::EncryptedPrivateKeyInfoRef;
use rustls::RootCertStore;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::pem;
use crate::config::Secret;
use crate::{Config, Error};

/// The bundle of all public roots has about 200 KiB.
const MAX_STORE_BYTES: u64 = 16 << 20;
const JAVA_STORE_MAGICS: [[u8; 4]; 2] = [[0xfe, 0xed, 0xfe, 0xed], [0xce; 4]];

type Chain = Vec<CertificateDer<'static>>;

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Trust,
    Identity,
}

/// What all the sources for one purpose hold together.
struct Contents<'a> {
    purpose: Purpose,
    store_password: (&'static str, &'a Option<Secret>),
    key_password: &'a Option<Secret>,
    certificates: Chain,
    key: Option<PrivateKeyDer<'static>>,
}

/// The configured CAs, or else the system's.
pub(super) fn roots(config: &Config) -> Result<RootCertStore, Error> {
    let mut contents =
        Contents::new(Purpose::Trust, ("ssl.truststore.password", &config.ssl_truststore_password), config);
    // librdkafka's word for the system's roots.
    let location = config.ssl_truststore_location.as_ref().filter(|path| path.as_os_str() != "probe");
    contents.add_path(config.key("ssl.truststore.location"), location)?;
    contents
        .add_text(config.key("ssl.truststore.certificates"), config.ssl_truststore_certificates.as_ref())?;
    let is_configured = location.is_some() || config.ssl_truststore_certificates.is_some();

    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(if is_configured {
        contents.certificates
    } else {
        rustls_native_certs::load_native_certs().certs
    });
    if roots.is_empty() {
        let problem = if is_configured {
            "it holds no usable certificate"
        } else {
            "not set, and the system has no root certificates"
        };
        let given = config.given_key("ssl.truststore.certificates").filter(|_| location.is_none());
        let key = given.unwrap_or(config.key("ssl.truststore.location"));
        return Err(Error::invalid_input(format!("{key}: {problem}")));
    }
    Ok(roots)
}

/// The client's certificate chain and key, if any are set.
pub(super) fn identity(config: &Config) -> Result<Option<(Chain, PrivateKeyDer<'static>)>, Error> {
    let mut contents =
        Contents::new(Purpose::Identity, ("ssl.keystore.password", &config.ssl_keystore_password), config);
    let paths = [
        ("ssl.keystore.location", &config.ssl_keystore_location),
        ("ssl.certificate.location", &config.ssl_certificate_location),
        ("ssl.key.location", &config.ssl_key_location),
    ];
    // One PEM file with both is often named twice.
    for (position, (key, path)) in paths.iter().enumerate() {
        contents.add_path(
            key,
            path.as_ref().filter(|_| paths[..position].iter().all(|(_, earlier)| earlier != path)),
        )?;
    }
    contents.add_text(
        config.key("ssl.keystore.certificate.chain"),
        config.ssl_keystore_certificate_chain.as_ref(),
    )?;
    contents.add_text(config.key("ssl.keystore.key"), config.ssl_keystore_key.as_ref())?;
    let is_configured = paths.iter().any(|(_, path)| path.is_some()) || !contents.certificates.is_empty();
    match contents.key {
        Some(_) if contents.certificates.is_empty() => Err(Error::invalid_input(
            "ssl.certificate.location: the client has a private key, but no certificate",
        )),
        None if is_configured => {
            Err(Error::invalid_input("ssl.keystore.location or ssl.key.location: no private key was found"))
        }
        key => Ok(key.map(|key| (contents.certificates, key))),
    }
}

impl<'a> Contents<'a> {
    fn new(purpose: Purpose, store_password: (&'static str, &'a Option<Secret>), config: &'a Config) -> Self {
        Self {
            purpose,
            store_password,
            key_password: &config.ssl_key_password,
            certificates: Vec::new(),
            key: None,
        }
    }

    fn add_text(&mut self, key: &str, text: Option<&Secret>) -> Result<(), Error> {
        text.map_or(Ok(()), |text| self.add_pem(&text.0))
            .map_err(|problem| Error::invalid_input(format!("{key}: {problem}")))
    }

    fn add_path(&mut self, key: &str, path: Option<&PathBuf>) -> Result<(), Error> {
        let Some(path) = path else { return Ok(()) };
        // A key that was pasted in place of its path must not be repeated.
        if path.to_string_lossy().contains("-----BEGIN") {
            return Err(Error::invalid_input(format!("{key}: expected a path, got PEM text")));
        }
        if let Some(folder) = fs::read_dir(path).ok().filter(|_| self.purpose == Purpose::Trust) {
            // As with OpenSSL, a folder's other files are passed over.
            folder
                .flatten()
                .filter(|entry| entry.path().is_file())
                .for_each(|entry| drop(self.add_file(&entry.path())));
            return Ok(());
        }
        self.add_file(path)
            .map_err(|problem| Error::invalid_input(format!("{key}: {}: {problem}", path.display())))
    }

    fn add_file(&mut self, path: &Path) -> Result<(), String> {
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_STORE_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|error| error.to_string())?;
        if bytes.len() as u64 > MAX_STORE_BYTES {
            return Err(format!("larger than the limit of {} MiB", MAX_STORE_BYTES >> 20));
        }
        if JAVA_STORE_MAGICS.iter().any(|magic| bytes.starts_with(magic)) {
            let (from, to) = (path.display(), path.with_extension("converted.p12"));
            return Err(format!(
                "JKS stores are not supported; convert it with: keytool -importkeystore -srckeystore '{from}' -destkeystore '{}' -deststoretype PKCS12",
                to.display()
            ));
        }
        // A DER sequence with a long length.
        match bytes[..] {
            [0x30, 0x80..=0x84, ..] => self.add_pkcs12(&bytes),
            _ => self.add_pem(&String::from_utf8_lossy(&bytes)),
        }
    }

    fn add_pkcs12(&mut self, bytes: &[u8]) -> Result<(), String> {
        let (password_key, password) = self.store_password;
        let policy =
            if self.purpose == Purpose::Trust { Pkcs12ImportPolicy::Raw } else { Pkcs12ImportPolicy::Strict };
        let store =
            KeyStore::from_pkcs12(bytes, password.as_ref().map_or("", |password| &password.0), policy)
                .map_err(|error| match error {
                    p12_keystore::error::Error::MacError(_) => format!("{password_key} is wrong or missing"),
                    error => format!("not a PKCS#12 store that can be read: {error}"),
                })?;
        let der =
            |certificate: &p12_keystore::Certificate| CertificateDer::from(certificate.as_der().to_vec());
        if self.purpose == Purpose::Trust {
            self.certificates.extend(store.entries().filter_map(|(_, entry)| match entry {
                KeyStoreEntry::Certificate(certificate) => Some(der(certificate)),
                _ => None,
            }));
        } else if let Some((_, chain)) = store.private_key_chain() {
            self.certificates.extend(chain.certs().iter().map(der));
            self.set_key(PrivateKeyDer::Pkcs8(chain.key().as_der().to_vec().into()))?;
        }
        Ok(())
    }

    fn add_pem(&mut self, text: &str) -> Result<(), String> {
        let blocks = pem::blocks(text)?;
        if blocks.is_empty() {
            return Err("neither PEM nor PKCS#12".into());
        }
        for (label, der) in blocks {
            match label {
                "CERTIFICATE" => self.certificates.push(der.into()),
                _ if self.purpose == Purpose::Trust => {}
                "PRIVATE KEY" => self.set_key(PrivateKeyDer::Pkcs8(der.into()))?,
                "RSA PRIVATE KEY" => self.set_key(PrivateKeyDer::Pkcs1(der.into()))?,
                "EC PRIVATE KEY" => self.set_key(PrivateKeyDer::Sec1(der.into()))?,
                "ENCRYPTED PRIVATE KEY" => self.set_key(self.decrypt(&der)?)?,
                _ => {}
            }
        }
        Ok(())
    }

    fn decrypt(&self, der: &[u8]) -> Result<PrivateKeyDer<'static>, &'static str> {
        let password = self.key_password.as_ref().ok_or("the key is encrypted; set ssl.key.password")?;
        let unsupported = "the key's encryption is not supported; convert it with: openssl pkcs8 -topk8 -v2 aes256 -in OLD -out NEW";
        let encrypted = EncryptedPrivateKeyInfoRef::try_from(der).map_err(|_| unsupported)?;
        let key = encrypted
            .decrypt(&password.0)
            .map_err(|_| "ssl.key.password is wrong, or the key isn't encrypted with AES")?;
        Ok(PrivateKeyDer::Pkcs8(key.as_bytes().to_vec().into()))
    }

    fn set_key(&mut self, key: PrivateKeyDer<'static>) -> Result<(), &'static str> {
        self.key.replace(key).map_or(Ok(()), |_| Err("the client may have only one private key"))
    }
}
