//! Where a command gets its metadata: from brokers, from ZooKeeper, or from a saved response.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::time::{Duration, Instant};

use kmeta::zookeeper::Observer;
use kmeta::{Client, Cluster, Config, Error, ErrorKind, Node, Query, QueryResponse, Topic};

use crate::args::{Connect, Source, Store};
use crate::failure::Failure;
use crate::text::warn;
use crate::values::setting;

/// The default limit on a frame.
const MAX_FILE_BYTES: u64 = 256 << 20;

impl Connect {
    /// The flags override `defaults`.
    pub fn config(&self, defaults: Config) -> Result<Config, Failure> {
        self.config_for(self.brokers.as_ref(), defaults)
    }

    /// With these `servers` in the place of `-b`.
    pub fn config_for(&self, servers: Option<&String>, defaults: Config) -> Result<Config, Failure> {
        let mut config = self.properties.iter().try_fold(defaults, Config::properties_file)?;
        for text in &self.settings {
            let (key, value) = setting(text)?;
            config = config.set(key, value)?;
        }
        match servers {
            Some(brokers) => config = config.bootstrap_servers(brokers),
            None if self.settings.is_empty() && self.properties.is_empty() => {
                return Err(Failure::Usage("name a broker with -b HOST:PORT, or a file with -F".into()));
            }
            None => {}
        }
        print_warnings(config.warnings());

        let rules = self.rewrite.clone();
        Ok(config.rewrite_address(move |host, port| {
            let [_, real] = rules
                .iter()
                .find(|[from, _]| from.host().eq_ignore_ascii_case(host) && from.port() == port)?;
            Some((real.host().to_owned(), real.port()))
        }))
    }
}

pub fn print_warnings(warnings: impl IntoIterator<Item = String>) {
    for warning in warnings {
        warn(warning);
    }
}

/// A client whose queries share one deadline.
pub struct Asker {
    client: Client,
    query: Query,
    started: Option<Instant>,
    timeout: Duration,
}

impl Asker {
    /// With no topics, it asks for all.
    pub fn new(config: Config, topics: &[String], timeout: Duration) -> Result<Self, Failure> {
        let query = if topics.is_empty() { Query::default() } else { Query::default().topics(topics) };
        Ok(Self { client: Client::connect(config)?, query, started: None, timeout })
    }

    pub fn ask_anyone(&mut self) -> Result<QueryResponse, Error> {
        self.started = Some(Instant::now());
        self.client.query(self.query.clone(), self.timeout)
    }

    /// Asks a broker that the first answer listed.
    pub fn ask(&self, broker: &Node) -> Result<QueryResponse, Error> {
        let spent =
            Duration::from_millis(self.started.map_or(0, |started| started.elapsed().as_millis() as u64));
        let answer =
            self.client.query(self.query.clone().broker(broker.clone()), self.timeout.saturating_sub(spent));
        answer.map_err(|error| match error.kind() {
            ErrorKind::Connection | ErrorKind::TimedOut => {
                let message = format!(
                    "the seed answered, but this advertised address is unreachable (see --rewrite): {error}"
                );
                Error::new(ErrorKind::AdvertisedAddress, message)
            }
            _ => error,
        })
    }
}

impl Store {
    /// If `--zookeeper` is given. With no topics, it reads all.
    pub fn observer(
        &self,
        topics: &[String],
        listener: Option<&String>,
        timeout: Duration,
    ) -> Result<Option<Observer>, Error> {
        let Some(address) = &self.zookeeper else { return Ok(None) };
        let observer = listener.into_iter().fold(Observer::new(address, timeout)?, Observer::listener);
        Ok(Some(if topics.is_empty() { observer } else { observer.topics(topics) }))
    }
}

impl Source {
    /// The saved response, if `--file` names one.
    pub fn saved(&self) -> Result<Option<Cluster>, Failure> {
        self.file.as_deref().zip(self.api_version).map(|(path, version)| read(path, version)).transpose()
    }
}

fn read(path: &Path, api_version: i16) -> Result<Cluster, Failure> {
    let failed = |problem: String| Failure::Failed(format!("{}: {problem}", path.display()));
    let mut body = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut body))
        .map_err(|error| failed(error.to_string()))?;
    if body.len() as u64 > MAX_FILE_BYTES {
        return Err(failed(format!("larger than the limit of {} MiB", MAX_FILE_BYTES >> 20)));
    }
    Cluster::decode(&body, api_version).map_err(|error| failed(format!("{error}; is --api-version right?")))
}

/// The topic, or why it can't be used.
pub fn usable_topic<'a>(cluster: &'a Cluster, name: &str) -> Result<&'a Topic, String> {
    let topic = cluster.topic(name).ok_or_else(|| format!("topic {name:?} is not in the response"))?;
    topic.error().map_or(Ok(topic), |code| Err(format!("topic {name:?}: {code}")))
}
