//! `kmeta describe --compare`: where the brokers' views differ.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::thread;

use kmeta::{Cluster, Partition, QueryResponse, Topic};
use serde_json::{Value, json};

use crate::args::Describe;
use crate::failure::Failure;
use crate::json;
use crate::source::{Asker, usable_topic};
use crate::text::{count, escaped, list, or_dash};

/// One subject, and the ids of the brokers that hold each view of it.
struct Disagreement {
    subject: String,
    views: BTreeMap<String, Vec<i32>>,
}

pub fn run(asker: &Asker, cluster: &Cluster, args: &Describe, out: &mut impl Write) -> Result<(), Failure> {
    // All at once, so that the views are from the same moment and a dead broker delays no other.
    let outcomes: Vec<_> = thread::scope(|scope| {
        let asking: Vec<_> = cluster.nodes().iter().map(|broker| scope.spawn(|| asker.ask(broker))).collect();
        asking
            .into_iter()
            .map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    });
    let responses: Vec<_> = outcomes.iter().flatten().collect();
    let disagreements = disagreements(&responses);
    let answered: Vec<_> = responses.iter().map(|response| response.broker().id().get()).collect();
    if args.json {
        json::write_line(
            out,
            &json!({"answered": answered, "disagreements": disagreements.iter().map(to_json).collect::<Value>()}),
        )?;
    } else {
        write_text(out, &answered, &disagreements)?;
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

/// The controller is left out, because a KRaft broker names one at random.
fn disagreements(responses: &[&QueryResponse]) -> Vec<Disagreement> {
    let mut found = Vec::new();
    let mut compare = |subject: String, view: &dyn Fn(&Cluster) -> Option<String>| {
        let mut views = BTreeMap::<_, Vec<_>>::new();
        for response in responses {
            if let Some(view) = view(response.cluster()) {
                views.entry(view).or_default().push(response.broker().id().get());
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
    for topic in responses.iter().flat_map(|response| response.cluster().topics()) {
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
    let views = disagreement.views.iter().map(|(view, brokers)| json!({"brokers": brokers, "view": view}));
    json!({"subject": disagreement.subject, "views": views.collect::<Value>()})
}

fn write_text(out: &mut impl Write, answered: &[i32], disagreements: &[Disagreement]) -> io::Result<()> {
    for Disagreement { subject, views } in disagreements {
        writeln!(out, "{}", escaped(subject))?;
        for (view, brokers) in views {
            writeln!(out, "  from {}: {}", list(brokers), escaped(view))?;
        }
    }
    let (brokers, disagreements) =
        (count(answered.len(), "broker"), count(disagreements.len(), "disagreement"));
    writeln!(out, "{brokers} answered ({}), with {disagreements}.", list(answered))
}
