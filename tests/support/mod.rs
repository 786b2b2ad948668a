//! What the tests, benchmarks and fuzz targets share.

#![allow(dead_code, reason = "each binary uses a part")]

pub mod counting;
pub mod fake_broker;
pub mod model;
pub mod process;
pub mod sim;
pub mod workload;
