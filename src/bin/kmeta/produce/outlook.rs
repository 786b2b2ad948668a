//! Whether any line can still be delivered. A failed line doesn't show that, since the next may be for
//! another broker, and not even a time in which none was delivered does: all its lines may have been for one.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock, mpsc};
use std::thread;

use kmeta::{Client, Error, ErrorCode, ErrorKind, Metadata, Node, Query};

use crate::args::Produce;
use crate::source::usable_topic;

/// Leaders can answer and yet take nothing, as when too few replicas are in sync. Only the number of lines
/// tells that from one bad partition.
const MAX_WASTED_LINES: u64 = 1000;

/// Refusals that hold for every line.
const FINAL_CODES: [ErrorCode; 3] = [
    ErrorCode::TOPIC_AUTHORIZATION_FAILED,
    ErrorCode::CLUSTER_AUTHORIZATION_FAILED,
    ErrorCode::UNSUPPORTED_VERSION,
];

/// A line fails "in vain" if no other was delivered while it waited. Relaxed throughout: they guard no data.
#[derive(Default)]
pub struct Outlook {
    last_line: AtomicU64,
    /// The last line that had been sent when one was last delivered.
    last_line_at_delivery: AtomicU64,
    /// If a line has failed in vain since the last delivery, the last that had been sent by then; and else 0.
    stalled_after: AtomicU64,
    /// Whether one has since the last probe, too.
    needs_probe: AtomicBool,
    /// The lines that were sent during this stall, and have expired in vain as well.
    wasted: AtomicU64,
    verdict: OnceLock<String>,
}

impl Outlook {
    pub fn note_send(&self, line: u64) {
        self.last_line.store(line, Ordering::Relaxed);
    }

    pub fn note_delivery(&self) {
        self.last_line_at_delivery.store(self.last_line.load(Ordering::Relaxed), Ordering::Relaxed);
        if self.is_stalled() {
            self.stalled_after.store(0, Ordering::Relaxed);
            self.needs_probe.store(false, Ordering::Relaxed);
            self.wasted.store(0, Ordering::Relaxed);
        }
    }

    fn is_stalled(&self) -> bool {
        self.stalled_after.load(Ordering::Relaxed) > 0
    }

    pub fn note_failure(&self, line: u64, error: &Error) {
        if error.kind() == ErrorKind::Closed || error.code().is_some_and(|code| FINAL_CODES.contains(&code)) {
            self.verdict.get_or_init(|| error.to_string());
            return;
        }
        let is_own_fault = matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::Rejected);
        if is_own_fault || self.last_line_at_delivery.load(Ordering::Relaxed) >= line {
            return;
        }
        if !self.is_stalled() {
            self.stalled_after.store(self.last_line.load(Ordering::Relaxed), Ordering::Relaxed);
        }
        // A full buffer refuses lines as fast as they are read, and the records in it will tell why.
        if error.kind() != ErrorKind::BufferFull {
            self.needs_probe.store(true, Ordering::Relaxed);
        }
        if line > self.stalled_after.load(Ordering::Relaxed) && error.kind() == ErrorKind::TimedOut {
            self.wasted.fetch_add(1, Ordering::Relaxed);
        }
    }

    /// It probes now and not at the failure, since an outage may be over by the next line.
    pub fn why_hopeless(&self, probe: &mut Probe<'_>) -> Option<String> {
        if let Some(verdict) = self.verdict.get() {
            return Some(verdict.clone());
        }
        if !self.needs_probe.load(Ordering::Relaxed) {
            return None;
        }
        self.needs_probe.store(false, Ordering::Relaxed);
        if self.wasted.load(Ordering::Relaxed) >= MAX_WASTED_LINES {
            return Some("the cluster has taken nothing for twice delivery.timeout.ms".to_owned());
        }
        probe.find_leader().err().filter(|_| self.is_stalled())
    }
}

/// Asks the leaders of the partitions to which lines can go, over connections of its own.
pub struct Probe<'a> {
    args: &'a Produce,
    metadata: &'a Metadata,
    client: Option<Arc<Client>>,
}

impl<'a> Probe<'a> {
    pub fn new(args: &'a Produce, metadata: &'a Metadata) -> Self {
        Self { args, metadata, client: None }
    }

    /// Succeeds as soon as one of them answers and has the topic.
    fn find_leader(&mut self) -> Result<(), String> {
        let client = self.client().map_err(|error| error.to_string())?;
        let (sender, answers) = mpsc::channel();
        // All at once, so that a silent broker doesn't hold up the others' lines.
        for leader in self.leaders()? {
            let query = Query::new().topics([&self.args.topic]).broker(leader);
            let timeout = self.args.connect.timeout;
            let client = client.clone();
            let sender = sender.clone();
            thread::Builder::new()
                .spawn(move || drop(sender.send(client.query(query, timeout))))
                .map_err(|error| error.to_string())?;
        }
        drop(sender);
        let mut problem = "there is no leader to send to".to_owned();
        for answer in answers {
            problem = match answer {
                Ok(response) => match usable_topic(response.cluster(), &self.args.topic) {
                    Ok(_) => return Ok(()),
                    Err(problem) => problem,
                },
                Err(error) => format!("no leader answers: {error}"),
            };
        }
        Err(problem)
    }

    fn client(&mut self) -> Result<Arc<Client>, Error> {
        if let Some(client) = &self.client {
            return Ok(client.clone());
        }
        let client = Arc::new(Client::connect(self.metadata.config().clone())?);
        Ok(self.client.insert(client).clone())
    }

    fn leaders(&self) -> Result<Vec<Node>, String> {
        let cluster = self.metadata.snapshot();
        let topic = usable_topic(&cluster, &self.args.topic)?;
        let numbers = topic.partitions().map(|partition| partition.id());
        let wanted = numbers.filter(|number| self.args.partition().is_none_or(|only| only == *number));
        let mut leaders: Vec<_> = wanted.filter_map(|number| topic.leader(number)).collect();
        leaders.sort_unstable_by_key(|leader| leader.id());
        leaders.dedup_by_key(|leader| leader.id());
        Ok(leaders.into_iter().cloned().collect())
    }
}
