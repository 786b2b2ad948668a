//! Files, HTTP, programs and hashes, as reqsign's sources of credentials ask for them. They block, since
//! their thread has nothing else to do.

use std::process::{Command, Stdio};
use std::time::Duration;

use bytes::Bytes;
use reqsign_core::crypto::CryptoProvider;
use reqsign_core::{CommandExecute, CommandOutput, Context, Error, FileRead, HttpSend, OsEnv, Result};
use sha1::Sha1;
use sha2::{Digest, Sha256};
use ureq::http::{Request, Response};

use crate::client::net::sasl::http::Http;

/// Outside AWS, nothing answers at the instance-metadata address.
const LOCAL_CONNECT_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Debug)]
struct Platform;

pub(super) fn context(http: Http) -> Context {
    Context::new()
        .with_env(OsEnv)
        .with_http_send(http)
        .with_file_read(Platform)
        .with_command_execute(Platform)
        .with_crypto(Platform)
}

impl HttpSend for Http {
    async fn http_send(&self, request: Request<Bytes>) -> Result<Response<Bytes>> {
        let mut http = self.clone();
        if request.uri().scheme_str() == Some("http") {
            http.connect_timeout = Some(LOCAL_CONNECT_TIMEOUT);
        }
        let (head, body) = request.into_parts();
        let response = http.send(Request::from_parts(head, &body));
        Ok(response
            .map_err(|failure| Error::unexpected(failure.message).set_retryable(failure.may_pass))?
            .map(Bytes::from))
    }
}

impl FileRead for Platform {
    async fn file_read(&self, path: &str) -> Result<Vec<u8>> {
        Ok(std::fs::read(path)?)
    }
}

impl CommandExecute for Platform {
    async fn command_execute(&self, program: &str, args: &[&str]) -> Result<CommandOutput> {
        let output = Command::new(program).args(args).stdin(Stdio::null()).output()?;
        Ok(CommandOutput {
            status: output.status.code().unwrap_or(-1),
            stdout: output.stdout,
            stderr: output.stderr,
        })
    }
}

impl CryptoProvider for Platform {
    /// Names the files of the SSO cache.
    fn sha1(&self, input: &[u8]) -> Result<[u8; 20]> {
        Ok(Sha1::digest(input).into())
    }

    fn sha256(&self, input: &[u8]) -> Result<[u8; 32]> {
        Ok(Sha256::digest(input).into())
    }

    fn hmac_sha1(&self, _: &[u8], _: &[u8]) -> Result<[u8; 20]> {
        Err(Error::config_invalid("AWS signs nothing with SHA-1"))
    }

    fn hmac_sha256(&self, key: &[u8], input: &[u8]) -> Result<[u8; 32]> {
        Ok(super::signing::hmac_sha256(key, input))
    }
}
