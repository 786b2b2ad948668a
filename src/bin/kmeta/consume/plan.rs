//! What the flags and settings ask of each partition.

use kmeta::{Config, OffsetReset};

use crate::args::Consume;
use crate::values::{Offset, Start};

#[derive(Clone, Copy)]
pub struct Plan {
    pub start: Start,
    /// Whether an offset past the end means the end, and not `auto.offset.reset`.
    pub clamps_offset: bool,
    pub stop_time: Option<i64>,
    pub stops_at_end: bool,
    pub commits: bool,
}

impl Plan {
    /// Also gives the settings with which a consumer carries it out.
    pub fn new(args: &Consume, mut config: Config) -> (Self, Config) {
        let usual_start = if args.group.is_some() { Start::Stored } else { Start::Beginning };
        let start = start(&args.offsets).unwrap_or(usual_start);
        let has_reset = config.is_set("auto.offset.reset");
        let clamps_offset = matches!(start, Start::At(_)) && !has_reset;
        // With kcat's default, an offset that retention has removed would skip all that is left.
        if !has_reset && self::start(&args.offsets) != Some(Start::Stored) {
            config = config.auto_offset_reset(OffsetReset::Earliest);
        }
        let plan = Self {
            start,
            clamps_offset,
            stop_time: stop_time(&args.offsets),
            stops_at_end: args.exit_at_end,
            commits: args.group.is_some() || start == Start::Stored,
        };
        // The library would commit lines that are still in the buffer of stdout. The command commits positions.
        (plan, config.enable_auto_commit(false).enable_auto_offset_store(true))
    }
}

/// As in kcat, the last counts, and a time other than 0 comes before any other start.
fn start(offsets: &[Offset]) -> Option<Start> {
    let starts = offsets.iter().filter_map(|offset| match offset {
        Offset::Start(start) => Some(*start),
        Offset::Stop(_) => None,
    });
    starts.max_by_key(|start| match start {
        Start::Time(0) => 0,
        Start::Time(_) => 2,
        _ => 1,
    })
}

/// As in kcat, the last counts, and 0 is none.
fn stop_time(offsets: &[Offset]) -> Option<i64> {
    let last = offsets.iter().rev().find_map(|offset| match offset {
        Offset::Stop(time) => Some(*time),
        Offset::Start(_) => None,
    });
    last.filter(|time| *time > 0)
}
