//! Every test that needs nothing but the public API and loopback, in one binary so that it links once.

#[cfg(not(all(feature = "cli", feature = "metrics")))]
#[path = "../support/features_off.rs"]
mod features_off;
#[cfg(feature = "metrics")]
#[path = "../support/recorder.rs"]
mod recorder;
#[path = "../support/mod.rs"]
mod support;

mod building;
mod changes;
#[cfg(feature = "cli")]
mod cli;
#[cfg(feature = "client")]
mod client;
mod config;
mod config_keys;
#[cfg(feature = "properties")]
mod config_providers;
mod epochs;
mod errors;
mod field_failures;
mod hints;
mod many_keys;
mod operating;
mod partitioners;
mod properties;
#[cfg(feature = "properties")]
mod properties_files;
mod rebootstrap;
#[cfg(feature = "sasl")]
mod sasl;
mod schedule;
mod snapshot;
mod topics;
mod vectors;
mod waiting;
mod wire;
