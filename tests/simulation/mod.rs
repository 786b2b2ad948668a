//! The shipped engine, producer and consumer in virtual time, against a model of a cluster. The library's unit
//! tests include this, since it stands in for the private transport. `KMETA_SEED` runs one seed alone, exactly as before.

mod brokers;
mod consuming;
mod creating;
mod dispatching;
mod exactly_once;
mod fetches;
mod fetching;
mod groups;
mod members;
mod producing;
mod rebalancing;
mod transacting;
mod transactions;
mod world;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

const TOPIC: &str = "t";
/// Only producers use it.
const OUTPUT: &str = "out";

const fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

const fn secs(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// `KMETA_FULL=1` turns the quick count into the long one. False if only one seed ran.
fn for_each_seed(quick: u64, full: u64, mut run: impl FnMut(u64)) -> bool {
    let only = std::env::var("KMETA_SEED").ok().map(|seed| seed.parse::<u64>().unwrap());
    let count = if std::env::var("KMETA_FULL").is_ok_and(|value| value == "1") { full } else { quick };
    for seed in only.map_or(0..count, |seed| seed..seed + 1) {
        catch_unwind(AssertUnwindSafe(|| run(seed))).unwrap_or_else(|_| panic!("KMETA_SEED={seed}"));
    }
    only.is_none()
}
