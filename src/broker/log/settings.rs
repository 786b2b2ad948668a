//! The limits within which logs are kept.

/// The most that one batch may decompress to.
pub(crate) const MAX_INFLATED_BYTES: usize = 128 << 20;

/// A topic's settings, as far as its logs follow them.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LogSettings {
    pub(crate) segment_bytes: u64,
    pub(crate) segment_ms: i64,
    pub(crate) index_bytes: usize,
    pub(crate) index_interval: usize,
    pub(crate) retention_bytes: Option<u64>,
    pub(crate) retention_ms: Option<i64>,
    pub(crate) max_batch_bytes: u64,
    pub(crate) compacted: bool,
    pub(crate) append_time: bool,
}

/// A compacted topic's settings for its cleaning.
#[derive(Clone, Copy, Debug)]
pub(crate) struct CleanerSettings {
    pub(crate) delete_retention_ms: i64,
    pub(crate) min_lag_ms: i64,
    pub(crate) max_lag_ms: i64,
    pub(crate) min_dirty_ratio: f64,
    pub(crate) index_interval: usize,
}
