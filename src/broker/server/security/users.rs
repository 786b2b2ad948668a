//! Who may log in, and with which password.

use std::collections::BTreeMap;

use pbkdf2::sha2::{Digest, Sha256};

use super::scram::Credentials;
use crate::config::Secret;

pub(super) struct User {
    pub(super) password: Secret,
    pub(super) scram: Credentials,
}

pub(crate) struct Users(BTreeMap<String, User>);

impl Users {
    pub(crate) fn new(passwords: BTreeMap<String, Secret>) -> Self {
        let users = passwords
            .into_iter()
            .map(|(name, password)| (name, User { password, scram: Credentials::default() }));
        Self(users.collect())
    }

    pub(super) fn get(&self, name: &str) -> Option<&User> {
        self.0.get(name)
    }

    /// The user whom a token of PLAIN proves (RFC 4616).
    pub(super) fn check_plain<'t>(&self, token: &'t str) -> Option<&'t str> {
        let [acts_as, name, password] = token.split('\0').collect::<Vec<_>>()[..] else { return None };
        // By their hashes, so that the time taken tells nothing of the password.
        let is_right = Sha256::digest(&self.get(name)?.password.0) == Sha256::digest(password);
        (is_right && ["", name].contains(&acts_as)).then_some(name)
    }
}
