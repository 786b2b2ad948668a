//! The threads that compress batches. They start when there is work, and end when there has been none for a while.

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::sync::PoisonError;
use std::time::Duration;

use bytes::Bytes;

use crate::client::producer::accumulator::{Notice, Urgency};
use crate::client::producer::shared::Shared;
use crate::records::Compressor;
use crate::sync::{Arc, Condvar, Mutex, thread};

const IDLE_TIMEOUT: Duration = Duration::from_secs(10);
/// While it has more jobs, a worker wakes the I/O thread once in about this time, and not for each batch.
const RING_EVERY: Duration = Duration::from_millis(2);

/// A batch's records, until a worker takes them.
type Input = Arc<Mutex<Vec<Bytes>>>;

struct Job {
    lane: usize,
    serial: u64,
    input: Input,
}

/// The lane's end of a job. Dropping it frees the records at once, however many jobs are ahead.
pub(super) struct Submitted(Input);

impl Drop for Submitted {
    fn drop(&mut self) {
        self.0.lock().clear();
    }
}

#[derive(Default)]
struct Board {
    /// By topic. Topics take turns, so that a busy one holds up no other.
    jobs: BTreeMap<usize, VecDeque<Job>>,
    next_topic: usize,
    running: usize,
    idle: usize,
    is_closed: bool,
}

impl Board {
    fn next_job(&mut self) -> Option<Job> {
        let (&topic, _) = self.jobs.range(self.next_topic..).next().or(self.jobs.first_key_value())?;
        self.next_topic = topic + 1;
        let jobs = self.jobs.get_mut(&topic)?;
        let job = jobs.pop_front();
        if jobs.is_empty() {
            self.jobs.remove(&topic);
        }
        job
    }
}

struct Team {
    shared: Arc<Shared>,
    board: Mutex<Board>,
    has_jobs: Condvar,
}

pub(super) struct Workers {
    team: Arc<Team>,
    /// With their topics. They go to the board at the end of the turn.
    new_jobs: Vec<(usize, Job)>,
}

impl Workers {
    pub(super) fn new(shared: Arc<Shared>) -> Self {
        let team = Arc::new(Team { shared, board: Mutex::default(), has_jobs: Condvar::new() });
        Self { team, new_jobs: Vec::new() }
    }

    /// The result comes as a [`Notice::Compressed`].
    pub(super) fn submit(
        &mut self,
        topic: usize,
        lane: usize,
        serial: u64,
        records: Vec<Bytes>,
    ) -> Submitted {
        let input = Arc::new(Mutex::new(records));
        self.new_jobs.push((topic, Job { lane, serial, input: input.clone() }));
        Submitted(input)
    }

    pub(super) fn hand_over(&mut self) {
        if self.new_jobs.is_empty() {
            return;
        }
        let mut board = self.team.board.lock();
        let new = self.new_jobs.len();
        for (topic, job) in self.new_jobs.drain(..) {
            board.jobs.entry(topic).or_default().push_back(job);
        }
        let to_wake = new.min(board.idle);
        if new > board.idle && board.running < self.team.shared.settings.max_workers {
            let team = self.team.clone();
            match thread::Builder::new().name("kmeta-compress".into()).spawn(move || team.work(IDLE_TIMEOUT))
            {
                Ok(_) => board.running += 1,
                Err(error) => tracing::warn!(%error, "can't start a thread to compress batches"),
            }
        }
        let is_alone = board.running == 0;
        board.running += usize::from(is_alone);
        drop(board);
        (0..to_wake).for_each(|_| self.team.has_jobs.notify_one());
        if is_alone {
            self.team.work(Duration::ZERO);
        }
    }
}

/// It doesn't wait for a batch that is being compressed.
impl Drop for Workers {
    fn drop(&mut self) {
        let mut board = self.team.board.lock();
        board.jobs.clear();
        board.is_closed = true;
        self.team.has_jobs.notify_all();
    }
}

impl Team {
    fn work(&self, idle_timeout: Duration) {
        let codec = self.shared.settings.codec;
        let inbox = &self.shared.accumulator.inbox;
        let mut compressor = Compressor::new(codec);
        let mut unannounced = Duration::ZERO;
        loop {
            let next = self.board.lock().next_job();
            if unannounced >= RING_EVERY || (next.is_none() && !unannounced.is_zero()) {
                inbox.ring(Urgency::Now);
                unannounced = Duration::ZERO;
            }
            let Some(Job { lane, serial, input }) = next.or_else(|| self.await_job(idle_timeout)) else {
                return;
            };
            let records = mem::take(&mut *input.lock());
            if !records.is_empty() {
                let cost = codec.cost(records.iter().map(Bytes::len).sum());
                // The results so far must not wait for a long job.
                if cost >= RING_EVERY && !unannounced.is_zero() {
                    inbox.ring(Urgency::Now);
                }
                unannounced += cost;
                let compressed = compressor.compress(&records);
                // First, so that the I/O thread is their last owner and can reuse the chunks.
                drop(records);
                inbox.post(Notice::Compressed { lane, serial, compressed });
            }
        }
    }

    /// `None` if this worker is to end.
    fn await_job(&self, timeout: Duration) -> Option<Job> {
        let mut board = self.board.lock();
        let mut is_over = timeout.is_zero();
        loop {
            if let Some(job) = board.next_job() {
                return Some(job);
            }
            if is_over || board.is_closed {
                board.running -= 1;
                return None;
            }
            board.idle += 1;
            let (woken, wait) =
                self.has_jobs.wait_timeout(board, timeout).unwrap_or_else(PoisonError::into_inner);
            board = woken;
            board.idle -= 1;
            is_over = wait.timed_out();
        }
    }
}
