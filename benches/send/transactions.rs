//! What transactions add to a record's cost, when they commit every 100 ms.

use std::time::{Duration, Instant};

use kmeta::{Producer, TransactionalProducer};

use crate::load::{Load, PATIENCE, Way, cpu_cost};
use crate::servers::Servers;
use crate::{floor, median, verdict};

const COMMIT_EVERY: Duration = Duration::from_millis(100);
const COUNT: usize = 4_000_000;
const RECORDS_BETWEEN_CLOCK_READS: usize = 1000;
const ROUNDS: usize = 11;
const TARGET: f64 = 1.1;

fn transact(producer: &mut TransactionalProducer, load: Load) -> f64 {
    let before = producer.stats().delivered();
    let mut records = load.stream(0);
    let mut left = COUNT;
    let cost = cpu_cost(COUNT, || {
        while left > 0 {
            let transaction = producer.begin(PATIENCE).unwrap();
            let commit_at = Instant::now() + COMMIT_EVERY;
            while left > 0 && Instant::now() < commit_at {
                for record in records.by_ref().take(RECORDS_BETWEEN_CLOCK_READS) {
                    drop(transaction.send(record).unwrap());
                }
                left -= RECORDS_BETWEEN_CLOCK_READS;
            }
            transaction.commit().wait(PATIENCE).unwrap();
        }
    });
    assert_eq!(producer.stats().delivered() - before, COUNT as u64);
    cost
}

pub fn costs() {
    println!(
        "\n| Partitions | `transaction.version` | In transactions | Without | Ratio | Target | |\n|--:|--:|--:|--:|--:|--:|---|"
    );
    for (partitions, level) in [(12, 1), (12, 2), (1000, 1), (1000, 2)] {
        let servers = Servers::with_transaction_version(1, partitions, false, level);
        let load =
            Load { topics: servers.topics.clone().leak(), records: floor::records(100).leak(), threads: 1 };
        let plain = Producer::connect(servers.config()).unwrap();
        let mut transactional =
            TransactionalProducer::connect(servers.config().transactional_id("bench")).unwrap();
        let round = |_| [transact(&mut transactional, load), load.cost(&plain, Way::Dropped, COUNT)];
        // The first only warms up.
        let rounds = Vec::from_iter((0..=ROUNDS).map(round)).split_off(1);
        let [with, without] = [0, 1].map(|column| median(rounds.iter().map(|round| round[column])));
        let ratio = median(rounds.iter().map(|[with, without]| with / without));
        println!(
            "| {partitions} | {level} | {with:.0} ns | {without:.0} ns | {ratio:.2} | {TARGET} | {} |",
            verdict(ratio, TARGET)
        );
    }
}
