//! The flags of the commands that send and read records.

use std::time::Duration;

use clap::Args;
use clap::builder::{OsStringValueParser, TypedValueParser};

use super::Connect;
use crate::consume::Template;
use crate::separator::Separator;
use crate::values::{HeaderFlag, Offset, count, header, offset, seconds};

#[derive(Args)]
pub struct Produce {
    #[command(flatten)]
    pub connect: Connect,
    /// The topic; it is created if the brokers allow that
    #[arg(short, long, allow_hyphen_values = true)]
    pub topic: String,
    /// Each line is a record as `consume -J` prints it; it keeps its partition unless -p is given
    #[arg(short = 'J', long, conflicts_with_all = ["key_separator", "delimiter"])]
    pub json: bool,
    /// Records end with SEP, and not with a line; \t is a tab, \n a newline, and \xNN any byte
    #[arg(short = 'D', long, value_name = "SEP", allow_hyphen_values = true)]
    #[arg(value_parser = OsStringValueParser::new().try_map(Separator::to_end_records))]
    pub delimiter: Option<Separator>,
    /// Show no progress and no warnings
    #[arg(short, long)]
    pub quiet: bool,
    /// What comes before the first SEP of a line is its key; \t is a tab, and \xNN any byte
    #[arg(short = 'K', long, value_name = "SEP", allow_hyphen_values = true)]
    #[arg(value_parser = OsStringValueParser::new().map(Separator::to_find))]
    pub key_separator: Option<Separator>,
    /// Send to this partition, whatever the key; -1 leaves it to the partitioner
    #[arg(short, long, value_name = "N", allow_negative_numbers = true)]
    #[arg(value_parser = clap::value_parser!(i32).range(-1..))]
    partition: Option<i32>,
    /// Give each record this header, which is null without the =; may be repeated
    #[arg(short = 'H', long = "header", value_name = "KEY=VALUE", allow_hyphen_values = true)]
    #[arg(value_parser = OsStringValueParser::new().try_map(header))]
    pub headers: Vec<HeaderFlag>,
    /// Compress with gzip, snappy, lz4 or zstd
    #[arg(short = 'z', long, value_name = "CODEC")]
    pub compression: Option<String>,
    /// Send an empty key or value as null, which makes a tombstone
    #[arg(short = 'Z', long)]
    pub empty_is_null: bool,
}

impl Produce {
    pub fn partition(&self) -> Option<i32> {
        self.partition.filter(|number| *number >= 0)
    }

    pub fn keeps_partitions(&self) -> bool {
        self.partition.is_none()
    }
}

#[derive(Args)]
pub struct Consume {
    #[command(flatten)]
    pub connect: Connect,
    /// The topic; may be repeated
    #[arg(short, long = "topic", value_name = "TOPIC", required = true, allow_hyphen_values = true)]
    pub topics: Vec<String>,
    /// Read as a member of this group, from its offsets, and commit what has been printed
    #[arg(short = 'G', long, allow_hyphen_values = true)]
    pub group: Option<String>,
    /// Start at beginning (the default), end, stored, an offset, -N from the end, or s@MILLISECONDS
    /// since 1970; stop before e@MILLISECONDS. May be repeated
    #[arg(short, long = "offset", value_name = "OFFSET", allow_negative_numbers = true, value_parser = offset)]
    pub offsets: Vec<Offset>,
    /// Exit at the end that each partition has when it is first read
    #[arg(short, long)]
    pub exit_at_end: bool,
    /// Print each record's key and SEP before its value; \t is a tab, \n a newline, and \xNN any byte
    #[arg(short = 'K', long, value_name = "SEP", allow_hyphen_values = true)]
    #[arg(value_parser = OsStringValueParser::new().map(Separator::to_print))]
    pub key_separator: Option<Separator>,
    /// Read only this partition; -1 is all. Not with -G
    #[arg(short, long, value_name = "N", allow_negative_numbers = true)]
    #[arg(value_parser = clap::value_parser!(i32).range(-1..))]
    partition: Option<i32>,
    /// Exit after this many records; 0 is no limit
    #[arg(short, long, value_name = "N", allow_negative_numbers = true, value_parser = count)]
    pub count: Option<u64>,
    /// Print each record so, in place of -K and -D: %t topic, %p partition, %o offset, %T timestamp, %k key, %s value,
    /// %h headers, %K and %S their lengths, %R the value's length in four bytes, and \n, \t or \xNN
    #[arg(short, long, value_name = "FORMAT", allow_hyphen_values = true)]
    #[arg(value_parser = OsStringValueParser::new().try_map(Template::parse))]
    pub format: Option<Template>,
    /// Print each record as a JSON object, which `produce -J` reads back
    #[arg(short = 'J', long, conflicts_with = "format")]
    pub json: bool,
    /// End each record with SEP, and not with a newline
    #[arg(short = 'D', long, value_name = "SEP", allow_hyphen_values = true)]
    #[arg(value_parser = OsStringValueParser::new().map(Separator::to_print))]
    pub delimiter: Option<Separator>,
    /// Print a null or empty key or value as NULL
    #[arg(short = 'Z', long = "null")]
    pub shows_null: bool,
    /// Show no warnings
    #[arg(short, long)]
    pub quiet: bool,
}

impl Consume {
    pub fn partition(&self) -> Option<i32> {
        self.partition.filter(|number| *number >= 0)
    }
}

#[derive(Args)]
pub struct Perf {
    #[command(flatten)]
    pub connect: Connect,
    /// The topic, which is filled with made-up records; it must exist
    #[arg(short, long, allow_hyphen_values = true)]
    pub topic: String,
    /// How long to send
    #[arg(long, value_name = "SECONDS", default_value = "10", value_parser = seconds)]
    pub duration: Duration,
    /// The bytes in each value, up to 16 MiB; a key has 8
    #[arg(long, value_name = "BYTES", default_value = "100", value_parser = clap::value_parser!(u32).range(..=16 << 20))]
    pub size: u32,
    /// Send so many records a second, and not as many as will go
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub rate: Option<u32>,
    /// Compress with gzip, snappy, lz4 or zstd
    #[arg(short = 'z', long, value_name = "CODEC")]
    pub compression: Option<String>,
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
}
