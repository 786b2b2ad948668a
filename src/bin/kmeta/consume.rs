//! `kmeta consume`.

mod outage;
mod output;
mod plan;
mod spans;
mod template;

use std::collections::BTreeSet;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use kmeta::{Config, Consumer, Rebalance, TopicHandle, TopicPartition};

use crate::args::Consume;
use crate::failure::Failure;
use crate::interrupt::Interrupt;
use crate::text::{note, warn};
use crate::values::Start;
use outage::Outage;
use output::Output;
use plan::Plan;
use spans::Spans;
pub use template::Template;

const CHECK_EVERY: Duration = Duration::from_millis(50);
const COMMIT_EVERY: Duration = Duration::from_secs(5);
/// In records. Busy partitions must not keep the quiet ones from finding their start or their end.
const REVIEW_EVERY: u64 = 4096;

/// Shared with the rebalance callback, since an offset may be committed only once its line is out.
struct Reading {
    output: Output,
    spans: Spans,
    /// Whether the consumer has its partitions.
    is_assigned: bool,
    /// When its group last gave it partitions, or none.
    rebalanced_at: Option<Instant>,
}

fn lock(reading: &Mutex<Reading>) -> MutexGuard<'_, Reading> {
    reading.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Reading {
    /// A newcomer's share can be empty until other members have given up theirs.
    fn awaits_partitions(&self, consumer: &Consumer, timeout: Duration) -> bool {
        let is_empty = consumer.assignment().next().is_none();
        !self.is_assigned || (is_empty && self.rebalanced_at.is_some_and(|at| at.elapsed() < timeout))
    }

    /// If the group has moved on, its next owner prints some lines again.
    fn commit_or_warn(&mut self, consumer: &mut Consumer, timeout: Duration) -> io::Result<()> {
        self.output.flush()?;
        if let Err(error) = self.commit_flushed(consumer, timeout) {
            warn(error);
        }
        Ok(())
    }

    fn commit_flushed(&self, consumer: &mut Consumer, timeout: Duration) -> Result<(), kmeta::Error> {
        if self.output.is_broken() {
            return Ok(());
        }
        if consumer.assignment().all(|key| self.spans.has_started(key)) {
            consumer.commit(timeout)
        } else {
            let started = consumer.assignment().filter(|key| self.spans.has_started(key));
            let offsets: Vec<_> =
                started.filter_map(|key| Some((key.clone(), consumer.position(key)?))).collect();
            consumer.commit_offsets(offsets, timeout)
        }
    }
}

pub fn run(args: &Consume) -> Result<(), Failure> {
    if args.group.is_some() && args.partition().is_some() {
        return Err(Failure::Usage("--partition can't be used with --group, which shares them out".into()));
    }
    let timeout = args.connect.timeout;
    let mut config = args.connect.config(Config::default().metadata_max_age(Duration::from_secs(10)))?;
    if let Some(group) = &args.group {
        config = config.group_id(group);
    }
    let (plan, config) = Plan::new(args, config);
    let mut consumer = Consumer::connect(config)?;
    // With nothing assigned yet, a commit only checks that there is a group.
    if plan.start == Start::Stored && consumer.commit(timeout).is_err() {
        return Err(Failure::Usage("-o stored needs -G GROUP, or the setting group.id".into()));
    }
    let mut topics = Vec::new();
    for name in BTreeSet::from_iter(&args.topics) {
        topics.push(consumer.metadata().await_partition(name, args.partition().unwrap_or(0), timeout)?);
    }
    let reading = Arc::new(Mutex::new(Reading {
        output: Output::new(args, consumer.metadata()),
        spans: Spans::new(plan),
        is_assigned: args.group.is_none(),
        rebalanced_at: None,
    }));
    if args.group.is_some() {
        subscribe(&mut consumer, args, plan, reading.clone())?;
    }
    let mut printed = print(&mut consumer, args, plan, &topics, &reading);
    // A member commits as it gives up its partitions.
    if plan.commits && args.group.is_none() {
        let mut reading = lock(&reading);
        // If stdout has failed, so has `print`.
        if reading.output.flush().is_ok() {
            printed = printed.and(reading.commit_flushed(&mut consumer, timeout).map_err(Failure::from));
        }
    }
    // Even after a failure, or the group would wait a whole session for this member.
    let closed = consumer.close(timeout);
    printed.and(closed.map_err(Failure::from))
}

fn print(
    consumer: &mut Consumer,
    args: &Consume,
    plan: Plan,
    topics: &[TopicHandle],
    reading: &Mutex<Reading>,
) -> Result<(), Failure> {
    let interrupt = Interrupt::catch()?;
    let mut printed = 0;
    let mut known_partitions = vec![0; topics.len()];
    let mut outage = Outage::new(args.connect.timeout);
    let mut committed_at = Instant::now();
    let mut has_uncommitted = false;
    let mut patience = Duration::ZERO;
    while printed < args.count.unwrap_or(u64::MAX) && !interrupt.has_come() {
        // Not for each record, since there may be many topics.
        if args.group.is_none() && (!patience.is_zero() || printed.is_multiple_of(REVIEW_EVERY)) {
            assign(consumer, args, plan, &mut lock(reading).spans, topics, &mut known_partitions)?;
        }
        if has_uncommitted && committed_at.elapsed() > COMMIT_EVERY {
            lock(reading).commit_or_warn(consumer, args.connect.timeout)?;
            committed_at = Instant::now();
            has_uncommitted = false;
        }
        let polled = consumer.poll(patience);
        let mut reading = lock(reading);
        if let Some(record) = polled.inspect_err(|_| drop(reading.output.flush()))? {
            patience = Duration::ZERO;
            outage.note_record();
            if !reading.spans.admit(consumer, &record)? {
                continue;
            }
            reading.output.print(&record)?;
            printed += 1;
            has_uncommitted = plan.commits;
            if !printed.is_multiple_of(REVIEW_EVERY) {
                continue;
            }
        } else {
            // Whoever reads the lines is waiting for them.
            reading.output.flush()?;
            patience = CHECK_EVERY;
            if plan.stops_at_end {
                outage.check(consumer)?;
                outage.check_leaders(
                    consumer,
                    consumer.assignment().filter(|key| !reading.spans.has_stopped(key)),
                )?;
            }
        }
        if !reading.awaits_partitions(consumer, args.connect.timeout) && reading.spans.review(consumer)? {
            break;
        }
    }
    Ok(lock(reading).output.flush()?)
}

/// Partitions that are added later are read from their beginning.
fn assign(
    consumer: &mut Consumer,
    args: &Consume,
    plan: Plan,
    spans: &mut Spans,
    topics: &[TopicHandle],
    known: &mut [usize],
) -> Result<(), Failure> {
    for (topic, known) in topics.iter().zip(known) {
        let count = topic.with_topic(|topic| topic.partition_count()).unwrap_or(0);
        let numbers = (*known as i32..count as i32)
            .filter(|number| args.partition().is_none_or(|only| only == *number));
        let added = Vec::from_iter(numbers.map(|number| TopicPartition::new(topic.name(), number)));
        let start = if *known == 0 { plan.start } else { Start::Beginning };
        *known = count.max(*known);
        if !added.is_empty() {
            consumer.assign(Vec::from_iter(consumer.assignment().chain(&added).cloned()))?;
        }
        for key in added {
            spans.take_up(consumer, key, start)?;
        }
    }
    Ok(())
}

fn subscribe(
    consumer: &mut Consumer,
    args: &Consume,
    plan: Plan,
    reading: Arc<Mutex<Reading>>,
) -> Result<(), Failure> {
    let timeout = args.connect.timeout;
    consumer.on_rebalance(move |consumer, rebalance| {
        let mut reading = lock(&reading);
        // After an incremental revocation, no `Assigned` need follow.
        reading.is_assigned = match rebalance {
            Rebalance::Revoked { partitions, .. } => partitions.len() < consumer.assignment().count(),
            other => matches!(other, Rebalance::Assigned { .. }),
        };
        match rebalance {
            Rebalance::Assigned { partitions, .. } => {
                reading.rebalanced_at = Some(Instant::now());
                for key in partitions {
                    if let Err(error) = reading.spans.take_up(consumer, key.clone(), plan.start) {
                        note(&error.to_string());
                    }
                }
            }
            // If stdout has failed, the next line fails too, and ends the command.
            Rebalance::Revoked { .. } if plan.commits => drop(reading.commit_or_warn(consumer, timeout)),
            _ => {}
        }
    });
    Ok(consumer.subscribe(&args.topics)?)
}
