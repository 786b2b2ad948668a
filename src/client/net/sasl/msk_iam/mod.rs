//! Logins to Amazon MSK, by either mechanism. Both carry a request that is signed with the client's AWS credentials.

mod credentials;
mod platform;
mod signing;

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use reqsign_core::time::Timestamp;
use serde_json::{Map, Value};

use super::Login;
use super::http::USER_AGENT;
use super::mechanism::Exchange;
use super::renewal::Renewed;
use crate::{Config, Error, OAuthToken, SaslMechanism};
use credentials::{Identity, Sources};

pub(super) struct MskIam {
    identity: Renewed<Identity>,
    is_oauth: bool,
}

impl MskIam {
    pub(super) fn new(config: &Config) -> Result<Self, Error> {
        let sources = Sources::new(config)?;
        Ok(Self {
            identity: Renewed::start("AWS credentials", config, async move || sources.resolve().await)?,
            is_oauth: config.sasl_mechanism == Some(SaslMechanism::OAuthBearer),
        })
    }

    pub(super) async fn login(&self, host: &str, patience: Duration) -> Result<Login, String> {
        login(self.identity.get(patience).await?, host, self.is_oauth, Timestamp::now())
    }
}

fn login(identity: Identity, host: &str, is_oauth: bool, now: Timestamp) -> Result<Login, String> {
    let region = region_in(host).or(identity.default_region.filter(|region| !region.is_empty()));
    let region = region.ok_or_else(|| format!("{host:?} names no AWS region; set AWS_REGION"))?;
    let signed_host = if is_oauth { &format!("kafka.{region}.amazonaws.com") } else { host };
    let mut query = signing::presign(&identity.credential, &region, signed_host, now);
    query.push(("User-Agent", USER_AGENT.into()));
    if is_oauth {
        let url = format!("https://{signed_host}/?{}", signing::query_string(&query));
        return Exchange::with_token(OAuthToken::new(URL_SAFE_NO_PAD.encode(url)));
    }

    // A broker's refusal may repeat these.
    let secrets =
        query.iter().filter(|(name, _)| [signing::SIGNATURE, signing::SESSION_TOKEN].contains(name));
    let secrets = secrets.flat_map(|(_, value)| [signing::encoded(value), value.clone()]).collect();
    query.extend([("version", "2020_10_22".into()), ("host", host.into())]);
    let fields: Map<_, _> =
        query.into_iter().map(|(name, value)| (name.to_lowercase(), value.into())).collect();
    Ok((Exchange::with_signed_request(secrets), Value::Object(fields).to_string().into_bytes()))
}

/// From a name such as `b-1.demo.abc123.c2.kafka.eu-west-1.amazonaws.com`.
fn region_in(host: &str) -> Option<String> {
    let host = host.to_ascii_lowercase();
    let is_region = |label: &&str| match label.split('-').collect::<Vec<_>>()[..] {
        [area, _, .., number] => (2..=4).contains(&area.len()) && number.parse::<u8>().is_ok(),
        _ => false,
    };
    let mut labels = host.split('.').zip(host.split('.').skip(1)).collect::<Vec<_>>().into_iter().rev();
    let found =
        labels.find(|(service, label)| ["kafka", "kafka-serverless"].contains(service) && is_region(label));
    found.map(|(_, region)| region.to_owned())
}

#[cfg(test)]
mod tests;
