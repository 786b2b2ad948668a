//! `kmeta produce`.

mod outlook;
mod transaction;

use std::fmt::Display;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::Duration;

use indicatif::{HumanCount, ProgressBar};
use kmeta::{Config, Delivered, Error, ErrorKind, Header, Metadata, Producer, Record};

use crate::args::Produce;
use crate::failure::Failure;
use crate::interrupt::Interrupt;
use crate::lines::Lines;
use crate::record_json::JsonRecord;
use crate::source::print_warnings;
use crate::text::{count, note};
use crate::values::HeaderFlag;
use outlook::{Outlook, Probe};

/// Failures beyond this many are only counted.
const SHOWN_FAILURES: u64 = 10;
const PROGRESS_EVERY: Duration = Duration::from_millis(20);

struct Tally {
    /// Relaxed: it guards no data.
    failed: AtomicU64,
    outlook: Outlook,
    /// Draws only on a terminal.
    progress: ProgressBar,
}

impl Tally {
    fn new(args: &Produce) -> Arc<Self> {
        let progress = if args.quiet { ProgressBar::hidden() } else { ProgressBar::new_spinner() };
        Arc::new(Self { failed: 0.into(), outlook: Outlook::default(), progress })
    }

    fn failed(&self) -> u64 {
        self.failed.load(Ordering::Relaxed)
    }

    fn fail(&self, line: u64, error: &Error) {
        self.outlook.note_failure(line, error);
        self.report(line, error);
    }

    fn report(&self, line: u64, error: &dyn Display) {
        if self.failed.fetch_add(1, Ordering::Relaxed) < SHOWN_FAILURES {
            self.progress.suspend(|| note(&format!("line {line}: {error}")));
        }
    }

    fn listener(self: Arc<Self>) -> impl FnMut(u64, Result<&Delivered, &Error>) + Send {
        move |line, fate| match fate {
            Ok(_) => self.outlook.note_delivery(),
            // The line is not to blame.
            Err(error) if error.kind() == ErrorKind::Aborted => {}
            Err(error) => self.fail(line, error),
        }
    }

    fn show_progress(&self, delivered: u64) {
        let seconds = self.progress.elapsed().as_secs_f64();
        // Until then it would draw over what the user is typing.
        if delivered > 0 && !io::IsTerminal::is_terminal(&io::stdin()) {
            self.progress.set_message(format!(
                "{} records delivered, {} a second",
                HumanCount(delivered),
                HumanCount((delivered as f64 / seconds) as u64)
            ));
        }
    }
}

pub fn run(args: Produce) -> Result<(), Failure> {
    let timeout = args.connect.timeout;
    let mut config = args.connect.config(Config::default().max_block(Duration::MAX))?;
    print_warnings(config.partitioner_warning());
    if let Some(codec) = &args.compression {
        config = config.set("compression.type", codec)?;
    }
    if config.is_transactional() {
        return transaction::run(args, config);
    }
    let producer = Producer::connect(config)?;
    let interrupt = Interrupt::catch()?;
    let tally = Tally::new(&args);

    // On its own thread, since nothing can interrupt a read of stdin.
    let sender = producer.with_listener(tally.clone().listener());
    let counts = tally.clone();
    let feeding = thread::spawn(move || {
        let fed = feed(&args, sender.metadata(), &counts, |line, record| {
            if let Err(error) = sender.send(record) {
                counts.fail(line, &error);
            }
            Ok(())
        });
        // Each failure is in the tally.
        let _ = sender.close(Duration::MAX);
        fed
    });
    while !feeding.is_finished() && !interrupt.comes_within(PROGRESS_EVERY) {
        tally.show_progress(producer.stats().delivered());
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
    let failed = tally.failed();
    if failed == 0 {
        return fed;
    }
    if let Err(Failure::Failed(why) | Failure::Usage(why)) = &fed {
        note(why);
    }
    Err(Failure::Failed(format!("delivered {delivered}; {failed} failed")))
}

/// Gives `send` each line's number and record.
fn feed(
    args: &Produce,
    metadata: &Metadata,
    tally: &Tally,
    send: impl Fn(u64, Record<'_>) -> Result<(), Failure>,
) -> Result<(), Failure> {
    let headers: Vec<_> = args.headers.iter().map(header).collect();
    let mut probe = Probe::new(args, metadata);
    let mut lines = Lines::new(io::stdin().lock()).ending_with(args.delimiter.as_ref()).escaped(args.json);
    while let Some((number, line)) = lines.next()? {
        if number == 1 {
            await_topic(args, metadata, line)?;
        }
        if let Some(why) = tally.outlook.why_hopeless(&mut probe) {
            return Err(Failure::Failed(format!("gave up at line {number}: {why}")));
        }
        if !args.json {
            tally.outlook.note_send(number);
            send(number, record(args, line).headers(&headers).tag(number))?;
        } else if !line.trim_ascii().is_empty() {
            match JsonRecord::parse(line) {
                Ok(parsed) => {
                    let headers = Vec::from_iter(parsed.headers().chain(headers.iter().copied()));
                    let record = json_record(args, &parsed, metadata)
                        .map_err(|why| Failure::Failed(format!("gave up at line {number}: {why}")))?;
                    tally.outlook.note_send(number);
                    send(number, record.headers(&headers).tag(number))?;
                }
                Err(why) => tally.report(number, &why),
            }
        }
    }
    Ok(())
}

/// So that a wrong address or name fails within `--timeout`, and not only when the records expire.
fn await_topic(args: &Produce, metadata: &Metadata, first_line: &[u8]) -> Result<(), Failure> {
    // A broker would give a new topic its default count of partitions, and the copy would stop part-way.
    let is_copy = args.json
        && args.keeps_partitions()
        && JsonRecord::parse(first_line).is_ok_and(|it| it.partition.is_some());
    let exists = metadata.snapshot().topic(&args.topic).is_some_and(|topic| topic.partition_count() > 0);
    if !is_copy && !exists {
        metadata.request_creation(&metadata.track(&args.topic)?);
    }
    match metadata.await_partition(&args.topic, args.partition().unwrap_or(0), args.connect.timeout) {
        Ok(_) => Ok(()),
        Err(error) if is_copy => Err(Failure::Failed(format!(
            "{error}; records keep their partitions, so a new topic needs `kmeta topics create --partitions N` first"
        ))),
        Err(error) => Err(error.into()),
    }
}

fn header(flag: &HeaderFlag) -> Header<'_> {
    match &flag.value {
        Some(value) => Header::new(&flag.key, value),
        None => Header::null(&flag.key),
    }
}

fn record<'a>(args: &'a Produce, line: &'a [u8]) -> Record<'a> {
    let is_given = |field: &[u8]| !(field.is_empty() && args.empty_is_null);
    let mut record = Record::new(&args.topic);
    if let Some(partition) = args.partition() {
        record = record.partition(partition);
    }
    let mut value = line;
    if let Some((key, rest)) = args.key_separator.as_ref().and_then(|separator| separator.split(line)) {
        value = rest;
        if is_given(key) {
            record = record.key(key);
        }
    }
    if is_given(value) { record.value(value) } else { record }
}

/// A partition that the topic lacks is an error, where the producer would wait for it to be added.
fn json_record<'a>(
    args: &'a Produce,
    parsed: &'a JsonRecord,
    metadata: &Metadata,
) -> Result<Record<'a>, String> {
    let field =
        |field: &'a Option<Vec<u8>>| field.as_ref().filter(|it| !(it.is_empty() && args.empty_is_null));
    let mut record =
        Record::new(&args.topic).optional_key(field(&parsed.key)).optional_value(field(&parsed.value));
    if let Some(timestamp) = parsed.timestamp {
        record = record.timestamp(timestamp);
    }
    let own = parsed.partition.filter(|_| args.keeps_partitions());
    let is_missing = |number| {
        metadata
            .snapshot()
            .topic(&args.topic)
            .is_some_and(|it| it.partition_count() > 0 && it.partition(number).is_none())
    };
    if let Some(number) = own.filter(|number| is_missing(*number)) {
        // The topic may just have grown.
        metadata.refresh(args.connect.timeout).map_err(|error| error.to_string())?;
        if is_missing(number) {
            return Err(format!(
                "topic {:?} has no partition {number}; grow it, or let the keys choose with -p -1",
                args.topic
            ));
        }
    }
    Ok(match own.or(args.partition()) {
        Some(partition) => record.partition(partition),
        None => record,
    })
}
