//! TLS failures, by their causes.

use std::io;

use rustls::{AlertDescription as Alert, CertificateError as Certificate, Error as TlsError, InvalidMessage};

use crate::{Error, ErrorKind};

/// `None` unless TLS itself failed. In TLS 1.3 a client certificate is refused only after the
/// handshake, so any read can end this way.
pub(in crate::client::net) fn explain(error: &io::Error) -> Option<Error> {
    let error = error.get_ref()?.downcast_ref::<TlsError>()?;
    let cause = match error {
        TlsError::InvalidCertificate(Certificate::UnknownIssuer | Certificate::BadSignature) => {
            "the broker's certificate is from an unknown CA; set ssl.truststore.location or ssl.ca.location"
        }
        TlsError::InvalidCertificate(
            Certificate::NotValidForName | Certificate::NotValidForNameContext { .. },
        ) => "the broker's certificate is for another host name",
        TlsError::InvalidCertificate(_) => {
            "the broker's certificate must be current, X.509 v3, and not itself a CA"
        }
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
            "the broker shares no TLS version or cipher with kmeta, or wants a client certificate"
        }
        TlsError::InvalidMessage(InvalidMessage::InvalidContentType) => {
            return Some(Error::new(
                ErrorKind::WrongProtocol,
                "this port doesn't speak TLS; check security.protocol and the port number",
            ));
        }
        _ => return None,
    };
    // The detail can hold names from the peer's certificate.
    Some(Error::new(
        ErrorKind::Tls,
        format!("{cause} ({})", error.to_string().replace(char::is_control, " ")),
    ))
}
