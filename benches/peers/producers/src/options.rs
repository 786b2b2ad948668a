//! The command line.

use std::time::Duration;

use crate::who::Who;

pub const USAGE: &str = "\
usage: kmeta-producers [GROUP...] [OPTION...]
  GROUP             cpu, kafka or memory; all of them by default
  --only NAME,...   of kmeta, rdkafka, Java, franz-go and krafka
  --rounds N        instead of 3
  --partitions N    instead of each group's own counts
  --threads N       likewise, for sending threads
  --scale X         multiplies every duration: 0.1 only checks that all works
  --wrap COMMAND    runs each contender under this, such as 'perf record -g'
Only a run with no argument writes docs/benchmarks.md.";

#[derive(Clone, Copy)]
pub enum Group {
    Cpu,
    Kafka,
    Memory,
}

const GROUPS: [(&str, Group); 3] = [("cpu", Group::Cpu), ("kafka", Group::Kafka), ("memory", Group::Memory)];

pub struct Options {
    pub groups: Vec<Group>,
    pub contenders: Vec<Who>,
    pub rounds: usize,
    pub wrapper: Vec<String>,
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

    pub fn partitions(&self, usual: &[usize]) -> Vec<usize> {
        self.partitions.map_or(usual.to_vec(), |count| vec![count])
    }

    pub fn threads(&self, usual: &[usize]) -> Vec<usize> {
        self.threads.map_or(usual.to_vec(), |count| vec![count])
    }

    pub fn seconds(&self, usual: f64) -> Duration {
        Duration::from_secs_f64(usual * self.scale).max(Duration::from_millis(1))
    }
}
