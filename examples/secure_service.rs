//! An async service that produces to a cluster with TLS and SCRAM, and logs leader changes:
//!
//! `cargo run --features properties,sasl,tls --example secure_service -- client.properties orders 600`
//!
//! ```text
//! bootstrap.servers=kafka.example.com:9093
//! security.protocol=SASL_SSL
//! ssl.ca.location=ca.pem
//! sasl.mechanism=SCRAM-SHA-512
//! sasl.username=orders
//! sasl.password=…
//! ```

use std::process::ExitCode;
use std::time::Duration;

use kmeta::{Change, Config, NodeId, Producer, Record, Subscriber, Topic};
use tracing::{error, info, warn};

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    // kmeta logs through `tracing` too, such as why a refresh failed.
    tracing_subscriber::fmt().init();
    match run().await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            error!("{error}");
            ExitCode::FAILURE
        }
    }
}

async fn run() -> Result<(), Box<dyn std::error::Error>> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [file, topic, count] = &args[..] else {
        return Err("usage: secure_service PROPERTIES_FILE TOPIC COUNT".into());
    };
    let count: u64 = count.parse().map_err(|error| format!("COUNT: {error}"))?;

    let producer = Producer::connect(Config::default().properties_file(file)?)?;
    let logger = tokio::spawn(log_leaders(producer.metadata().subscribe()));

    // `connect` doesn't wait for the network, so this is where a wrong password or CA shows.
    producer.metadata().refresh_async(Duration::from_secs(15)).await?;

    let mut orders = tokio::time::interval(Duration::from_millis(100));
    for order in 0..count {
        orders.tick().await;
        let (key, value) = (format!("customer-{}", order % 10), format!("order {order}"));
        // Only room in the buffer is awaited: awaiting each delivery would put one record in a batch.
        producer.send_async(Record::new(topic).key(&key).value(&value)).await?.on_done(move |fate| {
            if let Err(error) = fate {
                warn!(order, %error, "not delivered");
            }
        });
    }

    producer.close_async(Duration::from_secs(30)).await?;
    info!(delivered = producer.stats().delivered(), "done");
    logger.await?;
    Ok(())
}

/// Ends when the producer closes its metadata.
async fn log_leaders(mut updates: Subscriber) {
    while let Ok(update) = updates.next_update_async(Duration::MAX).await {
        for change in update.changes() {
            match change {
                Change::LeaderChanged { partition, from, to, .. } => {
                    let (from, to) = (from.map(NodeId::get), to.map(NodeId::get));
                    info!(
                        topic = partition.topic().name(),
                        partition = partition.id(),
                        from,
                        to,
                        "leader changed"
                    );
                }
                // These bring leaders too, but no `LeaderChanged`.
                Change::TopicAdded { topic, .. } | Change::TopicRecreated { to: topic, .. } => {
                    log_first_leaders(topic, 0)
                }
                Change::PartitionsAdded { topic, from, .. } => log_first_leaders(topic, from),
                _ => {}
            }
        }
    }
}

fn log_first_leaders(topic: &Topic, known_partitions: usize) {
    for partition in topic.partitions().skip(known_partitions) {
        let leader = partition.leader_id().map(NodeId::get);
        info!(topic = topic.name(), partition = partition.id(), leader, "first leader");
    }
}
