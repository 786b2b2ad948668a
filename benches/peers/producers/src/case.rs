//! What is sent, and how.

use std::fmt;
use std::time::Duration;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Results {
    /// The client's cheapest way that still accounts for every record.
    Dropped,
    /// Each record's result comes back with that record's number.
    Each,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Case {
    pub topics: usize,
    /// Of each topic.
    pub partitions: usize,
    pub results: Results,
    pub threads: usize,
    /// As `compression.type` spells it.
    pub codec: &'static str,
    pub linger: Duration,
}

impl Case {
    pub const USUAL: Self = Self {
        topics: 1,
        partitions: 12,
        results: Results::Dropped,
        threads: 1,
        codec: "none",
        linger: Duration::from_millis(5),
    };

    /// Go and Java build the same names.
    pub fn topic_names(&self) -> Vec<String> {
        (0..self.topics).map(|index| format!("records-{index}")).collect()
    }

    /// The last arguments of a contender's process.
    pub fn to_args(self) -> [String; 6] {
        let results = match self.results {
            Results::Dropped => "dropped",
            Results::Each => "each",
        };
        [
            self.topics.to_string(),
            self.partitions.to_string(),
            results.to_owned(),
            self.threads.to_string(),
            self.codec.to_owned(),
            self.linger.as_millis().to_string(),
        ]
    }

    pub fn from_args(args: &[String]) -> Option<Self> {
        let [topics, partitions, results, threads, codec, linger] = args else { return None };
        let results = match results.as_str() {
            "dropped" => Results::Dropped,
            "each" => Results::Each,
            _ => return None,
        };
        Some(Self {
            topics: topics.parse().ok()?,
            partitions: partitions.parse().ok()?,
            results,
            threads: threads.parse().ok()?,
            codec: codec.clone().leak(),
            linger: Duration::from_millis(linger.parse().ok()?),
        })
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.codec != Self::USUAL.codec {
            write!(f, "{}, ", self.codec)?;
        }
        if self.topics > 1 {
            write!(f, "{} topics of ", self.topics)?;
        }
        match self.partitions {
            count @ ..1000 => write!(f, "{count} partitions"),
            count => write!(f, "{},{:03} partitions", count / 1000, count % 1000),
        }?;
        match self.results {
            Results::Dropped => write!(f, ", results dropped"),
            Results::Each => write!(f, ", a callback each"),
        }?;
        if self.threads > 1 {
            write!(f, ", {} threads", self.threads)?;
        }
        Ok(())
    }
}
