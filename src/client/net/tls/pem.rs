//! PEM blocks. rustls wants their line breaks, which a value in a properties file has lost.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

/// Each block's label and content. Text between blocks is passed over.
pub(super) fn blocks(text: &str) -> Result<Vec<(&str, Vec<u8>)>, String> {
    let block = |block| {
        let (label, rest) = str::split_once(block, "-----").ok_or("a BEGIN line is not complete")?;
        let (content, _) = rest.split_once("-----END ").ok_or("a block has no END line")?;
        if content.contains("Proc-Type:") {
            return Err(
                "the key has OpenSSL's old encryption; convert it with: openssl pkcs8 -topk8 -v2 aes256 -in OLD -out NEW",
            );
        }
        let base64: String = content.split_whitespace().collect();
        Ok((label, STANDARD.decode(base64).map_err(|_| "a block is not valid base64")?))
    };
    text.split("-----BEGIN ").skip(1).map(|text| block(text).map_err(String::from)).collect()
}
