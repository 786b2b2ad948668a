//! The command line.

use std::time::Duration;

use crate::case::Case;
use crate::who::Who;

pub const USAGE: &str = "\
usage: kmeta-producers [GROUP...] [OPTION...]
  GROUP             cpu, codecs, latency or kafka; all of them by default
  --only NAME,...   of kmeta, rdkafka, Java, franz-go, krafka and kacrab
  --case TEXT       only the cases whose names hold this, such as zstd or '2 threads'
  --rounds N        instead of 3
  --partitions N    instead of each case's own count
  --threads N       likewise, for sending threads
  --scale X         multiplies every duration: 0.1 only checks that all works
  --wrap COMMAND    runs each contender under this, such as 'perf record -g'
Every run prints its tables. Only a run with no argument writes them into docs/benchmarks.md.";

#[derive(Clone, Copy)]
pub enum Group {
    Cpu,
    Codecs,
    Latency,
    Kafka,
}

const GROUPS: [(&str, Group); 4] =
    [("cpu", Group::Cpu), ("codecs", Group::Codecs), ("latency", Group::Latency), ("kafka", Group::Kafka)];

pub struct Options {
    pub groups: Vec<Group>,
    pub contenders: Vec<Who>,
    pub rounds: usize,
    pub wrapper: Vec<String>,
    case_text: String,
    partitions: Option<usize>,
    threads: Option<usize>,
    scale: f64,
}

impl Options {
    pub fn parse(args: &[String]) -> Result<Self, String> {
        let mut options = Self {
            groups: Vec::new(),
            contenders: Who::ALL.to_vec(),
            rounds: 3,
            wrapper: Vec::new(),
            case_text: String::new(),
            partitions: None,
            threads: None,
            scale: 1.0,
        };
        let mut args = args.iter();
        while let Some(arg) = args.next() {
            let mut value = || args.next().ok_or(format!("{arg} needs a value"));
            let bad = || format!("{arg} needs a number above 0");
            let count = |text: &String| text.parse().ok().filter(|count| *count > 0_usize).ok_or_else(bad);
            match arg.as_str() {
                "--only" => {
                    options.contenders = value()?.split(',').map(Who::named).collect::<Result<_, _>>()?
                }
                "--case" => options.case_text = value()?.clone(),
                "--rounds" => options.rounds = count(value()?)?,
                "--partitions" => options.partitions = Some(count(value()?)?),
                "--threads" => options.threads = Some(count(value()?)?),
                "--scale" => {
                    options.scale = value()?.parse().ok().filter(|scale| *scale > 0.0).ok_or_else(bad)?
                }
                "--wrap" => options.wrapper = value()?.split_whitespace().map(String::from).collect(),
                _ => {
                    let known = GROUPS.iter().find(|(name, _)| name == arg);
                    options.groups.push(known.ok_or(format!("unknown argument {arg:?}"))?.1);
                }
            }
        }
        if options.groups.is_empty() {
            options.groups = GROUPS.map(|(_, group)| group).to_vec();
        }
        Ok(options)
    }

    pub fn cases(&self, usual: &[Case]) -> Vec<Case> {
        let mut cases = Vec::new();
        for &case in usual.iter().filter(|case| case.to_string().contains(&self.case_text)) {
            let partitions = self.partitions.unwrap_or(case.partitions);
            let threads = self.threads.unwrap_or(case.threads);
            let case = Case { partitions, threads, ..case };
            // The options can make two cases the same.
            if !cases.contains(&case) {
                cases.push(case);
            }
        }
        cases
    }

    pub fn seconds(&self, usual: f64) -> Duration {
        Duration::from_secs_f64(usual * self.scale).max(Duration::from_millis(1))
    }
}
