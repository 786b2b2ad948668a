//! Copies a topic into another in upper case, exactly once, however many of these run and however they end.
//!
//! ```sh
//! cargo run --example exactly_once --features consumer -- localhost:9092 INPUT OUTPUT WORKER [KEY=VALUE]...
//! ```
//!
//! Give each worker a name of its own, and the same one when you start it again.

use std::error::Error;
use std::time::{Duration, Instant};

use kmeta::{
    Config, ConsumedRecord, Consumer, IsolationLevel, OffsetReset, Record, TransactionError,
    TransactionalProducer,
};

/// Readers see the output only at each commit, and each commit costs a few requests.
const COMMIT_EVERY: Duration = Duration::from_millis(100);
const PATIENCE: Duration = Duration::from_secs(10);

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let args = Vec::from_iter(std::env::args().skip(1));
    let [servers, input, output, name, settings @ ..] = &args[..] else {
        return Err("usage: exactly_once SERVERS INPUT OUTPUT WORKER [KEY=VALUE]...".into());
    };
    let mut config = Config::new(servers)
        .group_id(format!("{input}-to-{output}"))
        .transactional_id(format!("{input}-to-{output}-{name}"))
        .isolation_level(IsolationLevel::ReadCommitted)
        .auto_offset_reset(OffsetReset::Earliest)
        .enable_auto_commit(false);
    for setting in settings {
        let (key, value) = setting.split_once('=').ok_or("a setting is KEY=VALUE")?;
        config = config.set(key, value)?;
    }
    let mut producer = TransactionalProducer::connect(config.clone())?;
    let mut consumer = Consumer::connect(config)?;
    // This aborts what the last worker of this name left open, whose offsets the group would wait for.
    producer.init_async(Duration::MAX).await?;
    consumer.subscribe([input])?;

    loop {
        let Some(first) = consumer.poll_async(PATIENCE).await? else { continue };
        match copy_some(first, &mut consumer, &mut producer, output).await {
            Ok(count) => println!("committed {count}"),
            // The transaction is aborted, or has been dropped before its commit, so its input must be read again.
            Err(TransactionError::Abort(error) | TransactionError::Retry(error)) => {
                println!("aborted: {error}");
                consumer.rewind();
                tokio::time::sleep(COMMIT_EVERY).await;
            }
            // Only a new producer can go on. Its init settles what this one had begun.
            Err(TransactionError::Fatal(error)) => return Err(error.into()),
        }
    }
}

/// One transaction. It needs no rebalance callback: after a rebalance, `send_offsets` or the commit fails.
async fn copy_some(
    first: ConsumedRecord,
    consumer: &mut Consumer,
    producer: &mut TransactionalProducer,
    output: &str,
) -> Result<usize, TransactionError> {
    let transaction = producer.begin_async(PATIENCE).await?;
    let commit_at = Instant::now() + COMMIT_EVERY;
    let mut next = Some(first);
    let mut count = 0;
    while let Some(record) = next {
        let value = record.value().map(<[u8]>::to_ascii_uppercase);
        let copy = Record::new(output).optional_key(record.key()).optional_value(value.as_deref());
        transaction.send_async(copy).await?;
        count += 1;
        next = match commit_at.checked_duration_since(Instant::now()) {
            Some(time_left) => consumer.poll_async(time_left).await.map_err(TransactionError::Abort)?,
            None => None,
        };
    }
    transaction.send_offsets(consumer.offsets_for_transaction().map_err(TransactionError::Fatal)?)?;

    // With no timeout, since a commit that is under way may yet succeed, and a rewind would then double its records.
    transaction.commit().await?;
    Ok(count)
}
