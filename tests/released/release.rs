//! The released commits, and the facts that were recorded of each.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

/// One line for each thing that a binary was seen to do.
pub type Facts = BTreeSet<String>;

pub fn todays_binary() -> &'static Path {
    Path::new(env!("CARGO_BIN_EXE_kmeta"))
}

pub struct Release {
    name: &'static str,
}

impl Release {
    /// Oldest first.
    pub fn all() -> Vec<Self> {
        let commits = include_str!("commits").split_whitespace();
        let releases: Vec<_> = commits.map(|commit| Self { name: &commit[..7] }).collect();
        assert!(!releases.is_empty(), "tests/released/commits is empty");
        releases
    }

    pub fn folder(&self) -> PathBuf {
        Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released").join(self.name)
    }

    pub fn record(&self, file: &str, facts: &Facts) {
        let text: String = facts.iter().flat_map(|fact| [fact, "\n"]).collect();
        fs::write(self.folder().join(file), text).unwrap();
    }

    /// Today may add facts, but not lose or change one.
    pub fn assert_kept(&self, file: &str, today: &Facts) {
        let path = self.folder().join(file);
        let recorded = fs::read_to_string(&path).unwrap_or_else(|error| panic!("{path:?}: {error}"));
        assert!(!recorded.is_empty(), "{path:?} is empty");
        let lost: Vec<_> = recorded.lines().filter(|fact| !today.contains(*fact)).collect();
        assert!(lost.is_empty(), "true of release {}, but no longer:\n{}", self.name, lost.join("\n"));
    }
}
