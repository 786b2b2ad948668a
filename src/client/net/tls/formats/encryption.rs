//! Undoes the password-based encryption of keys and stores. The old ciphers are weak, but they guard a
//! file here, and never a connection.

use aes::{Aes128, Aes192, Aes256};
use cbc::cipher::block_padding::Pkcs7;
use cbc::cipher::{BlockCipherDecrypt, BlockModeDecrypt, KeyInit, KeyIvInit};
use des::{Des, TdesEde2, TdesEde3};
use md5::Md5;
use pkcs5::pbes2::{self, Kdf};
use pkcs12::kdf::{Pkcs12KeyType, derive_key};
use pkcs12::pbe_params::{EncryptedPrivateKeyInfo, Pkcs12PbeParams};
use rc2::Rc2;
use sha1::{Digest, Sha1};
use x509_cert::der::oid::ObjectIdentifier;
use x509_cert::der::{self, AnyRef, Decode, Tag, Tagged};
use x509_cert::spki::AlgorithmIdentifierOwned;

use super::Password;

/// Of all key derivations of one file together. keytool takes 10,000 for each entry of a PKCS#12 store, and
/// 200,000 for a key in JCEKS.
const MAX_ITERATIONS: u64 = if cfg!(fuzzing) { 5000 } else { 10_000_000 };

const MD5_DES: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.5.3");
const SHA1_DES: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.5.10");
const JKS: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.6.1.4.1.42.2.17.1.1");
const JCEKS: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.6.1.4.1.42.2.19.1");

pub(super) enum Undecrypted {
    WrongPassword,
    Unsupported,
    TooCostly,
}

impl From<der::Error> for Undecrypted {
    fn from(_: der::Error) -> Self {
        Self::Unsupported
    }
}

impl Undecrypted {
    /// `command` encrypts the file anew.
    pub(super) fn explain(self, password: Password<'_>, command: &str) -> String {
        match self {
            Self::WrongPassword => password.is_wrong(),
            Self::Unsupported => format!("its encryption is not supported; convert it with: {command}"),
            Self::TooCostly => format!(
                "its encryption takes over the limit of {MAX_ITERATIONS} iterations; convert it with: {command}"
            ),
        }
    }
}

/// Counts the work that one file asks for.
#[derive(Default)]
pub(super) struct Decryptor {
    iterations: u64,
}

impl Decryptor {
    /// From an `EncryptedPrivateKeyInfo` to PKCS#8.
    pub(super) fn private_key(&mut self, der: &[u8], passwords: &[&str]) -> Result<Vec<u8>, Undecrypted> {
        let info = EncryptedPrivateKeyInfo::from_der(der)?;
        self.decrypt(&info.encryption_algorithm, info.encrypted_data.as_bytes(), passwords)
    }

    /// With the first of `passwords` that fits.
    pub(super) fn decrypt(
        &mut self,
        algorithm: &AlgorithmIdentifierOwned,
        data: &[u8],
        passwords: &[&str],
    ) -> Result<Vec<u8>, Undecrypted> {
        for password in passwords {
            for bmp in bmp_forms(password) {
                if let Some(plain) =
                    self.attempt(algorithm, data, password, &bmp)?.filter(|it| is_sequence(it))
                {
                    return Ok(plain);
                }
            }
        }
        Err(Undecrypted::WrongPassword)
    }

    /// Before the work is done.
    pub(super) fn charge(&mut self, iterations: impl TryInto<u64>) -> Result<(), Undecrypted> {
        let iterations = iterations.try_into().map_err(|_| Undecrypted::Unsupported)?;
        self.iterations = self.iterations.saturating_add(iterations);
        if self.iterations > MAX_ITERATIONS { Err(Undecrypted::TooCostly) } else { Ok(()) }
    }

    fn attempt(
        &mut self,
        algorithm: &AlgorithmIdentifierOwned,
        data: &[u8],
        password: &str,
        bmp: &[u8],
    ) -> Result<Option<Vec<u8>>, Undecrypted> {
        if algorithm.oid == JKS {
            return Ok(decrypt_jks(data, &utf16(password)));
        }
        let password = password.as_bytes();
        let parameters = algorithm.parameters.as_ref().ok_or(Undecrypted::Unsupported)?;
        if algorithm.oid == pbes2::PBES2_OID {
            let parameters: pbes2::Parameters = parameters.decode_as()?;
            self.charge(iterations_of(&parameters.kdf)?)?;
            return Ok(parameters.decrypt(password, data).ok());
        }

        let Pkcs12PbeParams { salt, iterations } = parameters.decode_as()?;
        let salt = salt.as_bytes();
        self.charge(iterations)?;
        // RFC 7292, appendix B.
        let pkcs12_key_and_iv = |key_bytes| -> der::Result<Vec<u8>> {
            let key = derive_key::<Sha1>(bmp, salt, Pkcs12KeyType::EncryptionKey, iterations, key_bytes)?;
            Ok([key, derive_key::<Sha1>(bmp, salt, Pkcs12KeyType::Iv, iterations, 8)?].concat())
        };
        Ok(match algorithm.oid {
            pkcs12::PKCS_12_PBE_WITH_SHAAND3_KEY_TRIPLE_DES_CBC => {
                cbc::<TdesEde3>(&pkcs12_key_and_iv(24)?, data)
            }
            pkcs12::PKCS_12_PBE_WITH_SHAAND2_KEY_TRIPLE_DES_CBC => {
                cbc::<TdesEde2>(&pkcs12_key_and_iv(16)?, data)
            }
            pkcs12::PKCS_12_PBE_WITH_SHAAND128_BIT_RC2_CBC => cbc::<Rc2>(&pkcs12_key_and_iv(16)?, data),
            pkcs12::PKCS_12_PBEWITH_SHAAND40_BIT_RC2_CBC => cbc::<Rc2>(&pkcs12_key_and_iv(5)?, data),
            // RFC 8018, section 6.1.
            MD5_DES => cbc::<Des>(&rehash::<Md5>([password, salt].concat(), &[], iterations), data),
            SHA1_DES => cbc::<Des>(&rehash::<Sha1>([password, salt].concat(), &[], iterations)[..16], data),
            JCEKS => {
                let halves = salt
                    .chunks(4)
                    .take(2)
                    .map(|half| rehash::<Md5>([half, password].concat(), password, iterations));
                cbc::<TdesEde3>(&halves.flatten().collect::<Vec<_>>(), data)
            }
            _ => return Err(Undecrypted::Unsupported),
        })
    }
}

/// OpenSSL's encryption of a PEM block, as its `DEK-Info` line describes it.
pub(super) fn decrypt_traditional(
    cipher: &str,
    iv_in_hex: &str,
    data: &[u8],
    password: &str,
) -> Result<Vec<u8>, Undecrypted> {
    let iv = hex::decode(iv_in_hex).map_err(|_| Undecrypted::Unsupported)?;
    let seed = [password.as_bytes(), iv.get(..8).ok_or(Undecrypted::Unsupported)?].concat();
    let first = Md5::digest(&seed);
    let key = [first, Md5::new().chain_update(first).chain_update(&seed).finalize()].concat();
    let key_and_iv = |key_bytes| [&key[..key_bytes], &iv].concat();
    let plain = match cipher {
        "DES-CBC" => cbc::<Des>(&key_and_iv(8), data),
        "DES-EDE3-CBC" => cbc::<TdesEde3>(&key_and_iv(24), data),
        "AES-128-CBC" => cbc::<Aes128>(&key_and_iv(16), data),
        "AES-192-CBC" => cbc::<Aes192>(&key_and_iv(24), data),
        "AES-256-CBC" => cbc::<Aes256>(&key_and_iv(32), data),
        _ => return Err(Undecrypted::Unsupported),
    };
    plain.filter(|it| is_sequence(it)).ok_or(Undecrypted::WrongPassword)
}

/// A salt, the key under a stream of SHA-1 hashes, and a checksum.
fn decrypt_jks(data: &[u8], password: &[u8]) -> Option<Vec<u8>> {
    let (salt, rest) = data.split_first_chunk::<20>()?;
    let (encrypted, checksum) = rest.split_last_chunk::<20>()?;
    let hash =
        |bytes: &[u8]| <[u8; 20]>::from(Sha1::new().chain_update(password).chain_update(bytes).finalize());
    let stream = std::iter::successors(Some(hash(salt)), |last| Some(hash(last))).flatten();
    let plain: Vec<u8> = encrypted.iter().zip(stream).map(|(byte, mask)| byte ^ mask).collect();
    (hash(&plain) == *checksum).then_some(plain)
}

fn iterations_of(kdf: &Kdf) -> Result<u64, Undecrypted> {
    match kdf {
        Kdf::Pbkdf2(pbkdf2) => Ok(pbkdf2.iteration_count.into()),
        // This also keeps its memory under 430 MB. pkcs5 panics on a cost of 0.
        Kdf::Scrypt(scrypt) if scrypt.cost_parameter.is_power_of_two() => {
            Ok([3, scrypt.block_size.into(), scrypt.parallelization.into()]
                .into_iter()
                .fold(scrypt.cost_parameter, u64::saturating_mul))
        }
        _ => Err(Undecrypted::Unsupported),
    }
}

/// Hashes `seed`, and then each hash followed by `suffix`.
fn rehash<D: Digest>(seed: Vec<u8>, suffix: &[u8], iterations: i32) -> Vec<u8> {
    let again = |hash, _| D::new().chain_update(hash).chain_update(suffix).finalize();
    (1..iterations).fold(D::digest(seed), again).to_vec()
}

fn cbc<C: BlockCipherDecrypt + KeyInit>(key_and_iv: &[u8], data: &[u8]) -> Option<Vec<u8>> {
    let (key, iv) = key_and_iv.split_at(key_and_iv.len().checked_sub(C::block_size())?);
    cbc::Decryptor::<C>::new_from_slices(key, iv).ok()?.decrypt_padded_vec::<Pkcs7>(data).ok()
}

/// One wrong password in 256 leaves a sound padding, but next to none leaves sound DER.
fn is_sequence(bytes: &[u8]) -> bool {
    AnyRef::from_der(bytes).is_ok_and(|any| any.tag() == Tag::Sequence)
}

pub(super) fn utf16(password: &str) -> Vec<u8> {
    password.encode_utf16().flat_map(u16::to_be_bytes).collect()
}

/// As PKCS#12 has it, with a NUL at its end. Some tools leave that off an empty password.
pub(super) fn bmp_forms(password: &str) -> impl Iterator<Item = Vec<u8>> {
    std::iter::once([utf16(password), vec![0, 0]].concat()).chain(password.is_empty().then(Vec::new))
}
