//! Routes keys on two threads while a `Client` keeps the metadata fresh.
//!
//! `cargo run --example embed -- localhost:9092 orders 60` runs for 60 seconds. Kill a broker meanwhile.

use std::error::Error;
use std::time::{Duration, Instant};
use std::{env, thread};

use kmeta::{Change, Client, Config, LookupError, Reader, TopicHandle};

fn main() -> Result<(), Box<dyn Error>> {
    let args: Vec<String> = env::args().skip(1).collect();
    let [servers, topic, seconds] = &args[..] else {
        return Err("usage: embed HOST:PORT TOPIC SECONDS".into());
    };

    // A producer learns of moves from its own errors, through `report_error`. This one sends
    // nothing, so it polls.
    let client = Client::connect(Config::new(servers).metadata_max_age(Duration::from_secs(1)))?;
    let metadata = client.metadata();
    let topic = metadata.await_topic(topic, Duration::from_secs(10))?;
    let _listener = metadata.on_update(|update| {
        for change in update.changes() {
            if let Change::LeaderChanged { partition, .. } = change
                && let Some(leader) = partition.leader()
            {
                println!("partition {} is led by {leader}", partition.id());
            }
        }
    })?;
    println!("routing keys to {}", topic.name());

    let end = Instant::now() + Duration::from_secs(seconds.parse()?);
    let workers = [(); 2].map(|()| {
        let (reader, topic) = (metadata.reader(), topic.clone());
        thread::spawn(move || route_until(end, reader, &topic))
    });
    for worker in workers {
        println!("routed {} keys", worker.join().map_err(|_| "a worker panicked")??);
    }
    Ok(())
}

fn route_until(end: Instant, mut reader: Reader, topic: &TopicHandle) -> Result<u64, LookupError> {
    let mut routed = 0;
    while Instant::now() < end {
        for key in 0..1000_u32 {
            // A producer would append the record to this partition's batch. Without a leader, the batch waits.
            let route = reader.route(topic, &key.to_be_bytes())?;
            routed += u64::from(route.leader_id().is_some());
        }
        thread::sleep(Duration::from_millis(1));
    }
    Ok(routed)
}
