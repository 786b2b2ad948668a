//! The samples, and their tables.

use std::collections::BTreeMap;
use std::fmt::{self, Write};

use crate::case::Case;
use crate::contenders::PER_MILLI;
use crate::results::{Unit, number, quantile};
use crate::who::Who;

const PEERS: &[Who] = &[Who::Rdkafka, Who::Java, Who::FranzGo, Who::Krafka, Who::Kacrab];

/// What kmeta's figure must be, as a multiple of a peer's.
#[derive(Clone, Copy)]
enum Bound {
    AtLeast(f64),
    Above(f64),
    AtMost(f64),
}

impl Bound {
    fn is_met(self, ratio: f64) -> bool {
        match self {
            Self::AtLeast(bound) => ratio >= bound,
            Self::Above(bound) => ratio > bound,
            Self::AtMost(bound) => ratio <= bound,
        }
    }
}

impl fmt::Display for Bound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::AtLeast(bound) => write!(f, "≥ {}", Unit::Ratio.show(bound)),
            Self::Above(bound) => write!(f, "> {}", Unit::Ratio.show(bound)),
            Self::AtMost(bound) => write!(f, "≤ {}", Unit::Ratio.show(bound)),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Measure {
    Cpu,
    CompressingCpu,
    P50,
    P99,
    Throughput,
}

impl Measure {
    fn is_more_better(self) -> bool {
        !matches!(self, Self::P50 | Self::P99)
    }

    fn show(self, value: f64) -> String {
        match self {
            Self::Cpu | Self::CompressingCpu | Self::Throughput => number(value),
            Self::P50 | Self::P99 => Unit::Nanos.show(value),
        }
    }

    /// Each bound, and the peers whose best it is a multiple of.
    fn targets(self) -> Vec<(Bound, &'static [Who])> {
        match self {
            Self::Cpu => vec![(Bound::AtLeast(5.0), &PEERS[..1]), (Bound::AtLeast(3.0), &PEERS[1..])],
            Self::CompressingCpu => vec![(Bound::Above(1.0), PEERS)],
            Self::P50 | Self::P99 => vec![(Bound::AtMost(1.0), PEERS)],
            Self::Throughput => vec![(Bound::AtLeast(0.9), PEERS)],
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Row {
    pub measure: Measure,
    pub case: Case,
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let case = self.case;
        let rate = number(PER_MILLI as f64 * 1e3);
        let linger = case.linger.as_millis();
        match self.measure {
            Measure::Cpu | Measure::CompressingCpu => write!(f, "records per CPU second, {case}"),
            Measure::P50 => write!(f, "p50 at {rate} a second, `linger.ms={linger}`"),
            Measure::P99 => write!(f, "p99 at {rate} a second, `linger.ms={linger}`"),
            Measure::Throughput => write!(f, "records a second into Kafka, {case}"),
        }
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
                let Some((peer, best)) = self.best(row, peers) else { continue };
                let ratio = ours / best;
                let verdict = if bound.is_met(ratio) { "met" } else { "**missed**" };
                let measured = Unit::Ratio.show(ratio);
                writeln!(text, "| {row} | {} | {bound} | {measured} | {verdict} |", peer.label())?;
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
