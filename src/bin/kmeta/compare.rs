//! `kmeta describe --compare`: where the brokers' views differ.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::thread;

use kmeta::{Cluster, Error, Node, Partition, QueryResponse, Topic};
use serde_json::{Value, json};

use crate::args::Describe;
use crate::describe::is_wanted;
use crate::failure::Failure;
use crate::json;
use crate::kraft::Log;
use crate::source::{Asker, usable_topic};
use crate::text::{count, escaped, list, note, or_dash};

/// Stands for the metadata log among the brokers' ids.
const LOG: i32 = -1;

/// One subject, and the ids of the brokers that hold each view of it.
struct Disagreement {
    subject: String,
    views: BTreeMap<String, Vec<i32>>,
}

/// On a log that keeps changing, a broker may be ahead of what was last seen of it.
const ATTEMPTS: usize = 3;

/// All at once, so that the views are from the same moment and a dead broker delays no other.
fn ask_all(asker: &Asker, brokers: &[&Node]) -> Vec<Result<QueryResponse, Error>> {
    thread::scope(|scope| {
        let asking: Vec<_> = brokers.iter().map(|broker| scope.spawn(|| asker.ask(broker))).collect();
        asking
            .into_iter()
            .map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    })
}

/// The seed's brokers, and any others that the log has.
fn all_brokers<'a>(cluster: &'a Cluster, logged: Option<&'a Cluster>) -> Result<Vec<&'a Node>, Failure> {
    let logged = logged.map_or(&[][..], Cluster::nodes);
    let (shared, unknown): (Vec<_>, Vec<_>) =
        logged.iter().partition(|node| cluster.node(node.id()).is_some());
    if !shared.is_empty()
        && shared.iter().all(|node| cluster.node(node.id()).map(Node::address) != Some(node.address()))
    {
        return Err(Failure::Failed(format!(
            "the log has {}, but -b is on another listener; name that with --listener",
            shared[0]
        )));
    }
    let mut brokers = Vec::from_iter(cluster.nodes().iter().chain(unknown));
    brokers.sort_by_key(|node| node.id());
    Ok(brokers)
}

pub fn run(
    asker: &Asker,
    cluster: &Cluster,
    log: Option<&Log>,
    args: &Describe,
    out: &mut impl Write,
) -> Result<(), Failure> {
    let mut attempts = 1..;
    let (logged, outcomes) = loop {
        let logged = log.map(|log| log.metadata().snapshot());
        let outcomes = ask_all(asker, &all_brokers(cluster, logged.as_deref())?);
        let newest = log.map(|log| log.metadata().refresh(args.source.connect.timeout)).transpose()?;
        if newest == logged.as_ref().map(|cluster| cluster.version()) {
            break (logged, outcomes);
        }
        if attempts.next() == Some(ATTEMPTS) || outcomes.iter().any(Result::is_err) {
            note("the log keeps changing, so a broker that seems to lag may be ahead");
            break (logged, outcomes);
        }
    };
    let responses: Vec<_> = outcomes.iter().flatten().collect();
    let mut views =
        Vec::from_iter(responses.iter().map(|response| (response.broker().id().get(), response.cluster())));
    let answered = Vec::from_iter(views.iter().map(|(id, _)| *id));
    views.extend(logged.as_deref().map(|cluster| (LOG, cluster)));
    let disagreements = disagreements(&views, &args.topics);
    let lagging = log.map(|_| lagging(&disagreements));
    if args.json {
        let mut report = json!({"answered": answered, "disagreements": disagreements.iter().map(to_json).collect::<Value>()});
        if let Some(lagging) = &lagging {
            report["lagging"] = json!(lagging);
        }
        json::write_line(out, &report)?;
    } else {
        write_text(out, &answered, &disagreements, lagging.as_ref())?;
    }

    let mut problems: Vec<_> =
        outcomes.iter().filter_map(|outcome| Some(outcome.as_ref().err()?.to_string())).collect();
    let known_to_none = args
        .topics
        .iter()
        .filter(|name| responses.iter().all(|response| usable_topic(response.cluster(), name).is_err()));
    problems.extend(known_to_none.filter_map(|name| usable_topic(cluster, name).err()));
    if problems.is_empty() { Ok(()) } else { Err(Failure::Failed(problems.join("; "))) }
}

/// The brokers that hold another view of something than the log.
fn lagging(disagreements: &[Disagreement]) -> BTreeSet<i32> {
    let is_logs = |holders: &Vec<i32>| holders.contains(&LOG);
    let with_log = disagreements.iter().filter(|it| it.views.values().any(is_logs));
    with_log.flat_map(|it| it.views.values().filter(|holders| !is_logs(holders))).flatten().copied().collect()
}

/// The controller is left out, because a KRaft broker names one at random.
fn disagreements(clusters: &[(i32, &Cluster)], names: &[String]) -> Vec<Disagreement> {
    let mut found = Vec::new();
    let mut compare = |subject: String, view: &dyn Fn(&Cluster) -> Option<String>| {
        let mut views = BTreeMap::<_, Vec<_>>::new();
        for (holder, cluster) in clusters {
            // An observer may not be told the cluster's id.
            let is_untold = *holder == LOG && subject == "cluster id" && cluster.id().is_none();
            if let Some(view) = view(cluster).filter(|_| !is_untold) {
                views.entry(view).or_default().push(*holder);
            }
        }
        if views.len() > 1 {
            found.push(Disagreement { subject, views });
        }
    };
    compare("cluster id".into(), &|cluster| Some(or_dash(cluster.id())));
    compare("brokers".into(), &|cluster| {
        Some(list(
            cluster
                .nodes()
                .iter()
                .map(|node| format!("{}={}/{}", node.id(), node.address(), or_dash(node.rack()))),
        ))
    });

    let mut partition_counts = BTreeMap::new();
    for topic in clusters
        .iter()
        .flat_map(|(_, cluster)| cluster.topics())
        .filter(|topic| is_wanted(topic.name(), names))
    {
        let most = partition_counts.entry(topic.name()).or_default();
        *most = topic.partition_count().max(*most);
    }
    for (name, partition_count) in partition_counts {
        compare(format!("topic {name}"), &|cluster| {
            Some(cluster.topic(name).map_or("absent".into(), topic_view))
        });
        for id in 0..partition_count as i32 {
            compare(format!("topic {name} partition {id}"), &|cluster| {
                cluster.partition(name, id).map(partition_view)
            });
        }
    }
    found
}

fn topic_view(topic: &Topic) -> String {
    let healthy = || format!("{}, id {}", count(topic.partition_count(), "partition"), or_dash(topic.id()));
    topic.error().map_or_else(healthy, |code| code.to_string())
}

fn partition_view(partition: Partition<'_>) -> String {
    format!(
        "leader {}, epoch {}, replicas {}, isr {}, offline {}{}",
        or_dash(partition.leader_id()),
        or_dash(partition.leader_epoch()),
        list(partition.replicas()),
        list(partition.isr()),
        list(partition.offline_replicas()),
        partition.error().map(|code| format!(", {code}")).unwrap_or_default(),
    )
}

fn to_json(disagreement: &Disagreement) -> Value {
    let views = disagreement.views.iter().map(|(view, holders)| match holders.strip_suffix(&[LOG]) {
        Some(brokers) => json!({"brokers": brokers, "view": view, "log": true}),
        None => json!({"brokers": holders, "view": view}),
    });
    json!({"subject": disagreement.subject, "views": views.collect::<Value>()})
}

fn write_text(
    out: &mut impl Write,
    answered: &[i32],
    disagreements: &[Disagreement],
    lagging: Option<&BTreeSet<i32>>,
) -> io::Result<()> {
    for Disagreement { subject, views } in disagreements {
        writeln!(out, "{}", escaped(subject))?;
        for (view, holders) in views {
            let holders = holders.iter().map(|id| if *id == LOG { "the log".into() } else { id.to_string() });
            writeln!(out, "  from {}: {}", list(holders), escaped(view))?;
        }
    }
    let (brokers, disagreements) =
        (count(answered.len(), "broker"), count(disagreements.len(), "disagreement"));
    writeln!(out, "{brokers} answered ({}), with {disagreements}.", list(answered))?;
    match lagging {
        None => Ok(()),
        Some(lagging) if lagging.is_empty() => writeln!(out, "None lags the log."),
        Some(lagging) => writeln!(out, "These lag the log: {}.", list(lagging)),
    }
}
