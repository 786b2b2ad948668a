//! Opens a connection to one address: TCP, then TLS, ApiVersions and SASL as configured.

use std::net::SocketAddr;
#[cfg(feature = "sasl")]
use std::sync::Arc;

use super::greeting::Greetings;
#[cfg(feature = "sasl")]
use super::sasl::{Sasl, Session};
#[cfg(feature = "tls")]
use super::tls::Tls;
use super::{Connection, socket};
use crate::wire::sasl;
use crate::wire::{ApiVersions, Handshake};
use crate::{Config, Error, ErrorCode, ErrorKind, Node};

/// A connection that is ready for requests.
pub(crate) struct Opened {
    pub(crate) connection: Connection,
    pub(crate) versions: ApiVersions,
    /// `None` if its login never expires.
    #[cfg(feature = "sasl")]
    pub(crate) session: Option<Session>,
}

pub(crate) struct Connector {
    pub(crate) config: Config,
    greetings: Greetings,
    #[cfg(feature = "tls")]
    tls: Option<Tls>,
    #[cfg(feature = "sasl")]
    sasl: Option<Arc<Sasl>>,
}

impl Connector {
    /// Reads certificates and keys, so that a wrong setting fails before anything connects.
    pub(crate) fn new(config: &Config) -> Result<Self, Error> {
        config.protocol()?;
        Ok(Self {
            #[cfg(feature = "sasl")]
            sasl: config.credentials()?.map(|credentials| Sasl::new(credentials, config)).transpose()?,
            #[cfg(feature = "tls")]
            tls: config.protocol()?.uses_tls().then(|| Tls::new(config)).transpose()?,
            config: config.clone(),
            greetings: Greetings::default(),
        })
    }

    /// Whether the broker has hung up on ApiVersions, so that the next connection tries an older version.
    pub(crate) fn has_hung_up(&self, broker: &Node) -> bool {
        self.greetings.is_in_doubt(broker)
    }

    /// The broker's certificate must have its advertised host name.
    pub(super) async fn open(
        &self,
        address: SocketAddr,
        broker: &Node,
        new_handshake: impl Fn() -> Handshake,
    ) -> Result<Opened, Error> {
        let connect = async || self.connect(address, broker.host()).await;
        #[cfg_attr(not(feature = "sasl"), expect(unused_mut))]
        let (mut connection, versions) = self.greetings.greet(broker, connect, new_handshake).await?;
        Ok(Opened {
            #[cfg(feature = "sasl")]
            session: match &self.sasl {
                Some(sasl) => {
                    sasl.authenticate(&mut connection, &versions, sasl.start(broker.host()).await?).await?
                }
                None => None,
            },
            connection,
            versions,
        })
    }

    #[cfg_attr(not(feature = "tls"), expect(unused_variables))]
    async fn connect(&self, address: SocketAddr, host: &str) -> Result<Connection, Error> {
        let stream = socket::connect(address, &self.config).await?;
        #[cfg(feature = "tls")]
        if let Some(tls) = &self.tls {
            let dial = async { socket::connect(address, &self.config).await.ok() };
            return match tls.connect(host, stream, dial).await {
                Ok(stream) => Ok(Connection::new(stream, address, &self.config)),
                Err(error)
                    if error.kind() == ErrorKind::Connection && self.answers_in_plaintext(address).await =>
                {
                    let message = "this port speaks Kafka in plaintext, but security.protocol asks for TLS";
                    Err(Error::new(ErrorKind::WrongProtocol, message))
                }
                Err(error) => Err(error),
            };
        }
        Ok(Connection::new(stream, address, &self.config))
    }

    /// A plaintext broker hangs up on a TLS greeting, as a dying one would. One anonymous
    /// ApiVersions request tells them apart; the connection is used for nothing else.
    #[cfg(feature = "tls")]
    async fn answers_in_plaintext(&self, address: SocketAddr) -> bool {
        let Ok(stream) = socket::connect(address, &self.config).await else { return false };
        let mut connection = Connection::new(stream, address, &self.config);
        super::greeting::agree_on_versions(&mut connection, Handshake::new("", None)).await.is_ok()
    }

    /// A SASL port answers ApiVersions, and hangs up on the next request without saying why. Asked
    /// for a mechanism that doesn't exist, it lists those that it has.
    pub(crate) async fn missing_sasl(
        &self,
        address: SocketAddr,
        host: &str,
        versions: &ApiVersions,
    ) -> Option<Error> {
        let version = sasl::handshake_version(versions)
            .ok()
            .filter(|_| self.config.protocol().is_ok_and(|protocol| !protocol.uses_sasl()))?;
        let mut connection = self.connect(address, host).await.ok()?;
        let header = connection.header(version, &self.config.client_id);
        let frame = connection.call(sasl::handshake_request(header, "")).await.ok()?;
        let (code, offered) = sasl::handshake_response(&frame, header).ok()?;
        let message = format!("this port requires SASL, with one of {offered:?}; check security.protocol");
        (code == ErrorCode::UNSUPPORTED_SASL_MECHANISM)
            .then(|| Error::new(ErrorKind::Authentication, message))
    }
}
