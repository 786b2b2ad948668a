//! DescribeConfigs and IncrementalAlterConfigs, for topics and brokers.

use super::{each_once, fields};
use crate::broker_side::controller::admin::{Edit, Verdict, refuse};
use crate::broker_side::controller::catalog::SETTINGS;
use crate::broker_side::controller::configs::{Entity, Source};
use crate::broker_side::server::call::{Call, Handler, Reaction};
use crate::cluster::check_name;
use crate::wire::messages::configs::{
    AlteredResource, ConfigToAlter, DescribeConfigsRequest, DescribeConfigsResponse, DescribedConfig,
    DescribedResource, IncrementalAlterConfigsRequest, IncrementalAlterConfigsResponse, ResourceToAlter,
    ResourceToDescribe, Synonym,
};
use crate::{Cluster, ErrorCode};

const TOPIC: i8 = 2;
const BROKER: i8 = 4;

fn entity(kind: i8, name: &str) -> Verdict<Entity> {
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
    let (entity, configs) =
        (call.admit().and(entity(resource.kind, &resource.name))?, &call.server.shared.configs);
    let settings = match &entity {
        Entity::Topic(name) if call.server.cache.view().cluster().topic(name).is_none() => {
            return refuse(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, format!("there is no topic {name:?}"));
        }
        Entity::Topic(name) => configs.of_topic(name, call.server.id),
        Entity::Broker(id) => configs.of_broker(*id),
        Entity::AllBrokers => configs.of_all_brokers(),
    };
    let known = SETTINGS.iter().filter_map(|setting| {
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
    Ok(known.chain(unknown).filter(is_wanted).collect())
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

async fn alter(
    call: &Call<'_>,
    resource: &ResourceToAlter,
    admitted: Verdict,
    validate_only: bool,
) -> Verdict {
    let entity = admitted.and(entity(resource.kind, &resource.name))?;
    let edits = each_once(&resource.configs, |config| &config.name)
        .into_iter()
        .map(|(config, is_unique)| is_unique.and(edit(config)));
    let edits = edits.collect::<Verdict<Vec<_>>>()?;
    call.server.administer(move |controller| controller.alter_config(&entity, &edits, validate_only)).await
}

impl Handler for IncrementalAlterConfigsRequest {
    fn topics(&self, _: &Cluster) -> Vec<String> {
        topics_among(self.resources.iter().map(|resource| (resource.kind, &resource.name)))
    }

    async fn handle(&self, call: &Call<'_>) -> Reaction {
        let mut resources = Vec::new();
        for (resource, is_unique) in each_once(&self.resources, |resource| (resource.kind, &resource.name)) {
            let (error, message) =
                fields(&alter(call, resource, call.admit().and(is_unique), self.validate_only).await);
            resources.push(AlteredResource {
                error,
                message,
                kind: resource.kind,
                name: resource.name.clone(),
            });
        }
        call.reply::<Self>(&IncrementalAlterConfigsResponse { throttle_ms: 0, resources })
    }
}
