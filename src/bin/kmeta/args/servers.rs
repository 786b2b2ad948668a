//! The flags of the commands that listen.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;

use crate::values::{advertised, seconds, socket_address, topic_shape};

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
    /// Listen on this address, as in a container, and not on 127.0.0.1
    #[arg(long, value_name = "IP")]
    pub listen: Option<IpAddr>,
    /// The host by which clients reach the brokers, and broker 1's port if that is forwarded to --port
    #[arg(long, value_name = "HOST[:PORT]", value_parser = advertised)]
    pub advertise: Option<(String, u16)>,
    /// Clients must log in, by SASL PLAIN or SCRAM, as this user or another; may be repeated
    #[arg(long = "user", value_name = "NAME:PASSWORD")]
    pub users: Vec<String>,
    /// Serve TLS with this PEM file's chain of certificates
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    pub tls_cert: Option<PathBuf>,
    /// The unencrypted PEM key of that certificate
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,
    /// Clients need a certificate from a CA in this PEM file
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    pub tls_client_ca: Option<PathBuf>,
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
