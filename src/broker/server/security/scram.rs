//! A broker's side of SCRAM (RFC 5802).
//!
//! rsasl's won't do: it panics on short fields, and refuses librdkafka before 2.6.1, which repeats its own nonce. Kafka takes that.

use std::sync::OnceLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use pbkdf2::hmac::{EagerHash, Hmac, KeyInit, Mac};
use pbkdf2::sha2::{Digest, Sha256, Sha512};

use super::Users;

/// Kafka's least, and its default.
const ITERATIONS: u32 = 4096;

#[derive(Clone, Copy)]
pub(crate) enum Hash {
    Sha256,
    Sha512,
}

/// One user's, for each hash. They are derived at the first login, since that takes longer than starting a cluster.
#[derive(Default)]
pub(super) struct Credentials([OnceLock<Keys>; 2]);

#[derive(Clone)]
struct Keys {
    salt: [u8; 18],
    stored: Vec<u8>,
    server: Vec<u8>,
}

fn hmac<D: EagerHash>(key: &[u8], text: &str) -> Vec<u8> {
    let mac = Hmac::<D>::new_from_slice(key).expect("HMAC takes a key of any length");
    mac.chain_update(text).finalize().into_bytes().to_vec()
}

impl Hash {
    fn digest(self, bytes: &[u8]) -> Vec<u8> {
        match self {
            Self::Sha256 => Sha256::digest(bytes).to_vec(),
            Self::Sha512 => Sha512::digest(bytes).to_vec(),
        }
    }

    fn hmac(self, key: &[u8], text: &str) -> Vec<u8> {
        match self {
            Self::Sha256 => hmac::<Sha256>(key, text),
            Self::Sha512 => hmac::<Sha512>(key, text),
        }
    }

    fn keys(self, password: &[u8], salt: [u8; 18]) -> Keys {
        let salted = match self {
            Self::Sha256 => pbkdf2::pbkdf2_hmac_array::<Sha256, 32>(password, &salt, ITERATIONS).to_vec(),
            Self::Sha512 => pbkdf2::pbkdf2_hmac_array::<Sha512, 64>(password, &salt, ITERATIONS).to_vec(),
        };
        Keys {
            salt,
            stored: self.digest(&self.hmac(&salted, "Client Key")),
            server: self.hmac(&salted, "Server Key"),
        }
    }
}

fn random() -> Option<[u8; 18]> {
    let mut bytes = [0; 18];
    getrandom::fill(&mut bytes).ok().map(|()| bytes)
}

/// An exchange that waits for the client's proof.
pub(crate) struct Challenge {
    hash: Hash,
    user: String,
    keys: Keys,
    /// What the client's last message must start with, up to its nonce.
    binding: String,
    nonce: String,
    /// The first two messages, as they are signed.
    so_far: String,
}

impl Challenge {
    /// Takes the client's first message, and gives the answer. `None` if it is malformed or its user unknown.
    pub(super) fn new(hash: Hash, users: &Users, message: &str) -> Option<(Self, String)> {
        let (acts_as, bare) = message.strip_prefix("n,").or(message.strip_prefix("y,"))?.split_once(',')?;
        let mut fields = bare.split(',');
        let escaped_name = fields.next()?.strip_prefix("n=")?;
        let client_nonce = fields.next()?.strip_prefix("r=")?;
        if !acts_as.is_empty() && acts_as.strip_prefix("a=") != Some(escaped_name) {
            return None;
        }
        let name = escaped_name.replace("=2C", ",").replace("=3D", "=");
        let user = users.get(&name)?;
        let salt = random()?;
        let keys =
            user.scram.0[hash as usize].get_or_init(|| hash.keys(user.password.0.as_bytes(), salt)).clone();
        let nonce = format!("{client_nonce}{}", STANDARD.encode(random()?));
        let answer = format!("r={nonce},s={},i={ITERATIONS}", STANDARD.encode(keys.salt));
        let binding = format!("c={},r=", STANDARD.encode(&message[..message.len() - bare.len()]));
        Some((Self { hash, user: name, keys, binding, nonce, so_far: format!("{bare},{answer}") }, answer))
    }

    /// Takes the client's last message, and gives the user and the broker's own proof. `None` if the client's is wrong.
    pub(super) fn verify(self, message: &str) -> Option<(String, String)> {
        let (unproven, proof) = message.rsplit_once(",p=")?;
        let nonce = unproven.strip_prefix(&self.binding)?.split(',').next()?;
        let signed = format!("{},{unproven}", self.so_far);
        let signature = self.hash.hmac(&self.keys.stored, &signed);
        let proof = STANDARD.decode(proof).ok().filter(|proof| proof.len() == signature.len())?;
        let client_key = Vec::from_iter(proof.iter().zip(signature).map(|(a, b)| a ^ b));
        let is_proven = nonce.ends_with(&self.nonce) && self.hash.digest(&client_key) == self.keys.stored;
        is_proven.then(|| {
            (self.user, format!("v={}", STANDARD.encode(self.hash.hmac(&self.keys.server, &signed))))
        })
    }
}
