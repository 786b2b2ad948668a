//! What the tests, benchmarks and fuzz targets share.

#![allow(dead_code, unused_imports, reason = "each binary uses a part")]

pub mod counting;
pub mod dice;
pub mod fake_broker;
pub mod model;
pub mod process;
pub mod properties;
pub mod proxy;
pub mod raw_client;
pub mod raw_transactor;
pub mod reference;
pub mod sasl_front;
pub mod sim;
pub mod workload;

/// `KMETA_FULL=1` asks for it.
pub fn is_long_run() -> bool {
    std::env::var_os("KMETA_FULL").is_some_and(|value| value == "1")
}

pub fn count(quick: u64, full: u64) -> u64 {
    if is_long_run() { full } else { quick }
}
