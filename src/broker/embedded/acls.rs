//! The controls over ACLs.

use super::EmbeddedCluster;
use crate::Error;
use crate::acl::{Acl, AclFilter};

/// # ACLs
impl EmbeddedCluster {
    /// Creates an ACL, which holds at once. A resource that has any ACL is open only to those whom one allows, and to `super.users`.
    /// The others are open to all, unless `allow.everyone.if.no.acl.found` is off.
    ///
    /// # Errors
    /// If Kafka would refuse the ACL, there are 10,000 already, or no broker runs.
    pub fn create_acl(&self, acl: Acl) -> Result<(), Error> {
        let authorizer = self.common.authorizer.clone();
        self.administer(move |controller| authorizer.add(controller, [acl].into()))
    }

    /// Deletes the ACLs that the filter matches, and gives them.
    ///
    /// # Errors
    /// If no broker runs.
    pub fn delete_acls(&self, filter: impl Into<AclFilter>) -> Result<Vec<Acl>, Error> {
        let authorizer = self.common.authorizer.clone();
        let filter = filter.into();
        self.administer(move |controller| authorizer.remove(controller, &filter).map(Vec::from_iter))
    }
}
