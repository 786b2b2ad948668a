//! PEM. rustls wants its line breaks, which a value in a properties file has lost.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rustls::pki_types::PrivateKeyDer;

use super::encryption::{Decryptor, Undecrypted, decrypt_traditional};
use super::{Access, Contents, Password, Purpose};
use crate::client::net::tls::certificate::Certificate;

const REENCRYPT: &str = "openssl pkcs8 -topk8 -v2 aes256 -in OLD -out NEW";

struct Block<'a> {
    label: &'a str,
    /// The cipher and IV of OpenSSL's traditional encryption.
    dek_info: Option<(&'a str, &'a str)>,
    content: Vec<u8>,
}

pub(super) fn read(text: &str, access: Access<'_>, contents: &mut Contents) -> Result<(), String> {
    // Text between blocks is passed over.
    let blocks: Vec<_> = text.split("-----BEGIN ").skip(1).map(Block::parse).collect::<Result<_, _>>()?;
    if blocks.is_empty() {
        return Err("neither PEM nor PKCS#12 nor JKS".into());
    }
    if blocks.iter().all(|block| block.label == "PKCS7") {
        return Err("a PKCS#7 bundle; convert it with: openssl pkcs7 -print_certs -in OLD -out NEW".into());
    }
    if blocks
        .iter()
        .all(|block| block.label.starts_with("TRUSTED") && Certificate::parse(&block.content).is_err())
    {
        return Err(
            "a certificate with OpenSSL's trust settings; convert it with: openssl x509 -in OLD -out NEW"
                .into(),
        );
    }
    contents.has_pem = true;
    for block in blocks {
        let label = block.label;
        let key = match label {
            "CERTIFICATE" | "X509 CERTIFICATE" | "TRUSTED CERTIFICATE" => {
                contents.certificates.push(block.content.into());
                continue;
            }
            _ if access.purpose == Purpose::Trust => continue,
            "PRIVATE KEY" | "ENCRYPTED PRIVATE KEY" => {
                PrivateKeyDer::Pkcs8(block.key(access.key_password)?.into())
            }
            "RSA PRIVATE KEY" => PrivateKeyDer::Pkcs1(block.key(access.key_password)?.into()),
            "EC PRIVATE KEY" => PrivateKeyDer::Sec1(block.key(access.key_password)?.into()),
            _ => continue,
        };
        if contents.key.replace(key).is_some() {
            return Err("the client may have only one private key in PEM".into());
        }
    }
    Ok(())
}

impl<'a> Block<'a> {
    /// `text` starts with the label.
    fn parse(text: &'a str) -> Result<Self, &'static str> {
        let (label, rest) = text.split_once("-----").ok_or("a BEGIN line is not complete")?;
        let (mut body, _) = rest.split_once("-----END ").ok_or("a block has no END line")?;
        let mut dek_info = None;
        if let Some((_, header)) = body.split_once("DEK-Info:") {
            let malformed = "a DEK-Info line is malformed";
            let (cipher, rest) = header.trim_start().split_once(',').ok_or(malformed)?;
            // With the line break lost, only its length shows where the IV ends.
            let iv_digits = if cipher.starts_with("DES") { 16 } else { 32 };
            let (iv, base64) = rest.split_at_checked(iv_digits).ok_or(malformed)?;
            dek_info = Some((cipher, iv));
            body = base64;
        }
        let base64: String = body.split_whitespace().collect();
        let content = STANDARD.decode(base64).map_err(|_| "a block is not valid base64")?;
        Ok(Self { label, dek_info, content })
    }

    fn key(self, password: Password<'_>) -> Result<Vec<u8>, String> {
        if self.dek_info.is_none() && !self.label.starts_with("ENCRYPTED") {
            return Ok(self.content);
        }
        let text = password.text.ok_or_else(|| format!("the key is encrypted; set {}", password.setting))?;
        let decrypted = match self.dek_info {
            Some((cipher, iv)) => decrypt_traditional(cipher, iv, &self.content, text),
            None => Decryptor::default().private_key(&self.content, &[text]),
        };
        decrypted.map_err(|problem: Undecrypted| problem.explain(password, REENCRYPT))
    }
}
