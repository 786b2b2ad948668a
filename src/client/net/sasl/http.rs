//! Blocking requests to those who issue tokens and credentials.

use std::time::Duration;

use ureq::http::{Request, Response};
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::{Agent, Proxy};

use super::renewal::Failure;
use crate::client::net::tls;
use crate::{Config, Error};

/// A token has a few KiB.
const MAX_BODY_BYTES: u64 = 1 << 20;
pub(super) const USER_AGENT: &str = concat!("kmeta/", env!("CARGO_PKG_VERSION"));

#[derive(Clone, Debug)]
pub(super) struct Http {
    /// Its trust store is that for HTTPS, and not that for brokers.
    tls: Box<Config>,
    pub(super) connect_timeout: Option<Duration>,
    read_timeout: Option<Duration>,
}

impl Http {
    pub(super) fn new(config: &Config) -> Result<Self, Error> {
        let mut tls = Config::default();
        tls.ssl_provider = config.ssl_provider;
        tls.ssl_truststore_location.clone_from(&config.https_ca_location);
        tls.ssl_truststore_certificates.clone_from(&config.https_ca_pem);
        tls.name_as("ssl.truststore.location", "https.ca.location");
        if config.https_ca_pem.is_some() {
            tls.name_as("ssl.truststore.certificates", "https.ca.pem");
        }
        let in_jaas = |error| Error::invalid_input(format!("sasl.jaas.config: {error}"));
        for (name, value) in config.jaas_options("ssl.") {
            tls = tls.set(&format!("ssl.{name}"), value).map_err(in_jaas)?;
        }
        // The system needs roots only once a URL has HTTPS.
        if tls.ssl_truststore_location.is_some() || tls.ssl_truststore_certificates.is_some() {
            tls::logins::trusted(&tls)?;
        }
        let unless_zero = |timeout: Duration| Some(timeout).filter(|timeout| !timeout.is_zero());
        Ok(Self {
            tls: tls.into(),
            connect_timeout: unless_zero(config.sasl_login_connect_timeout),
            read_timeout: unless_zero(config.sasl_login_read_timeout),
        })
    }

    /// Any status is an answer. A redirect isn't followed, since the request holds a secret.
    pub(super) fn send(&self, request: Request<&[u8]>) -> Result<Response<Vec<u8>>, Failure> {
        let mut agent = Agent::config_builder()
            .user_agent(USER_AGENT)
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_resolve(self.connect_timeout)
            .timeout_connect(self.connect_timeout)
            .timeout_send_request(self.read_timeout)
            .timeout_send_body(self.read_timeout)
            .timeout_recv_response(self.read_timeout)
            .timeout_recv_body(self.read_timeout)
            .proxy(None);
        // A proxy would see the secrets of a request in plaintext.
        if request.uri().scheme_str() == Some("https") {
            agent = agent
                .proxy(Proxy::try_from_env())
                .tls_config(self.tls_config().map_err(|error| error.to_string())?);
        }
        let (head, mut body) = agent.build().new_agent().run(request).map_err(failure)?.into_parts();
        Ok(Response::from_parts(
            head,
            body.with_config().limit(MAX_BODY_BYTES).read_to_vec().map_err(failure)?,
        ))
    }

    /// Read for each request, so that CAs may be rotated.
    fn tls_config(&self) -> Result<TlsConfig, Error> {
        let trusted = tls::logins::trusted(&self.tls)?;
        let roots: Vec<_> = trusted.iter().map(|der| Certificate::from_der(der).to_owned()).collect();
        let builder = TlsConfig::builder().root_certs(RootCerts::new_with_certs(&roots));
        Ok(builder.unversioned_rustls_crypto_provider(tls::logins::provider(&self.tls)?).build())
    }
}

fn failure(error: ureq::Error) -> Failure {
    let text = error.to_string().replace(char::is_control, " ");
    match error {
        ureq::Error::Io(error) if error.get_ref().is_some_and(|error| error.is::<rustls::Error>()) => {
            format!("{text}; its CA is set by https.ca.location, or by ssl.truststore.location in sasl.jaas.config").into()
        }
        ureq::Error::BodyExceedsLimit(_) => format!("its answer is over the limit of {} MiB", MAX_BODY_BYTES >> 20).into(),
        _ => Failure::new(text, true),
    }
}
