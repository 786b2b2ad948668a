//! Reads the same records with kmeta's consumer and with its peers, and prints the records per second of CPU.
//! It is in this package so that librdkafka is built once. With words as arguments, it runs only the cases and the
//! contenders that they name, and leaves the docs alone.
//!
//! A contender's process is started with `BOOTSTRAP PARTITIONS RECORDS`. For each line that it reads, it makes a consumer,
//! reads all records of the topic, closes it, and prints the CPU seconds that this took. A line that isn't empty names a
//! group, which the consumer joins, and to which it commits every 100 ms.

mod contenders;
#[path = "../../../../src/page.rs"]
mod page;
#[path = "../../../../src/results.rs"]
#[allow(dead_code, reason = "only its statistics and formats fit")]
mod results;

use std::env;
use std::fmt::Write as _;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use kmeta::embedded::EmbeddedCluster;
use kmeta::{Compression, Config, Producer, Record};

use results::{number, quantile};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const HERE: &str = env!("CARGO_MANIFEST_DIR");
const CONTENDERS: [&str; 6] = ["kmeta", "rdkafka", "Java", "franz-go", "krafka", "kacrab"];
const TOPIC: &str = "records";
const RECORDS: usize = 3_000_000;
const RECORD_BYTES: usize = 100;
const ROUNDS: usize = 3;
/// Uncompressed, times rdkafka.
const TARGET: f64 = 8.0;
const PATIENCE: Duration = Duration::from_secs(60);

struct Case {
    name: &'static str,
    partitions: i32,
    codec: Compression,
    has_group: bool,
}

const PLAIN: Case =
    Case { name: "12 partitions", partitions: 12, codec: Compression::None, has_group: false };
const CASES: [Case; 5] = [
    PLAIN,
    Case { name: "lz4", codec: Compression::Lz4, ..PLAIN },
    Case { name: "zstd", codec: Compression::Zstd, ..PLAIN },
    Case { name: "1,000 partitions", partitions: 1000, ..PLAIN },
    Case { name: "a group that commits", has_group: true, ..PLAIN },
];

fn output_of(command: &mut Command) -> String {
    let output = command.stderr(Stdio::inherit()).output().unwrap();
    assert!(output.status.success(), "{command:?}");
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

/// Builds the contender if need be.
fn command(name: &str) -> Command {
    let own = env::current_exe().unwrap();
    let here = Path::new(HERE);
    let mut command;
    match name {
        "Java" => {
            let jars = output_of(Command::new(here.join("../../../scripts/kafka/cluster")).arg("classpath"));
            command = Command::new("java");
            command.args([
                "-Xms1g",
                "-Xmx1g",
                "-Xmn768m",
                "-XX:+UseParallelGC",
                "-XX:+UseTransparentHugePages",
            ]);
            command.args(["-Dorg.slf4j.simpleLogger.defaultLogLevel=error", "-cp", &jars]);
            command.arg(here.join("java/ConsumerContender.java"));
        }
        "franz-go" => {
            let built = own.with_file_name("consumer-go");
            output_of(
                Command::new("go")
                    .current_dir(here.join("go"))
                    .args(["build", "-o"])
                    .arg(&built)
                    .arg("./consumer"),
            );
            command = Command::new(built);
        }
        _ => {
            command = Command::new(own);
            command.args([contenders::COMMAND, name]);
        }
    }
    command
}

fn filled(case: &Case) -> EmbeddedCluster {
    let cluster = EmbeddedCluster::builder().topic(TOPIC, case.partitions, 3).start().unwrap();
    let config = Config::new(cluster.bootstrap_servers()).linger(PATIENCE).buffer_memory(128 << 20);
    let producer = Producer::connect(config.compression_type(case.codec)).unwrap();
    producer.partitions_for(TOPIC).unwrap();
    for mixed in (0..RECORDS as u64).map(|index| index.wrapping_mul(0x9e37_79b9_7f4a_7c15)) {
        let key = format!("{mixed:016x}");
        let value = format!(
            r#"{{"user":{},"event":"page_view","path":"/shop/item/{}"}}"#,
            mixed % 999_983,
            mixed >> 50
        );
        producer
            .send(Record::new(TOPIC).key(&key).value(&format!("{value:0$}", RECORD_BYTES - key.len())))
            .unwrap();
    }
    producer.close(PATIENCE).unwrap();
    cluster
}

/// In records per CPU second.
fn read_all(process: &mut Child, group: &str) -> f64 {
    writeln!(process.stdin.as_mut().unwrap(), "{group}").unwrap();
    let mut line = String::new();
    BufReader::new(process.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
    RECORDS as f64 / line.trim().parse::<f64>().expect("the contender has failed")
}

/// Each contender's samples. They take turns within each round.
fn measure(case: &Case, names: &[&str]) -> Vec<Vec<f64>> {
    let cluster = filled(case);
    let args = [cluster.bootstrap_servers(), case.partitions.to_string(), RECORDS.to_string()];
    let start =
        |name: &&str| command(name).args(&args).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut processes = Vec::from_iter(names.iter().map(start));
    let mut groups = (0..).map(|number| if case.has_group { format!("g{number}") } else { String::new() });
    let mut samples = vec![Vec::new(); names.len()];
    for round in 0..ROUNDS {
        for ((name, process), samples) in names.iter().zip(&mut processes).zip(&mut samples) {
            let warm_ups = if round == 0 && *name == "Java" { 3 } else { 0 };
            let passes = groups.by_ref().take(warm_ups + 1).map(|group| read_all(process, &group));
            samples.extend(Vec::from_iter(passes).pop());
            eprintln!("{}: {name} {}", case.name, number(samples[round]));
        }
    }
    processes.iter_mut().for_each(|process| assert!(process.wait().unwrap().success()));
    samples
}

fn main() {
    let words = Vec::from_iter(env::args().skip(1));
    if let [command, name, bootstrap, partitions, records] = &words[..]
        && command == contenders::COMMAND
    {
        return contenders::serve(name, bootstrap, partitions.parse().unwrap(), records.parse().unwrap());
    }
    let is_named = |name: &str| words.iter().any(|word| word == name);
    let names = Vec::from_iter(
        CONTENDERS.into_iter().filter(|name| is_named(name) || !CONTENDERS.into_iter().any(is_named)),
    );
    let cases =
        CASES.iter().filter(|case| is_named(case.name) || !CASES.iter().any(|case| is_named(case.name)));
    let mut table = format!(
        "| Records per CPU second | {} | Times rdkafka | Times the best peer |\n",
        CONTENDERS.join(" | ")
    );
    writeln!(table, "|---|{}", "--:|".repeat(CONTENDERS.len() + 2)).unwrap();
    for case in cases {
        let samples = measure(case, &names);
        if names.len() < CONTENDERS.len() {
            continue;
        }
        let medians = Vec::from_iter(samples.iter().map(|samples| quantile(samples, 0.5)));
        write!(table, "| {} |", case.name).unwrap();
        for (samples, median) in samples.iter().zip(&medians) {
            let half_range = (quantile(samples, 1.0) - quantile(samples, 0.0)) / 2.0;
            write!(table, " {} ±{:.0}% |", number(*median), half_range / median * 100.0).unwrap();
        }
        let ratios = [medians[1], quantile(&medians[1..], 1.0)].map(|peer| medians[0] / peer);
        let targets = [if case.codec == Compression::None { TARGET } else { 1.0 }, 1.0];
        for (ratio, target) in ratios.into_iter().zip(targets) {
            write!(table, " {ratio:.2}×{} |", if ratio >= target { "" } else { ", **missed**" }).unwrap();
        }
        table.push('\n');
    }
    println!("{table}");
    if words.is_empty() {
        page::replace(&Path::new(HERE).join("../../../docs/benchmarks.md"), "the consumers binary", &table);
    }
}
