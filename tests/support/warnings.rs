//! The warnings that the library logs. Its I/O threads log too, so the subscriber is the process's.

use std::fs;
use std::sync::LazyLock;

use tempfile::NamedTempFile;

static LOG: LazyLock<NamedTempFile> = LazyLock::new(|| {
    let file = NamedTempFile::new().unwrap();
    tracing_subscriber::fmt().with_max_level(tracing::Level::WARN).with_writer(file.reopen().unwrap()).init();
    file
});

pub struct Warnings(&'static str);

impl Warnings {
    /// `word`, such as a topic's name, tells this test's lines from those of others.
    pub fn about(word: &'static str) -> Self {
        LazyLock::force(&LOG);
        Self(word)
    }

    pub fn lines(&self) -> Vec<String> {
        let log = fs::read_to_string(LOG.path()).unwrap();
        log.lines().filter(|line| line.contains(self.0)).map(str::to_owned).collect()
    }
}
