//! The handlers that every node has: those of metadata and of administration.

mod api_versions;
mod configs;
mod elect_leaders;
mod metadata;
mod topics;
mod update_metadata;

use std::collections::HashSet;
use std::hash::Hash;

use super::Server;
use crate::ErrorCode;
use crate::broker_side::controller::Controller;
use crate::broker_side::controller::admin::{Refusal, Verdict, refuse};
pub(super) use api_versions::api_versions_refusal;
pub(super) use update_metadata::update_metadata;

impl Server {
    /// Does `work` on the thread that has this node's session with the store.
    pub(super) async fn administer<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Controller) -> Verdict<T> + Send + 'static,
    ) -> Verdict<T> {
        let verdict = self.controller.call(|controller, _| work(controller)).await;
        verdict.unwrap_or_else(|| {
            refuse(ErrorCode::NOT_CONTROLLER, "this node has lost its session with the store")
        })
    }
}

/// The error and message of a response's entry.
pub(super) fn fields<T>(verdict: &Verdict<T>) -> (ErrorCode, Option<String>) {
    verdict
        .as_ref()
        .map_or_else(|Refusal { code, message }| (*code, Some(message.clone())), |_| (ErrorCode::NONE, None))
}

/// Each key's first item, with a refusal if the key comes again.
pub(super) fn each_once<'a, T, K: Hash + Eq>(
    items: &'a [T],
    key: impl Fn(&'a T) -> K,
) -> Vec<(&'a T, Verdict)> {
    let mut seen = HashSet::new();
    let (firsts, repeats): (Vec<_>, Vec<_>) = items.iter().partition(|item| seen.insert(key(item)));
    let repeated: HashSet<_> = repeats.into_iter().map(&key).collect();
    let verdict = |item| {
        if repeated.contains(&key(item)) {
            refuse(ErrorCode::INVALID_REQUEST, "the request names this twice")
        } else {
            Ok(())
        }
    };
    firsts.into_iter().map(|item| (item, verdict(item))).collect()
}
