//! How the model answers Fetch: with the embedded cluster's sessions, and with a follower for clients that name a rack.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use super::brokers::{Brokers, Call, Health, Reply};
use super::world::now;
use crate::ErrorCode;
use crate::broker_side::fetch_session::FetchSession;
use crate::time::from_millis;
use crate::wire::messages::fetch::{
    FetchRequest, FetchResponse, FetchedPartition, NEW_SESSION, PartitionToFetch,
};

type Session = Rc<RefCell<FetchSession>>;

#[derive(Default)]
pub(super) struct Fetches {
    /// By broker and id.
    pub(super) sessions: BTreeMap<(i32, i32), Session>,
    pub(super) opens_no_sessions: bool,
    /// For the next request as a whole.
    pub(super) next_error: Option<ErrorCode>,
    pub(super) follower: Option<i32>,
    last_id: i32,
}

impl Fetches {
    fn enter(&mut self, request: &FetchRequest, call: &Call) -> Result<(i32, Session), ErrorCode> {
        self.next_error.take().map_or(Ok(()), Err)?;
        let key = (call.broker, request.session_id);
        if request.session_epoch > NEW_SESSION {
            let session = self.sessions.get(&key).ok_or(ErrorCode::FETCH_SESSION_ID_NOT_FOUND)?;
            session.borrow_mut().go_on(request, call.incoming.version)?;
            return Ok((request.session_id, session.clone()));
        }
        self.sessions.remove(&key);
        let session = Rc::new(RefCell::new(FetchSession::new(request, call.incoming.version)));
        if request.session_epoch != NEW_SESSION || self.opens_no_sessions || call.throttle_ms > 0 {
            return Ok((0, session));
        }
        self.last_id += 1;
        self.sessions.insert((call.broker, self.last_id), session.clone());
        Ok((self.last_id, session))
    }
}

fn read(
    brokers: &mut Brokers,
    call: &Call,
    request: &FetchRequest,
    wanted: &PartitionToFetch,
) -> FetchedPartition {
    let follower =
        brokers.fetches.follower.filter(|id| !request.rack.is_empty() && brokers.health(*id) == Health::Up);
    let fetched = brokers.read(call, wanted, request.isolation_level == 1, follower == Some(call.broker));
    match follower.filter(|id| *id != call.broker && fetched.error == ErrorCode::NONE) {
        Some(preferred_replica) => {
            FetchedPartition { preferred_replica, records: Default::default(), ..fetched }
        }
        None => fetched,
    }
}

pub(super) fn fetch(brokers: &mut Brokers, call: Call) -> Reply {
    let request: FetchRequest = call.request();
    let (session_id, session) = match brokers.fetches.enter(&request, &call) {
        Ok(entered) => entered,
        Err(error) => return call.reply::<FetchRequest>(&FetchResponse { error, ..Default::default() }),
    };
    if call.throttle_ms > 0 {
        return call.reply::<FetchRequest>(&FetchResponse {
            throttle_ms: call.throttle_ms,
            session_id,
            ..Default::default()
        });
    }
    let deadline = now() + from_millis(request.max_wait_ms);
    Box::new(move |brokers| {
        session.borrow_mut().wake(None);
        let topics = session.borrow_mut().read(|(_, id), wanted| match id {
            Some(id) if id.to_bytes() != brokers.topic_id => FetchedPartition {
                partition: wanted.partition,
                error: ErrorCode::UNKNOWN_TOPIC_ID,
                ..Default::default()
            },
            _ => read(brokers, &call, &request, wanted),
        });
        let mut partitions = topics.iter().flat_map(|topic| &topic.partitions);
        let has_news = partitions
            .any(|it| !it.records.is_empty() || it.error != ErrorCode::NONE || it.preferred_replica >= 0);
        (has_news || now() >= deadline).then(|| {
            session.borrow_mut().note_sent(&topics);
            call.frame::<FetchRequest>(&FetchResponse { topics, session_id, ..Default::default() })
        })
    })
}
