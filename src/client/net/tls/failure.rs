//! TLS failures, by their causes.

use std::sync::Arc;
use std::{fmt, io};

use rustls::{
    AlertDescription as Alert, CertificateError as Certificate, Error as TlsError, InvalidMessage, OtherError,
};

use super::weakness::TRUST_DIRECTLY;
use crate::{Error, ErrorKind};

/// Why a broker's certificate is refused, where rustls has no word for it.
#[derive(Debug)]
struct Refusal(String);

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the broker's certificate is refused: {}", self.0)
    }
}

impl std::error::Error for Refusal {}

pub(super) fn refusal(reason: String) -> TlsError {
    Certificate::Other(OtherError(Arc::new(Refusal(reason)))).into()
}

/// Kafka sends an alert for some kinds of key, and hangs up for others.
pub(super) fn may_be_about_key(error: &io::Error) -> bool {
    let alert = error.get_ref().and_then(|error| error.downcast_ref());
    matches!(alert, Some(TlsError::AlertReceived(Alert::HandshakeFailure)))
        || error.kind() == io::ErrorKind::UnexpectedEof
}

/// `None` unless TLS itself failed. In TLS 1.3 a client certificate is refused only after the
/// handshake, so any read can end this way.
pub(in crate::client::net) fn explain(error: &io::Error) -> Option<Error> {
    let error = error.get_ref()?.downcast_ref::<TlsError>()?;
    // The detail can hold names from the peer's certificate.
    let failure = |message: String| Some(Error::new(ErrorKind::Tls, message.replace(char::is_control, " ")));
    let cause = match error {
        TlsError::InvalidCertificate(Certificate::Other(OtherError(other))) if other.is::<Refusal>() => {
            return failure(other.to_string());
        }
        TlsError::InvalidCertificate(Certificate::UnknownIssuer | Certificate::BadSignature) => {
            "the broker's certificate is from an unknown CA; set ssl.truststore.location or ssl.ca.location"
        }
        TlsError::InvalidCertificate(
            Certificate::NotValidForName | Certificate::NotValidForNameContext { .. },
        ) => "the broker's certificate is for another host name",
        TlsError::InvalidCertificate(
            Certificate::ExpiredContext { .. } | Certificate::NotValidYetContext { .. },
        ) => {
            "the broker's certificate or one of its CAs isn't valid at this time; renew it, as with: keytool -selfcert -validity 365"
        }
        TlsError::InvalidCertificate(_) => &format!(
            "rustls refuses the broker's certificate or one of its CAs; if you know it to be sound, {TRUST_DIRECTLY}"
        ),
        TlsError::AlertReceived(
            Alert::CertificateRequired
            | Alert::BadCertificate
            | Alert::CertificateUnknown
            | Alert::UnknownCA
            | Alert::CertificateExpired,
        ) => {
            "the broker wants a client certificate that it trusts; see ssl.keystore.location or ssl.certificate.location"
        }
        TlsError::AlertReceived(Alert::HandshakeFailure | Alert::ProtocolVersion)
        | TlsError::PeerIncompatible(_) => {
            "the broker shares no TLS version or cipher with kmeta, has a DSA key, or wants a client certificate"
        }
        TlsError::InvalidMessage(InvalidMessage::InvalidContentType) => {
            return Some(Error::new(
                ErrorKind::WrongProtocol,
                "this port doesn't speak TLS; check security.protocol and the port number",
            ));
        }
        _ => return None,
    };
    failure(format!("{cause} ({error})"))
}
