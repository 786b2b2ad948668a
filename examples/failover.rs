//! A leader dies while records are on their way, and none is lost, doubled or reordered. Copy it into your
//! own tests, with kmeta as a dev-dependency.
//!
//! `cargo run --features consumer,embedded --example failover`

use std::thread::sleep;
use std::time::{Duration, Instant};

use kmeta::embedded::{Api, EmbeddedCluster, Fault};
use kmeta::{Config, Consumer, OffsetReset, Producer, Record};

const TIMEOUT: Duration = Duration::from_secs(20);

#[cfg_attr(test, test)]
fn main() -> Result<(), Box<dyn std::error::Error>> {
    let cluster = EmbeddedCluster::builder().brokers(3).topic("orders", 1, 3).start()?;
    let config = Config::new(cluster.bootstrap_servers());
    let producer = Producer::connect(config.clone())?;
    let orders: Vec<String> = (0..300).map(|n| format!("order {n}")).collect();
    let send = |orders: &[String]| {
        orders.iter().try_for_each(|order| producer.send(Record::new("orders").value(order)).map(drop))
    };

    send(&orders[..100])?;
    producer.flush(TIMEOUT)?;

    // The hard case: the leader writes a batch, and dies before it can say so.
    let leader = cluster.leader_id("orders", 0)?.ok_or("no leader")?;
    cluster.inject(Fault::delay_reply(Api::Produce, TIMEOUT).broker(leader));
    send(&orders[100..200])?;
    let deadline = Instant::now() + TIMEOUT;
    while cluster.records("orders", 0)?.len() == 100 {
        assert!(Instant::now() < deadline, "the leader wrote nothing");
        sleep(Duration::from_millis(5));
    }
    cluster.kill_broker(leader)?;
    assert_ne!(cluster.leader_id("orders", 0)?, Some(leader));

    send(&orders[200..])?;
    producer.close(TIMEOUT)?; // fails if any record did
    assert!(producer.stats().retries() > 0, "the failover met no batch");

    let mut consumer = Consumer::connect(config.auto_offset_reset(OffsetReset::Earliest))?;
    consumer.assign([("orders", 0)])?;
    for order in &orders {
        let record = consumer.poll(TIMEOUT)?.ok_or("a record is missing")?;
        assert_eq!(record.value(), Some(order.as_bytes()));
    }
    assert_eq!(consumer.lag(("orders", 0)), Some(0), "the log has more than was sent");
    println!("broker {leader} died, and all {} records came through", orders.len());
    Ok(consumer.close(TIMEOUT)?)
}
