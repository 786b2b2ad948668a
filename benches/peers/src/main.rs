//! Runs kmeta and its peers in turn on the same bytes, and writes the tables and the chart into `docs/`.
//!
//! ```sh
//! cargo run --release --manifest-path benches/peers/Cargo.toml [-- GROUP...]
//! ```
//!
//! With groups (`lookups`, `many_keys`, `threads`, `updates`, `memory`, `java`), it runs one round of those and only prints.

#[path = "../../../tests/support/mod.rs"]
mod support;

mod contenders;
mod java;
mod lookups;
mod many_keys;
mod memory;
mod page;
mod report;
mod results;
mod threads;
mod updates;
mod workloads;

use std::path::Path;
use std::{env, process};

use results::Results;
use workloads::Workloads;

#[global_allocator]
static ALLOCATOR: memory::Metered = memory::Metered;

const ROUNDS: usize = 3;
type Group = fn(&Workloads, &mut Results);
const GROUPS: [(&str, Group); 6] = [
    ("lookups", lookups::run),
    ("many_keys", many_keys::run),
    ("threads", threads::run),
    ("updates", updates::run),
    ("memory", memory::run),
    ("java", java::run),
];

fn main() {
    let chosen: Vec<_> = env::args().skip(1).collect();
    if let Some(unknown) = chosen.iter().find(|name| GROUPS.iter().all(|(known, _)| known != name)) {
        eprintln!("unknown group {unknown:?}; choose from {:?}", GROUPS.map(|(name, _)| name));
        process::exit(2);
    }
    let (workloads, mut results) = (Workloads::new(), Results::default());
    for round in 1..=if chosen.is_empty() { ROUNDS } else { 1 } {
        for (name, run) in
            GROUPS.iter().filter(|(name, _)| chosen.is_empty() || chosen.iter().any(|chosen| chosen == name))
        {
            eprintln!("round {round}: {name}");
            run(&workloads, &mut results);
        }
    }

    let tables = report::tables(&results);
    println!("{tables}");
    if chosen.is_empty() {
        let docs = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs");
        page::replace(&docs.join("benchmarks.md"), "benches/peers", &tables);
    }
}
