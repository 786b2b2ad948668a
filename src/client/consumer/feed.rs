//! One assigned partition, between the fetcher, which fills it, and the reader, which empties it.
//!
//! Any thread may use a feed. Its lock comes after that of the list of feeds, and before those of its run and the mailbox.

mod controls;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::mailbox::{FetcherCommand, Mailbox, Reading, Token};
use super::place::{Place, Start};
use super::prefetch::Held;
use super::run::Run;
use super::transacting::Progress;
use super::types::TopicPartition;
use super::unpack::Unpacker;
use crate::publish::Signal;
use crate::sync::Mutex;
use crate::wire::messages::fetch::AbortedTransaction;
use crate::{Config, Error, TopicId};

/// One partition's part of a response.
pub(super) struct Piece {
    pub(super) bytes: Bytes,
    pub(super) aborted: Vec<AbortedTransaction>,
    /// The place after its whole batches.
    pub(super) until: Place,
    pub(super) topic_id: Option<TopicId>,
    pub(super) held: Option<Arc<Held>>,
}

/// From the fetcher, in order.
pub(super) enum FeedEvent {
    /// Where reading starts, or goes on after a reset or a truncation.
    Moved(Place),
    Fetched(Piece),
    Failed(Error),
}

/// A piece that is being read.
pub(super) struct Chunk {
    pub(super) unpacker: Unpacker,
    pub(super) run: Arc<Run>,
    until: Place,
    _held: Option<Arc<Held>>,
}

pub(super) enum Taken {
    Chunk(Box<Chunk>),
    Notice(Notice),
    /// A notice is next, and only records were asked for.
    NoticeAhead,
    Nothing,
}

pub(super) enum Notice {
    Failed(Error),
    End(i64),
}

/// What a reader has a use for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Wanted {
    Records,
    AlsoErrors,
    AlsoEnds,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    /// Until the caller has had its chance to seek.
    New,
    Started,
    /// It is being given up. Offsets may still be stored and committed.
    Stopped,
}

pub(super) struct Feed {
    pub(super) key: TopicPartition,
    /// It changes under the lock. Relaxed throughout: `post` compares it under the lock again.
    token: AtomicU64,
    state: Mutex<State>,
    /// Wakes its stream, if it is split off.
    pub(super) signal: Signal,
    is_from_group: bool,
    mailbox: Arc<Mailbox>,
}

struct State {
    stage: Stage,
    /// Whether the fetcher has to be told when it stops.
    has_cursor: bool,
    /// How to find the position, while the run has none.
    start: Start,
    run: Arc<Run>,
    events: VecDeque<FeedEvent>,
    queued_bytes: usize,
    queued_moves: usize,
    /// It comes before the events.
    parked: Option<Box<Chunk>>,
    /// Where the chunk ends that a reader holds.
    lent_until: Option<Place>,
    /// Of the log, as last heard.
    end: Option<i64>,
    reported_end: Option<i64>,
    /// The topic to which the position belongs, which may be recreated during a pause.
    topic_id: Option<TopicId>,
    paused_at: Option<Instant>,
    is_split: bool,
    /// When its stream last came for more.
    taken_at: Instant,
    /// Whether its stream has been away for so long that it gets nothing until it is back.
    is_stalled: bool,
    /// Whether the consumer's own reader has it, or will find it in the mailbox.
    is_scheduled: bool,
    /// Whether the fetcher waits to be told that records are wanted again.
    is_withheld: bool,
    /// False until a reader has come by, or the caller has sought: a start that is only looked up isn't committed.
    is_used: bool,
    committed: Option<i64>,
    progress: Progress,
}

impl State {
    /// For a seek, a reset or a truncation, which outdate the records that were handed out.
    fn move_to(&mut self, start: Start, keeps_stored_up_to: Option<i64>) {
        let stored = self.run.stored().filter(|stored| Some(stored.offset) <= keeps_stored_up_to);
        self.run.end();
        self.run = Arc::new(Run::new(start.place(), stored));
        self.start = start;
        self.topic_id = None;
        self.reported_end = None;
        self.lent_until = None;
        self.parked = None;
    }

    fn discard(&mut self) {
        self.events.clear();
        self.queued_bytes = 0;
        self.queued_moves = 0;
        self.parked = None;
        self.is_withheld = false;
    }

    /// One piece is being read, one waits, and the next is fetched as soon as the one that waits is short.
    fn wants_records(&self, config: &Config) -> bool {
        self.stage == Stage::Started
            && self.paused_at.is_none()
            && !self.is_stalled
            && self.queued_bytes < config.max_partition_fetch_bytes.max(1)
    }

    fn open(&mut self, key: &TopicPartition, piece: Piece, config: &Config) -> Option<Box<Chunk>> {
        self.queued_bytes -= piece.bytes.len();
        // The fetcher says where it starts before it fetches.
        let place = self.run.place()?;
        self.progress.note_fetch(place);
        self.topic_id = piece.topic_id;
        let stored = (!config.enable_auto_offset_store).then(|| self.run.clone());
        let limit = config.fetch_max_inflated_bytes;
        let unpacker =
            Unpacker::new(key.clone(), place, piece.bytes, piece.aborted, limit).storing_in(stored);
        Some(Box::new(Chunk { unpacker, run: self.run.clone(), until: piece.until, _held: piece.held }))
    }

    fn take(&mut self, key: &TopicPartition, wanted: Wanted, config: &Config) -> Taken {
        self.is_used = true;
        loop {
            if let Some(chunk) = self.parked.take() {
                self.lent_until = Some(chunk.until);
                self.run.set_halted(false);
                return Taken::Chunk(chunk);
            }
            if wanted == Wanted::Records && !matches!(self.events.front(), None | Some(FeedEvent::Fetched(_)))
            {
                return Taken::NoticeAhead;
            }
            match self.events.pop_front() {
                Some(FeedEvent::Fetched(piece)) => self.parked = self.open(key, piece, config),
                Some(FeedEvent::Failed(error)) => return Taken::Notice(Notice::Failed(error)),
                Some(FeedEvent::Moved(place)) => {
                    self.queued_moves -= 1;
                    self.move_to(Start::At(place), None);
                }
                None => return self.take_end(wanted, config),
            }
        }
    }

    fn take_end(&mut self, wanted: Wanted, config: &Config) -> Taken {
        let is_news = |position: &i64| {
            self.end.is_some_and(|end| *position >= end) && self.reported_end != Some(*position)
        };
        match (self.run.position().filter(is_news).filter(|_| config.enable_partition_eof), wanted) {
            (Some(_), Wanted::Records) => Taken::NoticeAhead,
            (Some(position), Wanted::AlsoEnds) => {
                self.reported_end = Some(position);
                Taken::Notice(Notice::End(position))
            }
            _ => Taken::Nothing,
        }
    }
}

impl Feed {
    pub(super) fn new(key: TopicPartition, is_from_group: bool, mailbox: Arc<Mailbox>) -> Arc<Self> {
        let state = State {
            stage: Stage::New,
            has_cursor: false,
            start: Start::Committed,
            run: Arc::new(Run::new(None, None)),
            events: VecDeque::new(),
            queued_bytes: 0,
            queued_moves: 0,
            parked: None,
            lent_until: None,
            end: None,
            reported_end: None,
            topic_id: None,
            paused_at: None,
            is_split: false,
            taken_at: (mailbox.context.clock)(),
            is_stalled: false,
            is_scheduled: false,
            is_withheld: false,
            is_used: false,
            committed: None,
            progress: Progress::default(),
        };
        Arc::new(Self {
            key,
            token: AtomicU64::new(0),
            state: Mutex::new(state),
            signal: Signal::new(),
            is_from_group,
            mailbox,
        })
    }

    fn config(&self) -> &Config {
        &self.mailbox.context.config
    }

    /// Drops what was fetched, and fetches again from there on.
    fn restart(self: &Arc<Self>, state: &mut State, delay: Duration) {
        state.discard();
        if state.stage == Stage::Started {
            self.send_start(state, delay);
        }
    }

    fn send_start(self: &Arc<Self>, state: &mut State, delay: Duration) {
        state.has_cursor = true;
        self.mailbox.fetcher.send(FetcherCommand::Start(Reading {
            feed: self.clone(),
            token: self.token.fetch_add(1, Ordering::Relaxed) + 1,
            start: state.lent_until.or(state.run.place()).map_or(state.start, Start::At),
            first: state.progress.first,
            topic_id: state.topic_id,
            delay,
        }));
    }

    /// Whoever isn't the consumer's own thread notifies the mailbox after it.
    fn tell_reader(self: &Arc<Self>, state: &mut State) {
        if state.is_split {
            self.signal.notify();
        } else if !std::mem::replace(&mut state.is_scheduled, true) {
            self.mailbox.schedule(self.clone());
        }
    }

    fn tell_fetcher(&self, state: &mut State) {
        if state.is_withheld && state.wants_records(self.config()) {
            state.is_withheld = false;
            self.mailbox.fetcher.send(FetcherCommand::Resume(self.key.clone()));
        }
    }
}

/// For the fetcher.
impl Feed {
    pub(super) fn has_token(&self, token: Token) -> bool {
        self.token.load(Ordering::Relaxed) == token
    }

    /// With the log's end, if that came with it.
    pub(super) fn post(self: &Arc<Self>, token: Token, event: Option<FeedEvent>, end: Option<i64>) {
        let state = &mut *self.state.lock();
        if !self.has_token(token) {
            return;
        }
        state.end = end.or(state.end);
        match event {
            None => {}
            // Nothing can have been given out since, so a commit or a paused partition needn't wait for a poll.
            Some(FeedEvent::Moved(place)) if state.run.position().is_none() => {
                state.discard();
                state.move_to(Start::At(place), None);
            }
            // A caller that isn't polling must not pile these up.
            Some(FeedEvent::Failed(_)) if matches!(state.events.back(), Some(FeedEvent::Failed(_))) => {}
            Some(event) => {
                match &event {
                    FeedEvent::Fetched(piece) => state.queued_bytes += piece.bytes.len(),
                    FeedEvent::Moved(_) => {
                        state.queued_moves += 1;
                        state.end = None;
                    }
                    FeedEvent::Failed(_) => {}
                }
                state.events.push_back(event);
            }
        }
        self.tell_reader(state);
    }

    /// From a question that a fetch may have overtaken. Only a fetch can tell what becomes of a position beyond it.
    pub(super) fn raise_end(&self, token: Token, end: i64) {
        let mut state = self.state.lock();
        if self.has_token(token) && state.run.position() <= Some(end) {
            state.end = state.end.max(Some(end));
        }
    }

    /// If not, the fetcher will be told when it does.
    pub(super) fn wants_records(&self) -> bool {
        let mut state = self.state.lock();
        state.is_withheld = !state.wants_records(self.config());
        !state.is_withheld
    }

    pub(super) fn is_split(&self) -> bool {
        self.state.lock().is_split
    }

    /// Frees what it has queued, if it has been paused for that long, or its stream hasn't come for it.
    pub(super) fn evict_if_idle(self: &Arc<Self>, time: Duration, now: Instant) {
        let state = &mut *self.state.lock();
        let idle_since = state.paused_at.or(state.is_split.then_some(state.taken_at));
        let has_records = state.queued_bytes > 0 || state.parked.is_some();
        if has_records && idle_since.is_some_and(|since| now.saturating_duration_since(since) >= time) {
            state.is_stalled = state.is_split;
            self.restart(state, Duration::ZERO);
        }
    }
}

/// For a reader: the consumer's own, or else a stream's.
impl Feed {
    pub(super) fn take(&self, is_stream: bool, wanted: Wanted) -> Taken {
        let state = &mut *self.state.lock();
        if is_stream {
            state.taken_at = (self.mailbox.context.clock)();
            state.is_stalled = false;
        }
        // The consumer's own poll learns of a loss before it comes here, but it may be busy for long.
        let is_lost = is_stream && self.is_from_group && self.mailbox.is_lost();
        let is_open =
            state.stage == Stage::Started && state.paused_at.is_none() && state.is_split == is_stream;
        let taken =
            if is_open && !is_lost { state.take(&self.key, wanted, self.config()) } else { Taken::Nothing };
        state.is_scheduled &= is_stream || !matches!(taken, Taken::Nothing);
        self.tell_fetcher(state);
        taken
    }

    pub(super) fn give_back(&self, chunk: Box<Chunk>, is_finished: bool) {
        let mut state = self.state.lock();
        if Arc::ptr_eq(&chunk.run, &state.run) && state.stage == Stage::Started {
            state.lent_until = None;
            state.parked = Some(chunk).filter(|_| !is_finished);
        }
    }

    /// The error is reported next. The batch is fetched again after `delay`.
    pub(super) fn give_back_damaged(self: &Arc<Self>, chunk: &Chunk, error: Error, delay: Duration) {
        let state = &mut *self.state.lock();
        if Arc::ptr_eq(&chunk.run, &state.run) {
            state.lent_until = None;
            state.end = None;
            self.restart(state, delay);
            state.events.push_back(FeedEvent::Failed(error));
        }
    }
}
