//! The samples, and their tables.

use std::collections::BTreeMap;
use std::fmt::{self, Write};

use crate::contenders::{BUFFER_BYTES, PER_MILLI};
use crate::results::{Unit, number, quantile};
use crate::who::Who;

const MIB: f64 = (1 << 20) as f64;
const PEERS: &[Who] = &[Who::Rdkafka, Who::Java, Who::FranzGo, Who::Krafka];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Measure {
    Cpu,
    Throughput,
    Latency,
    Memory,
}

impl Measure {
    fn is_more_better(self) -> bool {
        matches!(self, Self::Cpu | Self::Throughput)
    }

    fn show(self, value: f64) -> String {
        match self {
            Self::Cpu | Self::Throughput => number(value),
            Self::Latency => Unit::Nanos.show(value),
            Self::Memory => format!("{} MiB", number(value / MIB)),
        }
    }

    /// Each bound, and the peers whose best it is a multiple of. With no peers it is absolute.
    fn targets(self) -> Vec<(f64, &'static [Who])> {
        match self {
            Self::Cpu => vec![(4.0, &PEERS[..1]), (1.5, &PEERS[1..])],
            Self::Throughput => vec![(0.9, PEERS)],
            Self::Latency => vec![(1.1, PEERS)],
            Self::Memory => vec![(BUFFER_BYTES as f64 + 16.0 * MIB, &[])],
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Row {
    pub measure: Measure,
    pub partitions: usize,
    pub threads: usize,
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.measure {
            Measure::Cpu => write!(f, "records per CPU second"),
            Measure::Throughput => write!(f, "records a second into Kafka"),
            Measure::Latency => write!(f, "p99 at {} a second into Kafka", number(PER_MILLI as f64 * 1e3)),
            Measure::Memory => write!(f, "peak resident memory"),
        }?;
        let partitions = match self.partitions {
            count @ ..1000 => count.to_string(),
            count => format!("{},{:03}", count / 1000, count % 1000),
        };
        let plural = if self.threads == 1 { "" } else { "s" };
        write!(f, ", {partitions} partitions, {} thread{plural}", self.threads)
    }
}

#[derive(Default)]
pub struct Report(BTreeMap<Row, BTreeMap<Who, Vec<f64>>>);

impl Report {
    pub fn add(&mut self, row: Row, who: Who, sample: f64) {
        eprintln!("{row}: {} {}", who.label(), row.measure.show(sample));
        self.0.entry(row).or_default().entry(who).or_default().push(sample);
    }

    fn median(&self, row: Row, who: Who) -> Option<f64> {
        Some(quantile(self.0[&row].get(&who)?, 0.5))
    }

    pub fn tables(&self) -> String {
        let mut text = String::new();
        self.write_figures(&mut text)
            .and_then(|()| self.write_targets(&mut text))
            .and_then(|()| self.write_losses(&mut text))
            .unwrap();
        text
    }

    fn cell(&self, row: Row, who: Who) -> Option<String> {
        let (median, samples) = (self.median(row, who)?, &self.0[&row][&who]);
        let percent = (quantile(samples, 1.0) - quantile(samples, 0.0)) / 2.0 / median * 100.0;
        let shown = row.measure.show(median);
        Some(if percent < 0.5 { shown } else { format!("{shown} ±{percent:.0}%") })
    }

    fn write_figures(&self, text: &mut String) -> fmt::Result {
        let labels = Who::ALL.map(Who::label);
        writeln!(text, "| Measure | {} |\n|---|{}", labels.join(" | "), "--:|".repeat(labels.len()))?;
        for &row in self.0.keys() {
            let cells = Who::ALL.map(|who| self.cell(row, who).unwrap_or_default());
            writeln!(text, "| {row} | {} |", cells.join(" | "))?;
        }
        for &row in self.0.keys().filter(|row| row.measure == Measure::Throughput) {
            let is_slow =
                |who: &Who| self.median(row, *who).is_some_and(|rate| rate < PER_MILLI as f64 * 1e3);
            for who in Who::ALL.into_iter().filter(is_slow) {
                writeln!(
                    text,
                    "\n{} can't sustain the fixed rate, so its p99 is mostly backlog.",
                    who.label()
                )?;
            }
        }
        Ok(())
    }

    /// Only if all of them ran.
    fn best(&self, row: Row, peers: &[Who]) -> Option<(Who, f64)> {
        let medians: Option<Vec<_>> = peers.iter().map(|&who| Some((who, self.median(row, who)?))).collect();
        let sign = if row.measure.is_more_better() { 1.0 } else { -1.0 };
        medians?.into_iter().max_by(|a, b| (sign * a.1).total_cmp(&(sign * b.1)))
    }

    fn write_targets(&self, text: &mut String) -> fmt::Result {
        writeln!(text, "\n### Producer targets\n")?;
        writeln!(text, "| What | Against | Target | Measured | |\n|---|---|--:|--:|---|")?;
        for &row in self.0.keys() {
            let Some(ours) = self.median(row, Who::Kmeta) else { continue };
            for (bound, peers) in row.measure.targets() {
                let (against, value) = match self.best(row, peers) {
                    Some((who, best)) => (who.label(), ours / best),
                    None if peers.is_empty() => ("`buffer.memory` + 16 MiB", ours),
                    None => continue,
                };
                let [target, measured] = [bound, value].map(|value| {
                    if peers.is_empty() { row.measure.show(value) } else { Unit::Ratio.show(value) }
                });
                let (sign, is_met) = if row.measure.is_more_better() {
                    ("≥", value >= bound)
                } else {
                    ("≤", value <= bound)
                };
                let verdict = if is_met { "met" } else { "**missed**" };
                writeln!(text, "| {row} | {against} | {sign} {target} | {measured} | {verdict} |")?;
            }
        }
        Ok(())
    }

    fn write_losses(&self, text: &mut String) -> fmt::Result {
        writeln!(text, "\n### Where another producer's median is better\n")?;
        let start = text.len();
        for &row in self.0.keys() {
            let leads = PEERS.iter().filter_map(|&peer| {
                let ratio = self.median(row, peer)? / self.median(row, Who::Kmeta)?;
                let lead = if row.measure.is_more_better() { ratio } else { ratio.recip() };
                (lead > 1.0).then(|| format!("{} by {}", peer.label(), Unit::Ratio.show(lead)))
            });
            let leads: Vec<_> = leads.collect();
            if !leads.is_empty() {
                writeln!(text, "- {row}: {}", leads.join(", "))?;
            }
        }
        if text.len() == start { writeln!(text, "Nowhere.") } else { Ok(()) }
    }
}
