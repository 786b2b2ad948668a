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
    secret: Secret,
    scram: Option<Scram>,
}

struct Scram {
    session: Session,
    has_sent_proof: bool,
}

fn failed(message: String) -> Error {
    Error::new(ErrorKind::Authentication, message)
}

impl Exchange {
    /// The exchange, and the first token to send.
    pub(super) fn with_token(token: OAuthToken) -> Result<(Self, Vec<u8>), Error> {
        let first = bearer_message(&token)?;
        Ok((Self { mechanism: SaslMechanism::OAuthBearer, secret: token.value, scram: None }, first))
    }

    /// The exchange, and the first token to send.
    pub(super) fn with_password(
        mechanism: SaslMechanism,
        username: String,
        password: Secret,
    ) -> Result<(Self, Vec<u8>), Error> {
        if mechanism == SaslMechanism::Plain {
            let first = format!("\0{username}\0{}", password.0).into_bytes();
            return Ok((Self { mechanism, secret: password, scram: None }, first));
        }
        let started = Scram::start(mechanism, username, password.0.clone());
        let (scram, first) =
            started.map_err(|error| failed(format!("SASL {mechanism} can't start: {error}")))?;
        Ok((Self { mechanism, secret: password, scram: Some(scram) }, first))
    }

    pub(super) fn mechanism(&self) -> SaslMechanism {
        self.mechanism
    }

    /// Takes the broker's token, and gives the next to send; `None` once both sides are satisfied.
    pub(super) fn answer(&mut self, challenge: &[u8]) -> Result<Option<Vec<u8>>, String> {
        match &mut self.scram {
            Some(scram) => scram.answer(challenge),
            None if challenge.is_empty() => Ok(None),
            // OAUTHBEARER's way to refuse.
            None => {
                Err(format!("the broker answered {}", self.safe_to_show(&String::from_utf8_lossy(challenge))))
            }
        }
    }

    /// A broker's text, which may repeat what it was sent.
    pub(super) fn safe_to_show(&self, text: &str) -> String {
        text.replace(&self.secret.0, "[hidden]").replace(char::is_control, " ").chars().take(500).collect()
    }
}

/// RFC 7628, section 3.1.
fn bearer_message(token: &OAuthToken) -> Result<Vec<u8>, Error> {
    let is_printable =
        |text: &str| !text.is_empty() && text.bytes().all(|byte| (b' '..=b'~').contains(&byte));
    let value = &token.value.0;
    if !is_printable(value) {
        return Err(failed("the OAuth token is empty, or isn't printable ASCII".into()));
    }
    let mut message = format!("n,,\x01auth=Bearer {value}\x01");
    for (name, Secret(value)) in &token.extensions {
        if name.is_empty()
            || name == "auth"
            || !name.bytes().all(|byte| byte.is_ascii_alphabetic())
            || !is_printable(value)
        {
            return Err(failed(format!(
                "the OAuth extension {name:?} has a name or value that SASL doesn't allow"
            )));
        }
        message += &format!("{name}={value}\x01");
    }
    Ok((message + "\x01").into_bytes())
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
