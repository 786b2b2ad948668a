//! The flags. They follow kcat's.

mod admin;
mod records;
mod servers;

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand};
use clap_complete::Shell;
use kmeta::kraft::LogPoint;
use kmeta::{Node, StandardPartitioner};

use crate::values::{log_point, rewrite, seconds};
pub use admin::{
    Administer, Consent, CreateTopics, GroupAction, Groups, Offsets, ResetGroup, TopicAction, TopicConfig,
    Topics,
};
pub use records::{Consume, Perf, Produce};
pub use servers::{RunCluster, RunNode};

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
            let is_bare = !has_flags_ended && (word == "-K=" || word == "-D=");
            words.push(if is_bare { format!("{}=", word.display()).into() } else { word });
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
  kmeta describe --controllers localhost:9093
  kmeta describe --kraft-log /var/lib/kafka -t orders --at 2026-01-01T03:12:00Z
  kmeta describe -b localhost:9092 -t orders --compare")]
    Describe(Describe),
    /// Show the partition, leader and address of each key
    #[command(after_help = "Examples:
  kmeta route -b localhost:9092 -t orders customer-42
  kmeta route -b localhost:9092 -t orders --partitioner consistent_random --json < keys.txt")]
    Route(Route),
    /// Show the cluster, then each change as it happens
    #[command(after_help = "Examples:
  kmeta watch -b localhost:9092 -t orders --json
  kmeta watch --controllers localhost:9093
  kmeta watch --kraft-log /var/lib/kafka -t orders")]
    Watch(Watch),
    /// Send each line of stdin as a record
    #[command(after_help = "Examples:
  echo hello | kmeta produce -b localhost:9092 -t greetings
  kmeta produce -F client.properties -t orders -K '\\t' -z zstd -H source=import < orders.tsv")]
    Produce(Produce),
    /// Print a topic's records, one a line, until Ctrl-C
    #[command(after_help = "Examples:
  kmeta consume -b localhost:9092 -t greetings -e
  kmeta consume -F client.properties -t orders -G billing -K '\\t'
  kmeta consume -b localhost:9092 -t orders -o -10 -e -f '%p:%o:%s\\n'")]
    Consume(Consume),
    /// List, create, grow, configure and delete topics
    #[command(after_help = "Examples:
  kmeta topics create -b localhost:9092 -t orders --partitions 6 --replicas 3
  kmeta topics config -b localhost:9092 -t orders --set retention.ms=86400000
  kmeta topics delete -b localhost:9092 -t orders")]
    Topics(Topics),
    /// List, describe, reset and delete consumer groups
    #[command(after_help = "Examples:
  kmeta groups describe -b localhost:9092 -G billing
  kmeta groups reset -b localhost:9092 -G billing -t orders -o beginning --dry-run")]
    Groups(Groups),
    /// Show where each partition begins and ends
    #[command(after_help = "Example:\n  kmeta offsets -b localhost:9092 -t orders -o s@1767225600000")]
    Offsets(Offsets),
    /// Produce for a set time, and show the rate, the latency and the CPU time for a record
    #[command(after_help = "Example:\n  kmeta perf -b localhost:9092 -t scratch --duration 30 --rate 100000")]
    Perf(Perf),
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
    pub fn is_quiet(&self) -> bool {
        matches!(
            self,
            Self::Produce(Produce { quiet: true, .. }) | Self::Consume(Consume { quiet: true, .. })
        )
    }

    fn connect(&mut self) -> Option<&mut Connect> {
        match self {
            Self::Describe(args) => Some(&mut args.source.connect),
            Self::Route(args) => Some(&mut args.source.connect),
            Self::Watch(args) => Some(&mut args.connect),
            Self::Produce(args) => Some(&mut args.connect),
            Self::Consume(args) => Some(&mut args.connect),
            Self::Topics(args) => Some(&mut args.common.connect),
            Self::Groups(args) => Some(&mut args.common.connect),
            Self::Offsets(args) => Some(&mut args.common.connect),
            Self::Perf(args) => Some(&mut args.connect),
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
    #[arg(long, value_name = "HOST:PORT[/CHROOT]", group = "origin", conflicts_with_all = ["brokers", "properties", "settings", "rewrite"])]
    pub zookeeper: Option<String>,
}

#[derive(Args)]
pub struct Kraft {
    /// Follow the metadata log from these KRaft controllers instead of asking a broker
    #[arg(long, value_name = "HOST:PORT", group = "origin")]
    pub controllers: Option<String>,
    /// Read the metadata log in this log dir, or __cluster_metadata-0; nothing is written
    #[arg(long, value_name = "DIR", group = "origin", conflicts_with_all = ["brokers", "properties", "settings", "rewrite"])]
    pub kraft_log: Option<PathBuf>,
    /// With --kraft-log, the cluster as it was at this offset or time, such as 2026-01-01T03:12:00Z
    #[arg(long, value_name = "OFFSET|TIME", value_parser = log_point)]
    pub at: Option<LogPoint>,
    /// Where no broker is asked, show the brokers' addresses for this listener; without it, for their first
    #[arg(long, value_name = "NAME", requires = "origin")]
    pub listener: Option<String>,
}

#[derive(Args)]
#[command(mut_arg("zookeeper", |arg| arg.conflicts_with_all(["file", "from", "compare", "save"])))]
#[command(mut_arg("controllers", |arg| arg.conflicts_with_all(["file", "from", "save"])))]
#[command(mut_arg("kraft_log", |arg| arg.conflicts_with_all(["file", "from", "compare", "save"])))]
pub struct Describe {
    #[command(flatten)]
    pub source: Source,
    #[command(flatten)]
    pub store: Store,
    #[command(flatten)]
    pub kraft: Kraft,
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
    /// Ask every broker, and list where they disagree; with --controllers, also with the log
    #[arg(long, conflicts_with_all = ["file", "from", "problems", "save"])]
    pub compare: bool,
    /// Also write the response's body to this file, for --file
    #[arg(long, value_name = "FILE", conflicts_with = "file")]
    pub save: Option<PathBuf>,
}

#[derive(Args)]
#[command(mut_arg("file", |arg| arg.conflicts_with_all(["controllers", "kraft_log"])))]
pub struct Route {
    #[command(flatten)]
    pub source: Source,
    #[command(flatten)]
    pub kraft: Kraft,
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
    #[command(flatten)]
    pub kraft: Kraft,
    /// Only this topic; may be repeated
    #[arg(short, long = "topic", value_name = "TOPIC")]
    pub topics: Vec<String>,
    /// Print one JSON object for each event
    #[arg(long)]
    pub json: bool,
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
