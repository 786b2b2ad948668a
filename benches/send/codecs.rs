//! What compression adds to a send, and how it holds up others.

use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use kmeta::{Compression, Producer, Record};

use crate::load::{Load, Way, cpu_cost};
use crate::servers::Servers;
use crate::{ROUNDS, floor, median, verdict};

/// Gives the compressed size.
type Codec = Box<dyn FnMut(&[u8], &mut [u8]) -> usize>;

/// The producer's libraries and default levels, with their contexts kept.
fn alone(compression: Compression) -> Codec {
    match compression {
        Compression::Gzip => {
            let mut context = flate2::Compress::new_gzip(flate2::Compression::default(), 15);
            Box::new(move |input, output| {
                context.reset();
                context.compress(input, output, flate2::FlushCompress::Finish).unwrap();
                context.total_out() as usize
            })
        }
        Compression::Snappy => {
            let mut context = snap::raw::Encoder::new();
            Box::new(move |input, output| context.compress(input, output).unwrap())
        }
        Compression::Lz4 => {
            let mut table = lz4_flex::block::CompressTable::small();
            Box::new(move |input, output| {
                lz4_flex::block::compress_into_with_table(input, output, &mut table).unwrap()
            })
        }
        _ => {
            let mut context = zstd::bulk::Compressor::new(zstd::DEFAULT_COMPRESSION_LEVEL).unwrap();
            Box::new(move |input, output| context.compress_to_buffer(input, output).unwrap())
        }
    }
}

fn start() -> (Servers, Load) {
    let servers = Servers::start(1, 12, false);
    let load =
        Load { topics: servers.topics.clone().leak(), records: floor::records(100).leak(), threads: 1 };
    (servers, load)
}

pub fn costs() {
    const COUNT: usize = 800_000;
    let (servers, load) = start();
    let payloads = floor::payloads(12, COUNT, load.records);
    let plain = Producer::connect(servers.config()).unwrap();
    println!(
        "\n| Codec | Send | Uncompressed send | Codec alone | Times their sum | Target | |\n|---|--:|--:|--:|--:|--:|---|"
    );
    for compression in [Compression::Gzip, Compression::Snappy, Compression::Lz4, Compression::Zstd] {
        let producer = Producer::connect(servers.config().compression_type(compression)).unwrap();
        let mut codec = alone(compression);
        let mut output = vec![0; 1 << 16];
        let round = |_| {
            let alone = cpu_cost(COUNT, || {
                payloads.iter().for_each(|payload| _ = black_box(codec(payload, &mut output)))
            });
            [load.cost(&producer, Way::Dropped, COUNT), load.cost(&plain, Way::Dropped, COUNT), alone]
        };
        let rounds = Vec::from_iter((0..=ROUNDS).map(round)).split_off(1);
        let [send, plain, alone] = [0, 1, 2].map(|column| median(rounds.iter().map(|round| round[column])));
        let ratio = median(rounds.iter().map(|[send, plain, alone]| send / (plain + alone)));
        let name = format!("{compression:?}").to_lowercase();
        println!(
            "| {name} | {send:.0} ns | {plain:.0} ns | {alone:.0} ns | {ratio:.2} | 1.15 | {} |",
            verdict(ratio, 1.15)
        );
    }
}

/// One thread sends flat out, so that the buffer is full of batches that wait for gzip.
pub fn waits() {
    let (servers, load) = start();
    let mut sends = Vec::new();
    let mut closes = Vec::new();
    let millis = |since: Instant| since.elapsed().as_secs_f64() * 1e3;
    for _ in 0..ROUNDS {
        let producer = Producer::connect(servers.config().compression_type(Compression::Gzip)).unwrap();
        let other = || producer.send(Record::new("other").value("a")).unwrap().wait().unwrap();
        other();
        let is_over = AtomicBool::new(false);
        thread::scope(|scope| {
            scope.spawn(|| {
                load.stream(0).find(|record| is_over.load(Relaxed) || producer.send(*record).is_err())
            });
            while producer.batch_stats().waits_for_room().count() == 0 {
                thread::sleep(Duration::from_millis(50));
            }
            for _ in 0..20 {
                let since = Instant::now();
                other();
                sends.push(millis(since));
            }
            let since = Instant::now();
            producer.close(Duration::from_millis(10)).expect_err("records are left");
            closes.push(millis(since));
            is_over.store(true, Relaxed);
        });
    }
    println!("\n| Under saturating gzip | Median | Longest | Target | |\n|---|--:|--:|--:|---|");
    for (name, times) in [("another topic's record, from send to result", sends), ("`close(10 ms)`", closes)]
    {
        let longest = times.iter().copied().fold(0.0, f64::max);
        println!(
            "| {name} | {:.0} ms | {longest:.0} ms | 50 ms | {} |",
            median(times.into_iter()),
            verdict(longest, 50.0)
        );
    }
}
