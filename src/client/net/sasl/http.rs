//! Requests to those who issue tokens and credentials. They go through hyper, which logs none of their bytes
//! and leaves TLS to the same rules as for brokers.

use std::fmt::{self, Display};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::Incoming;
use hyper::header::{self, HeaderValue};
use hyper::{Request, Response, Uri};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::renewal::Failure;
use crate::client::net::connection::Stream;
use crate::client::net::tls::Tls;
use crate::time::FAR_FUTURE;
use crate::{Config, Error, ErrorKind};

/// A token has a few KiB.
const MAX_BODY_BYTES: usize = 1 << 20;
pub(super) const USER_AGENT: &str = concat!("kmeta/", env!("CARGO_PKG_VERSION"));

#[derive(Clone)]
pub(super) struct Http {
    /// With its own stores, and not those for brokers. The system needs roots only once a URL has HTTPS.
    tls: Arc<Result<Tls, Error>>,
    pub(super) connect_timeout: Duration,
    pub(super) read_timeout: Duration,
}

impl fmt::Debug for Http {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Http")
    }
}

impl Http {
    pub(super) fn new(config: &Config) -> Result<Self, Error> {
        let mut settings = Config {
            ssl_provider: config.ssl_provider,
            ssl_truststore_location: config.https_ca_location.clone(),
            ssl_truststore_certificates: config.https_ca_pem.clone(),
            ..Config::default()
        };
        settings.name_as("ssl.truststore.location", "https.ca.location");
        if config.https_ca_pem.is_some() {
            settings.name_as("ssl.truststore.certificates", "https.ca.pem");
        }
        let mut is_configured = config.https_ca_location.is_some() || config.https_ca_pem.is_some();
        for (name, value) in config.jaas_options("ssl.") {
            let set = settings.set(&format!("ssl.{name}"), value);
            settings = set.map_err(|error| Error::invalid_input(format!("sasl.jaas.config: {error}")))?;
            is_configured = true;
        }
        let tls = match Tls::new(&settings) {
            Err(error) if is_configured => return Err(error),
            tls => tls.into(),
        };
        let limit = |time: Duration| if time.is_zero() { FAR_FUTURE } else { time.min(FAR_FUTURE) };
        Ok(Self {
            tls,
            connect_timeout: limit(config.sasl_login_connect_timeout),
            read_timeout: limit(config.sasl_login_read_timeout),
        })
    }

    /// Any status is an answer. A redirect isn't followed, since the request holds a secret.
    pub(super) async fn send(&self, mut request: Request<Bytes>) -> Result<Response<Bytes>, Failure> {
        let path = request.uri().path_and_query().map_or("/", |path| path.as_str());
        let path = Uri::try_from(format!("/{}", path.strip_prefix('/').unwrap_or(path))).map_err(passing)?;
        let uri = std::mem::replace(request.uri_mut(), path);
        // Without the user and password that a URL may have.
        let host = uri.authority().and_then(|authority| authority.as_str().rsplit('@').next());
        request
            .headers_mut()
            .insert(header::HOST, HeaderValue::from_str(host.unwrap_or_default()).map_err(passing)?);
        request.headers_mut().insert(header::USER_AGENT, HeaderValue::from_static(USER_AGENT));

        let late = |what, limit| Failure::new(format!("{what} took over {limit:?}"), true);
        let stream = timeout(self.connect_timeout, self.connect(&uri)).await;
        let stream = stream.map_err(|_| late("connecting", self.connect_timeout))??;
        let answer = async {
            let (head, body) = exchange(stream, request).await?.into_parts();
            match Limited::new(body, MAX_BODY_BYTES).collect().await {
                Ok(body) => Ok(Response::from_parts(head, body.to_bytes())),
                Err(error) if error.is::<LengthLimitError>() => {
                    Err(format!("its answer is over the limit of {} MiB", MAX_BODY_BYTES >> 20).into())
                }
                Err(error) => Err(passing(error)),
            }
        };
        timeout(self.read_timeout, answer).await.map_err(|_| late("its answer", self.read_timeout))?
    }

    async fn connect(&self, uri: &Uri) -> Result<Box<dyn Stream + Send + Unpin>, Failure> {
        // A proxy would see the secrets of a request in plaintext.
        if uri.scheme_str() != Some("https") {
            return Ok(Box::new(dial(uri).await?));
        }
        let tls = self.tls.as_ref().as_ref().map_err(Error::to_string)?;
        let open = async || match Matcher::from_env().intercept(uri) {
            Some(proxy) => tunnel(&proxy, uri).await,
            None => dial(uri).await,
        };
        match tls.connect(address(uri).0, open().await?, async { open().await.ok() }).await {
            Ok(stream) => Ok(Box::new(stream)),
            Err(error) if error.kind() == ErrorKind::Connection => Err(passing(error)),
            Err(error) => Err(format!(
                "{}; the stores for HTTPS are set by https.ca.location, or within sasl.jaas.config",
                error.to_string().replace("the broker", "the server")
            )
            .into()),
        }
    }
}

fn passing(error: impl Display) -> Failure {
    Failure::new(error.to_string().replace(char::is_control, " "), true)
}

fn address(uri: &Uri) -> (&str, u16) {
    let default_port = if uri.scheme_str() == Some("https") { 443 } else { 80 };
    (uri.host().unwrap_or_default().trim_matches(['[', ']']), uri.port_u16().unwrap_or(default_port))
}

async fn dial(uri: &Uri) -> Result<TcpStream, Failure> {
    TcpStream::connect(address(uri)).await.map_err(|error| passing(format!("can't connect: {error}")))
}

async fn tunnel(proxy: &Intercept, to: &Uri) -> Result<TcpStream, Failure> {
    if proxy.uri().scheme_str() != Some("http") {
        return Err("HTTPS_PROXY: only an http: proxy is supported".to_owned().into());
    }
    let target = format!("{}:{}", to.host().unwrap_or_default(), address(to).1);
    let mut request = Request::connect(&target).header(header::HOST, &target);
    if let Some(login) = proxy.basic_auth() {
        request = request.header(header::PROXY_AUTHORIZATION, login);
    }
    let stream =
        dial(proxy.uri()).await.map_err(|failure| passing(format!("HTTPS_PROXY: {}", failure.message)))?;
    let answer = exchange(stream, request.body(Bytes::new()).map_err(passing)?).await?;
    if !answer.status().is_success() {
        return Err(Failure::new(
            format!("HTTPS_PROXY answered {}", answer.status()),
            answer.status().is_server_error(),
        ));
    }
    let parts = hyper::upgrade::on(answer).await.map_err(passing)?.downcast::<TokioIo<TcpStream>>();
    Ok(parts.map_err(|_| passing("HTTPS_PROXY gave no tunnel"))?.io.into_inner())
}

/// The connection lasts until the answer has been read, or the attempt's runtime ends.
async fn exchange(
    stream: impl Stream + Send + Unpin + 'static,
    request: Request<Bytes>,
) -> Result<Response<Incoming>, Failure> {
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream)).await.map_err(passing)?;
    tokio::spawn(connection.with_upgrades());
    sender.send_request(request.map(Full::new)).await.map_err(passing)
}
