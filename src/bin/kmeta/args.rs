//! The flags. They follow kcat's.

use std::env;
use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{OsStringValueParser, TypedValueParser};
use clap::{Args, Parser, Subcommand};
use clap_complete::Shell;
use kmeta::{Node, StandardPartitioner};

use crate::separator::Separator;
use crate::values::{
    HeaderFlag, Offset, count, header, offset, rewrite, seconds, socket_address, topic_shape,
};

/// Shows a Kafka cluster's metadata: which partition, which leader, which address.
#[derive(Parser)]
#[command(name = "kmeta", version, args_override_self = true)]
#[command(after_help = "Examples:
  kmeta demo
  kmeta cluster --port 9092 --topic orders:6:3
  kmeta describe -b localhost:9092
  kmeta route -b localhost:9092 -t orders customer-42")]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Log connections, and each refresh with its reason, to stderr
    #[arg(short, long, global = true)]
    pub verbose: bool,
}

impl Cli {
    /// The process's arguments, with two spellings of kcat's that clap would misread.
    pub fn read() -> Self {
        let mut words = Vec::new();
        let mut has_flags_ended = false;
        for word in env::args_os() {
            has_flags_ended |= word == "--";
            // clap drops an `=` that follows a flag, which here is the whole value.
            words.push(if word == "-K=" && !has_flags_ended { "-K==".into() } else { word });
        }
        let mut cli = Self::parse_from(words);
        if let Some(connect) = cli.command.connect() {
            // They tell kcat to read no file, not even its usual one.
            connect.properties.retain(|path| path.exists() || !matches!(path.to_str(), Some("none" | "-")));
        }
        cli
    }
}

#[derive(Subcommand)]
pub enum Command {
    /// Show brokers, topics and partitions
    #[command(after_help = "Examples:
  kmeta describe -b localhost:9092
  kmeta describe -F client.properties --problems
  kmeta describe --zookeeper localhost:2181/kafka
  kmeta describe -b localhost:9092 -t orders --compare")]
    Describe(Describe),
    /// Show the partition, leader and address of each key
    #[command(after_help = "Examples:
  kmeta route -b localhost:9092 -t orders customer-42
  kmeta route -b localhost:9092 -t orders --partitioner consistent_random --json < keys.txt")]
    Route(Route),
    /// Show the cluster, then each change as it happens
    #[command(after_help = "Example:\n  kmeta watch -b localhost:9092 -t orders --json")]
    Watch(Watch),
    /// Send each line of stdin as a record
    #[command(after_help = "Examples:
  echo hello | kmeta produce -b localhost:9092 -t greetings
  kmeta produce -F client.properties -t orders -K '\\t' -z zstd -H source=import < orders.tsv")]
    Produce(Produce),
    /// Print a topic's records, one a line, until Ctrl-C
    #[command(after_help = "Examples:
  kmeta consume -b localhost:9092 -t greetings -e
  kmeta consume -F client.properties -t orders -G billing -K '\\t'")]
    Consume(Consume),
    /// Run a cluster on loopback for tests and development, until Ctrl-C
    #[command(after_help = "Examples:
  kmeta cluster --topic orders:6:3
  kmeta cluster --brokers 1 --port 9092 --data-dir kafka-data -X num.partitions=4")]
    Cluster(RunCluster),
    /// Run one node of a control plane on ZooKeeper, until Ctrl-C; it holds no records
    #[command(
        after_help = "Example:\n  kmeta node --zookeeper localhost:2181/kmeta --id 1 --listen 127.0.0.1:9092"
    )]
    Node(RunNode),
    /// Route keys and send records while the controller of an embedded cluster is killed
    #[command(after_help = "Example:\n  kmeta demo")]
    Demo,
    /// Print a script that completes kmeta's commands and flags in a shell
    #[command(after_help = "Examples:
  kmeta completions bash > ~/.local/share/bash-completion/completions/kmeta
  kmeta completions zsh > ~/.zfunc/_kmeta
  kmeta completions fish > ~/.config/fish/completions/kmeta.fish")]
    Completions {
        /// The shell
        shell: Shell,
    },
}

impl Command {
    fn connect(&mut self) -> Option<&mut Connect> {
        match self {
            Self::Describe(args) => Some(&mut args.source.connect),
            Self::Route(args) => Some(&mut args.source.connect),
            Self::Watch(args) => Some(&mut args.connect),
            Self::Produce(args) => Some(&mut args.connect),
            Self::Consume(args) => Some(&mut args.connect),
            Self::Cluster(_) | Self::Node(_) | Self::Demo | Self::Completions { .. } => None,
        }
    }
}

#[derive(Args)]
pub struct Connect {
    /// Bootstrap brokers, separated by commas
    #[arg(short, long, value_name = "HOST:PORT")]
    pub brokers: Option<String>,
    /// Read settings from a Java or librdkafka properties file; may be repeated
    #[arg(short = 'F', value_name = "FILE")]
    pub properties: Vec<PathBuf>,
    /// Set a setting, under Java's or librdkafka's name for it; overrides the files
    #[arg(short = 'X', value_name = "KEY=VALUE")]
    pub settings: Vec<String>,
    /// Connect to the second address in place of the first, as for a tunnel; may be repeated
    #[arg(long, value_name = "HOST:PORT=HOST:PORT", value_parser = rewrite)]
    pub rewrite: Vec<[Node; 2]>,
    /// How long to wait for an answer
    #[arg(long, value_name = "SECONDS", default_value = "10", value_parser = seconds)]
    pub timeout: Duration,
}

#[derive(Args)]
pub struct Source {
    #[command(flatten)]
    pub connect: Connect,
    /// Read the body of a Metadata response instead of asking a broker
    #[arg(long, value_name = "FILE", requires = "api_version", conflicts_with_all = ["brokers", "properties", "settings", "rewrite"])]
    pub file: Option<PathBuf>,
    /// The Metadata version of that file
    #[arg(long, value_name = "N", requires = "file", value_parser = clap::value_parser!(i16).range(0..=13))]
    pub api_version: Option<i16>,
}

#[derive(Args)]
pub struct Store {
    /// Read what ZooKeeper holds instead of asking a broker; nothing is written
    #[arg(long, value_name = "HOST:PORT[/CHROOT]", conflicts_with_all = ["brokers", "properties", "settings", "rewrite"])]
    pub zookeeper: Option<String>,
    /// With --zookeeper, show the brokers' addresses for this listener
    #[arg(long, value_name = "NAME", requires = "zookeeper")]
    pub listener: Option<String>,
}

#[derive(Args)]
#[command(mut_arg("zookeeper", |arg| arg.conflicts_with_all(["file", "from", "compare", "save"])))]
pub struct Describe {
    #[command(flatten)]
    pub source: Source,
    #[command(flatten)]
    pub store: Store,
    /// Only this topic; may be repeated
    #[arg(short, long = "topic", value_name = "TOPIC")]
    pub topics: Vec<String>,
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
    /// Only partitions that are leaderless, under-replicated or in error
    #[arg(long)]
    pub problems: bool,
    /// Ask the broker with this id
    #[arg(long, value_name = "ID", conflicts_with = "file", value_parser = clap::value_parser!(i32).range(0..))]
    pub from: Option<i32>,
    /// Ask every broker, and list where they disagree
    #[arg(long, conflicts_with_all = ["file", "from", "problems", "save"])]
    pub compare: bool,
    /// Also write the response's body to this file, for --file
    #[arg(long, value_name = "FILE", conflicts_with = "file")]
    pub save: Option<PathBuf>,
}

#[derive(Args)]
pub struct Route {
    #[command(flatten)]
    pub source: Source,
    /// The topic
    #[arg(short, long)]
    pub topic: String,
    /// The keys; without any, one for each line of stdin
    #[arg(value_name = "KEY")]
    pub keys: Vec<OsString>,
    /// The keys are given in hexadecimal
    #[arg(long)]
    pub hex: bool,
    /// murmur2_random (Java's), murmur2, consistent_random (librdkafka's), consistent,
    /// fnv1a_random, fnv1a, random or round_robin; without it, that of the settings, or else Java's
    #[arg(long, value_name = "NAME")]
    pub partitioner: Option<StandardPartitioner>,
    /// Print one JSON object for each key
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Watch {
    #[command(flatten)]
    pub connect: Connect,
    #[command(flatten)]
    pub store: Store,
    /// Only this topic; may be repeated
    #[arg(short, long = "topic", value_name = "TOPIC")]
    pub topics: Vec<String>,
    /// Print one JSON object for each event
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Produce {
    #[command(flatten)]
    pub connect: Connect,
    /// The topic; it is created if the brokers allow that
    #[arg(short, long, allow_hyphen_values = true)]
    pub topic: String,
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
}

#[derive(Args)]
pub struct Consume {
    #[command(flatten)]
    pub connect: Connect,
    /// The topic
    #[arg(short, long, allow_hyphen_values = true)]
    pub topic: String,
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
}

impl Consume {
    pub fn partition(&self) -> Option<i32> {
        self.partition.filter(|number| *number >= 0)
    }
}

#[derive(Args)]
pub struct RunCluster {
    /// How many brokers
    #[arg(long, value_name = "N", default_value = "3")]
    pub brokers: usize,
    /// The port of broker 1; the others follow it. With 0, each takes a free one
    #[arg(long, value_name = "PORT", default_value = "0")]
    pub port: u16,
    /// Create this topic unless it exists, with 1 partition and 1 replica unless given; may be repeated
    #[arg(short, long = "topic", value_name = "NAME:PARTITIONS:REPLICAS", value_parser = topic_shape)]
    pub topics: Vec<(String, i32, i32)>,
    /// Racks, separated by commas, which the brokers take in turn
    #[arg(long, value_name = "RACK", value_delimiter = ',')]
    pub racks: Vec<String>,
    /// Keep topics and records in this folder, and not in a temporary one
    #[arg(long, value_name = "FOLDER")]
    pub data_dir: Option<PathBuf>,
    /// The level of transaction.version; with 0 or 1, producers use the protocol of Kafka 3
    #[arg(long, value_name = "LEVEL", default_value = "2")]
    pub transaction_version: i16,
    /// Set a broker setting, under Kafka's name for it
    #[arg(short = 'X', value_name = "KEY=VALUE")]
    pub settings: Vec<String>,
}

#[derive(Args)]
pub struct RunNode {
    /// ZooKeeper's servers, separated by commas, and a path that no Kafka cluster uses
    #[arg(long, value_name = "HOST:PORT[/CHROOT]")]
    pub zookeeper: String,
    /// The broker id; without it, a new one from 1001 up
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(i32).range(0..))]
    pub id: Option<i32>,
    /// Where to listen; there is no authentication. Port 0 takes a free one
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:0", value_parser = socket_address)]
    pub listen: SocketAddr,
    /// The host by which others reach this node, if not the one on which it listens
    #[arg(long, value_name = "HOST")]
    pub advertise: Option<String>,
    /// This node's rack
    #[arg(long, value_name = "RACK")]
    pub rack: Option<String>,
    /// How long this node may be silent before it counts as dead
    #[arg(long, value_name = "SECONDS", default_value = "18", value_parser = seconds)]
    pub session_timeout: Duration,
    /// Set a broker setting, under Kafka's name for it
    #[arg(short = 'X', value_name = "KEY=VALUE")]
    pub settings: Vec<String>,
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn each_command_has_examples_that_parse() {
        let root = Cli::command();
        for command in root.get_subcommands().chain([&root]) {
            let help =
                command.get_after_help().unwrap_or_else(|| panic!("{command} has no example")).to_string();
            let examples: Vec<_> = help.lines().skip(1).collect();
            assert!(!examples.is_empty(), "{command} has no example");
            for example in examples {
                let words = example.split_whitespace().skip_while(|word| *word != "kmeta");
                let words = words.take_while(|word| !["<", ">"].contains(word));
                if let Err(error) = Cli::try_parse_from(words.map(|word| word.trim_matches('\''))) {
                    panic!("{example}: {error}");
                }
            }
        }
    }
}
