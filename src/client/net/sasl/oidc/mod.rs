//! Tokens from an OAuth token endpoint (KIP-768, KIP-1139 and KIP-1258), or from a file.

mod assertion;
pub(super) mod response;

use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hyper::{Request, Uri, header};

use super::http::Http;
use super::renewal::{Failure, Issued, Renewed};
use crate::client::net::files::{self, Files};
use crate::config::Grant;
use crate::{Config, Error};
use assertion::Assertion;

const URL_KEY: &str = "sasl.oauthbearer.token.endpoint.url";
const WHAT: &str = "an OAuth token";

struct Endpoint {
    uri: Uri,
    http: Http,
    proof: Proof,
    scope: Option<String>,
}

/// How the client shows who it is.
enum Proof {
    /// RFC 6749, section 2.3.1.
    Secret { secret: String, basic: String },
    /// RFC 7523, section 2.2.
    ClientAssertion { assertion: Assertion, client_id: Option<String> },
    /// RFC 7523, section 2.1.
    JwtBearer(Assertion),
}

/// Checks the settings, and asks for nothing yet.
pub(super) fn tokens(config: &Config) -> Result<Renewed<String>, Error> {
    // The URL may hold a secret, so no message repeats it whole.
    let invalid = |problem| Error::invalid_input(format!("{URL_KEY}: {problem}"));
    let url = &config.sasl_oauthbearer_token_endpoint_url.as_ref().ok_or_else(|| invalid("OIDC needs it"))?.0;
    if let Some(path) = url.strip_prefix("file:") {
        let path = percent_encoding::percent_decode_str(path.strip_prefix("//").unwrap_or(path));
        let path = PathBuf::from(&*path.decode_utf8_lossy());
        let mut files = Files::default();
        return Renewed::start(WHAT, config, async move || {
            let issued = read_text(&mut files, &path).and_then(|token| response::issued(token, None));
            // Whoever writes the file may be in the midst of it.
            issued.map_err(|problem| Failure::new(problem, true))
        });
    }
    let is_http = |uri: &Uri| {
        matches!(uri.scheme_str(), Some("http" | "https")) && uri.host().is_some_and(|host| !host.is_empty())
    };
    let uri =
        url.parse().ok().filter(is_http).ok_or_else(|| invalid("expected an https:, http: or file: URL"))?;
    let scope = config.sasl_oauthbearer_scope.as_deref().or(config.jaas_option("scope"));
    let mut endpoint =
        Endpoint { uri, http: Http::new(config)?, proof: Proof::of(config)?, scope: scope.map(String::from) };
    Renewed::start(WHAT, config, async move || endpoint.fetch().await)
}

impl Proof {
    /// As in Java, a key counts before the option in `sasl.jaas.config`, and an assertion before a secret.
    fn of(config: &Config) -> Result<Self, Error> {
        let client_id = config
            .sasl_oauthbearer_client_credentials_client_id
            .as_deref()
            .or(config.jaas_option("clientId"));
        let secret = config.sasl_oauthbearer_client_credentials_client_secret.as_ref();
        let secret = secret.map(|secret| secret.0.as_str()).or(config.jaas_option("clientSecret"));
        if config.sasl_oauthbearer_jwt_retriever_class == Some(Grant::JwtBearer) {
            return Assertion::new(config).map(Self::JwtBearer);
        }
        let has_key = config.sasl_oauthbearer_assertion_private_key_file.is_some()
            || config.sasl_oauthbearer_assertion_private_key_pem.is_some();
        if has_key || config.sasl_oauthbearer_assertion_file.is_some() {
            return Ok(Self::ClientAssertion {
                assertion: Assertion::new(config)?,
                client_id: client_id.map(String::from),
            });
        }

        let missing = |setting, option| {
            Error::invalid_input(format!(
                "{}: OIDC needs it, or {option} in sasl.jaas.config, or an assertion",
                config.key(setting)
            ))
        };
        let client_id =
            client_id.ok_or_else(|| missing("sasl.oauthbearer.client.credentials.client.id", "clientId"))?;
        let secret = secret
            .ok_or_else(|| missing("sasl.oauthbearer.client.credentials.client.secret", "clientSecret"))?;
        let pair = [client_id, secret]
            .map(|part| if config.sasl_oauthbearer_header_urlencode { encoded(part) } else { part.into() });
        Ok(Self::Secret { secret: secret.into(), basic: STANDARD.encode(pair.join(":")) })
    }
}

impl Endpoint {
    async fn fetch(&mut self) -> Result<Issued<String>, Failure> {
        let mut request = Request::post(&self.uri)
            .header(header::ACCEPT, "application/json")
            .header(header::CACHE_CONTROL, "no-cache")
            .header(header::CONTENT_TYPE, "application/x-www-form-urlencoded");
        let mut form = form_urlencoded::Serializer::new(String::new());
        let secrets = match &mut self.proof {
            Proof::Secret { secret, basic } => {
                request = request.header(header::AUTHORIZATION, format!("Basic {basic}"));
                form.append_pair("grant_type", "client_credentials");
                vec![basic.clone(), encoded(secret), secret.clone()]
            }
            Proof::ClientAssertion { assertion, client_id } => {
                let jwt = assertion.jwt()?;
                form.append_pair("grant_type", "client_credentials")
                    .append_pair(
                        "client_assertion_type",
                        "urn:ietf:params:oauth:client-assertion-type:jwt-bearer",
                    )
                    .append_pair("client_assertion", &jwt)
                    .extend_pairs(client_id.iter().map(|id| ("client_id", id)));
                vec![jwt]
            }
            Proof::JwtBearer(assertion) => {
                let jwt = assertion.jwt()?;
                form.append_pair("grant_type", Grant::JWT_BEARER).append_pair("assertion", &jwt);
                vec![jwt]
            }
        };
        let form = form.extend_pairs(self.scope.iter().map(|scope| ("scope", scope))).finish();
        let request = request.body(form.into()).map_err(|error| error.to_string())?;
        let answer = self.http.send(request).await;
        let answer = answer.and_then(|answer| response::read(answer.status(), answer.body(), &secrets));
        let host = self.uri.host().unwrap_or_default();
        answer.map_err(|failure| Failure { message: format!("{host}: {}", failure.message), ..failure })
    }
}

fn encoded(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect()
}

/// Without what editors put around it.
fn read_text(files: &mut Files, path: &Path) -> Result<String, String> {
    let text = files.read(path).and_then(|bytes| String::from_utf8(bytes).map_err(|_| "not UTF-8".into()));
    let text = text.map_err(|problem| files::problem_with(path, problem))?;
    Ok(text.trim_start_matches('\u{feff}').trim().to_owned())
}
