//! The JWT with which a client proves itself to a token endpoint (RFC 7523).

use std::sync::Arc;
use std::time::UNIX_EPOCH;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use rustls::SignatureScheme::{self, ECDSA_NISTP256_SHA256, RSA_PKCS1_SHA256};
use rustls::crypto::CryptoProvider;
use rustls::sign::Signer;
use serde_json::{Map, Value};
use x509_cert::der::Decode;
use x509_cert::der::asn1::UintRef;

use super::read_text;
use crate::client::net::files::{self, Files};
use crate::client::net::tls;
use crate::config::JwtAlgorithm;
use crate::{Config, Error};

const KEY_FILE: &str = "sasl.oauthbearer.assertion.private.key.file";
const KEY_PEM: &str = "sasl.oauthbearer.assertion.private.key.pem";

/// Its files are read for each JWT, so that they may be rotated.
pub(super) struct Assertion {
    config: Box<Config>,
    provider: Arc<CryptoProvider>,
    files: Files,
}

impl Assertion {
    /// Makes one JWT, so that a wrong setting fails at once.
    pub(super) fn new(config: &Config) -> Result<Self, Error> {
        let mut assertion =
            Self { config: config.clone().into(), provider: tls::provider(config)?, files: Files::default() };
        assertion.jwt().map_err(Error::invalid_input)?;
        Ok(assertion)
    }

    pub(super) fn jwt(&mut self) -> Result<String, String> {
        if let Some(path) = &self.config.sasl_oauthbearer_assertion_file {
            let jwt = read_text(&mut self.files, path)
                .and_then(|jwt| if jwt.is_empty() { Err("the file is empty".into()) } else { Ok(jwt) });
            return jwt.map_err(|problem| format!("sasl.oauthbearer.assertion.file: {problem}"));
        }
        let signer = self.signer()?;
        let is_rsa = signer.scheme() == RSA_PKCS1_SHA256;
        let config = &self.config;
        let path = config.sasl_oauthbearer_assertion_template_file.as_deref();
        let template = path.map(|path| template(&read_text(&mut self.files, path)?)).transpose();
        let template = template.map_err(|problem| {
            format!("{}: {problem}", config.key("sasl.oauthbearer.assertion.template.file"))
        })?;
        let [mut header, mut claims] = template.unwrap_or_default();
        header.insert("alg".into(), if is_rsa { "RS256" } else { "ES256" }.into());
        header.entry("typ").or_insert("JWT".into());
        self.add_claims(&mut claims)?;

        let signed =
            [header, claims].map(|part| URL_SAFE_NO_PAD.encode(Value::Object(part).to_string())).join(".");
        let signature = signer.sign(signed.as_bytes()).ok();
        let signature = if is_rsa { signature } else { signature.and_then(|der| side_by_side(&der)) };
        Ok(format!(
            "{signed}.{}",
            URL_SAFE_NO_PAD.encode(signature.ok_or("the assertion couldn't be signed")?)
        ))
    }

    fn add_claims(&self, claims: &mut Map<String, Value>) -> Result<(), String> {
        let config = &self.config;
        let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let times = [
            ("iat", now),
            ("exp", now.saturating_add(config.sasl_oauthbearer_assertion_claim_exp_seconds as u64)),
            ("nbf", now.saturating_sub(config.sasl_oauthbearer_assertion_claim_nbf_seconds as u64)),
        ];
        claims.extend(times.map(|(name, time)| (name.into(), time.into())));
        for (name, value) in [
            ("aud", &config.sasl_oauthbearer_assertion_claim_aud),
            ("iss", &config.sasl_oauthbearer_assertion_claim_iss),
            ("sub", &config.sasl_oauthbearer_assertion_claim_sub),
        ] {
            claims.extend(value.as_deref().map(|value| (name.into(), value.into())));
        }
        if config.sasl_oauthbearer_assertion_claim_jti_include {
            let mut id = [0; 16];
            self.provider.secure_random.fill(&mut id).map_err(|_| "the system gives no random bytes")?;
            claims.insert("jti".into(), hex::encode(id).into());
        }
        Ok(())
    }

    fn signer(&mut self) -> Result<Box<dyn Signer>, String> {
        let config = &self.config;
        let (setting, bytes) = match (
            &config.sasl_oauthbearer_assertion_private_key_file,
            &config.sasl_oauthbearer_assertion_private_key_pem,
        ) {
            (Some(path), None) => {
                (KEY_FILE, self.files.read(path).map_err(|problem| files::problem_with(path, problem)))
            }
            (None, Some(pem)) => (KEY_PEM, Ok(pem.0.clone().into_bytes())),
            _ => {
                return Err(format!(
                    "an assertion needs one of {KEY_FILE}, {KEY_PEM} and sasl.oauthbearer.assertion.file"
                ));
            }
        };
        let passphrase = (
            "sasl.oauthbearer.assertion.private.key.passphrase",
            &config.sasl_oauthbearer_assertion_private_key_passphrase,
        );
        let key = bytes.and_then(|bytes| tls::signing_key(&bytes, passphrase, &self.provider));
        let key = key.map_err(|problem| format!("{setting}: {problem}"))?;
        let schemes: &[SignatureScheme] = match config.sasl_oauthbearer_assertion_algorithm {
            Some(JwtAlgorithm::Rs256) => &[RSA_PKCS1_SHA256],
            Some(JwtAlgorithm::Es256) => &[ECDSA_NISTP256_SHA256],
            None => &[RSA_PKCS1_SHA256, ECDSA_NISTP256_SHA256],
        };
        key.choose_scheme(schemes).ok_or_else(|| {
            "sasl.oauthbearer.assertion.algorithm: RS256 needs an RSA key, and ES256 one on P-256".into()
        })
    }
}

/// The header and the claims that each JWT starts from.
fn template(json: &str) -> Result<[Map<String, Value>; 2], String> {
    let mut parts: Map<String, Value> = serde_json::from_str(json).map_err(|error| {
        format!("not a JSON object, at line {} and column {}", error.line(), error.column())
    })?;
    let mut take = |name| match parts.remove(name) {
        None => Ok(Map::new()),
        Some(Value::Object(part)) => Ok(part),
        Some(_) => Err(format!("its \"{name}\" is not an object")),
    };
    let template = [take("header")?, take("payload")?];
    if parts.is_empty() {
        Ok(template)
    } else {
        Err("expected only the fields \"header\" and \"payload\"".into())
    }
}

/// An ECDSA signature as a JWT has it, from the DER that TLS has.
fn side_by_side(der: &[u8]) -> Option<Vec<u8>> {
    let mut signature = Vec::new();
    for number in Vec::<UintRef<'_>>::from_der(der).ok()? {
        signature.resize(signature.len() + 32_usize.checked_sub(number.as_bytes().len())?, 0);
        signature.extend(number.as_bytes());
    }
    Some(signature)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_numbers_of_a_signature_are_padded_and_lose_their_sign() {
        let der = [&[0x30, 38, 2, 1, 7, 2, 33, 0][..], &[0xff; 32]].concat();
        assert_eq!(super::side_by_side(&der).unwrap(), [&[0; 31][..], &[7], &[0xff; 32]].concat());
    }
}
