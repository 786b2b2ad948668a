//! What `kmeta topics`, `groups` and `offsets` share.

pub mod groups;
pub mod offsets;
pub mod topics;

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use kmeta::admin::{Admin, Outcomes};
use kmeta::{Config, TopicPartition};
use serde_json::Value;

use crate::args::{Administer, Consent};
use crate::failure::Failure;
use crate::json;
use crate::text::{escaped, note, write_table};

pub struct Session<'a, W> {
    admin: Admin,
    timeout: Duration,
    is_json: bool,
    out: &'a mut W,
    /// Of the things that have failed while others went on.
    failures: Vec<String>,
}

/// Runs `work`. Whatever has failed in it is told after its output, and fails the command.
fn run_session<W: Write>(
    args: &Administer,
    out: &mut W,
    work: impl FnOnce(&mut Session<'_, W>) -> Result<(), Failure>,
) -> Result<(), Failure> {
    let admin = Admin::connect(args.connect.config(Config::default())?)?;
    let mut session =
        Session { admin, timeout: args.connect.timeout, is_json: args.json, out, failures: Vec::new() };
    let outcome = work(&mut session).and_then(|()| Ok(session.out.flush()?));
    let last = session.failures.pop_if(|_| outcome.is_ok());
    for failure in &session.failures {
        note(failure);
    }
    last.map_or(outcome, |last| Err(Failure::Failed(last)))
}

impl<W: Write> Session<'_, W> {
    fn successes<K, T>(&mut self, outcomes: Outcomes<K, T>) -> Vec<(K, T)> {
        let mut successes = Vec::new();
        for (key, result) in outcomes {
            match result {
                Ok(value) => successes.push((key, value)),
                Err(error) => self.failures.push(error.to_string()),
            }
        }
        successes
    }

    /// A table, or one JSON object for each row, whose keys are the columns' names.
    fn print<const N: usize>(
        &mut self,
        columns: [&str; N],
        rows: impl IntoIterator<Item = [Value; N]>,
    ) -> Result<(), Failure> {
        let mut rows = rows.into_iter().peekable();
        if self.is_json {
            return Ok(
                rows.try_for_each(|row| json::write_line(self.out, &columns.into_iter().zip(row).collect()))?
            );
        }
        if rows.peek().is_some() || self.failures.is_empty() {
            let header = columns.map(|name| name.to_uppercase().replace('_', " "));
            write_table(self.out, header.each_ref().map(String::as_str), rows.map(|row| row.map(cell)))?;
        }
        Ok(())
    }

    /// All partitions of these topics, or this one of each. A missing topic fails the command before anything is changed.
    fn partitions(&self, topics: &[String], only: Option<i32>) -> Result<Vec<TopicPartition>, Failure> {
        let mut keys = Vec::new();
        for (name, topic) in self.admin.describe_topics(topics, self.timeout)?.into_result()? {
            let numbers = only.map_or_else(|| 0..=topic.partition_count() as i32 - 1, |only| only..=only);
            keys.extend(numbers.map(|number| TopicPartition::new(&name, number)));
        }
        Ok(keys)
    }
}

fn cell(value: Value) -> String {
    match value {
        Value::Null => "-".into(),
        Value::String(text) => text,
        other => other.to_string(),
    }
}

fn quoted(names: &[String]) -> String {
    Vec::from_iter(names.iter().map(|name| format!("{name:?}"))).join(", ")
}

impl Consent {
    /// `deed` completes "this would".
    fn obtain(&self, deed: &str) -> Result<(), Failure> {
        if self.yes {
            return Ok(());
        }
        if !io::stdin().is_terminal() {
            return Err(Failure::Usage(format!("this would {deed}; add --yes to go ahead")));
        }
        write!(io::stderr(), "This will {}. Go ahead? [y/N] ", escaped(deed))?;
        let mut answer = String::new();
        io::stdin().read_line(&mut answer)?;
        if ["y", "yes"].contains(&&*answer.trim().to_lowercase()) {
            Ok(())
        } else {
            Err(Failure::Failed("nothing was changed".into()))
        }
    }
}
