//! `kmeta describe`.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use kmeta::{Cluster, Config, Node, NodeId, Partition, QueryResponse, Topic};

use crate::args::Describe;
use crate::failure::Failure;
use crate::source::{Asker, usable_topic};
use crate::text::{count, escaped, list, note, or_dash, write_table};
use crate::{compare, json};

pub fn run(args: &Describe, out: &mut impl Write) -> Result<(), Failure> {
    let log = args.kraft.read(&args.source.connect, &args.topics, args.compare)?;
    if let Some(log) = log.as_ref().filter(|_| !args.compare) {
        let cluster = log.metadata().snapshot();
        show(args, &cluster, None, out)?;
        return check_topics(args, &cluster);
    }
    if let Some(cluster) = args.source.saved()? {
        for name in args.topics.iter().filter(|name| cluster.topic(name).is_none()) {
            note(&format!("topic {name:?} is not in the file"));
        }
        return Ok(show(args, &cluster, None, out)?);
    }

    if let Some(observer) =
        args.store.observer(&args.topics, args.kraft.listener.as_ref(), args.source.connect.timeout)?
    {
        let cluster = observer.read()?;
        show(args, &cluster, None, out)?;
        return check_topics(args, &cluster);
    }

    let connect = &args.source.connect;
    let mut asker = Asker::new(connect.config(Config::default())?, &args.topics, connect.timeout)?;
    let mut response = asker.ask_anyone()?;
    if args.compare {
        return compare::run(&asker, response.cluster(), log.as_ref(), args, out);
    }
    if let Some(id) = args.from {
        let known = list(response.cluster().nodes().iter().map(Node::id));
        let unknown = || Failure::Failed(format!("there is no live broker {id}; the live ones are {known}"));
        response = asker.ask(response.cluster().node(NodeId::new(id)).ok_or_else(unknown)?)?;
    }
    if let Some(path) = &args.save {
        save(&response, path)?;
    }
    show(args, response.cluster(), Some(response.broker()), out)?;
    check_topics(args, response.cluster())
}

fn check_topics(args: &Describe, cluster: &Cluster) -> Result<(), Failure> {
    let problems: Vec<_> = args.topics.iter().filter_map(|name| usable_topic(cluster, name).err()).collect();
    if problems.is_empty() { Ok(()) } else { Err(Failure::Failed(problems.join("; "))) }
}

fn save(response: &QueryResponse, path: &Path) -> Result<(), Failure> {
    fs::write(path, response.body())
        .map_err(|error| Failure::Failed(format!("{}: {error}", path.display())))?;
    let path = path.to_string_lossy();
    let is_plain = path.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c));
    let quoted = if is_plain { path.to_string() } else { format!("'{}'", path.replace('\'', r"'\''")) };
    note(&format!(
        "saved; replay it with: kmeta describe --file={quoted} --api-version {}",
        response.api_version()
    ));
    Ok(())
}

fn show(
    args: &Describe,
    cluster: &Cluster,
    answered_by: Option<&Node>,
    out: &mut impl Write,
) -> io::Result<()> {
    let mut topics = sorted_topics(cluster, &args.topics);
    let all_topics = topics.clone();
    let shows = |partition: &Partition<'_>| !args.problems || !problems(*partition).is_empty();
    topics.retain(|topic| {
        !args.problems || topic.error().is_some() || topic.partitions().any(|partition| shows(&partition))
    });

    if args.json {
        answered_by.inspect(|broker| note(&format!("answered by {broker}")));
        return json::write_line(out, &json::cluster(cluster, &topics, shows));
    }
    write_brokers(out, cluster, &all_topics, answered_by)?;
    if args.problems && topics.is_empty() {
        writeln!(out, "\nNo problems in {}.", count(all_topics.len(), "topic"))?;
    }
    topics.iter().try_for_each(|topic| write_topic(out, topic, shows))
}

/// With no names, all.
pub fn sorted_topics<'a>(cluster: &'a Cluster, names: &[String]) -> Vec<&'a Topic> {
    let mut topics: Vec<_> = cluster.topics().filter(|topic| is_wanted(topic.name(), names)).collect();
    topics.sort_unstable_by_key(|topic| topic.name());
    topics
}

pub fn is_wanted(topic: &str, names: &[String]) -> bool {
    names.is_empty() || names.iter().any(|name| name == topic)
}

/// As text.
pub fn write_cluster(out: &mut impl Write, cluster: &Cluster, topics: &[&Topic]) -> io::Result<()> {
    write_brokers(out, cluster, topics, None)?;
    topics.iter().try_for_each(|topic| write_topic(out, topic, |_| true))
}

fn write_brokers(
    out: &mut impl Write,
    cluster: &Cluster,
    topics: &[&Topic],
    answered_by: Option<&Node>,
) -> io::Result<()> {
    let (id, controller) = (escaped(&or_dash(cluster.id())), or_dash(cluster.controller_id()));
    let source = answered_by.map(|broker| format!(", answered by {broker}")).unwrap_or_default();
    writeln!(out, "Cluster {id}, controller {controller}{source}")?;

    let brokers = cluster.nodes();
    let mut leads = vec![0_usize; brokers.len()];
    for leader in topics.iter().flat_map(|topic| topic.partitions()).filter_map(Partition::leader) {
        if let Ok(position) = brokers.binary_search_by_key(&leader.id(), Node::id) {
            leads[position] += 1;
        }
    }
    let even_share = leads.iter().sum::<usize>() as f64 / brokers.len() as f64;
    writeln!(out, "\n{}", count(brokers.len(), "broker"))?;
    let rows = brokers.iter().zip(leads).map(|(broker, leads)| {
        let skew = (even_share > 0.0)
            .then(|| format!("{:+}%", ((leads as f64 / even_share - 1.0) * 100.0).round() as i64));
        [broker.id().to_string(), broker.address(), or_dash(broker.rack()), leads.to_string(), or_dash(skew)]
    });
    write_table(out, ["ID", "ADDRESS", "RACK", "LEADS", "SKEW"], rows)
}

fn write_topic(
    out: &mut impl Write,
    topic: &Topic,
    shows: impl Fn(&Partition<'_>) -> bool,
) -> io::Result<()> {
    let facts = [
        (topic.partition_count() > 0 || topic.error().is_none())
            .then(|| count(topic.partition_count(), "partition")),
        topic.id().map(|id| format!("id {id}")),
        topic.is_internal().then(|| "internal".to_owned()),
        topic.error().map(|code| code.to_string()),
    ];
    writeln!(
        out,
        "\nTopic {}: {}",
        escaped(topic.name()),
        facts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    )?;
    if topic.partition_count() == 0 {
        return Ok(());
    }
    let rows = topic.partitions().filter(shows).map(|partition| {
        [
            partition.id().to_string(),
            or_dash(partition.leader_id()),
            or_dash(partition.leader_epoch()),
            list(partition.replicas()),
            list(partition.isr()),
            list(partition.offline_replicas()),
            problems(partition).join(", "),
        ]
    });
    write_table(out, ["PARTITION", "LEADER", "EPOCH", "REPLICAS", "ISR", "OFFLINE", "PROBLEMS"], rows)
}

fn problems(partition: Partition<'_>) -> Vec<String> {
    let problems = [
        partition.leader().is_none().then(|| "leaderless".to_owned()),
        (partition.isr().len() < partition.replicas().len()).then(|| "under-replicated".to_owned()),
        partition.error().map(|code| code.to_string()),
    ];
    problems.into_iter().flatten().collect()
}
