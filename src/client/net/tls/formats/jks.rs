//! Java's own stores, JKS and JCEKS: a header, the entries, and a SHA-1 of the password and all before it.

use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use sha1::{Digest, Sha1};

use super::encryption::{Decryptor, utf16};
use super::{Access, Chain, Contents, KeyEntry, Purpose};
use crate::wire::{Cursor, Fault};

const MAGICS: [[u8; 4]; 2] = [[0xfe, 0xed, 0xfe, 0xed], [0xce; 4]];
const CHECKSUM_SALT: &str = "Mighty Aphrodite";
const CONVERT: &str = "keytool -importkeystore -srckeystore OLD -destkeystore NEW -deststoretype PKCS12";

const PRIVATE_KEY: i32 = 1;
const TRUSTED_CERTIFICATE: i32 = 2;

struct Entry<'a> {
    encrypted_key: Option<&'a [u8]>,
    chain: Chain,
}

pub(super) fn has_magic(bytes: &[u8]) -> bool {
    MAGICS.iter().any(|magic| bytes.starts_with(magic))
}

pub(super) fn read(bytes: &[u8], access: Access<'_>, contents: &mut Contents) -> Result<(), String> {
    let damaged = "a JKS store that is damaged or cut short";
    let (body, checksum) = bytes.split_last_chunk::<20>().ok_or(damaged)?;
    let entries = entries(body).map_err(|_| damaged)?.ok_or_else(|| {
        format!("it holds a secret key, which only Java can read past; convert it with: {CONVERT}")
    })?;
    // Without a password, Java too reads the certificates unchecked.
    if let Some(password) = access.store_password.text {
        let expected =
            Sha1::new().chain_update(utf16(password)).chain_update(CHECKSUM_SALT).chain_update(body);
        if expected.finalize() != *checksum {
            return Err(format!("{} is wrong, or the store is damaged", access.store_password.setting));
        }
    }

    let key_password =
        if access.key_password.text.is_some() { access.key_password } else { access.store_password };
    let mut decryptor = Decryptor::default();
    for Entry { encrypted_key, chain } in entries {
        if access.purpose == Purpose::Trust {
            // Of a key's chain, Java trusts the key's own certificate and not its CAs.
            contents.certificates.extend(chain.into_iter().take(1));
        } else if let Some(encrypted) = encrypted_key {
            let key = decryptor.private_key(encrypted, key_password.text.as_slice());
            let key = key.map_err(|problem| problem.explain(access.key_password, CONVERT))?;
            contents.entries.push(KeyEntry { key: PrivateKeyDer::Pkcs8(key.into()), chain });
        }
    }
    Ok(())
}

/// `None` at an entry of another kind, which is a serialized Java object of unknown length.
fn entries(body: &[u8]) -> Result<Option<Vec<Entry<'_>>>, Fault> {
    let mut cursor = Cursor::new(body, false);
    cursor.i32("magic")?;
    let has_certificate_types = cursor.i32("version")? > 1;
    let certificate = |cursor: &mut Cursor<'_>| {
        if has_certificate_types {
            skip_text(cursor)?;
        }
        sized(cursor).map(|der| CertificateDer::from(der.to_vec()))
    };
    let mut entries = Vec::new();
    for _ in 0..cursor.count("entries", 1)? {
        let kind = cursor.i32("kind")?;
        skip_text(&mut cursor)?;
        cursor.take("date", 8)?;
        let (encrypted_key, certificates) = match kind {
            PRIVATE_KEY => (Some(sized(&mut cursor)?), cursor.count("chain", 1)?),
            TRUSTED_CERTIFICATE => (None, 1),
            _ => return Ok(None),
        };
        let chain = (0..certificates).map(|_| certificate(&mut cursor)).collect::<Result<_, _>>()?;
        entries.push(Entry { encrypted_key, chain });
    }
    Ok(Some(entries))
}

/// It is in Java's own variant of UTF-8.
fn skip_text(cursor: &mut Cursor<'_>) -> Result<(), Fault> {
    let len = u16::from_be_bytes(cursor.array("text")?);
    cursor.take("text", len.into()).map(drop)
}

fn sized<'a>(cursor: &mut Cursor<'a>) -> Result<&'a [u8], Fault> {
    let len = cursor.count("bytes", 1)?;
    cursor.take("bytes", len)
}
