//! ACLs in the store: one node for each, named by a hash of its content.

use std::collections::BTreeSet;

use twox_hash::XxHash3_128;

use super::{Verdict, refuse};
use crate::ErrorCode;
use crate::acl::{Acl, CLUSTER, Operation, ResourceType};
use crate::broker_side::controller::store::{Mode, Op, Session, StoreError, StoreResult, Watch};
use crate::broker_side::controller::{Controller, layout};
use crate::wire::messages::acls::AclBinding;

const FOLDER: &str = "/acls";

/// A JSON array of the fields of CreateAcls, with its codes.
fn encode(acl: &Acl) -> (String, String) {
    let AclBinding { resource_type, name, pattern, principal, host, operation, permission } = acl.to_wire();
    let data =
        serde_json::json!([resource_type, name, pattern, principal, host, operation, permission]).to_string();
    (layout::child(FOLDER, format_args!("{:032x}", XxHash3_128::oneshot(data.as_bytes()))), data)
}

fn decode(data: &[u8]) -> Option<Acl> {
    let (resource_type, name, pattern, principal, host, operation, permission) =
        serde_json::from_slice(data).ok()?;
    Acl::from_wire(AclBinding { resource_type, name, pattern, principal, host, operation, permission })
}

/// A node that can't be read is an error, since it may have been a denial.
pub(crate) fn read_acls(session: &dyn Session) -> StoreResult<BTreeSet<Acl>> {
    let names = session.children(FOLDER, Watch::No)?.unwrap_or_default();
    let paths = Vec::from_iter(names.iter().map(|name| layout::child(FOLDER, name)));
    let acls = paths.iter().zip(session.read(&paths, Watch::No)?).map(|(path, node)| {
        node.and_then(|node| decode(&node.data))
            .ok_or_else(|| StoreError::Failed(format!("the ACL {path} is damaged")))
    });
    acls.collect()
}

/// Kafka's rules for a new one.
pub(crate) fn check_acl(acl: &Acl) -> Verdict {
    let problem = if acl.resource_type() == ResourceType::Unknown || acl.operation() == Operation::Unknown {
        "its resource type or its operation is unknown"
    } else if acl.name().is_empty() {
        "its resource has no name"
    } else if acl.resource_type() == ResourceType::Cluster && acl.name() != CLUSTER {
        "the cluster's name must be kafka-cluster"
    } else if !acl.principal().contains(':') {
        "its principal has no type, as User:NAME has"
    } else {
        return Ok(());
    };
    refuse(ErrorCode::INVALID_REQUEST, format!("the ACL is invalid: {problem}"))
}

impl Controller {
    /// Stores these ACLs, or takes them out of the store, all or none.
    pub(crate) fn store_acls(&self, acls: &BTreeSet<Acl>, are_kept: bool) -> Verdict {
        self.until_unopposed(|| {
            let mut ops = Vec::new();
            if !acls.is_empty() && self.read(FOLDER)?.is_none() {
                ops.push(Op::create(FOLDER, "", Mode::Persistent));
            }
            for (path, data) in acls.iter().map(encode) {
                match (self.read(&path)?, are_kept) {
                    (None, true) => ops.push(Op::create(path, data, Mode::Persistent)),
                    (Some(_), false) => ops.push(Op::delete(path)),
                    _ => {}
                }
            }
            Ok((ops, ()))
        })
    }
}
