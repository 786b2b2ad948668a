//! Where a command gets its metadata: from brokers, or from a saved response.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::time::{Duration, Instant};

use kmeta::{Client, Cluster, Config, Node, Query, Response, Topic};

use crate::args::{Connect, Source};
use crate::failure::Failure;

/// The default limit on a frame.
const MAX_FILE_BYTES: u64 = 256 << 20;

impl Connect {
    /// The flags override `defaults`.
    pub fn client(&self, defaults: Config) -> Result<Client, Failure> {
        let mut config =
            self.settings.iter().try_fold(defaults, |config, (key, value)| config.set(key, value))?;
        match &self.brokers {
            Some(brokers) => config = config.bootstrap_servers(brokers),
            None if self.settings.is_empty() => {
                return Err(Failure::Usage("name a broker with -b HOST:PORT".into()));
            }
            None => {}
        }
        Ok(Client::connect(config)?)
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
    pub fn new(connect: &Connect, topics: &[String]) -> Result<Self, Failure> {
        let query = if topics.is_empty() { Query::default() } else { Query::default().topics(topics) };
        Ok(Self {
            client: connect.client(Config::default())?,
            query,
            started: None,
            timeout: connect.timeout,
        })
    }

    pub fn ask_anyone(&mut self) -> Result<Response, kmeta::Error> {
        self.started = Some(Instant::now());
        self.client.query(self.query.clone(), self.timeout)
    }

    pub fn ask(&self, broker: &Node) -> Result<Response, kmeta::Error> {
        let spent = self.started.map(|started| started.elapsed().as_millis() as u64).unwrap_or_default();
        self.client.query(
            self.query.clone().broker(broker.clone()),
            self.timeout.saturating_sub(Duration::from_millis(spent)),
        )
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
