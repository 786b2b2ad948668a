//! What is measured, of whom, and the samples.

use std::collections::BTreeMap;

macro_rules! labelled {
    ($name:ident: $type:ty { $($variant:ident $label:expr,)* }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum $name { $($variant,)* }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            pub fn label(self) -> $type {
                match self { $(Self::$variant => $label,)* }
            }
        }
    };
}

#[derive(Clone, Copy, PartialEq)]
pub enum Unit {
    Nanos,
    Bytes,
    /// The only one of which more is better.
    Ratio,
}

labelled!(Measure: (&'static str, Unit) {
    Keyed ("keyed route, topic known", Unit::Nanos),
    HotName ("keyed route by name, one topic", Unit::Nanos),
    AnyName ("keyed route by name, 1,000 topics at random", Unit::Nanos),
    Sticky ("keyless route", Unit::Nanos),
    Leader ("a partition's leader", Unit::Nanos),
    Node ("a broker by id", Unit::Nanos),
    Many16 ("one of 4,096 keys of 16 bytes, in one call", Unit::Nanos),
    Many36 ("one of 4,096 keys of 36 bytes, in one call", Unit::Nanos),
    ManyMixed ("one of 4,096 keys of 5 to 40 bytes, in one call", Unit::Nanos),
    TwoThreads ("rate of two threads against one", Unit::Ratio),
    BesideWriter ("rate beside a writer against beside a spinner", Unit::Ratio),
    Tail ("p99.9 of a paced lookup beside a writer", Unit::Nanos),
    Wake ("from a hint's start to a waiter waking", Unit::Nanos),
    Healthy ("bytes to snapshot, healthy", Unit::Nanos),
    Degraded ("bytes to snapshot, degraded", Unit::Nanos),
    Large ("bytes to snapshot, large", Unit::Nanos),
    Unchanged ("an unchanged response", Unit::Nanos),
    Hint ("one hint, on large", Unit::Nanos),
    HintBesideDecode ("p99 of a hint while large is being decoded and published", Unit::Nanos),
    AddedTopic ("one added topic, on large", Unit::Nanos),
    MemoryHealthy ("memory for a partition, healthy", Unit::Bytes),
    MemoryDegraded ("memory for a partition, degraded", Unit::Bytes),
    MemoryLarge ("memory for a partition, large", Unit::Bytes),
    HugeDecode ("100,000 partitions in one topic: bytes to snapshot", Unit::Nanos),
    HugeRoute ("100,000 partitions in one topic: route by name", Unit::Nanos),
    HugeHint ("100,000 partitions in one topic: one hint", Unit::Nanos),
});

labelled!(Who: &'static str {
    Kmeta "kmeta",
    SharedHandle "kmeta, shared handle",
    SharedMetadata "kmeta, shared Metadata",
    Column "kmeta, as a column",
    GroupedColumn "kmeta, a column's rows grouped by partition",
    Miss "kmeta, a name that isn't tracked",
    Java "Java",
    Krafka "krafka",
    RwLock "RwLock<HashMap>",
    DashMap "DashMap",
    Floor "bare murmur2, modulo and array read",
    Memcpy "memcpy",
    KafkaProtocol "kafka-protocol, decoding alone",
    KrafkaDecoding "krafka, decoding alone",
});

impl Who {
    pub const PEERS: [Self; 4] = [Self::Java, Self::Krafka, Self::RwLock, Self::DashMap];
}

#[derive(Default)]
pub struct Results(BTreeMap<(Measure, Who), Vec<f64>>);

/// One contender's way to take one sample.
pub type Sampler<'a> = (Measure, Who, Box<dyn FnMut() -> f64 + 'a>);

pub fn sampler<'a>(measure: Measure, who: Who, sample: impl FnMut() -> f64 + 'a) -> Sampler<'a> {
    (measure, who, Box::new(sample))
}

impl Results {
    pub fn add(&mut self, measure: Measure, who: Who, sample: f64) {
        self.0.entry((measure, who)).or_default().push(sample);
    }

    /// Samples each in turn, so that the machine's noise falls on all alike. The first turn only warms up.
    pub fn interleave(&mut self, turns: usize, mut samplers: Vec<Sampler<'_>>) {
        for turn in 0..=turns {
            for (measure, who, sample) in &mut samplers {
                let sample = sample();
                if turn > 0 {
                    self.add(*measure, *who, sample);
                }
            }
        }
    }

    pub fn median(&self, measure: Measure, who: Who) -> Option<f64> {
        Some(quantile(self.0.get(&(measure, who))?, 0.5))
    }

    /// Half the interquartile range, as a fraction of the median.
    pub fn spread(&self, measure: Measure, who: Who) -> Option<f64> {
        let samples = self.0.get(&(measure, who))?;
        Some((quantile(samples, 0.75) - quantile(samples, 0.25)) / 2.0 / quantile(samples, 0.5))
    }
}

pub fn quantile(samples: &[f64], fraction: f64) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    let position = fraction * (sorted.len() - 1) as f64;
    let (below, above) = (sorted[position.floor() as usize], sorted[position.ceil() as usize]);
    below + (above - below) * position.fract()
}

/// To three significant digits.
pub fn number(value: f64) -> String {
    let decimals = (2.0 - value.abs().log10().floor()).clamp(0.0, 3.0) as usize;
    let step = 10_f64.powf((value.abs().log10().floor() - 2.0).max(0.0));
    let mut text = format!("{:.decimals$}", if decimals > 0 { value } else { (value / step).round() * step });
    if decimals == 0 {
        (1..text.len()).rev().skip(2).step_by(3).for_each(|position| text.insert(position, ','));
    }
    text
}

impl Unit {
    pub fn show(self, value: f64) -> String {
        match self {
            Self::Bytes => format!("{} B", number(value)),
            Self::Ratio => format!("{value:.2}×"),
            Self::Nanos => {
                let units = [(1e9, "s"), (1e6, "ms"), (1e3, "µs")];
                let (scale, unit) =
                    units.into_iter().find(|(scale, _)| value >= *scale).unwrap_or((1.0, "ns"));
                format!("{} {unit}", number(value / scale))
            }
        }
    }
}
