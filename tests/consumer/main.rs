//! The consumer as its users meet it, against the embedded cluster.

#[cfg(feature = "metrics")]
#[path = "../support/recorder.rs"]
mod recorder;
#[path = "../support/mod.rs"]
mod support;
#[path = "../support/warnings.rs"]
mod warnings;

mod command;
mod commits;
mod events;
mod failures;
mod fairness;
mod figures;
mod formats;
mod groups;
mod handle;
mod logins;
mod passing_errors;
mod patterns;
mod positions;
mod reading;
mod rig;
mod sharing;
mod stored_offsets;
mod streams;
mod throttling;
mod warned;
mod yielding;
