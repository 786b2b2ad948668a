//! The producer's settings, checked against each other.

use std::thread::available_parallelism;

use super::accumulator::{OpenBatch, Refused, Stamped};
use crate::records::{Codec, HEADER_BYTES};
use crate::time::Backoff;
use crate::{Acks, Config, Error, ErrorCode, Partitioner, StandardPartitioner};

/// Brokers remember this many batches of each producer.
const MAX_IDEMPOTENT_IN_FLIGHT: usize = 5;
/// Well within the `i32` of a frame's size.
const MAX_REQUEST_BYTES: usize = 1 << 30;
/// One I/O thread can't keep more busy.
const MAX_WORKERS: usize = 16;

pub(crate) type NewPartitioner = Box<dyn Fn() -> Box<dyn Partitioner + Send> + Send + Sync>;

pub(crate) struct Settings {
    pub(crate) config: Config,
    pub(super) is_idempotent: bool,
    pub(super) is_transactional: bool,
    pub(super) codec: Codec,
    /// How many threads may compress. With none, the I/O thread does.
    pub(crate) max_workers: usize,
    pub(super) batch_bytes: usize,
    /// The largest record, and the key of the setting that says so.
    record_limit: (usize, &'static str),
    pub(super) partitioner: StandardPartitioner,
    pub(super) new_partitioner: Option<NewPartitioner>,
    pub(super) backoff: Backoff,
}

fn invalid<T>(message: impl Into<String>) -> Result<T, Error> {
    Err(Error::invalid_input(message))
}

impl Settings {
    pub(crate) fn new(mut config: Config, new_partitioner: Option<NewPartitioner>) -> Result<Self, Error> {
        let codec = Codec::from_config(&config)
            .or_else(|problem| invalid(format!("{}: {problem}", config.key("compression.type"))))?;
        for (setting, value, least, unit) in [
            ("max.in.flight.requests.per.connection", config.max_in_flight_requests_per_connection, 1, ""),
            ("buffer.memory", config.buffer_memory, 1024, " bytes"),
            ("max.request.size", config.max_request_size, 128, " bytes"),
        ] {
            if value < least {
                return invalid(format!("{}: must be at least {least}{unit}", config.key(setting)));
            }
        }
        config.max_request_size = config.max_request_size.min(MAX_REQUEST_BYTES);
        config.buffer_memory = config.buffer_memory.min(usize::MAX / 4);
        // These end once the settings are fitted, which is before the client logs the others.
        Config::log_warnings(config.overruled_settings());
        fit_timeouts(&mut config)?;
        if config.is_topic_acks_overruled() {
            config.acks = Acks::All;
        }
        if new_partitioner.is_some() {
            // The user's own stands in for it.
            config.partitioner_class = None;
        } else {
            Config::log_warnings(config.partitioner_warning());
        }

        let limits = [
            (config.max_request_size, config.key("max.request.size")),
            (config.buffer_memory - OpenBatch::OVERHEAD, config.key("buffer.memory")),
        ];
        let (batch_limit, key) = limits[0].min(limits[1]);
        Ok(Self {
            is_idempotent: is_idempotent(&config)?,
            is_transactional: config.is_transactional(),
            codec,
            max_workers: available_parallelism().map_or(1, usize::from).min(MAX_WORKERS),
            batch_bytes: config.batch_size.min(batch_limit),
            record_limit: (batch_limit - HEADER_BYTES, key),
            partitioner: StandardPartitioner::from_config(&config)?,
            new_partitioner,
            backoff: config.retry_delays(),
            config,
        })
    }

    #[inline(always)]
    pub(super) fn check(&self, stamped: &Stamped<'_>) -> Result<(), Refused> {
        let is_valid = stamped.fits(self.record_limit.0)
            && stamped.timestamp >= 0
            && stamped.record.partition.is_none_or(|partition| partition >= 0);
        if is_valid { Ok(()) } else { Err(self.why_invalid(*stamped)) }
    }

    #[cold]
    fn why_invalid(&self, stamped: Stamped<'_>) -> Refused {
        let bytes = stamped.bytes(0, 0);
        let (limit, key) = self.record_limit;
        let error = match stamped.record.partition {
            _ if bytes > limit => Error::invalid_input(format!(
                "a record of {bytes} bytes is over the {limit} that {key} leaves room for"
            ))
            .with_code(Some(ErrorCode::MESSAGE_TOO_LARGE)),
            Some(partition @ ..0) => Error::invalid_input(format!("partition {partition} is negative")),
            _ => Error::invalid_input(format!("the timestamp {} is negative", stamped.timestamp)),
        };
        Refused::Invalid(error.into())
    }
}

/// A delivery must have time to linger and for one request. What the user didn't set gives way.
fn fit_timeouts(config: &mut Config) -> Result<(), Error> {
    let delivery_key = config.key("delivery.timeout.ms");
    let linger_key = config.key("linger.ms");
    let request_key = config.key("request.timeout.ms");
    let is_delivery_given = config.given_key("delivery.timeout.ms").is_some();

    if is_delivery_given && config.delivery_timeout <= config.linger {
        let may_linger_less = config.given_key("linger.ms").is_none() || config.is_linger_overruled();
        if !may_linger_less || config.delivery_timeout.is_zero() {
            return invalid(format!("{delivery_key}: must be above {linger_key}"));
        }
        config.linger = config.delivery_timeout / 2;
    }
    let left = config.delivery_timeout.saturating_sub(config.linger);
    if config.request_timeout <= left {
        return Ok(());
    }
    // librdkafka cuts a request's time to what is left of the delivery's. Java refuses the settings.
    let may_shorten_request = config.request_timeout == Config::default().request_timeout
        || request_key != "request.timeout.ms"
        || delivery_key != "delivery.timeout.ms";
    if may_shorten_request && !left.is_zero() {
        config.request_timeout = left;
        config.name_as("request.timeout.ms", delivery_key);
    } else if !is_delivery_given {
        config.delivery_timeout = config.linger.saturating_add(config.request_timeout);
    } else {
        return invalid(format!("{delivery_key}: must be at least {linger_key} plus {request_key}"));
    }
    Ok(())
}

/// As in Java, it is on unless it is unset and another setting rules it out.
fn is_idempotent(config: &Config) -> Result<bool, Error> {
    let needs = [
        (config.acks == Acks::All, format!("{}=all", config.key("acks"))),
        (config.retries > 0, format!("{} above 0", config.key("retries"))),
        (
            config.max_in_flight_requests_per_connection <= MAX_IDEMPOTENT_IN_FLIGHT,
            format!("{} of at most 5", config.key("max.in.flight.requests.per.connection")),
        ),
    ];
    let is_transactional = config.is_transactional();
    match (config.enable_idempotence, needs.iter().find(|(is_met, _)| !is_met)) {
        (Some(false), _) if is_transactional => invalid("transactional.id: needs enable.idempotence=true"),
        (_, Some((_, need))) if is_transactional => invalid(format!("transactional.id: needs {need}")),
        (Some(true), Some((_, need))) => invalid(format!("enable.idempotence: needs {need}")),
        (None, Some((_, need))) => {
            tracing::info!("idempotence is off, since it needs {need}");
            Ok(false)
        }
        (chosen, _) => Ok(chosen.unwrap_or(true)),
    }
}
