//! What is run, and for how long.

use std::time::Duration;

use crate::brokers::{self, Kafka, Topics};
use crate::case::{Case, Results};
use crate::contenders::PER_MILLI;
use crate::options::{Group, Options};
use crate::process::Process;
use crate::report::{Measure, Report, Row};
use crate::who::Who;

const DROPPED: Case = Case::USUAL;
const EACH: Case = Case { results: Results::Each, ..Case::USUAL };
const SHAPES: [Case; 5] = [
    DROPPED,
    EACH,
    Case { threads: 2, ..EACH },
    Case { partitions: 1000, ..DROPPED },
    Case { topics: 100, ..EACH },
];

pub fn run(group: Group, options: &Options, report: &mut Report) {
    match group {
        Group::Cpu => cpu(Measure::Cpu, &SHAPES, options, report),
        Group::Codecs => {
            let cases = ["gzip", "snappy", "lz4", "zstd"].map(|codec| Case { codec, ..DROPPED });
            cpu(Measure::CompressingCpu, &cases, options, report);
        }
        Group::Latency => latency(options, report),
        Group::Kafka => kafka(options, report),
    }
}

fn warmed_up<'a>(topics: &'a Topics, case: Case, options: &Options) -> Vec<Process<'a>> {
    let start = |&who| {
        let mut process = Process::start(who, topics, case, options);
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
fn interleave(processes: &mut [Process<'_>], options: &Options, mut sample: impl FnMut(&mut Process<'_>)) {
    for _ in 0..options.rounds {
        processes.iter_mut().for_each(&mut sample);
        // Nobody is always first.
        processes.rotate_left(1);
    }
}

fn cpu(measure: Measure, cases: &[Case], options: &Options, report: &mut Report) {
    for case in options.cases(cases) {
        let (_cluster, topics) = brokers::embedded(case);
        interleave(&mut warmed_up(&topics, case, options), options, |process| {
            let run = process.saturate(options.seconds(1.5));
            report.add(Row { measure, case }, process.who, run.delivered / run.cpu.as_secs_f64());
        });
    }
}

fn latency(options: &Options, report: &mut Report) {
    let cases = [0, 5].map(|millis| Case { linger: Duration::from_millis(millis), ..EACH });
    for case in options.cases(&cases) {
        // One thread keeps the pace, whatever the options say.
        let case = Case { threads: 1, ..case };
        let (_cluster, topics) = brokers::embedded(case);
        let mut processes = warmed_up(&topics, case, options);
        // Small batches take other paths than full ones.
        for process in &mut processes {
            process.pace(options.seconds(if process.who == Who::Java { 4.0 } else { 0.5 }), PER_MILLI);
        }
        interleave(&mut processes, options, |process| {
            let run = process.pace(options.seconds(2.0), PER_MILLI);
            report.add(Row { measure: Measure::P50, case }, process.who, run.p50_nanos);
            report.add(Row { measure: Measure::P99, case }, process.who, run.p99_nanos);
        });
    }
}

fn kafka(options: &Options, report: &mut Report) {
    for case in options.cases(&[DROPPED]) {
        let kafka = Kafka::start();
        let topics = kafka.create_topics(case);
        // The brokers warm up first, so that the first contender's warm-up isn't spent on them.
        Process::start(Who::Kmeta, &topics, case, options).saturate(options.seconds(5.0));
        let row = Row { measure: Measure::Throughput, case };
        interleave(&mut warmed_up(&topics, case, options), options, |process| {
            let run = process.saturate(options.seconds(2.0));
            report.add(row, process.who, run.delivered / run.wall.as_secs_f64());
        });
    }
}
