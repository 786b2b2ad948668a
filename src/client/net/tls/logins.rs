//! What fetching a token takes from TLS: whom to trust, and a key to sign with.

use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;

use super::stores::{History, Stores};
use crate::{Config, Error};

pub(in crate::client::net) fn provider(config: &Config) -> Result<Arc<CryptoProvider>, Error> {
    super::provider(config)
}

/// The certificates of the trust store in these settings, or else the system's.
pub(in crate::client::net) fn trusted(config: &Config) -> Result<Vec<CertificateDer<'static>>, Error> {
    Stores::new(config, History::default()).trusted()
}

/// The one key in a PEM file or a store.
#[cfg(feature = "oidc")]
pub(in crate::client::net) fn signing_key(
    bytes: &[u8],
    (setting, password): (&'static str, &Option<crate::config::Secret>),
    provider: &CryptoProvider,
) -> Result<Arc<dyn rustls::sign::SigningKey>, String> {
    use super::formats::{Access, Contents, KeyEntry, Password, Purpose};

    let password = Password::new(setting, password);
    let mut contents = Contents::default();
    contents.add(
        bytes,
        Access { purpose: Purpose::Identity, store_password: password, key_password: password },
    )?;
    let Contents { certificates: chain, key, mut entries, .. } = contents;
    entries.extend(key.map(|key| KeyEntry { key, chain }));
    let [entry] = <[_; 1]>::try_from(entries).map_err(|_| "expected one private key")?;
    Ok(super::identity::load(entry, provider)?.key)
}
