//! `cargo bench --features cli --bench resident`: how much resident memory grows when the brokers are frozen and tiny
//! records fill a buffer of 32 MiB, with glibc's allocator and with mimalloc. It reads Linux's `/proc`.

use std::alloc::{GlobalAlloc, Layout, System};
use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::OnceLock;
use std::time::Duration;
use std::{env, fs, thread};

use kmeta::embedded::{Api, EmbeddedCluster, Fault};
use kmeta::{Config, Producer, Record};

const TARGET_MIB: f64 = 32.0 + 16.0;

/// mimalloc if the variable `MIMALLOC` is set.
struct Chosen;

#[global_allocator]
static ALLOCATOR: Chosen = Chosen;

fn chosen() -> &'static dyn GlobalAlloc {
    static IS_MIMALLOC: OnceLock<bool> = OnceLock::new();
    // SAFETY: the name ends in a null, and nothing changes the environment. `env::var` would allocate.
    let is_set = || !unsafe { libc::getenv(c"MIMALLOC".as_ptr()) }.is_null();
    if *IS_MIMALLOC.get_or_init(is_set) { &mimalloc::MiMalloc } else { &System }
}

// SAFETY: every call goes unchanged to one and the same allocator.
unsafe impl GlobalAlloc for Chosen {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        unsafe { chosen().alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises are passed on.
        unsafe { chosen().dealloc(pointer, layout) }
    }
}

fn mebibytes(process: &str, field: &str) -> f64 {
    let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    status.split_whitespace().skip_while(|word| *word != field).nth(1).unwrap().parse::<f64>().unwrap()
        / 1024.0
}

/// In a process of its own. It prints the growth.
fn fill(bootstrap: &str, way: &str) {
    let mut producer = Producer::connect(Config::new(bootstrap).max_block(Duration::from_secs(1))).unwrap();
    producer.partitions_for("t").unwrap();
    if way == "a listener" {
        producer = producer.with_listener(|_, _| {});
    }
    let before = mebibytes("self", "VmRSS:");
    for number in 0_u32.. {
        let Ok(delivery) = producer.send(Record::new("t").key(&number.to_be_bytes())) else { break };
        if way == "callbacks" {
            let state = [u64::from(number); 3];
            delivery.on_done(move |_| _ = std::hint::black_box(state));
        }
    }
    println!("{}", mebibytes("self", "VmHWM:") - before);
}

fn library(bootstrap: &str, way: &str, is_mimalloc: bool) -> f64 {
    let mut command = Command::new(env::current_exe().unwrap());
    let output = command
        .args(["fill", bootstrap, way])
        .envs(is_mimalloc.then_some(("MIMALLOC", "1")))
        .output()
        .unwrap();
    String::from_utf8(output.stdout).unwrap().trim().parse().unwrap()
}

fn command_line(bootstrap: &str) -> f64 {
    let mut command = Command::new(env!("CARGO_BIN_EXE_kmeta"));
    let mut child =
        command.args(["produce", "-b", bootstrap, "-t", "t", "-K:"]).stdin(Stdio::piped()).spawn().unwrap();
    let process = child.id().to_string();
    let mut input = std::io::BufWriter::new(child.stdin.take().unwrap());
    thread::sleep(Duration::from_millis(500));
    let before = mebibytes(&process, "VmRSS:");
    thread::spawn(move || (0..).try_for_each(|number| writeln!(input, "{number}:a")));
    thread::sleep(Duration::from_secs(3));
    let growth = mebibytes(&process, "VmHWM:") - before;
    child.kill().unwrap();
    child.wait().unwrap();
    growth
}

fn main() {
    if let [_, command, bootstrap, way] = &Vec::from_iter(env::args())[..]
        && command == "fill"
    {
        return fill(bootstrap, way);
    }
    let clusters =
        [12, 1000].map(|partitions| EmbeddedCluster::builder().topic("t", partitions, 1).start().unwrap());
    clusters
        .iter()
        .for_each(|cluster| cluster.inject(Fault::delay_request(Api::Produce, Duration::from_secs(3600))));
    println!("| Results go to | Allocator | 12 partitions | 1,000 partitions | |\n|---|---|--:|--:|---|");
    let row = |way: &str, allocator: &str, growth: &dyn Fn(&str) -> f64| {
        let [few, many] = clusters.each_ref().map(|cluster| growth(&cluster.bootstrap_servers()));
        let verdict = if few.max(many) <= TARGET_MIB { "met" } else { "**missed**" };
        println!("| {way} | {allocator} | {few:.1} MiB | {many:.1} MiB | {verdict} |");
    };
    for way in ["nobody", "callbacks", "a listener"] {
        row(way, "glibc", &|bootstrap| library(bootstrap, way, false));
        row(way, "mimalloc", &|bootstrap| library(bootstrap, way, true));
    }
    row("`kmeta produce`", "mimalloc", &command_line);
}
