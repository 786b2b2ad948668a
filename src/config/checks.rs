//! Refuses the values with which nothing could ever work.

use super::keys::Key;
use super::value::Value;
use super::{Compression, Config, PartitionerScheme, seeds};
use crate::Error;

type IsZero = fn(&Config) -> bool;

const MUST_BE_POSITIVE: [(&str, IsZero); 5] = [
    ("request.timeout.ms", |config| config.request_timeout.is_zero()),
    ("socket.connection.setup.timeout.ms", |config| config.socket_connection_setup_timeout.is_zero()),
    ("socket.connection.setup.timeout.max.ms", |config| config.socket_connection_setup_timeout_max.is_zero()),
    ("metadata.recovery.rebootstrap.trigger.ms", |config| {
        config.metadata_recovery_rebootstrap_trigger.is_zero()
    }),
    ("receive.message.max.bytes", |config| config.receive_message_max_bytes == 0),
];
const NOT_POSITIVE: &str = "must be above 0";

/// For a value as text, while it is known where that came from.
pub(super) fn check_value(key: Key, value: &str) -> Result<(), String> {
    let must_be_positive = MUST_BE_POSITIVE.iter().any(|(setting, _)| *setting == key.setting);
    match key.setting {
        _ if must_be_positive && value.parse() == Ok(0_u64) => Err(NOT_POSITIVE.into()),
        "bootstrap.servers" if !value.is_empty() => seeds::split(value).map(drop),
        "client.id" | "group.instance.id" | "group.remote.assignor" => check_length(value),
        "max.poll.records" if value.parse() == Ok(0_u64) => Err(NOT_POSITIVE.into()),
        // A producer would refuse these, and a lenient key must not lead to that.
        "partitioner" if key.is_lenient() => PartitionerScheme::parse(value).map(drop),
        "compression.type" if key.is_lenient() && !Compression::parse(value)?.is_built() => {
            Err("this codec needs kmeta's cargo feature of its name".into())
        }
        _ => Ok(()),
    }
}

fn check_length(id: &str) -> Result<(), String> {
    if id.len() > i16::MAX as usize { Err("longer than 32767 bytes".into()) } else { Ok(()) }
}

impl Config {
    /// For the settings as a whole, since the typed methods can't fail.
    pub(crate) fn check(&self) -> Result<(), Error> {
        self.check_references()?;
        let invalid =
            |setting, problem: &str| Error::invalid_input(format!("{}: {problem}", self.key(setting)));
        check_length(&self.client_id).map_err(|problem| invalid("client.id", &problem))?;
        if let Some((setting, _)) = MUST_BE_POSITIVE.into_iter().find(|(_, is_zero)| is_zero(self)) {
            return Err(invalid(setting, NOT_POSITIVE));
        }
        seeds::split(&self.bootstrap_servers)
            .map(drop)
            .map_err(|problem| invalid("bootstrap.servers", &problem))
    }
}
