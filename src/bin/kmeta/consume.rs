//! `kmeta consume`.

use std::collections::BTreeSet;
use std::io::{self, BufWriter, IsTerminal, Stdout, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use kmeta::{
    Config, ConsumedRecord, Consumer, OffsetReset, Position, Rebalance, TopicHandle, TopicPartition,
};

use crate::args::Consume;
use crate::failure::Failure;
use crate::interrupt::Interrupt;
use crate::text::{escaped, note};

const CHECK_EVERY: Duration = Duration::from_millis(50);
const COMMIT_EVERY: Duration = Duration::from_secs(5);

/// Shared with the rebalance callback, since an offset may be committed only once its line is out.
struct Output {
    stdout: BufWriter<Stdout>,
    is_terminal: bool,
    /// Whether the consumer has its partitions.
    is_assigned: bool,
    /// Whether a record was handed out whose line may not be whole.
    is_broken: bool,
}

fn lock(output: &Mutex<Output>) -> MutexGuard<'_, Output> {
    output.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Output {
    /// Pipes and files get the bytes as they are.
    fn field(&mut self, bytes: Option<&[u8]>) -> io::Result<()> {
        let bytes = bytes.unwrap_or_default();
        if self.is_terminal {
            self.stdout.write_all(escaped(&String::from_utf8_lossy(bytes)).as_bytes())
        } else {
            self.stdout.write_all(bytes)
        }
    }

    fn line(&mut self, record: &ConsumedRecord, separator: Option<&str>) -> io::Result<()> {
        if let Some(separator) = separator {
            self.field(record.key())?;
            self.stdout.write_all(separator.as_bytes())?;
        }
        self.field(record.value())?;
        self.stdout.write_all(b"\n")
    }

    /// If the group has moved on, its next owner prints some lines again.
    fn commit(&mut self, consumer: &mut Consumer, timeout: Duration) -> io::Result<()> {
        self.stdout.flush()?;
        if !self.is_broken {
            consumer.commit(timeout).unwrap_or_else(|error| note(&format!("warning: {error}")));
        }
        Ok(())
    }
}

pub fn run(args: &Consume) -> Result<(), Failure> {
    let timeout = args.connect.timeout;
    let config = args.connect.config(
        Config::default().auto_offset_reset(OffsetReset::Earliest).metadata_max_age(Duration::from_secs(10)),
    )?;
    let config = args.group.iter().fold(config, Config::group_id).enable_auto_commit(false);
    let mut consumer = Consumer::connect(config)?;
    let topic = consumer.metadata().await_partition(&args.topic, args.partition.unwrap_or(0), timeout)?;
    let output = Arc::new(Mutex::new(Output {
        stdout: BufWriter::new(io::stdout()),
        is_terminal: io::stdout().is_terminal(),
        is_assigned: args.group.is_none(),
        is_broken: false,
    }));
    if args.group.is_some() {
        subscribe(&mut consumer, args, output.clone())?;
    }
    let printed = print(&mut consumer, args, &topic, &output);
    // Even after a failure, or the group would wait a whole session for this member.
    let closed = consumer.close(timeout);
    printed.and(closed.map_err(Failure::from))
}

fn print(
    consumer: &mut Consumer,
    args: &Consume,
    topic: &TopicHandle,
    output: &Mutex<Output>,
) -> Result<(), Failure> {
    let (interrupt, mut committed_at, mut left, mut known_partitions) =
        (Interrupt::catch()?, Instant::now(), args.count.unwrap_or(u64::MAX), 0);
    let (mut patience, mut has_uncommitted) = (Duration::ZERO, false);
    while left > 0 && !interrupt.has_come() {
        if args.group.is_none()
            && let Ok(count) = topic.with_topic(|topic| topic.partition_count())
            && count > known_partitions
        {
            assign(consumer, args, known_partitions, count)?;
            known_partitions = count;
        }
        if has_uncommitted && committed_at.elapsed() > COMMIT_EVERY {
            lock(output).commit(consumer, args.connect.timeout)?;
            (committed_at, has_uncommitted) = (Instant::now(), false);
        }
        let polled = consumer.poll(patience);
        let mut output = lock(output);
        let Some(record) = polled.inspect_err(|_| drop(output.stdout.flush()))? else {
            // Whoever reads the lines is waiting for them.
            output.stdout.flush()?;
            if args.exit_at_end
                && output.is_assigned
                && consumer.assignment().all(|key| consumer.lag(key) == Some(0))
            {
                break;
            }
            patience = CHECK_EVERY;
            continue;
        };
        output.line(&record, args.key_separator.as_deref()).inspect_err(|_| output.is_broken = true)?;
        (left, patience, has_uncommitted) = (left - 1, Duration::ZERO, args.group.is_some());
    }
    Ok(lock(output).stdout.flush()?)
}

/// Partitions that are added later are read from their beginning.
fn assign(consumer: &mut Consumer, args: &Consume, known: usize, count: usize) -> Result<(), Failure> {
    let numbers = (0..count as i32).filter(|number| args.partition.is_none_or(|only| only == *number));
    consumer.assign(numbers.clone().map(|number| (&*args.topic, number)))?;
    let start = args.offset.filter(|_| known == 0).unwrap_or(Position::Beginning);
    Ok(numbers
        .filter(|number| *number as usize >= known)
        .try_for_each(|number| consumer.seek((&*args.topic, number), start))?)
}

/// `-o` applies to each partition the first time that it is assigned.
fn subscribe(consumer: &mut Consumer, args: &Consume, output: Arc<Mutex<Output>>) -> Result<(), Failure> {
    let (offset, timeout, mut seen) = (args.offset, args.connect.timeout, BTreeSet::<TopicPartition>::new());
    consumer.on_rebalance(move |consumer, rebalance| {
        let mut output = lock(&output);
        output.is_assigned = matches!(rebalance, Rebalance::Assigned { .. });
        match (rebalance, offset) {
            (Rebalance::Assigned { partitions: keys, .. }, Some(start)) => {
                let mut new = keys.iter().filter(|key| seen.insert((*key).clone()));
                new.try_for_each(|key| consumer.seek(key, start))
                    .unwrap_or_else(|error| note(&error.to_string()));
            }
            // If stdout has failed, the next line fails too, and ends the command.
            (Rebalance::Revoked { .. }, _) => drop(output.commit(consumer, timeout)),
            _ => {}
        }
    });
    Ok(consumer.subscribe([&args.topic])?)
}
