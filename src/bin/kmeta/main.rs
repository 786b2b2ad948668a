//! The `kmeta` command line. It uses only the library's public API.

#![forbid(unsafe_code)]

mod args;
mod compare;
mod demo;
mod describe;
mod events;
mod failure;
mod json;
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
    if cli.verbose {
        tracing_subscriber::fmt().with_writer(io::stderr).with_max_level(Level::DEBUG).init();
    }
    let out = &mut BufWriter::new(io::stdout().lock());
    let outcome = match cli.command {
        Command::Describe(args) => describe::run(&args, out),
        Command::Route(args) => route::run(args, out),
        Command::Watch(args) => watch::run(&args, out),
        Command::Demo => demo::run(out),
    };
    // What was printed before a failure is still wanted.
    let flushed = out.flush().map_err(Failure::from);
    outcome.and(flushed).map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}
