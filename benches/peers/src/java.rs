//! Runs the JMH benchmarks in `java/` on the same bytes and inputs.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::contenders::{Contender, Kmeta};
use crate::results::{Measure, Results, Who};
use crate::support::process::run as output_of;
use crate::workloads::Workloads;

pub fn run(workloads: &Workloads, results: &mut Results) {
    let project = Path::new(env!("CARGO_MANIFEST_DIR")).join("java");
    let build = [
        "--batch-mode",
        "--quiet",
        "compile",
        "dependency:build-classpath",
        "-Dmdep.outputFile=target/classpath",
    ];
    output_of(Command::new("mvn").current_dir(&project).args(build), "");

    let target = project.join("target");
    let Workloads { medium, degraded, large, added, one_huge_topic, .. } = workloads;
    for (name, workload) in [
        ("medium", medium),
        ("degraded", degraded),
        ("large", large),
        ("added", added),
        ("huge", one_huge_topic),
    ] {
        fs::write(target.join(format!("{name}.bin")), &workload.body).unwrap();
    }
    // Java checks that it gives kmeta's routes before it is timed.
    for (name, workload, is_hot) in
        [("medium.hot", medium, true), ("medium.any", medium, false), ("huge.hot", one_huge_topic, true)]
    {
        let kmeta = Kmeta::loaded(workloads, workload);
        let mut route = kmeta.router();
        let lines = workloads.inputs(workload, is_hot).into_iter().map(|(topic, key)| {
            let hex: String = key.iter().map(|byte| format!("{byte:02x}")).collect();
            format!("{topic} {hex} {}\n", route(topic, key).1)
        });
        fs::write(target.join(format!("{name}.txt")), lines.collect::<String>()).unwrap();
    }

    let classpath = format!("classes:{}", fs::read_to_string(target.join("classpath")).unwrap());
    let samples = output_of(
        Command::new("java").current_dir(&target).args(["-Xmx4g", "-cp", &classpath, "peers.Main"]),
        "",
    );
    for (name, sample) in samples.lines().map(|line| line.split_once(' ').unwrap()) {
        let measure = Measure::ALL.iter().find(|measure| format!("{measure:?}") == name).unwrap();
        results.add(*measure, Who::Java, sample.parse().unwrap());
    }
}
