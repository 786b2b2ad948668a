//! What is run, and for how long.

use std::thread;
use std::time::Duration;

use kmeta::embedded::{Api, Fault};

use crate::brokers::{self, Kafka, Topic};
use crate::contenders::PER_MILLI;
use crate::options::{Group, Options};
use crate::process::Process;
use crate::report::{Measure, Report, Row};
use crate::who::Who;

pub fn run(group: Group, options: &Options, report: &mut Report) {
    match group {
        Group::Cpu => cpu(options, report),
        Group::Kafka => kafka(options, report),
        Group::Memory => memory(options, report),
    }
}

fn warmed_up<'a>(topic: &'a Topic, threads: usize, options: &Options) -> Vec<Process<'a>> {
    let start = |&who| {
        let mut process = Process::start(who, topic, threads, options);
        // Java's compiler needs seconds, and starts anew on the paths that the first flush takes.
        let turns: &[f64] = if who == Who::Java { &[3.0, 3.0, 2.0] } else { &[1.0] };
        for &seconds in turns {
            process.saturate(options.seconds(seconds));
        }
        process
    };
    options.contenders.iter().map(start).collect()
}

/// Samples each in turn, so that the machine's noise falls on all alike.
fn interleave(
    processes: &mut [Process<'_>],
    options: &Options,
    report: &mut Report,
    row: Row,
    sample: impl Fn(&mut Process<'_>) -> f64,
) {
    for _ in 0..options.rounds {
        for process in &mut *processes {
            report.add(row, process.who, sample(process));
        }
        // Nobody is always first.
        processes.rotate_left(1);
    }
}

fn cpu(options: &Options, report: &mut Report) {
    for partitions in options.partitions(&[12, 1000]) {
        let (_cluster, topic) = brokers::embedded(partitions);
        for threads in options.threads(&[1, 2]) {
            let row = Row { measure: Measure::Cpu, partitions, threads };
            interleave(&mut warmed_up(&topic, threads, options), options, report, row, |process| {
                let run = process.saturate(options.seconds(1.5));
                run.delivered / run.cpu.as_secs_f64()
            });
        }
    }
}

fn kafka(options: &Options, report: &mut Report) {
    let kafka = Kafka::start();
    for partitions in options.partitions(&[12]) {
        let topic = kafka.create_topic(partitions);
        for threads in options.threads(&[1]) {
            // The brokers warm up first, so that the first contender's warm-up isn't spent on them.
            Process::start(Who::Kmeta, &topic, threads, options).saturate(options.seconds(5.0));
            let mut processes = warmed_up(&topic, threads, options);
            let row = Row { measure: Measure::Throughput, partitions, threads };
            interleave(&mut processes, options, report, row, |process| {
                let run = process.saturate(options.seconds(2.0));
                run.delivered / run.wall.as_secs_f64()
            });

            for process in &mut processes {
                process.pace(options.seconds(if process.who == Who::Java { 4.0 } else { 1.0 }), PER_MILLI);
            }
            let row = Row { measure: Measure::Latency, partitions, threads: 1 };
            interleave(&mut processes, options, report, row, |process| {
                process.pace(options.seconds(3.0), PER_MILLI).p99_nanos
            });
        }
    }
}

fn memory(options: &Options, report: &mut Report) {
    if !options.contenders.contains(&Who::Kmeta) {
        return;
    }
    for partitions in options.partitions(&[12, 1000]) {
        let (cluster, topic) = brokers::embedded(partitions);
        for threads in options.threads(&[2]) {
            for _ in 0..options.rounds {
                let mut process = Process::start(Who::Kmeta, &topic, threads, options);
                let time = options.seconds(2.0);
                cluster.inject(Fault::delay_reply(Api::Produce, Duration::from_millis(50)));
                thread::scope(|scope| {
                    // Otherwise the full buffer would take long to drain.
                    scope.spawn(|| {
                        thread::sleep(time);
                        cluster.clear_faults();
                    });
                    process.saturate(time);
                });
                let row = Row { measure: Measure::Memory, partitions, threads };
                report.add(row, Who::Kmeta, process.peak_resident_bytes());
            }
        }
    }
}
