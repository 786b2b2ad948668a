//! The settings in force: overrides from the store, over static settings, over Kafka's defaults.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::catalog::{self, Setting};
use super::layout::{self, ConfigChange, Overrides, Stored};
use super::notifications::Notifications;
use super::store::{Op, Session, StoreResult, Watch};
use crate::Error;
use crate::cluster::check_name;
use crate::sync::Mutex;

const DEFAULT_ENTITY: &str = "<default>";

/// What can have overrides.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Entity {
    Topic(String),
    Broker(i32),
    AllBrokers,
}

impl Entity {
    /// `None` for the clients, users and addresses, whose quotas and credentials kmeta has no use for.
    pub(super) fn named_by(change: &ConfigChange) -> Option<Self> {
        match (&*change.kind, &*change.name) {
            ("topics", name) => check_name(name).is_ok().then(|| Self::Topic(name.to_owned())),
            ("brokers", DEFAULT_ENTITY) => Some(Self::AllBrokers),
            ("brokers", id) => id.parse().ok().map(Self::Broker),
            _ => None,
        }
    }

    fn change(&self) -> ConfigChange {
        let (kind, name) = match self {
            Self::Topic(name) => ("topics", name.clone()),
            Self::Broker(id) => ("brokers", id.to_string()),
            Self::AllBrokers => ("brokers", DEFAULT_ENTITY.into()),
        };
        ConfigChange { kind: kind.into(), name }
    }

    pub(super) fn path(&self) -> String {
        let ConfigChange { kind, name } = self.change();
        format!("/config/{kind}/{name}")
    }

    pub(super) fn notification(&self) -> Op {
        Notifications::CONFIG.post(self.change().encode())
    }

    pub(crate) fn setting(&self, key: &str) -> Option<&'static Setting> {
        if let Self::Topic(_) = self { catalog::of_topic(key) } else { catalog::of_broker(key) }
    }
}

/// Where a value comes from, with its number in DescribeConfigs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Source {
    Topic = 1,
    Broker = 2,
    AllBrokers = 3,
    Static = 4,
    Default = 5,
}

pub(crate) struct Configs {
    fixed: Arc<Overrides>,
    dynamic: Mutex<BTreeMap<Entity, Arc<Overrides>>>,
    /// Held from reading the store until that is applied, so that nodes which share this can't
    /// put older values over newer ones.
    reloading: Mutex<()>,
}

impl Configs {
    /// With the settings that a user has given for a broker to start with.
    /// Besides the catalog's, it may have those in `more`.
    pub(crate) fn checked(fixed: &BTreeMap<String, String>, more: &'static [Setting]) -> Result<Self, Error> {
        fixed
            .iter()
            .try_for_each(|(key, value)| check_static(key, value, more))
            .map_err(Error::invalid_input)?;
        Ok(Self::new(fixed.clone()))
    }

    pub(super) fn new(fixed: BTreeMap<String, String>) -> Self {
        Self {
            fixed: Arc::new(Overrides { config: fixed }),
            dynamic: Mutex::default(),
            reloading: Mutex::default(),
        }
    }

    pub(crate) fn reload(&self, session: &dyn Session, entities: &[Entity]) -> StoreResult<()> {
        let _turn = self.reloading.lock();
        let paths: Vec<_> = entities.iter().map(Entity::path).collect();
        for ((entity, path), node) in entities.iter().zip(&paths).zip(session.read(&paths, Watch::No)?) {
            // A malformed node leaves the old values in force.
            let Some(overrides) = node
                .as_ref()
                .map_or(Some(Overrides::default()), |node| Overrides::from_node(path, Some(node)))
            else {
                continue;
            };
            let mut dynamic = self.dynamic.lock();
            if dynamic.get(entity).map_or(!overrides.config.is_empty(), |known| **known != overrides) {
                tracing::info!(?path, config = ?shown(entity, &overrides), "dynamic settings changed");
            }
            if overrides.config.is_empty() {
                dynamic.remove(entity);
            } else {
                dynamic.insert(entity.clone(), Arc::new(overrides));
            }
        }
        Ok(())
    }

    pub(crate) fn reload_all(&self, session: &dyn Session) -> StoreResult<()> {
        let mut entities: Vec<_> = self.dynamic.lock().keys().cloned().collect();
        for kind in ["topics", "brokers"] {
            let names = session.children(&layout::child("/config", kind), Watch::No)?.unwrap_or_default();
            entities.extend(
                names
                    .into_iter()
                    .filter_map(|name| Entity::named_by(&ConfigChange { kind: kind.into(), name })),
            );
        }
        self.reload(session, &entities)
    }

    /// As they are on this broker.
    pub(crate) fn of_topic(&self, topic: &str, broker: i32) -> Settings {
        self.layered([
            (Source::Topic, Entity::Topic(topic.to_owned())),
            (Source::Broker, Entity::Broker(broker)),
        ])
    }

    pub(crate) fn of_broker(&self, broker: i32) -> Settings {
        self.layered([(Source::Broker, Entity::Broker(broker))])
    }

    pub(crate) fn of_all_brokers(&self) -> Settings {
        self.layered([])
    }

    fn layered<const N: usize>(&self, own: [(Source, Entity); N]) -> Settings {
        let dynamic = self.dynamic.lock();
        let entities = own.into_iter().chain([(Source::AllBrokers, Entity::AllBrokers)]);
        let layers = entities.filter_map(|(source, entity)| Some((source, dynamic.get(&entity)?.clone())));
        Settings(layers.chain([(Source::Static, self.fixed.clone())]).collect())
    }
}

/// Any key that the catalog lacks may hold a password.
fn shown<'a>(entity: &Entity, overrides: &'a Overrides) -> BTreeMap<&'a str, &'a str> {
    overrides
        .config
        .iter()
        .map(|(key, value)| (&**key, entity.setting(key).map_or("[hidden]", |_| value)))
        .collect()
}

/// Checks a setting that a broker is to start with. The error doesn't repeat the value.
fn check_static(key: &str, value: &str, more: &'static [Setting]) -> Result<(), String> {
    let Some(setting) = catalog::of_broker(key).or_else(|| more.iter().find(|it| it.broker_key == key))
    else {
        let nearest = catalog::of_topic(key).map(|setting| setting.broker_key).or_else(|| {
            let keys = catalog::SETTINGS.iter().chain(more).map(|setting| setting.broker_key);
            keys.min_by_key(|known| strsim::osa_distance(key, known))
                .filter(|known| strsim::osa_distance(key, known) <= 3)
        });
        let advice =
            nearest.filter(|known| !known.is_empty()).map(|known| format!("; did you mean {known}?"));
        return Err(format!("{key:?} is not a broker setting that kmeta has{}", advice.unwrap_or_default()));
    };
    setting.kind.check(value).map_err(|problem| format!("{key}: {problem}"))
}

/// The layers that apply to one topic or broker, the strongest first.
pub(crate) struct Settings(Vec<(Source, Arc<Overrides>)>);

impl Settings {
    /// With other overrides for the topic, as for one that isn't created yet.
    pub(crate) fn with_topic(mut self, overrides: Overrides) -> Self {
        self.0.retain(|(source, _)| *source != Source::Topic);
        self.0.insert(0, (Source::Topic, Arc::new(overrides)));
        self
    }

    /// Each key and value that would apply, the one in force first. Invalid ones are passed over.
    pub(crate) fn values(
        &self,
        setting: &'static Setting,
    ) -> impl Iterator<Item = (Source, &'static str, &str)> {
        let given = self.0.iter().filter_map(move |(source, overrides)| {
            let key = if *source == Source::Topic { setting.topic_key } else { setting.broker_key };
            let applies = !key.is_empty() && (*source == Source::Static || !setting.topic_key.is_empty());
            let value =
                overrides.config.get(key).filter(|value| applies && setting.kind.check(value).is_ok())?;
            Some((*source, key, value.trim()))
        });
        let key = if setting.broker_key.is_empty() { setting.topic_key } else { setting.broker_key };
        given.chain([(Source::Default, key, setting.default)])
    }

    /// The keys of brokers' overrides that the catalog lacks.
    pub(crate) fn unknown_keys(&self) -> BTreeMap<&str, Source> {
        let layers = self
            .0
            .iter()
            .rev()
            .flat_map(|(source, overrides)| overrides.config.keys().map(|key| (&**key, *source)));
        layers
            .filter(|(key, source)| *source != Source::Static && catalog::of_broker(key).is_none())
            .collect()
    }

    /// `key` is a topic's or a broker's key in the catalog.
    pub(crate) fn text(&self, key: &str) -> &str {
        let known =
            catalog::of_topic(key).or_else(|| catalog::of_broker(key)).or_else(|| catalog::of_embedded(key));
        let setting = known.expect("the key is in the catalog");
        self.values(setting).next().map_or(setting.default, |(_, _, value)| value)
    }

    pub(crate) fn number(&self, key: &str) -> i64 {
        self.text(key).parse().expect("values are checked against their kind")
    }

    pub(crate) fn flag(&self, key: &str) -> bool {
        self.text(key).eq_ignore_ascii_case("true")
    }
}
