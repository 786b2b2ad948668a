//! Files, HTTP, programs and hashes, as reqsign's sources of credentials ask for them.

use std::fs::File;
use std::io;
use std::process::{Command, Stdio};
use std::time::Duration;

use bytes::Bytes;
use hyper::{Request, Response};
use reqsign_core::crypto::CryptoProvider;
use reqsign_core::{CommandExecute, CommandOutput, Context, Error, FileRead, HttpSend, OsEnv, Result};
use sha1::Sha1;
use sha2::{Digest, Sha256};
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use crate::client::net::files::read_bounded;
use crate::client::net::sasl::http::Http;

/// Outside AWS, nothing answers at the instance-metadata address.
const LOCAL_CONNECT_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug)]
struct Platform {
    command_timeout: Duration,
}

pub(super) fn context(http: Http) -> Context {
    let platform = Platform { command_timeout: http.read_timeout };
    Context::new()
        .with_env(OsEnv)
        .with_http_send(http)
        .with_file_read(platform)
        .with_command_execute(platform)
        .with_crypto(platform)
}

impl HttpSend for Http {
    async fn http_send(&self, request: Request<Bytes>) -> Result<Response<Bytes>> {
        let mut http = self.clone();
        if request.uri().scheme_str() == Some("http") {
            http.connect_timeout = LOCAL_CONNECT_TIMEOUT;
        }
        http.send(request)
            .await
            .map_err(|failure| Error::unexpected(failure.message).set_retryable(failure.may_pass))
    }
}

impl FileRead for Platform {
    async fn file_read(&self, path: &str) -> Result<Vec<u8>> {
        Ok(File::open(path).and_then(read_bounded)?)
    }
}

impl CommandExecute for Platform {
    /// What it prints to stderr is dropped, since reqsign would put that in an error.
    async fn command_execute(&self, program: &str, args: &[&str]) -> Result<CommandOutput> {
        let mut child = Command::new(program)
            .args(args)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()?;
        let pipe = child.stdout.take();
        let printed = spawn_blocking(|| pipe.map(read_bounded).transpose());
        let output = timeout(self.command_timeout, async {
            let stdout = printed.await.map_err(io::Error::other)??.unwrap_or_default();
            loop {
                if let Some(status) = child.try_wait()? {
                    return io::Result::Ok(CommandOutput {
                        status: status.code().unwrap_or(-1),
                        stdout,
                        stderr: Vec::new(),
                    });
                }
                sleep(Duration::from_millis(10)).await;
            }
        })
        .await;
        // Both do nothing to one that has ended.
        child.kill().and_then(|()| child.wait())?;
        let late =
            |_| Error::unexpected(format!("it ran for over {:?}", self.command_timeout)).set_retryable(true);
        Ok(output.map_err(late)??)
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
