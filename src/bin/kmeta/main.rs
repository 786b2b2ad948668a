//! The `kmeta` command line. It uses only the library's public API.

#![forbid(unsafe_code)]

mod args;
mod cluster;
mod compare;
mod demo;
mod describe;
mod events;
mod failure;
mod interrupt;
mod json;
mod lines;
mod produce;
mod route;
mod source;
mod text;
mod watch;

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use clap::Parser;
use tracing::Level;

use args::{Cli, Command};
use failure::Failure;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let cli = Cli::parse();
    // A server has no other way to say why it closed a connection or cut a log.
    let is_server = matches!(cli.command, Command::Cluster(_));
    if let Some(level) = cli.verbose.then_some(Level::DEBUG).or(is_server.then_some(Level::WARN)) {
        // Its report of a failed write would panic, on the same closed or full stderr.
        tracing_subscriber::fmt()
            .with_writer(io::stderr)
            .log_internal_errors(false)
            .with_max_level(level)
            .init();
    }
    let out = &mut BufWriter::new(io::stdout().lock());
    let outcome = match cli.command {
        Command::Describe(args) => describe::run(&args, out),
        Command::Route(args) => route::run(args, out),
        Command::Watch(args) => watch::run(&args, out),
        Command::Produce(args) => produce::run(args),
        Command::Cluster(args) => cluster::run(args, out),
        Command::Demo => demo::run(out),
    };
    // What was printed before a failure is still wanted.
    let flushed = out.flush().map_err(Failure::from);
    outcome.and(flushed).map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}
