//! `kmeta produce`.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread;
use std::time::Duration;

use indicatif::{HumanCount, ProgressBar};
use kmeta::{Config, Error, ErrorKind, Header, Producer, Record};

use crate::args::Produce;
use crate::failure::Failure;
use crate::interrupt::Interrupt;
use crate::lines::Lines;
use crate::source::print_warnings;
use crate::text::{count, note};

/// Failures beyond this many are only counted.
const SHOWN_FAILURES: u64 = 10;
const PROGRESS_EVERY: Duration = Duration::from_millis(20);

/// Relaxed throughout: they guard no data.
struct Tally {
    failed: AtomicU64,
    /// Set once the cluster has stopped taking records, when reading on would only lose more.
    is_hopeless: AtomicBool,
    /// Draws only on a terminal.
    progress: ProgressBar,
}

impl Tally {
    fn fail(&self, line: u64, error: &Error) {
        if self.failed.fetch_add(1, Ordering::Relaxed) < SHOWN_FAILURES {
            self.progress.suspend(|| note(&format!("line {line}: {error}")));
        }
        self.is_hopeless.fetch_or(
            !matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::Rejected),
            Ordering::Relaxed,
        );
    }
}

pub fn run(args: Produce) -> Result<(), Failure> {
    let timeout = args.connect.timeout;
    let mut config = args.connect.config(Config::default().max_block(Duration::MAX))?;
    print_warnings(config.partitioner_warning());
    if let Some(codec) = &args.compression {
        config = config.set("compression.type", codec)?;
    }
    let (producer, interrupt) = (Producer::connect(config)?, Interrupt::catch()?);
    let tally =
        Arc::new(Tally { failed: 0.into(), is_hopeless: false.into(), progress: ProgressBar::new_spinner() });

    // On its own thread, since nothing can interrupt a read of stdin.
    let (sender, counts) = (producer.clone(), tally.clone());
    let feeding = thread::spawn(move || {
        let fed = feed(&args, &sender, &counts);
        // Each failure is in the tally.
        let _ = sender.close(Duration::MAX);
        fed
    });
    while !feeding.is_finished() && !interrupt.comes_within(PROGRESS_EVERY) {
        let (delivered, seconds) = (producer.stats().delivered(), tally.progress.elapsed().as_secs_f64());
        // Until then it would draw over what the user is typing.
        if delivered > 0 && !io::IsTerminal::is_terminal(&io::stdin()) {
            tally.progress.set_message(format!(
                "{} records delivered, {} a second",
                HumanCount(delivered),
                HumanCount((delivered as f64 / seconds) as u64)
            ));
        }
    }
    let fed = if feeding.is_finished() {
        feeding.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    } else {
        Ok(())
    };
    // After Ctrl-C, what has been read still gets its chance.
    let _ = producer.close(timeout);
    tally.progress.finish_and_clear();

    let delivered = count(producer.stats().delivered() as usize, "record");
    if !tally.progress.is_hidden() {
        note(&format!("delivered {delivered}"));
    }
    match tally.failed.load(Ordering::Relaxed) {
        0 => fed,
        failed => fed.and(Err(Failure::Failed(format!("delivered {delivered}; {failed} failed")))),
    }
}

fn feed(args: &Produce, producer: &Producer, tally: &Arc<Tally>) -> Result<(), Failure> {
    let header = |text| match str::split_once(text, '=') {
        Some((key, value)) => Header::new(key, value),
        None => Header::null(text),
    };
    let headers: Vec<_> = args.headers.iter().map(|text| header(text)).collect();
    let mut lines = Lines::new(io::stdin().lock());
    while let Some((number, line)) = lines.next()? {
        if number == 1 {
            await_topic(args, producer)?;
        }
        if tally.is_hopeless.load(Ordering::Relaxed) {
            return Err(Failure::Failed(format!(
                "gave up at line {number}, after {} failed",
                count(tally.failed.load(Ordering::Relaxed) as usize, "record")
            )));
        }
        let tally = tally.clone();
        match producer.send(record(args, line).headers(&headers)) {
            Ok(delivery) => {
                delivery.on_done(move |fate| fate.err().iter().for_each(|error| tally.fail(number, error)))
            }
            Err(error) => tally.fail(number, &error),
        }
    }
    Ok(())
}

/// So that a wrong address or name fails within `--timeout`, and not only when the records expire.
fn await_topic(args: &Produce, producer: &Producer) -> Result<(), Error> {
    let metadata = producer.metadata();
    metadata.request_creation(&metadata.track(&args.topic)?);
    metadata.await_partition(&args.topic, args.partition.unwrap_or(0), args.connect.timeout).map(drop)
}

fn record<'a>(args: &'a Produce, line: &'a [u8]) -> Record<'a> {
    let split = args.key_separator.as_ref().and_then(|separator| {
        let at = line.windows(separator.len()).position(|window| window == separator.as_bytes())?;
        Some((&line[..at], &line[at + separator.len()..]))
    });
    let is_given = |field: &&[u8]| !(field.is_empty() && args.empty_is_null);
    let mut record = args.partition.into_iter().fold(Record::new(&args.topic), Record::partition);
    if let Some(key) = split.map(|(key, _)| key).filter(is_given) {
        record = record.key(key);
    }
    Some(split.map_or(line, |(_, value)| value)).filter(is_given).map_or(record, |value| record.value(value))
}
