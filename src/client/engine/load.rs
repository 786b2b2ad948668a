//! The state of a broker's connection, in the order in which brokers are chosen.

use tokio::time::Instant;

use crate::ConnectionState;

/// How good a broker is for the next request; less is better.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Load {
    Ready { in_flight: usize },
    Connecting,
    Disconnected { last_dialled: Option<Instant> },
    Throttled { until: Instant },
    BackingOff { until: Instant },
}

impl Load {
    /// Allows for the time that has passed since it was noted.
    pub(crate) fn state(self) -> ConnectionState {
        match self {
            Self::Throttled { until } if until > Instant::now() => ConnectionState::Throttled,
            Self::BackingOff { until } if until > Instant::now() => ConnectionState::BackingOff,
            Self::Ready { .. } | Self::Throttled { .. } => ConnectionState::Ready,
            Self::Disconnected { .. } | Self::BackingOff { .. } => ConnectionState::Disconnected,
            Self::Connecting => ConnectionState::Connecting,
        }
    }
}
