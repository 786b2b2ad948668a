//! `kmeta topics`.

use std::io::Write;

use kmeta::admin::{ConfigChanges, ConfigResource, ConfigSource, NewTopic, Outcomes};
use serde_json::json;

use super::{Session, quoted, run_session};
use crate::args::{CreateTopics, TopicAction, TopicConfig, Topics};
use crate::failure::Failure;

pub fn run(args: &Topics, out: &mut impl Write) -> Result<(), Failure> {
    run_session(&args.common, out, |session| match &args.action {
        TopicAction::List => list(session),
        TopicAction::Create(args) => create(session, args),
        TopicAction::Grow { names, partitions } => {
            let grown = session
                .admin
                .grow_topics(names.topics.iter().map(|name| (name, *partitions)), session.timeout)?;
            report(session, grown, |()| "grown")
        }
        TopicAction::Delete { names, consent } => {
            consent.obtain(&format!("delete {}, with all records", quoted(&names.topics)))?;
            report(session, session.admin.delete_topics(&names.topics, session.timeout)?, |()| "deleted")
        }
        TopicAction::Config(args) if args.overrides.is_empty() && args.resets.is_empty() => {
            show_configs(session, args)
        }
        TopicAction::Config(args) => change_configs(session, args),
    })
}

fn report<T>(
    session: &mut Session<'_, impl Write>,
    outcomes: Outcomes<String, T>,
    result: impl Fn(T) -> &'static str,
) -> Result<(), Failure> {
    let rows =
        session.successes(outcomes).into_iter().map(|(name, value)| [json!(name), json!(result(value))]);
    session.print(["topic", "result"], rows)
}

fn list(session: &mut Session<'_, impl Write>) -> Result<(), Failure> {
    let names = session.admin.list_topics(session.timeout)?;
    let mut topics = Vec::new();
    for (_, topic) in session.admin.describe_topics(names, session.timeout)? {
        match topic {
            Ok(topic) => topics.push(topic),
            // It has just been deleted.
            Err(error) if error.code() == Some(kmeta::ErrorCode::UNKNOWN_TOPIC_OR_PARTITION) => {}
            Err(error) => session.failures.push(error.to_string()),
        }
    }
    let rows = topics.iter().map(|topic| {
        let replicas = topic.partitions().map(|partition| partition.replicas().len()).min();
        [json!(topic.name()), json!(topic.partition_count()), json!(replicas)]
    });
    session.print(["topic", "partitions", "replicas"], rows)
}

fn create(session: &mut Session<'_, impl Write>, args: &CreateTopics) -> Result<(), Failure> {
    let topics = args.names.topics.iter().map(|name| {
        let topic = NewTopic::new(name)
            .partitions(args.partitions.unwrap_or(-1))
            .replicas(args.replicas.unwrap_or(-1));
        args.overrides.iter().fold(topic, |topic, (key, value)| topic.config(key, value))
    });
    if args.dry_run {
        report(session, session.admin.validate_topics(topics, session.timeout)?, |()| "valid")
    } else if args.if_missing {
        let outcomes = session.admin.create_topics_if_missing(topics, session.timeout)?;
        report(session, outcomes, |is_new| if is_new { "created" } else { "exists" })
    } else {
        report(session, session.admin.create_topics(topics, session.timeout)?, |()| "created")
    }
}

fn topic_of(resource: ConfigResource) -> Option<String> {
    if let ConfigResource::Topic(name) = resource { Some(name) } else { None }
}

fn show_configs(session: &mut Session<'_, impl Write>, args: &TopicConfig) -> Result<(), Failure> {
    let described = session
        .admin
        .describe_configs(args.names.topics.iter().map(ConfigResource::topic), session.timeout)?;
    let mut rows = Vec::new();
    for (resource, configs) in session.successes(described) {
        let topic = topic_of(resource);
        for (key, entry) in
            configs.iter().filter(|(_, entry)| args.all || entry.source() == ConfigSource::Topic)
        {
            let source = match entry.source() {
                ConfigSource::Topic => "topic",
                ConfigSource::Broker => "broker",
                ConfigSource::AllBrokers => "all-brokers",
                ConfigSource::Static => "static",
                ConfigSource::Default => "default",
                _ => "unknown",
            };
            rows.push([json!(topic), json!(key), json!(entry.value()), json!(source)]);
        }
    }
    session.print(["topic", "key", "value", "source"], rows)
}

fn change_configs(session: &mut Session<'_, impl Write>, args: &TopicConfig) -> Result<(), Failure> {
    let changes =
        args.overrides.iter().fold(ConfigChanges::new(), |changes, (key, value)| changes.set(key, value));
    let changes = args.resets.iter().fold(changes, ConfigChanges::reset);
    let wanted = args.names.topics.iter().map(|name| (ConfigResource::topic(name), changes.clone()));
    let changed = session.successes(session.admin.alter_configs(wanted, session.timeout)?);
    session.print(
        ["topic", "result"],
        changed.into_iter().map(|(it, ())| [json!(topic_of(it)), json!("changed")]),
    )
}
