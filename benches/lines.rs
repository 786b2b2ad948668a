//! `cargo bench --features cli --bench lines`: the lines that `kmeta produce` and kcat send for a second of CPU time.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::Command;

use kmeta::embedded::EmbeddedCluster;

const LINES: u64 = 2_000_000;
const ROUNDS: usize = 5;
const TARGET: f64 = 3.0;

/// Of the children that have ended.
fn cpu_seconds() -> f64 {
    // SAFETY: all zeros are a valid `rusage`.
    let mut usage: libc::rusage = unsafe { std::mem::zeroed() };
    // SAFETY: it writes only to the local that it is given.
    assert_eq!(unsafe { libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage) }, 0);
    [usage.ru_utime, usage.ru_stime].iter().map(|time| time.tv_sec as f64 + time.tv_usec as f64 / 1e6).sum()
}

fn rate(program: &str, args: &[&str], input: &Path) -> f64 {
    let cluster = EmbeddedCluster::builder().topic("t", 12, 1).start().unwrap();
    let before = cpu_seconds();
    let mut command = Command::new(program);
    command
        .args(args)
        .args(["-b", &cluster.bootstrap_servers(), "-t", "t"])
        .stdin(File::open(input).unwrap());
    assert!(command.status().unwrap().success());
    let seconds = cpu_seconds() - before;
    assert_eq!(
        (0..12).map(|partition| cluster.records("t", partition).unwrap().len() as u64).sum::<u64>(),
        LINES
    );
    LINES as f64 / seconds
}

fn main() {
    let input = tempfile::NamedTempFile::new().unwrap();
    let mut writer = BufWriter::new(input.as_file());
    (0..LINES).for_each(|number| {
        writeln!(writer, "{:016x}:{number:082}", number.wrapping_mul(0x9e37_79b9_7f4a_7c15)).unwrap()
    });
    writer.flush().unwrap();
    println!(
        "| Lines for a CPU second | `kmeta produce` | kcat | Ratio | Target | |\n|---|--:|--:|--:|--:|---|"
    );
    for (name, flags) in [("without keys", &[][..]), ("with keys", &["-K:"])] {
        let round = |_| {
            [(env!("CARGO_BIN_EXE_kmeta"), "produce"), ("kcat", "-P")]
                .map(|(program, mode)| rate(program, &[&[mode], flags].concat(), input.path()))
        };
        let mut rounds = Vec::from_iter((0..ROUNDS).map(round));
        rounds.sort_by(|a, b| (a[0] / a[1]).total_cmp(&(b[0] / b[1])));
        let [own, kcat] = rounds[ROUNDS / 2].map(|rate| rate / 1e6);
        let verdict = if own / kcat >= TARGET { "met" } else { "**missed**" };
        println!(
            "| {name} | {own:.2} million | {kcat:.2} million | {:.2} | {TARGET} | {verdict} |",
            own / kcat
        );
    }
}
