//! `cargo bench -p kmeta --features embedded,tls --bench send [WORD]`: the producer's CPU time for a record, against the
//! floor. A word selects the shapes that have it in their names, or `codecs`, `gzip` or `transactions`. It needs Linux and `openssl`.

mod codecs;
mod floor;
mod load;
mod servers;
mod transactions;

use std::env;

use kmeta::Producer;
use load::{Load, Way, cpu_cost};
use servers::Servers;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const ROUNDS: usize = 7;
/// For a listener, times the same shape with results dropped.
const LISTENER_TARGET: f64 = 1.2;

#[derive(Clone, Copy)]
struct Shape {
    name: &'static str,
    topics: usize,
    partitions: usize,
    threads: usize,
    bytes: usize,
    count: usize,
    way: Way,
    has_tls: bool,
    /// Times the floor.
    target: Option<f64>,
}

const USUAL: Shape = Shape {
    name: "",
    topics: 1,
    partitions: 12,
    threads: 1,
    bytes: 100,
    count: 2_000_000,
    way: Way::Dropped,
    has_tls: false,
    target: None,
};

const SHAPES: [Shape; 11] = [
    Shape { name: "12 partitions, result dropped", target: Some(2.3), ..USUAL },
    Shape { name: "12 partitions, a callback each", way: Way::Callback, target: Some(3.5), ..USUAL },
    Shape { name: "the same from two threads", way: Way::Callback, threads: 2, target: Some(4.0), ..USUAL },
    Shape { name: "1,000 partitions, result dropped", partitions: 1000, target: Some(3.5), ..USUAL },
    Shape {
        name: "100 topics of 12 partitions in turn, a callback each",
        topics: 100,
        way: Way::Callback,
        target: Some(4.5),
        ..USUAL
    },
    Shape { name: "many records in one call", way: Way::Many, target: Some(1.5), ..USUAL },
    Shape { name: "records of 1 KB", bytes: 1000, count: 400_000, ..USUAL },
    Shape { name: "records of 100 KB", bytes: 100_000, count: 4000, ..USUAL },
    Shape { name: "1,000 tasks that await each result", way: Way::Awaited(1000), count: 200_000, ..USUAL },
    Shape { name: "eight threads", threads: 8, ..USUAL },
    Shape { name: "TLS", has_tls: true, ..USUAL },
];

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn verdict(value: f64, target: f64) -> &'static str {
    if value <= target { "met" } else { "**missed**" }
}

impl Shape {
    /// All take turns within each round, so that the machine's noise falls on them alike.
    fn measure(self) {
        let servers = Servers::start(self.topics, self.partitions, self.has_tls);
        let records = floor::records(self.bytes).leak();
        let load = Load { topics: servers.topics.clone().leak(), records, threads: self.threads };
        let producer = Producer::connect(servers.config()).unwrap();
        let has_listener = self.target.is_some() && self.way != Way::Many;
        let round = |_| {
            let write =
                || floor::write(&servers.sink, self.topics * self.partitions, 2 * self.count, records);
            let floor = cpu_cost(2 * self.count, write);
            let cost = |way| load.cost(&producer, way, self.count);
            let own = cost(self.way);
            let dropped = || if self.way == Way::Dropped { own } else { cost(Way::Dropped) };
            [floor, own, if has_listener { cost(Way::Listener) / dropped() } else { f64::NAN }]
        };
        // The first only warms up.
        let rounds = Vec::from_iter((0..=ROUNDS).map(round)).split_off(1);
        let [floor, own, listener] = [0, 1, 2].map(|column| median(rounds.iter().map(|round| round[column])));
        let ratio = median(rounds.iter().map(|[floor, own, _]| own / floor));
        let target =
            self.target.map_or(String::new(), |target| format!("{target}, {}", verdict(ratio, target)));
        let listener = if has_listener {
            format!("{listener:.2}, {}", verdict(listener, LISTENER_TARGET))
        } else {
            String::new()
        };
        println!("| {} | {own:.0} ns | {floor:.0} ns | {ratio:.2} | {target} | {listener} |", self.name);
    }
}

fn main() {
    let args = Vec::from_iter(env::args().skip(1).filter(|arg| arg != "--bench"));
    if let [command, topics, partitions, level] = &args[..]
        && command == servers::COMMAND
    {
        return servers::serve(topics.parse().unwrap(), partitions.parse().unwrap(), level.parse().unwrap());
    }
    let is_wanted = |name: &str| args.is_empty() || args.iter().any(|word| name.contains(word));
    println!(
        "| Shape | Send | Floor | Times the floor | Target | With a listener, times results dropped |\n|---|--:|--:|--:|---|---|"
    );
    SHAPES.into_iter().filter(|shape| is_wanted(shape.name)).for_each(Shape::measure);
    if is_wanted("codecs") {
        codecs::costs();
    }
    if is_wanted("gzip") {
        codecs::waits();
    }
    if is_wanted("transactions") {
        transactions::costs();
    }
}
