//! Runs kmeta's producer and its peers in turn, and writes the tables into `docs/benchmarks.md`.

#[path = "../../src/page.rs"]
mod page;
#[path = "../../src/results.rs"]
#[allow(dead_code, reason = "only its statistics and formats fit")]
mod results;
#[path = "../../../../tests/support/mod.rs"]
mod support;

mod brokers;
mod case;
mod contenders;
mod groups;
mod options;
mod process;
mod report;
mod who;

use std::env;
use std::path::Path;

use brokers::HERE;
use options::Options;
use report::Report;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() {
    let args: Vec<_> = env::args().skip(1).collect();
    if let Some(rest) = args.strip_prefix(&[contenders::COMMAND.to_owned()]) {
        return contenders::serve(rest);
    }
    if args.iter().any(|arg| arg == "--help") {
        return println!("{}", options::USAGE);
    }
    let options = Options::parse(&args).unwrap_or_else(|problem| {
        eprintln!("{problem}\n\n{}", options::USAGE);
        std::process::exit(2)
    });
    options.contenders.iter().for_each(|who| who.build());

    let mut report = Report::default();
    for group in &options.groups {
        groups::run(*group, &options, &mut report);
    }
    let tables = report.tables();
    println!("{tables}");
    if args.is_empty() {
        let path = Path::new(HERE).join("../../../docs/benchmarks.md");
        page::replace(&path, "benches/peers/producers", &tables);
    }
}
