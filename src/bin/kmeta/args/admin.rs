//! The flags of the commands that administer a cluster.

use clap::{Args, Subcommand};

use super::Connect;
use crate::values::{Start, pair, start};

/// What each of these commands takes. They may come before or after its subcommand.
#[derive(Args)]
#[command(mut_args(|arg| arg.global(true)))]
pub struct Administer {
    #[command(flatten)]
    pub connect: Connect,
    /// Print one JSON object for each row
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Topics {
    #[command(flatten)]
    pub common: Administer,
    #[command(subcommand)]
    pub action: TopicAction,
}

#[derive(Args)]
pub struct TopicNames {
    /// The topic; may be repeated
    #[arg(short, long = "topic", value_name = "TOPIC", required = true)]
    pub topics: Vec<String>,
}

#[derive(Args)]
pub struct Consent {
    /// Go ahead without asking, as is needed where stdin is no terminal
    #[arg(short, long)]
    pub yes: bool,
}

#[derive(Subcommand)]
pub enum TopicAction {
    /// List the topics, with their counts of partitions and replicas
    List,
    /// Create topics
    Create(CreateTopics),
    /// Add partitions; keys then go to other partitions than before
    Grow {
        #[command(flatten)]
        names: TopicNames,
        /// How many it is to have in all
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(i32).range(1..))]
        partitions: i32,
    },
    /// Delete topics and their records
    Delete {
        #[command(flatten)]
        names: TopicNames,
        #[command(flatten)]
        consent: Consent,
    },
    /// Show the settings that topics override, or change them
    Config(TopicConfig),
}

#[derive(Args)]
pub struct CreateTopics {
    #[command(flatten)]
    pub names: TopicNames,
    /// How many partitions; without it, the brokers' default
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(i32).range(1..))]
    pub partitions: Option<i32>,
    /// How many replicas of each; without it, the brokers' default
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(i32).range(1..))]
    pub replicas: Option<i32>,
    /// Override a setting of the topic; may be repeated
    #[arg(long = "set", visible_alias = "config", value_name = "KEY=VALUE", value_parser = pair)]
    pub overrides: Vec<(String, String)>,
    /// A topic that exists is no failure, and stays as it is
    #[arg(long, visible_alias = "if-not-exists")]
    pub if_missing: bool,
    /// Only ask whether they could be created
    #[arg(long, conflicts_with = "if_missing")]
    pub dry_run: bool,
}

#[derive(Args)]
pub struct TopicConfig {
    #[command(flatten)]
    pub names: TopicNames,
    /// Override a setting; may be repeated
    #[arg(long = "set", value_name = "KEY=VALUE", value_parser = pair)]
    pub overrides: Vec<(String, String)>,
    /// Drop an override, so that the default applies; may be repeated
    #[arg(long = "reset", value_name = "KEY")]
    pub resets: Vec<String>,
    /// Also show the settings that aren't overridden
    #[arg(long, conflicts_with_all = ["overrides", "resets"])]
    pub all: bool,
}

#[derive(Args)]
pub struct Groups {
    #[command(flatten)]
    pub common: Administer,
    #[command(subcommand)]
    pub action: GroupAction,
}

#[derive(Subcommand)]
pub enum GroupAction {
    /// List the groups
    List,
    /// Show each partition's offset, lag and member
    Describe {
        /// The group; may be repeated. Without it, all consumer groups
        #[arg(short = 'G', long = "group", value_name = "GROUP")]
        groups: Vec<String>,
    },
    /// Move the offsets of a group that has no members
    Reset(ResetGroup),
    /// Delete groups that have no members, or with -t only their offsets in some topics
    Delete {
        /// The group; may be repeated
        #[arg(short = 'G', long = "group", value_name = "GROUP", required = true)]
        groups: Vec<String>,
        /// Only the offsets in this topic; may be repeated
        #[arg(short, long = "topic", value_name = "TOPIC")]
        topics: Vec<String>,
        #[command(flatten)]
        consent: Consent,
    },
}

#[derive(Args)]
pub struct ResetGroup {
    /// The group
    #[arg(short = 'G', long)]
    pub group: String,
    /// All partitions of this topic; may be repeated. Without it, those in which the group has offsets
    #[arg(short, long = "topic", value_name = "TOPIC")]
    pub topics: Vec<String>,
    /// Only this partition of those topics
    #[arg(short, long, value_name = "N", requires = "topics", value_parser = clap::value_parser!(i32).range(0..))]
    pub partition: Option<i32>,
    /// To beginning, end, an offset, -N from the end, or s@MILLISECONDS since 1970
    #[arg(short, long, value_name = "OFFSET", allow_negative_numbers = true, value_parser = start)]
    pub offset: Start,
    /// Only show where they would go
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub consent: Consent,
}

#[derive(Args)]
pub struct Offsets {
    #[command(flatten)]
    pub common: Administer,
    #[command(flatten)]
    pub names: TopicNames,
    /// Only this partition
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(i32).range(0..))]
    pub partition: Option<i32>,
    /// Also show the offset at s@MILLISECONDS since 1970, or at -N from the end
    #[arg(short, long, value_name = "OFFSET", allow_negative_numbers = true, value_parser = start)]
    pub offset: Option<Start>,
}
