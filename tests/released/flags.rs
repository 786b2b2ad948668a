//! The commands and flags, as `--help` lists them.

use std::path::Path;
use std::process::Command;

use crate::release::{Facts, Release, todays_binary};
use crate::support::process::run;

#[test]
fn no_command_or_flag_has_gone() {
    let today = observe(todays_binary());
    for release in Release::all() {
        release.assert_kept("flags.txt", &today);
    }
}

pub fn observe(binary: &Path) -> Facts {
    let mut facts = Facts::new();
    observe_command(binary, &[], &mut facts);
    facts
}

fn observe_command(binary: &Path, words: &[&str], facts: &mut Facts) {
    let command = [&["kmeta"], words].concat().join(" ");
    let help = run(Command::new(binary).args(words).arg("--help"), "");
    for entry in entries(&help, "Commands:") {
        facts.insert(format!("{command} {entry}"));
        if entry != "help" {
            observe_command(binary, &[words, &[entry]].concat(), facts);
        }
    }
    for (position, entry) in entries(&help, "Arguments:").enumerate() {
        let need = if entry.starts_with('[') { "optional" } else { "required" };
        let count = if entry.ends_with("...") { "many" } else { "one" };
        facts.insert(format!("{command}, argument {position}: {need}, {count}"));
    }
    for entry in entries(&help, "").filter(|entry| entry.starts_with('-')) {
        let value = if entry.contains('<') { " VALUE" } else { "" };
        let forms: Vec<_> = entry.split([',', ' ']).filter(|word| word.starts_with('-')).collect();
        facts.extend(forms.iter().map(|form| format!("{command} {form}{value}")));
        if let [short, long] = forms[..] {
            facts.insert(format!("{command} {short} is {long}"));
        }
    }
}

/// The left column of the sections whose headings start so.
fn entries<'a>(help: &'a str, heading: &'a str) -> impl Iterator<Item = &'a str> {
    /// Descriptions on lines of their own are indented further.
    const DEEPEST_ENTRY: usize = 6;
    let mut section = "";
    help.lines().filter(|line| !line.trim().is_empty()).filter_map(move |line| {
        let text = line.trim_start();
        let indent = line.len() - text.len();
        if indent == 0 {
            section = line;
        }
        let is_entry = (1..=DEEPEST_ENTRY).contains(&indent) && section.starts_with(heading);
        text.split("  ").next().filter(|_| is_entry)
    })
}
