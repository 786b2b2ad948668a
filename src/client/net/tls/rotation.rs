//! Reads certificates and keys again when their files have changed.

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use super::Settings;
use super::stores::{self, History, Stores};
use crate::client::net::files::is_pipe;
use crate::{Config, Error};

/// A read may fail for a passing reason, with no change to come.
const RETRY_AFTER: Duration = Duration::from_secs(5);

pub(super) struct Rotation {
    config: Config,
    /// From before the files were last read, so that a change meanwhile isn't missed.
    stamps: Vec<(PathBuf, Option<Stamp>)>,
    failed_at: Option<Instant>,
    history: History,
    settings: Settings,
}

#[derive(PartialEq)]
struct Stamp {
    len: u64,
    modified: Option<SystemTime>,
    /// These change even if a copy keeps its time of modification.
    #[cfg(unix)]
    inode_and_change: (u64, i64, i64),
}

impl Rotation {
    pub(super) fn new(config: &Config) -> Result<Self, Error> {
        let stamps = stamps(config);
        let mut stores = Stores::new(config, History::default());
        let settings = Settings::new(config, &mut stores)?;
        Ok(Self { config: config.clone(), stamps, failed_at: None, history: stores.history, settings })
    }

    /// It blocks. Files that can't be used, as while they are being written, leave the settings as they were.
    pub(super) fn current(&mut self) -> Settings {
        let stamps = stamps(&self.config);
        if stamps != self.stamps || self.failed_at.is_some_and(|time| time.elapsed() >= RETRY_AFTER) {
            self.stamps = stamps;
            self.failed_at = None;
            let mut stores = Stores::new(&self.config, self.history.clone());
            match Settings::new(&self.config, &mut stores) {
                Ok(settings) => {
                    tracing::info!("new connections use the changed certificates");
                    self.settings = settings;
                    self.history = stores.history;
                }
                Err(error) => {
                    tracing::warn!("the earlier certificates stay in use: {error}");
                    self.failed_at = Some(Instant::now());
                }
            }
        }
        self.settings.clone()
    }
}

fn stamps(config: &Config) -> Vec<(PathBuf, Option<Stamp>)> {
    let named = stores::paths(config).filter(|path| !is_pipe(path));
    let paths = named.flat_map(|path| stores::files_in(path).into_iter().chain([path.into()]));
    paths.map(|path| (path.clone(), fs::metadata(path).ok().map(Stamp::of))).collect()
}

impl Stamp {
    fn of(metadata: fs::Metadata) -> Self {
        #[cfg(unix)]
        use std::os::unix::fs::MetadataExt;
        Self {
            len: metadata.len(),
            modified: metadata.modified().ok(),
            #[cfg(unix)]
            inode_and_change: (metadata.ino(), metadata.ctime(), metadata.ctime_nsec()),
        }
    }
}
