//! `kmeta produce` with a `transactional.id`: all of the input, or none of it.

use std::thread;
use std::time::Duration;

use kmeta::{Config, Ending, TransactionError, TransactionalProducer};

use super::{PROGRESS_EVERY, Tally, feed};
use crate::args::Produce;
use crate::failure::Failure;
use crate::interrupt::Interrupt;
use crate::text::{count, note};

pub fn run(args: Produce, config: Config) -> Result<(), Failure> {
    let timeout = args.connect.timeout;
    let tally = Tally::new(&args);
    let mut producer = TransactionalProducer::connect(config)?.with_listener(tally.clone().listener());
    let transaction = producer.begin(timeout).map_err(kmeta::Error::from)?;
    let interrupt = Interrupt::catch()?;

    // On its own thread, since nothing can interrupt a read of stdin.
    let metadata = producer.metadata().clone();
    let counts = tally.clone();
    let feeding = thread::spawn(move || {
        let fed = feed(&args, &metadata, &counts, |line, record| {
            let sent = transaction.send(record).map(drop);
            sent.map_err(|error| Failure::Failed(format!("gave up at line {line}: {}", error.error())))
        });
        fed.map(|()| transaction)
    });
    while !feeding.is_finished() && tally.failed() == 0 && !interrupt.comes_within(PROGRESS_EVERY) {
        tally.show_progress(producer.stats().delivered());
    }
    // First, since Ctrl-C ends the whole pipeline, and so looks like the end of the input too.
    let fed = if interrupt.has_come() {
        Err(Failure::Failed("interrupted".into()))
    } else if feeding.is_finished() {
        feeding.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    } else {
        Err(Failure::Failed("a line has failed".into()))
    };
    // A line that isn't a record never reaches the transaction, which so wouldn't know.
    let fed = fed.and_then(|it| {
        if tally.failed() == 0 { Ok(it) } else { Err(Failure::Failed("a line has failed".into())) }
    });
    let outcome = match fed {
        Ok(transaction) => await_commit(&transaction.commit(), &interrupt, &producer, timeout),
        Err(failure) => {
            // If the abort doesn't get through, the transaction times out.
            let _ = producer.close(timeout);
            tally.progress.suspend(|| note("nothing was committed"));
            Err(failure)
        }
    };
    tally.progress.finish_and_clear();
    if outcome.is_ok() && !tally.progress.is_hidden() {
        note(&format!("committed {}", count(producer.stats().delivered() as usize, "record")));
    }
    outcome
}

/// A commit can't be taken back, so after Ctrl-C it still gets `timeout`. So does the coordinator, once the records have ended.
fn await_commit(
    commit: &Ending,
    interrupt: &Interrupt,
    producer: &TransactionalProducer,
    timeout: Duration,
) -> Result<(), Failure> {
    let is_flushing = || producer.stats().buffered_bytes() > 0 && !interrupt.has_come();
    while is_flushing() && matches!(commit.wait(PROGRESS_EVERY), Err(TransactionError::Retry(_))) {}
    commit.wait(timeout).map_err(|error| match error {
        TransactionError::Abort(error) => Failure::Failed(format!("nothing was committed: {error}")),
        _ => Failure::Failed(format!("the commit was not confirmed: {}", error.error())),
    })
}
