//! CreateAcls, DescribeAcls and DeleteAcls. The nodes share one authorizer, so a change holds everywhere at once.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::ErrorCode;
use crate::acl::{Acl, AclFilter, Operation};
use crate::broker_side::controller::Controller;
use crate::broker_side::controller::admin::acls::check_acl;
use crate::broker_side::controller::admin::{Verdict, refuse};
use crate::broker_side::server::authorizer::Authorizer;
use crate::broker_side::server::call::{Call, Handler, Reaction};
use crate::broker_side::server::handlers::fields;
use crate::wire::messages::acls::{
    AclBinding, AclEntry, CreateAclsRequest, CreateAclsResponse, CreatedAcl, DeleteAclsRequest,
    DeleteAclsResponse, DeletedAcl, DeletedAcls, DescribeAclsRequest, DescribeAclsResponse, ResourceAcls,
};

/// Each request looks at all of them.
const MAX_ACLS: usize = 10_000;
const MAX_FILTERS: usize = 1000;

/// The lock is held across the write to the store, so that both see changes in one order.
impl Authorizer {
    pub(crate) fn add(&self, controller: &Controller, new: BTreeSet<Acl>) -> Verdict {
        new.iter().try_for_each(check_acl)?;
        let mut acls = self.acls.lock();
        if acls.union(&new).count() > MAX_ACLS {
            return refuse(ErrorCode::POLICY_VIOLATION, format!("the cluster takes at most {MAX_ACLS} ACLs"));
        }
        controller.store_acls(&new, true).map(|()| Arc::make_mut(&mut acls).extend(new))
    }

    /// Gives those that it has removed.
    pub(crate) fn remove(&self, controller: &Controller, filter: &AclFilter) -> Verdict<BTreeSet<Acl>> {
        let mut acls = self.acls.lock();
        let matches = acls.iter().filter(|acl| filter.matches(acl)).cloned().collect();
        controller.store_acls(&matches, false)?;
        Arc::make_mut(&mut acls).retain(|acl| !matches.contains(acl));
        Ok(matches)
    }
}

fn read_filter(call: &Call<'_>, filter: &DescribeAclsRequest) -> Verdict<AclFilter> {
    call.admit()?;
    let filter = AclFilter::from_wire(filter.clone());
    if filter.has_unknown() {
        refuse(ErrorCode::INVALID_REQUEST, "the filter has an unknown code")
    } else {
        Ok(filter)
    }
}

impl Handler for CreateAclsRequest {
    fn authorize(&self, call: &Call<'_>) -> Result<(), ErrorCode> {
        call.authorize_cluster(Operation::Alter)
    }

    async fn handle(&self, call: &Call<'_>) -> Reaction {
        let read = |binding: &AclBinding| {
            call.admit()?;
            match Acl::from_wire(binding.clone()) {
                Some(acl) => check_acl(&acl).map(|()| acl),
                None => refuse(ErrorCode::INVALID_REQUEST, "the ACL's pattern or permission is unknown"),
            }
        };
        let wanted = Vec::from_iter(self.bindings.iter().map(read));
        let valid = wanted.iter().flatten().cloned().collect();
        let authorizer = call.server.authorizer.clone();
        let stored = call.server.administer(move |controller| authorizer.add(controller, valid)).await;
        let results = wanted.into_iter().map(|verdict| {
            let (error, message) = fields(&verdict.and(stored.clone()));
            CreatedAcl { error, message }
        });
        call.reply::<Self>(&CreateAclsResponse { throttle_ms: 0, results: results.collect() })
    }
}

impl Handler for DescribeAclsRequest {
    fn authorize(&self, call: &Call<'_>) -> Result<(), ErrorCode> {
        call.authorize_cluster(Operation::Describe)
    }

    async fn handle(&self, call: &Call<'_>) -> Reaction {
        let filter = read_filter(call, self);
        let mut resources = Vec::<ResourceAcls>::new();
        for acl in call.acls.iter().filter(|acl| filter.as_ref().is_ok_and(|it| it.matches(acl))) {
            let AclBinding { resource_type, name, pattern, principal, host, operation, permission } =
                acl.to_wire();
            let entry = AclEntry { principal, host, operation, permission };
            // They are sorted by resource.
            match resources
                .last_mut()
                .filter(|it| (it.resource_type, &it.name, it.pattern) == (resource_type, &name, pattern))
            {
                Some(resource) => resource.entries.push(entry),
                None => resources.push(ResourceAcls { resource_type, name, pattern, entries: vec![entry] }),
            }
        }
        let (error, message) = fields(&filter);
        call.reply::<Self>(&DescribeAclsResponse { throttle_ms: 0, error, message, resources })
    }
}

impl DeleteAclsRequest {
    async fn delete(&self, call: &Call<'_>, filter: &DescribeAclsRequest) -> Verdict<BTreeSet<Acl>> {
        if self.filters.len() > MAX_FILTERS {
            return refuse(
                ErrorCode::POLICY_VIOLATION,
                format!("one request may have {MAX_FILTERS} filters"),
            );
        }
        let filter = read_filter(call, filter)?;
        let authorizer = Arc::clone(&call.server.authorizer);
        call.server.administer(move |controller| authorizer.remove(controller, &filter)).await
    }
}

impl Handler for DeleteAclsRequest {
    fn authorize(&self, call: &Call<'_>) -> Result<(), ErrorCode> {
        call.authorize_cluster(Operation::Alter)
    }

    async fn handle(&self, call: &Call<'_>) -> Reaction {
        let mut results = Vec::new();
        for filter in &self.filters {
            let verdict = self.delete(call, filter).await;
            let (error, message) = fields(&verdict);
            let matches = verdict.iter().flatten().map(|acl| {
                let AclBinding { resource_type, name, pattern, principal, host, operation, permission } =
                    acl.to_wire();
                DeletedAcl {
                    resource_type,
                    name,
                    pattern,
                    principal,
                    host,
                    operation,
                    permission,
                    ..Default::default()
                }
            });
            results.push(DeletedAcls { error, message, matches: matches.collect() });
        }
        call.reply::<Self>(&DeleteAclsResponse { throttle_ms: 0, results })
    }
}
