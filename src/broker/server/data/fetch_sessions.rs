//! A node's fetch sessions. They end with the node, and a client then opens another.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::ErrorCode;
use crate::broker_side::fetch_session::FetchSession;
use crate::sync::Mutex;
use crate::wire::messages::fetch::{FetchRequest, NEW_SESSION, NO_SESSION};

/// When all slots are taken, a session that has been unused for this long makes room. It is Kafka's time.
const EVICTION_AGE: Duration = Duration::from_secs(120);

pub(super) type Shared = Arc<Mutex<FetchSession>>;

/// By id, each with the time of its last request.
#[derive(Default)]
pub(super) struct FetchSessions(Mutex<BTreeMap<i32, (Shared, Instant)>>);

impl FetchSessions {
    /// The request's session with its id, which is 0 if that isn't kept.
    pub(super) fn enter(
        &self,
        request: &FetchRequest,
        version: i16,
        slots: usize,
    ) -> Result<(i32, Shared), ErrorCode> {
        let now = Instant::now();
        let mut sessions = self.0.lock();
        if ![NEW_SESSION, NO_SESSION].contains(&request.session_epoch) {
            let (session, used_at) =
                sessions.get_mut(&request.session_id).ok_or(ErrorCode::FETCH_SESSION_ID_NOT_FOUND)?;
            session.lock().go_on(request, version)?;
            *used_at = now;
            let session = session.clone();
            if session.lock().is_empty() {
                sessions.remove(&request.session_id);
                return Ok((0, session));
            }
            return Ok((request.session_id, session));
        }
        sessions.remove(&request.session_id);
        let session = Arc::new(Mutex::new(FetchSession::new(request, version)));
        if request.session_epoch == NEW_SESSION && sessions.len() >= slots {
            sessions.retain(|_, (_, used_at)| now.duration_since(*used_at) < EVICTION_AGE);
        }
        if request.session_epoch == NO_SESSION || sessions.len() >= slots || session.lock().is_empty() {
            return Ok((0, session));
        }
        let id = std::iter::repeat_with(|| fastrand::i32(1..))
            .find(|id| !sessions.contains_key(id))
            .unwrap_or_default();
        sessions.insert(id, (session.clone(), now));
        Ok((id, session))
    }

    /// That of an incremental request.
    pub(super) fn get(&self, request: &FetchRequest) -> Option<Shared> {
        self.0
            .lock()
            .get(&request.session_id)
            .filter(|_| request.session_epoch > NEW_SESSION)
            .map(|(session, _)| session.clone())
    }

    /// As [`enter`](Self::enter), for a request that is refused and so must change nothing.
    pub(super) fn copy(&self, request: &FetchRequest, version: i16) -> (i32, Shared) {
        let known = self.get(request).map(|session| (request.session_id, session.lock().clone()));
        let (id, mut session) = known.unwrap_or_else(|| (0, FetchSession::new(request, version)));
        session.update(request);
        (id, Arc::new(Mutex::new(session)))
    }
}
