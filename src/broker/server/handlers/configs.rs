//! DescribeConfigs, IncrementalAlterConfigs and AlterConfigs, for topics and brokers.

use super::{each_once, fields};
use crate::acl::Operation;
use crate::broker_side::controller::admin::{Edit, Verdict, refuse};
use crate::broker_side::controller::catalog::{EMBEDDED_SETTINGS, Kind, SETTINGS, of_embedded};
use crate::broker_side::controller::configs::{Entity, Source};
use crate::broker_side::server::call::{Call, Handler, Reaction, denied};
use crate::cluster::check_name;
use crate::wire::messages::configs::{
    AlterConfigsRequest, AlteredResource, BROKER, ConfigToAlter, DescribeConfigsRequest,
    DescribeConfigsResponse, DescribedConfig, DescribedResource, IncrementalAlterConfigsRequest,
    IncrementalAlterConfigsResponse, ResourceToDescribe, Synonym, TOPIC,
};
use crate::{Cluster, ErrorCode};

fn entity(call: &Call<'_>, kind: i8, name: &str, operation: Operation) -> Verdict<Entity> {
    call.admit()?;
    let allowed =
        if kind == TOPIC { call.authorize_topic(operation, name) } else { call.authorize_cluster(operation) };
    allowed.or_else(denied)?;
    match (kind, name.parse()) {
        (TOPIC, _) => match check_name(name) {
            Ok(()) => Ok(Entity::Topic(name.to_owned())),
            Err(problem) => refuse(ErrorCode::INVALID_TOPIC_EXCEPTION, format!("the topic's name {problem}")),
        },
        (BROKER, _) if name.is_empty() => Ok(Entity::AllBrokers),
        (BROKER, Ok(id @ 0..)) => Ok(Entity::Broker(id)),
        (BROKER, _) => refuse(ErrorCode::INVALID_REQUEST, "a broker is named by its id"),
        _ => refuse(ErrorCode::INVALID_REQUEST, "only topics and brokers have settings here"),
    }
}

fn topics_among<'a>(resources: impl Iterator<Item = (i8, &'a String)>) -> Vec<String> {
    resources.filter(|(kind, _)| *kind == TOPIC).map(|(_, name)| name.clone()).collect()
}

fn describe(
    call: &Call<'_>,
    resource: &ResourceToDescribe,
    with_synonyms: bool,
) -> Verdict<Vec<DescribedConfig>> {
    let entity = entity(call, resource.kind, &resource.name, Operation::DescribeConfigs)?;
    let configs = &call.server.shared.configs;
    let settings = match &entity {
        Entity::Topic(name) if call.server.cache.view().cluster().topic(name).is_none() => {
            return refuse(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, format!("there is no topic {name:?}"));
        }
        Entity::Topic(name) => configs.of_topic(name, call.server.id),
        Entity::Broker(id) => configs.of_broker(*id),
        Entity::AllBrokers => configs.of_all_brokers(),
    };
    let more = if call.server.has_records() { EMBEDDED_SETTINGS } else { &[] };
    let known = SETTINGS.iter().chain(more).filter_map(|setting| {
        let name = if resource.kind == TOPIC { setting.topic_key } else { setting.broker_key };
        let (source, _, value) = settings.values(setting).next().filter(|_| !name.is_empty())?;
        let synonym = |(source, key, value): (Source, &str, &str)| Synonym {
            name: key.into(),
            value: Some(value.into()),
            source: source as i8,
        };
        Some(DescribedConfig {
            name: name.into(),
            value: Some(value.into()),
            read_only: setting.topic_key.is_empty(),
            source: source as i8,
            synonyms: settings.values(setting).filter(|_| with_synonyms).map(synonym).collect(),
            kind: setting.kind.id(),
            ..Default::default()
        })
    });
    // Such a value may be a password, so it is never shown.
    let unknown =
        settings.unknown_keys().into_iter().filter(|_| resource.kind == BROKER).map(|(name, source)| {
            DescribedConfig {
                name: name.into(),
                source: source as i8,
                is_sensitive: true,
                ..Default::default()
            }
        });
    let is_wanted = |config: &DescribedConfig| {
        resource.keys.as_ref().is_none_or(|keys| keys.is_empty() || keys.contains(&config.name))
            && (entity != Entity::AllBrokers || config.source == Source::AllBrokers as i8)
    };
    let mut all = Vec::from_iter(known.chain(identity(call, &entity)));
    let unknown = Vec::from_iter(unknown.filter(|config| all.iter().all(|known| known.name != config.name)));
    all.extend(unknown);
    all.retain(is_wanted);
    Ok(all)
}

/// Who and where a broker is. Kafka would answer only for itself.
fn identity(call: &Call<'_>, entity: &Entity) -> Vec<DescribedConfig> {
    let identity = match entity {
        Entity::Broker(id) if *id == call.server.id => call.server.identity.clone(),
        #[cfg(feature = "embedded")]
        Entity::Broker(id) => call.server.peer(*id).map(|peer| peer.identity.clone()).unwrap_or_default(),
        _ => return Vec::new(),
    };
    let described = identity.into_iter().map(|(name, value)| {
        let kind = match name {
            "broker.id" | "node.id" => Kind::Int(0),
            "broker.rack" => Kind::Text,
            _ => Kind::List(&[]),
        };
        DescribedConfig {
            name: name.into(),
            value: Some(value),
            read_only: true,
            source: Source::Static as i8,
            kind: kind.id(),
            ..Default::default()
        }
    });
    described.collect()
}

impl Handler for DescribeConfigsRequest {
    fn topics(&self, _: &Cluster) -> Vec<String> {
        topics_among(self.resources.iter().map(|resource| (resource.kind, &resource.name)))
    }

    async fn handle(&self, call: &Call<'_>) -> Reaction {
        let resources = each_once(&self.resources, |resource| (resource.kind, &resource.name))
            .into_iter()
            .map(|(resource, _)| {
                let verdict = describe(call, resource, self.include_synonyms);
                let (error, message) = fields(&verdict);
                DescribedResource {
                    error,
                    message,
                    kind: resource.kind,
                    name: resource.name.clone(),
                    configs: verdict.unwrap_or_default(),
                }
            });
        call.reply::<Self>(&DescribeConfigsResponse { throttle_ms: 0, resources: resources.collect() })
    }
}

fn edit(config: &ConfigToAlter) -> Verdict<(String, Edit)> {
    let edit = match (config.operation, config.value.clone()) {
        (0, Some(value)) => Edit::Set(value),
        (1, _) => Edit::Delete,
        (2, Some(value)) => Edit::Append(value),
        (3, Some(value)) => Edit::Subtract(value),
        _ => return refuse(ErrorCode::INVALID_REQUEST, "an operation is unknown, or its value is null"),
    };
    Ok((config.name.clone(), edit))
}

/// Each resource's kind and name, and its edits.
type Alteration<'a> = (i8, &'a String, Verdict<Vec<(String, Edit)>>);

async fn alter(
    call: &Call<'_>,
    alterations: &[Alteration<'_>],
    validate_only: bool,
) -> IncrementalAlterConfigsResponse {
    let mut resources = Vec::new();
    for ((kind, name, edits), is_unique) in each_once(alterations, |(kind, name, _)| (kind, name)) {
        let altered = async {
            let entity = entity(call, *kind, name, Operation::AlterConfigs)?;
            let edits = is_unique.and(edits.clone())?;
            let is_fixed = |key: &str| {
                call.server.has_records() && !matches!(entity, Entity::Topic(_)) && of_embedded(key).is_some()
            };
            if let Some((key, _)) = edits.iter().find(|(key, _)| is_fixed(key)) {
                return refuse(ErrorCode::INVALID_REQUEST, format!("{key} can't change while a broker runs"));
            }
            call.server
                .administer(move |controller| controller.alter_config(&entity, &edits, validate_only))
                .await
        };
        let (error, message) = fields(&altered.await);
        resources.push(AlteredResource { error, message, kind: *kind, name: (*name).clone() });
    }
    IncrementalAlterConfigsResponse { throttle_ms: 0, resources }
}

fn edits(configs: &[ConfigToAlter]) -> Verdict<Vec<(String, Edit)>> {
    each_once(configs, |config| &config.name)
        .into_iter()
        .map(|(config, is_unique)| is_unique.and(edit(config)))
        .collect()
}

impl Handler for IncrementalAlterConfigsRequest {
    fn topics(&self, _: &Cluster) -> Vec<String> {
        topics_among(self.resources.iter().map(|resource| (resource.kind, &resource.name)))
    }

    async fn handle(&self, call: &Call<'_>) -> Reaction {
        let alterations =
            Vec::from_iter(self.resources.iter().map(|it| (it.kind, &it.name, edits(&it.configs))));
        call.reply::<Self>(&alter(call, &alterations, self.validate_only).await)
    }
}

impl Handler for AlterConfigsRequest {
    fn topics(&self, _: &Cluster) -> Vec<String> {
        topics_among(self.resources.iter().map(|resource| (resource.kind, &resource.name)))
    }

    async fn handle(&self, call: &Call<'_>) -> Reaction {
        let alterations = Vec::from_iter(self.resources.iter().map(|resource| {
            let sets = resource.configs.iter().map(|it| ConfigToAlter {
                name: it.name.clone(),
                operation: 0,
                value: it.value.clone(),
            });
            let edits =
                edits(&Vec::from_iter(sets)).map(|sets| [vec![(String::new(), Edit::Clear)], sets].concat());
            (resource.kind, &resource.name, edits)
        }));
        call.reply::<Self>(&alter(call, &alterations, self.validate_only).await)
    }
}
