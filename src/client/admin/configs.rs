//! Reading and changing the settings of topics and brokers.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use super::arguments::{check_text, distinct};
use super::outcomes::Results;
use super::requests::{Status, ask_broker, for_each};
use super::{Admin, Outcomes};
use crate::client::engine::{ClientRequest, Destination, Script, join_all};
use crate::wire::messages::configs::{
    BROKER, ConfigToAlter, DescribeConfigsRequest, DescribeConfigsResponse, DescribedConfig,
    IncrementalAlterConfigsRequest, IncrementalAlterConfigsResponse, ResourceToAlter, ResourceToDescribe,
    TOPIC,
};
use crate::{Error, ErrorKind, NodeId};

/// What has settings.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum ConfigResource {
    /// A topic.
    Topic(String),
    /// One broker, which must be running.
    Broker(NodeId),
    /// The dynamic defaults of all brokers.
    AllBrokers,
}

impl ConfigResource {
    /// The topic of this name.
    pub fn topic(name: impl Into<String>) -> Self {
        Self::Topic(name.into())
    }

    /// The broker with this id.
    pub fn broker(id: impl Into<NodeId>) -> Self {
        Self::Broker(id.into())
    }

    fn to_wire(&self) -> (i8, String) {
        match self {
            Self::Topic(name) => (TOPIC, name.clone()),
            Self::Broker(id) => (BROKER, id.to_string()),
            Self::AllBrokers => (BROKER, String::new()),
        }
    }

    fn from_wire(kind: i8, name: String) -> Self {
        if kind == TOPIC {
            Self::Topic(name)
        } else {
            name.parse::<i32>().map_or(Self::AllBrokers, Self::broker)
        }
    }
}

impl fmt::Display for ConfigResource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Topic(name) => write!(f, "topic {name:?}"),
            Self::Broker(id) => write!(f, "broker {id}"),
            Self::AllBrokers => f.write_str("all brokers"),
        }
    }
}

/// Where a setting's value comes from. Each overrides those after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ConfigSource {
    /// The topic's own override.
    Topic,
    /// The broker's dynamic override.
    Broker,
    /// The dynamic default of all brokers.
    AllBrokers,
    /// The broker's properties file.
    Static,
    /// Kafka's default.
    Default,
    /// A source that a newer Kafka has.
    Unknown,
}

/// One setting, as it is in force.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConfigEntry {
    value: Option<String>,
    source: ConfigSource,
    is_read_only: bool,
    is_sensitive: bool,
}

impl ConfigEntry {
    /// `None` if it is unset or sensitive.
    pub fn value(&self) -> Option<&str> {
        self.value.as_deref()
    }

    /// Where the value comes from.
    pub fn source(&self) -> ConfigSource {
        self.source
    }

    /// Whether it can't change while the broker runs.
    pub fn is_read_only(&self) -> bool {
        self.is_read_only
    }

    /// Whether the broker withholds the value, as for a password.
    pub fn is_sensitive(&self) -> bool {
        self.is_sensitive
    }
}

/// Changes to the settings of one resource, which take effect together. Other settings stay. A key may come once.
#[derive(Clone, Default, PartialEq)]
#[must_use]
pub struct ConfigChanges(Vec<ConfigToAlter>);

impl ConfigChanges {
    /// None yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Overrides the setting.
    pub fn set(self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.and(key.into(), 0, Some(value.into()))
    }

    /// Drops the override, so that the default applies again.
    pub fn reset(self, key: impl Into<String>) -> Self {
        self.and(key.into(), 1, None)
    }

    /// Adds items, separated by commas, to a setting that is a list.
    pub fn append(self, key: impl Into<String>, items: impl Into<String>) -> Self {
        self.and(key.into(), 2, Some(items.into()))
    }

    /// Takes items, separated by commas, out of a setting that is a list.
    pub fn subtract(self, key: impl Into<String>, items: impl Into<String>) -> Self {
        self.and(key.into(), 3, Some(items.into()))
    }

    fn and(mut self, name: String, operation: i8, value: Option<String>) -> Self {
        self.0.push(ConfigToAlter { name, operation, value });
        self
    }
}

/// Only the keys, since a broker's values may be passwords.
impl fmt::Debug for ConfigChanges {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.iter().map(|change| &change.name)).finish()
    }
}

/// # Settings
impl Admin {
    twins! {
        /// All settings of each, by key.
        pub fn describe_configs | describe_configs_async(
            &self,
            resources: impl IntoIterator<Item = ConfigResource>,
            timeout: Duration,
        ) -> Result<Outcomes<ConfigResource, BTreeMap<String, ConfigEntry>>, Error> {
            self.start_each(checked(resources.into_iter().map(|it| (it, ConfigChanges::new())))?, timeout, describe)
        }

        /// It needs Kafka 2.3. A broker may show the old values for a moment longer.
        pub fn alter_configs | alter_configs_async(
            &self,
            changes: impl IntoIterator<Item = (ConfigResource, ConfigChanges)>,
            timeout: Duration,
        ) -> Result<Outcomes<ConfigResource, ()>, Error> {
            self.start_each(checked(changes)?, timeout, alter)
        }
    }
}

type Resources = BTreeMap<ConfigResource, ConfigChanges>;

fn checked(resources: impl IntoIterator<Item = (ConfigResource, ConfigChanges)>) -> Result<Resources, Error> {
    let resources = distinct(resources)?;
    for (resource, changes) in &resources {
        check_text(&resource.to_wire().1)?;
        for ConfigToAlter { name, value, .. } in &changes.0 {
            check_text(name)?;
            let too_long =
                |_| Error::invalid_input(format!("the value of {name:?} is over the limit of 32767 bytes"));
            check_text(value.as_deref().unwrap_or_default()).map_err(too_long)?;
        }
    }
    Ok(resources)
}

async fn describe(
    script: &Script,
    resources: Resources,
) -> Result<Results<ConfigResource, BTreeMap<String, ConfigEntry>>, Error> {
    let request = |resources: &Resources| {
        let wanted = resources.keys().map(ConfigResource::to_wire);
        let wanted = wanted.map(|(kind, name)| ResourceToDescribe { kind, name, keys: None });
        DescribeConfigsRequest { resources: wanted.collect(), ..Default::default() }
    };
    let read = |response: DescribeConfigsResponse| {
        let described = response.resources.into_iter().map(|it| {
            let resource = ConfigResource::from_wire(it.kind, it.name);
            let status = Status(it.error, it.message.as_deref()).about(&resource);
            (resource, status.map(|()| it.configs.into_iter().map(entry).collect()))
        });
        described.collect()
    };
    Ok(ask_each_owner(script, resources, request, read).await)
}

fn entry(described: DescribedConfig) -> (String, ConfigEntry) {
    let DescribedConfig { name, value, read_only, source, is_sensitive, .. } = described;
    let source = match source {
        1 => ConfigSource::Topic,
        2 => ConfigSource::Broker,
        3 => ConfigSource::AllBrokers,
        4 => ConfigSource::Static,
        5 => ConfigSource::Default,
        _ => ConfigSource::Unknown,
    };
    (name, ConfigEntry { value, source, is_read_only: read_only, is_sensitive })
}

async fn alter(script: &Script, resources: Resources) -> Result<Results<ConfigResource, ()>, Error> {
    let request = |resources: &Resources| {
        let wanted = resources.iter().map(|(resource, changes)| {
            let (kind, name) = resource.to_wire();
            ResourceToAlter { kind, name, configs: changes.0.clone() }
        });
        IncrementalAlterConfigsRequest { resources: wanted.collect(), validate_only: false }
    };
    let read = |response: IncrementalAlterConfigsResponse| {
        let altered = response.resources.into_iter().map(|it| {
            let resource = ConfigResource::from_wire(it.kind, it.name);
            let status = Status(it.error, it.message.as_deref()).about(&resource);
            (resource, status)
        });
        altered.collect()
    };
    Ok(ask_each_owner(script, resources, request, read).await)
}

/// A broker's own settings are asked of it, and all others of any broker.
async fn ask_each_owner<R: ClientRequest + Clone, T>(
    script: &Script,
    resources: Resources,
    request: impl Fn(&Resources) -> R,
    read: impl Fn(R::Response) -> Results<ConfigResource, T>,
) -> Results<ConfigResource, T> {
    let mut by_owner = BTreeMap::<_, Resources>::new();
    for (resource, changes) in resources {
        let owner = if let ConfigResource::Broker(id) = resource { Some(id) } else { None };
        by_owner.entry(owner).or_default().insert(resource, changes);
    }
    let ask = async |(owner, resources): (Option<NodeId>, Resources)| {
        let response = match owner {
            None => script.ask(request(&resources), Destination::AnyBroker).await,
            Some(id) => ask_broker(script, &request(&resources), id).await.and_then(|response| {
                response.ok_or_else(|| {
                    Error::new(ErrorKind::Broker, format!("the cluster has no live broker {id}"))
                })
            }),
        };
        match response {
            Ok(response) => for_each(resources.into_keys(), read(response.body)),
            Err(error) => resources.into_keys().map(|resource| (resource, Err(error.clone()))).collect(),
        }
    };
    join_all(by_owner.into_iter().map(ask)).await.into_iter().flatten().collect()
}
