//! The `kmeta` command line. It uses only the library's public API.

#![forbid(unsafe_code)]

mod admin;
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
mod kraft;
mod lines;
mod logging;
mod node;
mod perf;
mod produce;
mod record_json;
mod route;
mod separator;
mod source;
mod text;
mod values;
mod watch;

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use clap::CommandFactory;
use clap_complete::Shell;

use args::{Cli, Command};
use failure::Failure;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let cli = Cli::read();
    logging::start(&cli);
    let out = &mut BufWriter::new(io::stdout().lock());
    let outcome = match cli.command {
        Command::Describe(args) => describe::run(&args, out),
        Command::Route(args) => route::run(args, out),
        Command::Watch(args) => watch::run(&args, out),
        Command::Consume(args) => consume::run(&args),
        Command::Produce(args) => produce::run(args),
        Command::Topics(args) => admin::topics::run(&args, out),
        Command::Groups(args) => admin::groups::run(&args, out),
        Command::Offsets(args) => admin::offsets::run(&args, out),
        Command::Perf(args) => perf::run(&args, out),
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
