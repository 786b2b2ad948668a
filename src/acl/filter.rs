//! Picking ACLs, by a broker's rules.

use super::{ALLOW, Acl, DENY, LITERAL, Operation, PREFIXED, ResourceType};
use crate::wire::messages::acls::{AclBinding, DescribeAclsRequest};

/// On the wire, in any field that holds a code.
const ANY: i8 = 1;
/// The pattern that picks whatever applies to a name.
const MATCH: i8 = 2;

/// Picks ACLs to list or delete. An [`Acl`] converts into the filter that matches it alone.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[must_use]
pub struct AclFilter {
    resource_type: i8,
    name: Option<String>,
    pattern: i8,
    principal: Option<String>,
    host: Option<String>,
    operation: i8,
    permission: i8,
}

impl AclFilter {
    /// Matches every ACL. Each other call narrows it.
    pub fn any() -> Self {
        Self::from_wire(DescribeAclsRequest::default())
    }

    /// Only those about this type of resource.
    pub fn resource_type(self, resource_type: ResourceType) -> Self {
        Self { resource_type: resource_type as i8, ..self }
    }

    /// Only those that have exactly this name, whether as a prefix or not.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self {
            name: Some(name.into()),
            pattern: if self.pattern == MATCH { ANY } else { self.pattern },
            ..self
        }
    }

    /// Only those that apply to this resource: by its name, by a prefix or by `*`.
    pub fn affecting(self, resource_type: ResourceType, name: impl Into<String>) -> Self {
        Self { pattern: MATCH, ..self.resource_type(resource_type).name(name) }
    }

    /// Only those that name exactly this principal.
    pub fn principal(self, principal: impl Into<String>) -> Self {
        Self { principal: Some(principal.into()), ..self }
    }

    /// Only those that name exactly this host.
    pub fn host(self, host: impl Into<String>) -> Self {
        Self { host: Some(host.into()), ..self }
    }

    /// Only those that name exactly this operation.
    pub fn operation(self, operation: Operation) -> Self {
        Self { operation: operation as i8, ..self }
    }

    /// Only those that allow, or with `false` only those that deny.
    pub fn allowed(self, is_allowed: bool) -> Self {
        Self { permission: if is_allowed { ALLOW } else { DENY }, ..self }
    }

    /// Only those whose name is a prefix, or with `false` only the others.
    pub fn prefixed(self, is_prefixed: bool) -> Self {
        Self { pattern: if is_prefixed { PREFIXED } else { LITERAL }, ..self }
    }

    /// Whether a broker would pick this ACL.
    pub fn matches(&self, acl: &Acl) -> bool {
        let given = acl.to_wire();
        let has_code = |wanted: i8, code: i8| wanted == ANY || wanted == code;
        let has_text = |wanted: &Option<String>, text: &str| wanted.as_ref().is_none_or(|it| it == text);
        let has_pattern = match self.pattern {
            MATCH => self.name.as_ref().is_none_or(|name| acl.covers(name)),
            pattern => has_code(pattern, given.pattern) && has_text(&self.name, &given.name),
        };
        has_pattern
            && has_code(self.resource_type, given.resource_type)
            && has_code(self.operation, given.operation)
            && has_code(self.permission, given.permission)
            && has_text(&self.principal, &given.principal)
            && has_text(&self.host, &given.host)
    }

    /// Whether a field has a code that Kafka doesn't know.
    #[cfg(feature = "embedded")]
    pub(crate) fn has_unknown(&self) -> bool {
        (self.resource_type != ANY && ResourceType::from_code(self.resource_type) == ResourceType::Unknown)
            || (self.operation != ANY && Operation::from_code(self.operation) == Operation::Unknown)
            || !(ANY..=PREFIXED).contains(&self.pattern)
            || !(ANY..=ALLOW).contains(&self.permission)
    }

    #[cfg(feature = "admin")]
    pub(crate) fn into_wire(self) -> DescribeAclsRequest {
        let Self { resource_type, name, pattern, principal, host, operation, permission } = self;
        DescribeAclsRequest { resource_type, name, pattern, principal, host, operation, permission }
    }

    pub(crate) fn from_wire(filter: DescribeAclsRequest) -> Self {
        let DescribeAclsRequest { resource_type, name, pattern, principal, host, operation, permission } =
            filter;
        Self { resource_type, name, pattern, principal, host, operation, permission }
    }
}

impl From<Acl> for AclFilter {
    fn from(acl: Acl) -> Self {
        let AclBinding { resource_type, name, pattern, principal, host, operation, permission } =
            acl.to_wire();
        Self {
            resource_type,
            name: Some(name),
            pattern,
            principal: Some(principal),
            host: Some(host),
            operation,
            permission,
        }
    }
}
