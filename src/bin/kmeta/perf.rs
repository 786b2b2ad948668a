//! `kmeta perf`: one thread sends made-up records for a set time.

use std::io::Write;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use cpu_time::ProcessTime;
use hdrhistogram::Histogram;
use kmeta::{Config, Delivered, Error, Producer, Record};
use serde_json::{Map, json};

use crate::args::Perf;
use crate::failure::Failure;
use crate::interrupt::Interrupt;
use crate::json::write_line;

/// At full speed, one small record in so many is timed, since reading the clock costs as much as sending.
const SAMPLE_EVERY: u64 = 64;
/// The tag of a record that isn't timed. The others have the nanoseconds from the start to their send.
const UNTIMED: u64 = u64::MAX;
/// Values are windows into this much random text, so that no batch has the same one twice.
const TEXT_BYTES: usize = 4 << 20;
const QUANTILES: [(&str, f64); 5] =
    [("p50", 0.5), ("p90", 0.9), ("p99", 0.99), ("p99.9", 0.999), ("max", 1.0)];

struct Results {
    /// In microseconds.
    latencies: Histogram<u64>,
    first_failure: Option<Error>,
}

pub fn run(args: &Perf, out: &mut impl Write) -> Result<(), Failure> {
    let timeout = args.connect.timeout;
    let mut config = args.connect.config(Config::default().max_block(timeout))?;
    if let Some(codec) = &args.compression {
        config = config.set("compression.type", codec)?;
    }
    let producer = Producer::connect(config)?;
    producer.metadata().await_topic(&args.topic, timeout)?;
    let text = Vec::from_iter((0..TEXT_BYTES + args.size as usize).map(|_| fastrand::alphanumeric() as u8));
    let latencies = Histogram::new(3).map_err(|error| Failure::Failed(error.to_string()))?;
    let results = Arc::new(Mutex::new(Results { latencies, first_failure: None }));
    let interrupt = Interrupt::catch()?;

    let cpu = ProcessTime::try_now()?;
    let started = Instant::now();
    let sender = producer.with_listener(listener(results.clone(), started));
    let sent = send(&sender, args, &text, started, &interrupt);
    let closed = sender.close(timeout);
    let seconds = started.elapsed().as_secs_f64();
    let cpu = cpu.try_elapsed()?;

    let results = results.lock().unwrap_or_else(PoisonError::into_inner);
    let stats = producer.stats();
    if stats.delivered() > 0 {
        report(out, args, stats.delivered(), seconds, cpu, &results.latencies)?;
    }
    match &results.first_failure {
        Some(error) => Err(Failure::Failed(format!("{} records failed; the first: {error}", stats.failed()))),
        None => sent.and(closed).map_err(|error| Failure::Failed(error.to_string())),
    }
}

fn listener(
    results: Arc<Mutex<Results>>,
    started: Instant,
) -> impl FnMut(u64, Result<&Delivered, &Error>) + Send {
    move |sent_at, fate| {
        let results = || results.lock().unwrap_or_else(PoisonError::into_inner);
        match fate {
            Ok(_) if sent_at == UNTIMED => {}
            Ok(_) => {
                results().latencies +=
                    started.elapsed().saturating_sub(Duration::from_nanos(sent_at)).as_micros() as u64
            }
            Err(error) => drop(results().first_failure.get_or_insert_with(|| error.clone())),
        }
    }
}

fn send(
    producer: &Producer,
    args: &Perf,
    text: &[u8],
    started: Instant,
    interrupt: &Interrupt,
) -> Result<(), Error> {
    let size = args.size as usize;
    for number in 0_u64.. {
        let mut tag = UNTIMED;
        if args.rate.is_some() || size >= 4096 || number.is_multiple_of(SAMPLE_EVERY) {
            let mut now = started.elapsed();
            if let Some(rate) = args.rate {
                // A record that is held up is timed from when it was due, or a stall would hide in the figures.
                let due = Duration::from_secs(number) / rate;
                if now < due {
                    thread::sleep(due - now);
                }
                now = if now < due + Duration::from_millis(1) { started.elapsed() } else { due };
            }
            if now.max(started.elapsed()) >= args.duration || interrupt.has_come() {
                break;
            }
            tag = now.as_nanos() as u64;
        }
        let start = (number as usize).wrapping_mul(size + 1) % TEXT_BYTES;
        producer.send(
            Record::new(&args.topic).key(&number.to_be_bytes()).value(&text[start..][..size]).tag(tag),
        )?;
    }
    Ok(())
}

fn report(
    out: &mut impl Write,
    args: &Perf,
    records: u64,
    seconds: f64,
    cpu: Duration,
    latencies: &Histogram<u64>,
) -> Result<(), Failure> {
    let rate = records as f64 / seconds;
    let cpu_nanos = cpu.as_nanos() as f64 / records as f64;
    let millis =
        QUANTILES.map(|(name, quantile)| (name, latencies.value_at_quantile(quantile) as f64 / 1000.0));
    if args.json {
        let report = json!({
            "records": records,
            "seconds": seconds,
            "records_per_second": rate,
            "latency_ms": Map::from_iter(millis.map(|(name, value)| (name.to_owned(), json!(value)))),
            "cpu_ns_per_record": cpu_nanos,
        });
        return Ok(write_line(out, &report)?);
    }
    let mebibytes = rate * f64::from(args.size) / f64::from(1 << 20);
    writeln!(out, "records  {records} of {} bytes in {seconds:.1} s", args.size)?;
    writeln!(out, "rate     {rate:.0} records a second, {mebibytes:.1} MiB a second")?;
    writeln!(out, "latency  {}", millis.map(|(name, value)| format!("{name} {value:.2} ms")).join(", "))?;
    Ok(writeln!(out, "CPU      {cpu_nanos:.0} ns for a record")?)
}
