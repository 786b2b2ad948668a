//! Changes that any node can ask for by writing to the store. The controller then acts on them.

#[cfg(feature = "embedded")]
pub(crate) mod acls;
mod overrides;
#[cfg(feature = "embedded")]
mod producer_ids;
pub(super) mod topics;

use super::store::{Conflict, Op, StoreError, Watch, Znode};
use super::{Controller, layout};
use crate::ErrorCode;
use crate::cluster::check_name;
pub(crate) use overrides::Edit;
pub(crate) use topics::Placement;

const MAX_NODE_BYTES: usize = 900 * 1024;

#[derive(Clone, Debug)]
pub(crate) struct Refusal {
    pub(crate) code: ErrorCode,
    pub(crate) message: String,
}

pub(crate) type Verdict<T = ()> = Result<T, Refusal>;

pub(crate) fn refuse<T>(code: ErrorCode, message: impl Into<String>) -> Verdict<T> {
    Err(Refusal { code, message: message.into() })
}

impl From<StoreError> for Refusal {
    fn from(error: StoreError) -> Self {
        // Clients retry this code.
        Self { code: ErrorCode::REQUEST_TIMED_OUT, message: error.to_string() }
    }
}

fn within_size(data: String) -> Verdict<String> {
    if data.len() <= MAX_NODE_BYTES {
        Ok(data)
    } else {
        refuse(ErrorCode::POLICY_VIOLATION, format!("it would take over {MAX_NODE_BYTES} bytes to store"))
    }
}

impl Controller {
    /// Runs `attempt` again while someone else writes between its reading and its writing.
    fn until_unopposed<T>(&self, mut attempt: impl FnMut() -> Verdict<(Vec<Op>, T)>) -> Verdict<T> {
        for _ in 0..100 {
            let (ops, value) = attempt()?;
            match if ops.is_empty() { Ok(()) } else { self.session()?.commit(&ops) } {
                Err(StoreError::Conflict(_, Conflict::BadVersion | Conflict::Exists | Conflict::Missing)) => {
                }
                outcome => return Ok(outcome.map(|()| value)?),
            }
        }
        refuse(ErrorCode::REQUEST_TIMED_OUT, "others keep changing the same thing")
    }

    fn read(&self, path: &str) -> Verdict<Option<Znode>> {
        Ok(self.session()?.read_one(path, Watch::No)?)
    }

    fn is_marked(&self, name: &str) -> Verdict<bool> {
        Ok(self.read(&layout::child(layout::DELETIONS, name))?.is_some())
    }

    /// The topic's node, unless it is missing or marked for deletion.
    fn read_topic(&self, name: &str) -> Verdict<Znode> {
        let node = if check_name(name).is_ok() && !self.is_marked(name)? {
            self.read(&layout::child(layout::TOPICS, name))?
        } else {
            None
        };
        node.map_or_else(
            || refuse(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, format!("there is no topic {name:?}")),
            Ok,
        )
    }
}
