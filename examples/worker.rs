//! An async worker that handles each record at least once: partitions side by side, each in its order.
//!
//! ```sh
//! cargo run --example worker --features consumer -- localhost:9092 GROUP TOPIC [KEY=VALUE]...
//! ```

use std::collections::HashMap;
use std::time::Duration;

use futures_lite::StreamExt;
use kmeta::{Config, Consumer, ConsumerEvent, OffsetReset, PartitionStream, Rebalance};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let args = Vec::from_iter(std::env::args().skip(1));
    let [servers, group, topic, settings @ ..] = &args[..] else {
        return Err("usage: worker SERVERS GROUP TOPIC [KEY=VALUE]...".into());
    };
    let mut config = Config::new(servers)
        .group_id(group)
        .auto_offset_reset(OffsetReset::Earliest)
        .enable_auto_offset_store(false);
    for setting in settings {
        let (key, value) = setting.split_once('=').ok_or("a setting is KEY=VALUE")?;
        config = config.set(key, value)?;
    }
    let mut consumer = Consumer::connect(config)?;
    consumer.subscribe([topic])?;

    // Each poll commits what is stored, when that is due, and carries out the rebalance that the last one gave.
    let mut tasks = HashMap::new();
    loop {
        let change = match consumer.poll_event_async(Duration::MAX).await? {
            Some(ConsumerEvent::Rebalance(change)) => change,
            // A stream that is dropped gives its unfinished records, or its error, back to these polls.
            Some(ConsumerEvent::Records(_)) => return Err("a task has failed".into()),
            _ => continue,
        };
        match change {
            Rebalance::Assigned { partitions, .. } => {
                for partition in partitions {
                    tasks.insert(partition.clone(), tokio::spawn(work_through(consumer.split(partition)?)));
                }
            }
            // Their streams have ended, so each task only finishes the record that it has.
            Rebalance::Revoked { partitions, .. } | Rebalance::Lost { partitions, .. } => {
                for task in partitions.iter().filter_map(|partition| tasks.remove(partition)) {
                    task.await??;
                }
            }
            _ => {}
        }
    }
}

async fn work_through(mut stream: PartitionStream) -> Result<(), kmeta::Error> {
    while let Some(record) = stream.next().await {
        let record = record?;
        // This stands for a call to a database.
        tokio::time::sleep(Duration::from_millis(2)).await;
        println!("{}", String::from_utf8_lossy(record.value().unwrap_or_default()));
        record.store_offset()?;
    }
    Ok(())
}
