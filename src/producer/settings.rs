//! The producer's settings, checked against each other.

use std::time::Duration;

use super::accumulator::{BATCH_HEADER_BYTES, OpenBatch};
use crate::time::Backoff;
use crate::{Acks, Config, Error, Partitioner, StandardPartitioner};

/// Brokers remember this many batches of each producer.
const MAX_IDEMPOTENT_IN_FLIGHT: usize = 5;
/// Well within the `i32` of a frame's size.
const MAX_REQUEST_BYTES: usize = 1 << 30;

pub(super) type NewPartitioner = Box<dyn Fn() -> Box<dyn Partitioner + Send> + Send + Sync>;

pub(super) struct Settings {
    pub(super) config: Config,
    pub(super) is_idempotent: bool,
    pub(super) batch_bytes: usize,
    /// The largest record, and the key of the setting that says so.
    pub(super) record_limit: (usize, &'static str),
    pub(super) partitioner: StandardPartitioner,
    pub(super) new_partitioner: Option<NewPartitioner>,
    pub(super) backoff: Backoff,
}

fn invalid<T>(message: impl Into<String>) -> Result<T, Error> {
    Err(Error::invalid_input(message))
}

impl Settings {
    pub(super) fn new(mut config: Config, new_partitioner: Option<NewPartitioner>) -> Result<Self, Error> {
        if config.transactional_id.is_some() {
            return invalid("transactional.id: kmeta's producer has no transactions");
        }
        config
            .compression_type
            .check_available()
            .or_else(|problem| invalid(format!("compression.type: {problem}")))?;
        for (key, value, least) in [
            ("max.in.flight.requests.per.connection", config.max_in_flight_requests_per_connection, 1),
            ("buffer.memory", config.buffer_memory, 1024),
            ("max.request.size", config.max_request_size, 128),
        ] {
            if value < least {
                return invalid(format!("{key}: must be at least {least}"));
            }
        }
        config.max_request_size = config.max_request_size.min(MAX_REQUEST_BYTES);
        config.buffer_memory = config.buffer_memory.min(usize::MAX / 4);
        fit_timeouts(&mut config)?;
        if new_partitioner.is_some() {
            // The user's own stands in for it.
            config.partitioner_class = None;
        }

        let limits = [
            (config.max_request_size, "max.request.size"),
            (config.buffer_memory - OpenBatch::OVERHEAD, "buffer.memory"),
        ];
        let (batch_limit, key) = limits[0].min(limits[1]);
        Ok(Self {
            is_idempotent: is_idempotent(&config)?,
            batch_bytes: config.batch_size.min(batch_limit),
            record_limit: (batch_limit - BATCH_HEADER_BYTES, key),
            partitioner: StandardPartitioner::from_config(&config)?,
            new_partitioner,
            backoff: config.retry_delays(),
            config,
        })
    }
}

/// A delivery must have time to linger and for one request. A default request timeout gives way.
fn fit_timeouts(config: &mut Config) -> Result<(), Error> {
    let left = config.delivery_timeout.saturating_sub(config.linger);
    if config.request_timeout == Config::default().request_timeout && left > Duration::ZERO {
        config.request_timeout = config.request_timeout.min(left);
    }
    if config.request_timeout <= left {
        Ok(())
    } else {
        invalid("delivery.timeout.ms: must be at least linger.ms plus request.timeout.ms")
    }
}

/// As in Java, it is on unless it is unset and another setting rules it out.
fn is_idempotent(config: &Config) -> Result<bool, Error> {
    let needs = [
        (config.acks == Acks::All, "acks=all"),
        (config.retries > 0, "retries above 0"),
        (
            config.max_in_flight_requests_per_connection <= MAX_IDEMPOTENT_IN_FLIGHT,
            "max.in.flight.requests.per.connection of at most 5",
        ),
    ];
    match (config.enable_idempotence, needs.iter().find(|(is_met, _)| !is_met)) {
        (Some(true), Some((_, need))) => invalid(format!("enable.idempotence: needs {need}")),
        (None, Some((_, need))) => {
            tracing::info!("idempotence is off, since it needs {need}");
            Ok(false)
        }
        (chosen, _) => Ok(chosen.unwrap_or(true)),
    }
}
