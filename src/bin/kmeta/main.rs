//! The `kmeta` command line. It uses only the library's public API.

#![forbid(unsafe_code)]

mod args;
mod cluster;
mod compare;
mod consume;
mod demo;
mod describe;
mod events;
mod failure;
mod interrupt;
mod json;
mod lines;
mod node;
mod produce;
mod route;
mod source;
mod text;
mod values;
mod watch;

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use clap_complete::Shell;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use args::{Cli, Command};
use failure::Failure;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let cli = Cli::parse();
    // These have no other way to tell of an election, a closed connection, a cut log or a malformed node.
    let usual_level = match &cli.command {
        Command::Node(_) => Some(Level::INFO),
        Command::Cluster(_) | Command::Consume(_) => Some(Level::WARN),
        Command::Describe(args) => args.store.zookeeper.as_ref().map(|_| Level::WARN),
        Command::Watch(args) => args.store.zookeeper.as_ref().map(|_| Level::WARN),
        _ => None,
    };
    if let Some(level) = cli.verbose.then_some(Level::DEBUG).or(usual_level) {
        // Its report of a failed write would panic, on the same closed or full stderr.
        tracing_subscriber::fmt()
            .with_writer(io::stderr)
            .log_internal_errors(false)
            .with_max_level(level)
            .finish()
            // Other crates' logs may show the contents of nodes, which can be secrets.
            // The warnings about settings are printed with or without a log.
            .with(Targets::new().with_target("kmeta", level).with_target("kmeta::config", Level::ERROR))
            .init();
    }
    let out = &mut BufWriter::new(io::stdout().lock());
    let outcome = match cli.command {
        Command::Describe(args) => describe::run(&args, out),
        Command::Route(args) => route::run(args, out),
        Command::Watch(args) => watch::run(&args, out),
        Command::Consume(args) => consume::run(&args),
        Command::Produce(args) => produce::run(args),
        Command::Cluster(args) => cluster::run(args, out),
        Command::Node(args) => node::run(args, out),
        Command::Demo => demo::run(out),
        Command::Completions { shell } => write_completions(shell, out),
    };
    // What was printed before a failure is still wanted.
    let flushed = out.flush().map_err(Failure::from);
    outcome.and(flushed).map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}

fn write_completions(shell: Shell, out: &mut impl Write) -> Result<(), Failure> {
    // The generator panics on a failed write, as to a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "kmeta", &mut script);
    Ok(out.write_all(&script)?)
}
