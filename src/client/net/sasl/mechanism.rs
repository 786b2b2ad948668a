//! The tokens of each SASL mechanism. Nothing here touches a socket.

use std::ops::RangeInclusive;

use rsasl::prelude::{Mechname, SASLClient, SASLConfig, Session};

use crate::config::Secret;
use crate::{Error, ErrorKind, OAuthToken, SaslMechanism};

/// Fewer would make a captured exchange cheap to crack; more would let a peer keep the I/O thread
/// busy. Kafka itself allows 4,096 to 16,384.
const SCRAM_ITERATIONS: RangeInclusive<u32> = 4096..=100_000;

pub(crate) struct Exchange {
    mechanism: SaslMechanism,
    secrets: Vec<String>,
    scram: Option<Scram>,
}

struct Scram {
    session: Session,
    has_sent_proof: bool,
}

impl Exchange {
    /// The exchange, and the first token to send.
    pub(super) fn with_token(token: OAuthToken) -> Result<(Self, Vec<u8>), String> {
        let value = token.value.0;
        if !is_printable(&value) {
            return Err("the OAuth token is empty, or isn't printable ASCII".into());
        }
        // RFC 7628, section 3.1.
        let first = format!("n,,\x01auth=Bearer {value}\x01{}\x01", extension_fields(&token.extensions)?);
        Ok((
            Self { mechanism: SaslMechanism::OAuthBearer, secrets: vec![value], scram: None },
            first.into_bytes(),
        ))
    }

    #[cfg(feature = "msk-iam")]
    pub(super) fn with_signed_request(secrets: Vec<String>) -> Self {
        Self { mechanism: SaslMechanism::AwsMskIam, secrets, scram: None }
    }

    /// The exchange, and the first token to send.
    pub(super) fn with_password(
        mechanism: SaslMechanism,
        username: String,
        password: Secret,
    ) -> Result<(Self, Vec<u8>), Error> {
        if mechanism == SaslMechanism::Plain {
            let first = format!("\0{username}\0{}", password.0).into_bytes();
            return Ok((Self { mechanism, secrets: vec![password.0], scram: None }, first));
        }
        let started = Scram::start(mechanism, username, password.0.clone());
        let (scram, first) = started.map_err(|error| {
            Error::new(ErrorKind::Authentication, format!("SASL {mechanism} can't start: {error}"))
        })?;
        Ok((Self { mechanism, secrets: vec![password.0], scram: Some(scram) }, first))
    }

    pub(super) fn mechanism(&self) -> SaslMechanism {
        self.mechanism
    }

    /// Takes the broker's token, and gives the next to send; `None` once both sides are satisfied.
    pub(super) fn answer(&mut self, challenge: &[u8]) -> Result<Option<Vec<u8>>, String> {
        match &mut self.scram {
            Some(scram) => scram.answer(challenge),
            // MSK answers with the id of its request, and refuses by an error code.
            None if challenge.is_empty() || self.mechanism == SaslMechanism::AwsMskIam => Ok(None),
            // OAUTHBEARER's way to refuse.
            None => {
                Err(format!("the broker answered {}", self.safe_to_show(&String::from_utf8_lossy(challenge))))
            }
        }
    }

    /// A broker's text, which may repeat what it was sent.
    pub(super) fn safe_to_show(&self, text: &str) -> String {
        without_secrets(text, &self.secrets)
    }
}

/// A peer's text, fit for one line of a message.
pub(super) fn without_secrets(text: &str, secrets: &[String]) -> String {
    let hidden = secrets.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "[hidden]"));
    hidden.replace(char::is_control, " ").chars().take(500).collect()
}

pub(super) fn is_printable(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| (b' '..=b'~').contains(&byte))
}

pub(super) fn extension_fields(extensions: &[(String, Secret)]) -> Result<String, String> {
    let field = |(name, Secret(value)): &(String, Secret)| {
        let is_name =
            !name.is_empty() && name != "auth" && name.bytes().all(|byte| byte.is_ascii_alphabetic());
        if is_name && is_printable(value) {
            Ok(format!("{name}={value}\x01"))
        } else {
            Err(format!("the OAuth extension {name:?} has a name or value that SASL doesn't allow"))
        }
    };
    extensions.iter().map(field).collect()
}

impl Scram {
    fn start(
        mechanism: SaslMechanism,
        username: String,
        password: String,
    ) -> Result<(Self, Vec<u8>), Box<dyn std::error::Error>> {
        let (client, name) =
            (SASLClient::new(SASLConfig::with_credentials(None, username, password)?), mechanism.to_string());
        let (mut session, mut first) =
            (client.start_suggested(&[Mechname::parse(name.as_bytes())?])?, Vec::new());
        session.step(None, &mut first)?;
        Ok((Self { session, has_sent_proof: false }, first))
    }

    fn answer(&mut self, challenge: &[u8]) -> Result<Option<Vec<u8>>, String> {
        let mut next = Vec::new();
        if self.has_sent_proof {
            // Only the signature shows that the broker knows the password.
            let is_proven = challenge.starts_with(b"v=")
                && self.session.step(Some(challenge), &mut next).is_ok_and(|state| state.is_finished());
            return if is_proven {
                Ok(None)
            } else {
                Err("the broker's signature is wrong, so it doesn't know the password".into())
            };
        }
        check_challenge(challenge)?;
        self.session
            .step(Some(challenge), &mut next)
            .map_err(|_| "the broker's challenge is malformed, or isn't for our nonce")?;
        self.has_sent_proof = true;
        Ok(Some(next))
    }
}

/// rsasl panics on a field of under two bytes, and would run any number of iterations but 0.
fn check_challenge(challenge: &[u8]) -> Result<(), String> {
    let text = String::from_utf8_lossy(challenge);
    let mut fields = text.split(',');
    let [Some(_), Some(_), Some(count)] = ["r=", "s=", "i="].map(|name| fields.next()?.strip_prefix(name))
    else {
        return Err("the broker's challenge is malformed".into());
    };
    let count: u32 = count.parse().map_err(|_| "the broker's iteration count is not a number")?;
    if !SCRAM_ITERATIONS.contains(&count) {
        return Err(format!("the broker asks for {count} iterations, outside {SCRAM_ITERATIONS:?}"));
    }
    Ok(())
}
