//! Each contender behind one trait, so that all do the same work.

mod home_made;
mod kmeta;
mod krafka;

use std::time::Instant;

use crate::results::Who;
use crate::workloads::{Workload, Workloads};
pub use home_made::{HomeMade, Locked, Sharded};
pub use {kmeta::Kmeta, krafka::Krafka};

/// Partition, leader and epoch.
pub type Route = (i32, i32, i32);

pub trait Contender: Sync + Sized {
    const WHO: Who;

    /// Wants the topics of `workload`, and has had no response yet.
    fn new(workloads: &Workloads, workload: &Workload) -> Self;

    /// Takes a full response. Returns the nanoseconds from its bytes to the published result.
    fn update(&self, workloads: &Workloads, workload: &Workload) -> f64;

    /// Asks for one more topic and takes its response, in that many nanoseconds.
    fn add_topic(&self, workloads: &Workloads, added: &Workload) -> f64;

    /// One thread's fastest way from a topic's name and a key to a route.
    fn router(&self) -> impl FnMut(&str, &[u8]) -> Route;

    /// The epoch must be higher than any before.
    fn hint(&self, topic: &str, route: Route);

    fn loaded(workloads: &Workloads, workload: &Workload) -> Self {
        let contender = Self::new(workloads, workload);
        contender.update(workloads, workload);
        contender
    }
}

/// The result is dropped after the clock has stopped.
pub fn nanos<T>(work: impl FnOnce() -> T) -> f64 {
    let start = Instant::now();
    let _result = std::hint::black_box(work());
    start.elapsed().as_nanos() as f64
}

/// Calls a generic function once for each contender, and collects what it returns.
macro_rules! for_each_contender {
    ($function:ident($($argument:expr),*)) => {{
        use $crate::contenders::{HomeMade, Kmeta, Krafka, Locked, Sharded};
        [
            $function::<Kmeta>($($argument),*),
            $function::<Krafka>($($argument),*),
            $function::<HomeMade<Locked>>($($argument),*),
            $function::<HomeMade<Sharded>>($($argument),*),
        ]
    }};
}
pub(crate) use for_each_contender;
