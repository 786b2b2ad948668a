//! Creating, listing and deleting ACLs.

use std::collections::BTreeMap;
use std::time::Duration;

use super::arguments::check_text;
use super::outcomes::Results;
use super::requests::{Status, for_each};
use super::{Admin, Outcomes};
use crate::Error;
use crate::acl::{Acl, AclFilter};
use crate::client::engine::{Destination, Script};
use crate::wire::messages::acls::{
    AclBinding, AclEntry, CreateAclsRequest, DeleteAclsRequest, DeletedAcl, DeletedAcls, DescribeAclsRequest,
    ResourceAcls,
};

/// # ACLs
///
/// These need Kafka 2.0, and give `SECURITY_DISABLED` if it has no authorizer. A broker may go by the old ACLs for a moment longer.
impl Admin {
    twins! {
        /// One that exists already is no error.
        pub fn create_acls | create_acls_async(
            &self,
            acls: impl IntoIterator<Item = Acl>,
            timeout: Duration,
        ) -> Result<Outcomes<Acl, ()>, Error> {
            self.start_each(checked(acls)?, timeout, create)
        }

        /// Those that the filter matches, in order.
        pub fn list_acls | list_acls_async(&self, filter: AclFilter, timeout: Duration) -> Result<Vec<Acl>, Error> {
            let request = filter.into_wire();
            check_texts(&request)?;
            self.start(timeout, async |script| list(script, request).await)
        }

        /// Gives the ACLs that each filter has deleted.
        pub fn delete_acls | delete_acls_async(
            &self,
            filters: impl IntoIterator<Item = impl Into<AclFilter>>,
            timeout: Duration,
        ) -> Result<Outcomes<AclFilter, Vec<Acl>>, Error> {
            self.start_each(checked(filters.into_iter().map(Into::into))?, timeout, delete)
        }
    }
}

fn check_texts(filter: &DescribeAclsRequest) -> Result<(), Error> {
    [&filter.name, &filter.principal, &filter.host]
        .into_iter()
        .flatten()
        .try_for_each(|text| check_text(text))
}

fn checked<T: Clone + Ord + Into<AclFilter>>(
    items: impl IntoIterator<Item = T>,
) -> Result<BTreeMap<T, ()>, Error> {
    items.into_iter().map(|item| check_texts(&item.clone().into().into_wire()).map(|()| (item, ()))).collect()
}

async fn create(script: &Script, acls: BTreeMap<Acl, ()>) -> Result<Results<Acl, ()>, Error> {
    let request = CreateAclsRequest { bindings: acls.keys().map(Acl::to_wire).collect() };
    let results = script.ask(request, Destination::AnyBroker).await?.body.results;
    let answered = acls
        .keys()
        .zip(results)
        .map(|(acl, it)| (acl.clone(), Status(it.error, it.message.as_deref()).about(acl)));
    Ok(for_each(acls.keys().cloned(), answered))
}

async fn list(script: &Script, request: DescribeAclsRequest) -> Result<Vec<Acl>, Error> {
    let response = script.ask(request, Destination::AnyBroker).await?.body;
    Status(response.error, response.message.as_deref()).about("listing ACLs")?;
    let mut acls = Vec::new();
    for ResourceAcls { resource_type, name, pattern, entries } in response.resources {
        for AclEntry { principal, host, operation, permission } in entries {
            let name = name.clone();
            acls.extend(Acl::from_wire(AclBinding {
                resource_type,
                name,
                pattern,
                principal,
                host,
                operation,
                permission,
            }));
        }
    }
    acls.sort_unstable();
    Ok(acls)
}

async fn delete(
    script: &Script,
    filters: BTreeMap<AclFilter, ()>,
) -> Result<Results<AclFilter, Vec<Acl>>, Error> {
    let request = DeleteAclsRequest { filters: filters.keys().cloned().map(AclFilter::into_wire).collect() };
    let results = script.ask(request, Destination::AnyBroker).await?.body.results;
    Ok(for_each(filters.keys().cloned(), filters.keys().cloned().zip(results.into_iter().map(deleted))))
}

fn deleted(result: DeletedAcls) -> Result<Vec<Acl>, Error> {
    Status(result.error, result.message.as_deref()).about("deleting ACLs")?;
    let mut acls = Vec::new();
    for DeletedAcl { error, message, resource_type, name, pattern, principal, host, operation, permission } in
        result.matches
    {
        Status(error, message.as_deref()).about(format_args!("deleting an ACL of {name:?}"))?;
        acls.extend(Acl::from_wire(AclBinding {
            resource_type,
            name,
            pattern,
            principal,
            host,
            operation,
            permission,
        }));
    }
    acls.sort_unstable();
    Ok(acls)
}
