//! Listing, describing and deleting groups, of both protocols.

mod description;

use std::collections::BTreeMap;
use std::time::Duration;

use super::arguments::names;
use super::group_offsets::at_group;
use super::outcomes::Results;
use super::requests::{Status, ask_all_brokers};
use super::{Admin, Outcomes};
use crate::client::committed::committed;
use crate::client::engine::{Destination, Response, Script, join_all};
use crate::client::leaders::list_offsets;
use crate::wire::messages::Outcome;
use crate::wire::messages::consumer_group::{ConsumerGroupDescribeRequest, DescribedConsumer};
use crate::wire::messages::groups::{
    DeleteGroupsRequest, DescribeGroupsRequest, DescribedMember, ListGroupsRequest, ListedGroup,
};
use crate::wire::messages::list_offsets::LATEST;
use crate::wire::messages::offsets::TopicPartitions;
use crate::wire::messages::payloads::{Assignment, Payload};
use crate::{Error, ErrorCode, ErrorKind, GroupProtocol, IsolationLevel, TopicPartition};
pub use description::{GroupDescription, GroupListing, GroupMember, GroupPartition};

const CONSUMER: &str = "consumer";
/// Lag matters most when partitions are down, so those must not hold up the description for long.
const LEADER_PATIENCE: Duration = Duration::from_secs(5);

/// # Groups
impl Admin {
    twins! {
        /// All groups that the client may see, sorted by id. It fails unless every broker answers.
        pub fn list_groups | list_groups_async(&self, timeout: Duration) -> Result<Vec<GroupListing>, Error> {
            self.start(timeout, list)
        }

        /// Each group's members, offsets and lag. One that doesn't exist gives `GROUP_ID_NOT_FOUND`.
        pub fn describe_groups | describe_groups_async(
            &self,
            groups: impl IntoIterator<Item = impl Into<String>>,
            timeout: Duration,
        ) -> Result<Outcomes<String, GroupDescription>, Error> {
            self.start_each(names(groups)?, timeout, describe_all)
        }

        /// Deletes groups with their offsets. One that has members gives `NON_EMPTY_GROUP`.
        pub fn delete_groups | delete_groups_async(
            &self,
            groups: impl IntoIterator<Item = impl Into<String>>,
            timeout: Duration,
        ) -> Result<Outcomes<String, ()>, Error> {
            self.start_each(names(groups)?, timeout, async |script, groups| Ok(each(script, groups, delete).await))
        }
    }
}

async fn each<T>(
    script: &Script,
    groups: BTreeMap<String, ()>,
    call: impl AsyncFn(&Script, &str) -> Result<T, Error>,
) -> Results<String, T> {
    let results = join_all(groups.keys().map(|group| at_group(script, group, call(script, group)))).await;
    groups.into_keys().zip(results).collect()
}

fn check(group: &str, code: Option<ErrorCode>) -> Result<(), Error> {
    Status(code.unwrap_or_default(), None).about(format_args!("group {group:?}"))
}

async fn list(script: &Script) -> Result<Vec<GroupListing>, Error> {
    let mut groups = BTreeMap::new();
    for Response { body, broker, .. } in ask_all_brokers(script, &ListGroupsRequest::default()).await? {
        for ListedGroup { group, protocol_type, state, group_type } in body.groups {
            let protocol = match &*group_type.to_ascii_lowercase() {
                "" | "classic" => Some(GroupProtocol::Classic),
                CONSUMER => Some(GroupProtocol::Consumer),
                _ => None,
            };
            let listing =
                GroupListing { id: group.clone(), state, protocol, protocol_type, coordinator: broker.id() };
            groups.insert(group, listing);
        }
    }
    Ok(groups.into_values().collect())
}

async fn delete(script: &Script, group: &str) -> Result<(), Error> {
    let request = DeleteGroupsRequest { groups: vec![group.to_owned()] };
    check(
        group,
        script.ask(request, Destination::GroupCoordinator(group.to_owned())).await?.body.first_error(),
    )
}

async fn describe_all(
    script: &Script,
    groups: BTreeMap<String, ()>,
) -> Result<Results<String, GroupDescription>, Error> {
    let mut results = each(script, groups, describe).await;
    // After the committed offsets, so that no end lies before one.
    let keys = results.values().flatten().flat_map(|group| group.partitions.keys());
    let wanted = keys.map(|key| (key.clone(), LATEST)).collect();
    let ends =
        list_offsets(&script.within(LEADER_PATIENCE).await, wanted, IsolationLevel::ReadUncommitted).await;
    let ends = ends.unwrap_or_default();
    for (key, partition) in results.values_mut().flatten().flat_map(|group| &mut group.partitions) {
        partition.end = ends.get(key).and_then(|end| end.as_ref().ok()).copied();
    }
    Ok(results)
}

async fn describe(script: &Script, group: &str) -> Result<GroupDescription, Error> {
    let mut described = match describe_consumer_group(script, group).await? {
        Some(described) => described,
        None => describe_classic_group(script, group).await?,
    };
    described.members.sort_by(|a, b| a.id.cmp(&b.id));
    for member in &mut described.members {
        member.assignment.sort_unstable();
        for key in &member.assignment {
            described.partitions.entry(key.clone()).or_default().member_id = Some(member.id.clone());
        }
    }
    for (key, offset) in committed(script, group, None, false).await? {
        described.partitions.entry(key).or_default().committed = Some(offset);
    }
    Ok(described)
}

/// `None` unless it is a group of KIP-848.
async fn describe_consumer_group(script: &Script, id: &str) -> Result<Option<GroupDescription>, Error> {
    let request = ConsumerGroupDescribeRequest { groups: vec![id.to_owned()], include_operations: false };
    let Response { mut body, broker, .. } =
        match script.ask(request, Destination::GroupCoordinator(id.to_owned())).await {
            Err(error) if error.kind() == ErrorKind::UnsupportedVersion => return Ok(None),
            outcome => outcome?,
        };
    let is_other = |code| [ErrorCode::GROUP_ID_NOT_FOUND, ErrorCode::UNSUPPORTED_VERSION].contains(&code);
    let Some(group) = body.groups.pop().filter(|group| !is_other(group.error)) else { return Ok(None) };
    check(id, Some(group.error))?;
    let member = |it: DescribedConsumer| {
        let topics = it.assignment.topics.iter();
        let assignment =
            topics.flat_map(|topic| topic.partitions.iter().map(|it| TopicPartition::new(&topic.name, *it)));
        let assignment = assignment.collect();
        GroupMember {
            id: it.member,
            instance_id: it.instance,
            client_id: it.client_id,
            host: it.host,
            assignment,
        }
    };
    let listing = GroupListing {
        id: id.to_owned(),
        state: group.state,
        protocol: Some(GroupProtocol::Consumer),
        protocol_type: CONSUMER.into(),
        coordinator: broker.id(),
    };
    let members = group.members.into_iter().map(member).collect();
    Ok(Some(GroupDescription { listing, assignor: group.assignor, members, partitions: BTreeMap::new() }))
}

async fn describe_classic_group(script: &Script, id: &str) -> Result<GroupDescription, Error> {
    let request = DescribeGroupsRequest { groups: vec![id.to_owned()], include_operations: false };
    let Response { mut body, broker, .. } =
        script.ask(request, Destination::GroupCoordinator(id.to_owned())).await?;
    check(id, body.first_error())?;
    let group = body.groups.pop().filter(|group| group.state != "Dead");
    check(id, group.is_none().then_some(ErrorCode::GROUP_ID_NOT_FOUND))?;
    let group = group.unwrap_or_default();
    let member = |it: DescribedMember| {
        // It is empty during a rebalance, and has another layout in other kinds of group.
        let assigned = Assignment::decode(&it.assignment).ok().filter(|_| group.protocol_type == CONSUMER);
        let assignment =
            TopicPartitions::each(&assigned.unwrap_or_default().topics).map(Into::into).collect();
        GroupMember {
            id: it.member,
            instance_id: it.instance,
            client_id: it.client_id,
            host: it.host,
            assignment,
        }
    };
    let members = group.members.into_iter().map(member).collect();
    let listing = GroupListing {
        id: id.to_owned(),
        state: group.state,
        protocol: Some(GroupProtocol::Classic),
        protocol_type: group.protocol_type,
        coordinator: broker.id(),
    };
    Ok(GroupDescription { listing, assignor: group.protocol, members, partitions: BTreeMap::new() })
}
