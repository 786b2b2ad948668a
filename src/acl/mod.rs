//! Kafka's access control lists, for `admin::Admin` and for the embedded cluster.
//!
//! ```
//! use kmeta::acl::{Acl, AclFilter, Operation, ResourceType};
//!
//! let acl = Acl::allow("User:billing", Operation::Read, ResourceType::Topic, "orders.").prefixed();
//! assert!(AclFilter::any().affecting(ResourceType::Topic, "orders.eu").matches(&acl));
//! assert!(!AclFilter::any().principal("User:audit").matches(&acl));
//! ```

mod filter;

use std::fmt;

use crate::wire::messages::acls::AclBinding;
pub use filter::AclFilter;

/// The kinds of pattern, on the wire.
const LITERAL: i8 = 3;
const PREFIXED: i8 = 4;
const DENY: i8 = 2;
const ALLOW: i8 = 3;
pub(crate) const WILDCARD: &str = "*";
/// The one name that a cluster has in ACLs.
#[cfg(feature = "controller")]
pub(crate) const CLUSTER: &str = "kafka-cluster";

macro_rules! coded {
    ($(#[$doc:meta])* $type:ident { $($code:literal $name:ident $meaning:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum $type {
            /// One that a newer Kafka has. Brokers refuse it.
            Unknown = 0,
            $(#[doc = $meaning] $name = $code,)*
        }

        impl $type {
            pub(crate) fn from_code(code: i8) -> Self {
                match code {
                    $($code => Self::$name,)*
                    _ => Self::Unknown,
                }
            }
        }
    };
}

coded! {
    /// What an ACL is about.
    ResourceType {
        2 Topic "A topic.",
        3 Group "A consumer group.",
        4 Cluster "The cluster, whose name is always `kafka-cluster`.",
        5 TransactionalId "A transactional id.",
        6 DelegationToken "A delegation token.",
        7 User "A user, for whom tokens are made.",
    }
}

coded! {
    /// What an ACL allows or denies.
    Operation {
        2 All "Every operation.",
        3 Read "Fetching from a topic, or being a member of a group. Allowing it allows `Describe`.",
        4 Write "Producing to a topic, or using a transactional id. Allowing it allows `Describe`.",
        5 Create "Creating a topic.",
        6 Delete "Deleting a topic, its records or a group. Allowing it allows `Describe`.",
        7 Alter "Growing a topic, or changing the cluster's ACLs, leaders and replicas. Allowing it allows `Describe`.",
        8 Describe "Seeing it, and its offsets.",
        9 ClusterAction "What brokers ask of each other.",
        10 DescribeConfigs "Reading its settings.",
        11 AlterConfigs "Changing its settings. Allowing it allows `DescribeConfigs`.",
        12 IdempotentWrite "Getting a producer id, without the right to write to any topic.",
        13 CreateTokens "Making delegation tokens for a user.",
        14 DescribeTokens "Seeing a user's delegation tokens.",
        15 TwoPhaseCommit "Two-phase commits under a transactional id.",
    }
}

/// Allows or denies one operation to one principal. A denial wins.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[must_use]
pub struct Acl {
    resource_type: ResourceType,
    name: String,
    is_prefixed: bool,
    principal: String,
    host: String,
    operation: Operation,
    is_allowed: bool,
}

impl Acl {
    /// From any host. A principal is `User:NAME`, or `User:*` for all. The name `*` is any resource of the type.
    pub fn allow(
        principal: impl Into<String>,
        operation: Operation,
        resource_type: ResourceType,
        name: impl Into<String>,
    ) -> Self {
        Self {
            resource_type,
            name: name.into(),
            is_prefixed: false,
            principal: principal.into(),
            host: WILDCARD.into(),
            operation,
            is_allowed: true,
        }
    }

    /// The opposite of [`allow`](Self::allow).
    pub fn deny(
        principal: impl Into<String>,
        operation: Operation,
        resource_type: ResourceType,
        name: impl Into<String>,
    ) -> Self {
        Self { is_allowed: false, ..Self::allow(principal, operation, resource_type, name) }
    }

    /// For each resource whose name starts with this one's.
    pub fn prefixed(self) -> Self {
        Self { is_prefixed: true, ..self }
    }

    /// Only for connections from this IP address.
    pub fn for_host(self, address: impl Into<String>) -> Self {
        Self { host: address.into(), ..self }
    }

    /// What it is about.
    pub fn resource_type(&self) -> ResourceType {
        self.resource_type
    }

    /// The resource's name, or a prefix, or `*`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether the name is a prefix.
    pub fn is_prefixed(&self) -> bool {
        self.is_prefixed
    }

    /// Such as `User:billing`.
    pub fn principal(&self) -> &str {
        &self.principal
    }

    /// An IP address, or `*`.
    pub fn host(&self) -> &str {
        &self.host
    }

    /// What it allows or denies.
    pub fn operation(&self) -> Operation {
        self.operation
    }

    /// False if it denies.
    pub fn is_allowed(&self) -> bool {
        self.is_allowed
    }

    /// Whether its pattern takes in this name.
    pub(crate) fn covers(&self, name: &str) -> bool {
        if self.is_prefixed {
            name.starts_with(&self.name)
        } else {
            self.name == name || self.name == WILDCARD
        }
    }

    pub(crate) fn to_wire(&self) -> AclBinding {
        AclBinding {
            resource_type: self.resource_type as i8,
            name: self.name.clone(),
            pattern: if self.is_prefixed { PREFIXED } else { LITERAL },
            principal: self.principal.clone(),
            host: self.host.clone(),
            operation: self.operation as i8,
            permission: if self.is_allowed { ALLOW } else { DENY },
        }
    }

    /// `None` if its pattern or its permission is of no kind that an ACL can have.
    pub(crate) fn from_wire(binding: AclBinding) -> Option<Self> {
        let AclBinding { resource_type, name, pattern, principal, host, operation, permission } = binding;
        ([LITERAL, PREFIXED].contains(&pattern) && [ALLOW, DENY].contains(&permission)).then(|| Self {
            resource_type: ResourceType::from_code(resource_type),
            name,
            is_prefixed: pattern == PREFIXED,
            principal,
            host,
            operation: Operation::from_code(operation),
            is_allowed: permission == ALLOW,
        })
    }
}

impl fmt::Display for Acl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { resource_type, name, principal, host, operation, .. } = self;
        let permission = if self.is_allowed { "allow" } else { "deny" };
        let pattern = if self.is_prefixed { " with the prefix" } else { "" };
        write!(
            f,
            "{permission} {principal:?} from {host:?} to {operation:?} {resource_type:?}{pattern} {name:?}"
        )
    }
}
