//! `kmeta groups`.

use std::io::Write;

use kmeta::admin::{GroupDescription, GroupListing};
use kmeta::{GroupProtocol, Position};
use serde_json::{Value, json};

use super::{Session, quoted, run_session};
use crate::args::{GroupAction, Groups, ResetGroup};
use crate::failure::Failure;
use crate::json::write_line;
use crate::text::{count, escaped, or_dash};

pub fn run(args: &Groups, out: &mut impl Write) -> Result<(), Failure> {
    run_session(&args.common, out, |session| match &args.action {
        GroupAction::List => list(session),
        GroupAction::Describe { groups } => describe(session, groups),
        GroupAction::Reset(args) => reset(session, args),
        GroupAction::Delete { groups, topics, consent } if topics.is_empty() => {
            consent.obtain(&format!("delete {}, with all offsets", quoted(groups)))?;
            let deleted = session.successes(session.admin.delete_groups(groups, session.timeout)?);
            session.print(
                ["group", "result"],
                deleted.into_iter().map(|(group, ())| [json!(group), json!("deleted")]),
            )
        }
        GroupAction::Delete { groups, topics, consent } => {
            consent.obtain(&format!("delete the offsets of {} in {}", quoted(groups), quoted(topics)))?;
            delete_offsets(session, groups, topics)
        }
    })
}

fn protocol(listing: &GroupListing) -> &'static str {
    match listing.protocol() {
        Some(GroupProtocol::Classic) => "classic",
        Some(GroupProtocol::Consumer) => "consumer",
        _ => "other",
    }
}

fn list(session: &mut Session<'_, impl Write>) -> Result<(), Failure> {
    let groups = session.admin.list_groups(session.timeout)?;
    let rows = groups
        .iter()
        .map(|it| [json!(it.id()), json!(it.state()), json!(protocol(it)), json!(it.coordinator().get())]);
    session.print(["group", "state", "protocol", "coordinator"], rows)
}

const PARTITION_COLUMNS: [&str; 8] =
    ["topic", "partition", "committed", "end", "lag", "client_id", "host", "member"];

fn partition_rows(group: &GroupDescription) -> impl Iterator<Item = [Value; 8]> {
    group.partitions().iter().map(|(key, partition)| {
        let position =
            partition.member_id().and_then(|id| group.members().binary_search_by(|it| it.id().cmp(id)).ok());
        let member = position.map(|position| &group.members()[position]);
        [
            json!(key.topic()),
            json!(key.partition()),
            json!(partition.committed()),
            json!(partition.end()),
            json!(partition.lag()),
            json!(member.map(|it| it.client_id())),
            json!(member.map(|it| it.host())),
            json!(partition.member_id()),
        ]
    })
}

fn group_json(group: &GroupDescription) -> Value {
    let listing = group.listing();
    let members = group.members().iter().map(|it| {
        json!({"member": it.id(), "instance_id": it.instance_id(), "client_id": it.client_id(), "host": it.host()})
    });
    let partitions =
        partition_rows(group).map(|row| Value::from_iter(PARTITION_COLUMNS.into_iter().zip(row)));
    json!({
        "group": listing.id(),
        "state": listing.state(),
        "protocol": protocol(listing),
        "coordinator": listing.coordinator().get(),
        "assignor": group.assignor(),
        "lag": group.lag(),
        "members": Value::from_iter(members),
        "partitions": Value::from_iter(partitions),
    })
}

fn describe(session: &mut Session<'_, impl Write>, ids: &[String]) -> Result<(), Failure> {
    let mut ids = ids.to_vec();
    if ids.is_empty() {
        let listed = session.admin.list_groups(session.timeout)?;
        ids.extend(listed.iter().filter(|it| it.protocol().is_some()).map(|it| it.id().to_owned()));
    }
    for (id, group) in session.successes(session.admin.describe_groups(ids, session.timeout)?) {
        if session.is_json {
            write_line(session.out, &group_json(&group))?;
            continue;
        }
        let listing = group.listing();
        let members = count(group.members().len(), "member");
        let heading = format!(
            "group {id}: {}, {} protocol, {members}, lag {}",
            listing.state(),
            protocol(listing),
            or_dash(group.lag())
        );
        writeln!(session.out, "{}", escaped(&heading))?;
        session.print(PARTITION_COLUMNS, partition_rows(&group))?;
    }
    Ok(())
}

/// It changes nothing unless every partition's new offset is known.
fn reset(session: &mut Session<'_, impl Write>, args: &ResetGroup) -> Result<(), Failure> {
    let group = &args.group;
    if group.is_empty() {
        return Err(Failure::Usage("a group's id can't be empty".into()));
    }
    // The commit would fail, which a dry run or a question must not hide. A new group can't be described.
    if let Ok(described) = session.admin.describe_groups([group], session.timeout)?.into_result()
        && let members @ 1.. = described[group].members().len()
    {
        return Err(Failure::Failed(format!(
            "group {group:?} has {}; stop them first",
            count(members, "member")
        )));
    }
    let before = session.admin.group_offsets(group, session.timeout)?;
    let keys = if args.topics.is_empty() {
        before.keys().cloned().collect()
    } else {
        session.partitions(&args.topics, args.partition)?
    };
    if keys.is_empty() {
        return Err(Failure::Failed(format!("group {group:?} has no offsets; name a topic with -t")));
    }
    let mut targets = session.offsets_at(&keys, args.offset)?;
    if !session.failures.is_empty() {
        return Err(Failure::Failed("nothing was changed".into()));
    }
    if !args.dry_run {
        args.consent
            .obtain(&format!("move the offsets of group {group:?} in {}", count(keys.len(), "partition")))?;
        let positions = targets.into_iter().map(|(key, offset)| (key, Position::Offset(offset)));
        targets = session
            .successes(session.admin.reset_group_offsets(group, positions, session.timeout)?)
            .into_iter()
            .collect();
    }
    let rows = targets
        .iter()
        .map(|(key, to)| [json!(key.topic()), json!(key.partition()), json!(before.get(key)), json!(to)]);
    session.print(["topic", "partition", "from", "to"], rows)
}

fn delete_offsets(
    session: &mut Session<'_, impl Write>,
    groups: &[String],
    topics: &[String],
) -> Result<(), Failure> {
    let keys = session.partitions(topics, None)?;
    let mut rows = Vec::new();
    for group in groups {
        match session.admin.delete_group_offsets(group, &keys, session.timeout) {
            Ok(outcomes) => {
                let deleted = session.successes(outcomes).into_iter();
                rows.extend(deleted.map(|(key, ())| {
                    [json!(group), json!(key.topic()), json!(key.partition()), json!("deleted")]
                }));
            }
            Err(error) => session.failures.push(error.to_string()),
        }
    }
    session.print(["group", "topic", "partition", "result"], rows)
}
