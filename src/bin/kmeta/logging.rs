//! Which of the library's logs reach stderr.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};
use std::{fmt, io};

use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::prelude::*;

use crate::args::{Cli, Command};
use crate::text::hush_warnings;

/// The library logs this for each attempt, so several times a second during an outage.
const REFRESH_FAILED: &str = "metadata refresh failed";
const REFRESH_FAILED_EVERY: Duration = Duration::from_secs(60);

pub fn start(cli: &Cli) {
    if cli.command.is_quiet() {
        hush_warnings();
    }
    // These have no other way to tell of an election, a missing topic, a cut log or a malformed node.
    let usual_level = match &cli.command {
        command if command.is_quiet() => None,
        Command::Node(_) => Some(Level::INFO),
        Command::Cluster(_) | Command::Consume(_) | Command::Produce(_) | Command::Perf(_) => {
            Some(Level::WARN)
        }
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
            .with((!cli.verbose).then(NoRepeats::default))
            .init();
    }
}

#[derive(Default)]
struct NoRepeats {
    refresh_failure_shown_at: Mutex<Option<Instant>>,
}

impl<S: Subscriber> Layer<S> for NoRepeats {
    fn event_enabled(&self, event: &Event<'_>, _: Context<'_, S>) -> bool {
        if message(event) != REFRESH_FAILED {
            return true;
        }
        let mut shown_at = self.refresh_failure_shown_at.lock().unwrap_or_else(PoisonError::into_inner);
        let is_due = shown_at.is_none_or(|at| at.elapsed() >= REFRESH_FAILED_EVERY);
        if is_due {
            *shown_at = Some(Instant::now());
        }
        is_due
    }
}

fn message(event: &Event<'_>) -> String {
    let mut message = String::new();
    event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
        if field.name() == "message" {
            message = format!("{value:?}");
        }
    });
    message
}
