//! SASL before brokers that have none, with refusals on demand.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use kafka_protocol::messages::api_versions_response::ApiVersion;
use kafka_protocol::messages::{
    ApiKey, ApiVersionsResponse, RequestHeader, SaslAuthenticateRequest, SaslAuthenticateResponse,
    SaslHandshakeResponse,
};
use kafka_protocol::protocol::Decodable;
use kmeta::{Config, SaslMechanism, SecurityProtocol};

use super::proxy::{Exchange, Reaction, listen, scripted};

#[derive(Default)]
pub struct SaslFront {
    /// How many of the next logins are refused.
    pub to_refuse: AtomicUsize,
    pub accepted: AtomicUsize,
    /// Answers this kind of request with these bytes.
    pub raw_answer: Mutex<Option<(ApiKey, &'static [u8])>>,
    messages: Mutex<Vec<String>>,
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
        (scripted(config, move |exchange| counts.react(exchange, lifetime_ms)), front)
    }

    /// For another process, which gets the address. Sessions last for ever.
    pub fn listening_before(broker: &str) -> (String, Arc<Self>) {
        let front = Arc::new(Self::default());
        let counts = front.clone();
        let broker_port = broker.rsplit(':').next().unwrap().parse().unwrap();
        let port = listen(broker_port, Arc::new(move |exchange| counts.react(exchange, 0)));
        (format!("127.0.0.1:{port}"), front)
    }

    /// What clients have sent to log in, since the last call.
    pub fn messages(&self) -> Vec<String> {
        std::mem::take(&mut self.messages.lock().unwrap())
    }

    fn react(&self, exchange: &Exchange<'_>, lifetime_ms: i64) -> Reaction {
        if let Some((_, bytes)) = self.raw_answer.lock().unwrap().filter(|(api, _)| *api == exchange.api) {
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
                let mut request = &exchange.request[..];
                RequestHeader::decode(&mut request, 1).unwrap();
                let message =
                    SaslAuthenticateRequest::decode(&mut request, exchange.version).unwrap().auth_bytes;
                self.messages.lock().unwrap().push(String::from_utf8_lossy(&message).into());
                let is_refused =
                    self.to_refuse.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1)).is_ok();
                self.accepted.fetch_add(usize::from(!is_refused), SeqCst);
                let response = SaslAuthenticateResponse::default().with_session_lifetime_ms(lifetime_ms);
                exchange.answer(&response.with_error_code(if is_refused { 58 } else { 0 }))
            }
            _ => exchange.forward(),
        }
    }
}
