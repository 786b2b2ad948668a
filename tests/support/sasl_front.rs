//! SASL before brokers that have none, with refusals on demand.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use kafka_protocol::messages::api_versions_response::ApiVersion;
use kafka_protocol::messages::{
    ApiKey, ApiVersionsResponse, SaslAuthenticateResponse, SaslHandshakeResponse,
};
use kmeta::{Config, SaslMechanism, SecurityProtocol};

use super::proxy::scripted;

#[derive(Default)]
pub struct SaslFront {
    /// How many of the next logins are refused.
    pub to_refuse: AtomicUsize,
    pub accepted: AtomicUsize,
    /// Answers this kind of request with these bytes.
    pub raw_answer: Mutex<Option<(ApiKey, &'static [u8])>>,
}

impl SaslFront {
    /// Sessions last `lifetime_ms`, or with 0 for ever. The brokers must offer no ApiVersions above v4.
    pub fn before(config: Config, lifetime_ms: i64) -> (Config, Arc<Self>) {
        let front = Arc::new(Self::default());
        let counts = front.clone();
        let config = config
            .security_protocol(SecurityProtocol::SaslPlaintext)
            .sasl_mechanism(SaslMechanism::Plain)
            .sasl_username("me")
            .sasl_password("secret");
        let config = scripted(config, move |exchange| {
            if let Some((_, bytes)) =
                counts.raw_answer.lock().unwrap().filter(|(api, _)| *api == exchange.api)
            {
                return exchange.answer_with_bytes(bytes);
            }
            match exchange.api {
                ApiKey::ApiVersions if exchange.version <= 4 => {
                    exchange.edit(|response: &mut ApiVersionsResponse| {
                        let sasl =
                            [17, 36].map(|key| ApiVersion::default().with_api_key(key).with_max_version(1));
                        response.api_keys.extend(sasl);
                    })
                }
                ApiKey::SaslHandshake => exchange.answer(&SaslHandshakeResponse::default()),
                ApiKey::SaslAuthenticate => {
                    let is_refused =
                        counts.to_refuse.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1)).is_ok();
                    counts.accepted.fetch_add(usize::from(!is_refused), SeqCst);
                    let response = SaslAuthenticateResponse::default().with_session_lifetime_ms(lifetime_ms);
                    exchange.answer(&response.with_error_code(if is_refused { 58 } else { 0 }))
                }
                _ => exchange.forward(),
            }
        });
        (config, front)
    }
}
