//! Who may do what, by the rules of Kafka's `StandardAuthorizer`.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;

use super::call::Call;
use crate::ErrorCode;
use crate::acl::{Acl, CLUSTER, Operation, ResourceType, WILDCARD};
use crate::broker_side::cache::Access;
use crate::broker_side::controller::configs::Settings;
use crate::sync::Mutex;
use crate::wire::metadata_answer::{CLUSTER_OPERATIONS, NOT_ASKED, TOPIC_OPERATIONS};

/// Read, delete and describe.
const GROUP_OPERATIONS: i32 = 0b1_0100_1000;

/// The default allows everything.
#[derive(Default)]
pub(crate) struct Authorizer {
    pub(crate) acls: Mutex<Arc<BTreeSet<Acl>>>,
    super_users: Vec<String>,
    denies_without_acl: bool,
}

/// A principal, at an address.
#[derive(Clone, Copy)]
struct Asker<'a>(&'a str, IpAddr);

impl Asker<'_> {
    /// Whether the ACL speaks of this asker's doing that.
    fn is_ruled_by(self, acl: &Acl, operation: Operation) -> bool {
        use Operation::{All, Alter, AlterConfigs, Delete, Describe, DescribeConfigs, Read, Write};
        let is_implied = matches!(
            (acl.operation(), operation),
            (Read | Write | Delete | Alter, Describe) | (AlterConfigs, DescribeConfigs)
        );
        ([All, operation].contains(&acl.operation()) || (is_implied && acl.is_allowed()))
            && [self.0, "User:*"].contains(&acl.principal())
            && (acl.host() == WILDCARD || acl.host().parse() == Ok(self.1))
    }
}

impl Authorizer {
    pub(crate) fn new(acls: BTreeSet<Acl>, settings: &Settings) -> Self {
        Self {
            acls: Mutex::new(acls.into()),
            super_users: settings.text("super.users").split(';').map(|it| it.trim().to_owned()).collect(),
            denies_without_acl: !settings.flag("allow.everyone.if.no.acl.found"),
        }
    }
}

impl Call<'_> {
    fn asker(&self) -> Asker<'_> {
        Asker(&self.principal, self.peer.ip().to_canonical())
    }

    fn may_do_anything(&self) -> bool {
        let Authorizer { super_users, denies_without_acl, .. } = &*self.server.authorizer;
        (!denies_without_acl && self.acls.is_empty()) || super_users.iter().any(|it| **it == *self.principal)
    }

    pub(super) fn may(&self, operation: Operation, resource_type: ResourceType, name: &str) -> bool {
        if self.may_do_anything() {
            return true;
        }
        let mut of_resource = self
            .acls
            .iter()
            .filter(|acl| acl.resource_type() == resource_type && acl.covers(name))
            .peekable();
        if of_resource.peek().is_none() {
            return !self.server.authorizer.denies_without_acl;
        }
        // A denial is the lesser.
        of_resource.filter(|acl| self.asker().is_ruled_by(acl, operation)).map(Acl::is_allowed).min()
            == Some(true)
    }

    pub(super) fn authorize(
        &self,
        operation: Operation,
        resource_type: ResourceType,
        name: &str,
    ) -> Result<(), ErrorCode> {
        if self.may(operation, resource_type, name) {
            return Ok(());
        }
        tracing::debug!("{:?} is denied {operation:?} on {resource_type:?} {name:?}", self.principal);
        Err(match resource_type {
            ResourceType::Topic => ErrorCode::TOPIC_AUTHORIZATION_FAILED,
            ResourceType::Group => ErrorCode::GROUP_AUTHORIZATION_FAILED,
            ResourceType::TransactionalId => ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
            _ => ErrorCode::CLUSTER_AUTHORIZATION_FAILED,
        })
    }

    pub(super) fn authorize_topic(&self, operation: Operation, topic: &str) -> Result<(), ErrorCode> {
        self.authorize(operation, ResourceType::Topic, topic)
    }

    pub(super) fn authorize_group(&self, operation: Operation, group: &str) -> Result<(), ErrorCode> {
        self.authorize(operation, ResourceType::Group, group)
    }

    pub(super) fn authorize_transaction(&self, operation: Operation, id: &str) -> Result<(), ErrorCode> {
        self.authorize(operation, ResourceType::TransactionalId, id)
    }

    pub(super) fn authorize_cluster(&self, operation: Operation) -> Result<(), ErrorCode> {
        self.authorize(operation, ResourceType::Cluster, CLUSTER)
    }

    pub(super) fn may_write_to_some_topic(&self) -> bool {
        let grants = self
            .acls
            .iter()
            .filter(|acl| acl.is_allowed() && self.asker().is_ruled_by(acl, Operation::Write));
        // A name that no ACL has stands for all such.
        let mut names = grants.map(Acl::name).chain([""]);
        names.any(|name| self.may(Operation::Write, ResourceType::Topic, name))
    }

    /// What the asker may do to the resource, as a response's field of bits has it.
    pub(super) fn operations(&self, is_asked: bool, resource_type: ResourceType, name: &str) -> i32 {
        let possible = match resource_type {
            _ if !is_asked => return NOT_ASKED,
            ResourceType::Topic => TOPIC_OPERATIONS,
            ResourceType::Group => GROUP_OPERATIONS,
            _ => CLUSTER_OPERATIONS,
        };
        let codes = (0..16).filter(|code| possible & 1 << code != 0);
        codes
            .filter(|code| self.may(Operation::from_code(*code), resource_type, name))
            .map(|code| 1 << code)
            .sum()
    }

    /// `None` if nothing is denied.
    pub(super) fn access(&self) -> Option<&dyn Access> {
        (!self.may_do_anything()).then_some(self)
    }
}

impl Access for Call<'_> {
    fn may_describe(&self, topic: &str) -> bool {
        self.may(Operation::Describe, ResourceType::Topic, topic)
    }

    fn may_create(&self, topic: &str) -> bool {
        self.may(Operation::Create, ResourceType::Cluster, CLUSTER)
            || self.may(Operation::Create, ResourceType::Topic, topic)
    }

    fn topic_operations(&self, topic: &str) -> i32 {
        self.operations(true, ResourceType::Topic, topic)
    }

    fn cluster_operations(&self) -> i32 {
        self.operations(true, ResourceType::Cluster, CLUSTER)
    }
}
