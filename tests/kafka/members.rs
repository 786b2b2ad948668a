//! Members of a group, of any make, and numbered records for them to read.

use std::collections::{BTreeSet, HashMap};
use std::io::{BufRead, BufReader, Write};
use std::ops::Range;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Sender, TryRecvError};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::UNIX_EPOCH;

use kmeta::{Config, Consumer, Producer, Rebalance, Record};

use crate::java::{GROUPS, java_command, run_tool};
use crate::support::fake_broker::{PATIENCE, eventually};
use crate::support::process::run;
use crate::support::sim::ms;

pub const PARTITIONS: usize = 6;

/// Keys that all three clients know. The session is the shortest that Kafka allows by default.
pub fn settings(bootstrap: &str, group: &str, client: &str) -> String {
    format!(
        "bootstrap.servers={bootstrap}\ngroup.id={group}\nclient.id={client}\nauto.offset.reset=earliest\n\
         session.timeout.ms=6000\nheartbeat.interval.ms=200\nauto.commit.interval.ms=200"
    )
}

/// The lines that a member has printed, among them the value of each record.
#[derive(Clone, Default)]
pub struct Printed(Arc<Mutex<Vec<String>>>);

impl Printed {
    pub fn push(&self, line: String) {
        self.0.lock().unwrap().push(line);
    }

    pub fn has(&self, line: &str) -> bool {
        self.0.lock().unwrap().iter().any(|it| it == line)
    }

    pub fn lines(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }

    /// As Java's member prints it.
    pub fn note(&self, verb: &str, partition: impl std::fmt::Display) {
        self.push(format!("{verb} {partition} {}", UNIX_EPOCH.elapsed().unwrap().as_millis()));
    }

    pub fn clear(&self) {
        self.0.lock().unwrap().clear();
    }

    /// In ascending order, with any repeats.
    pub fn numbers(&self) -> Vec<usize> {
        let mut numbers: Vec<_> = self.0.lock().unwrap().iter().filter_map(|it| it.parse().ok()).collect();
        numbers.sort_unstable();
        numbers
    }
}

/// A `Consumer` with automatic commits, which must never return an error.
pub struct Polling {
    pub printed: Printed,
    kill: Sender<()>,
    thread: JoinHandle<()>,
}

impl Polling {
    /// A topic that ends in `*` is a pattern.
    pub fn start(settings: &str, topic: &str) -> Self {
        let mut consumer = Consumer::connect(Config::default().properties(settings).unwrap()).unwrap();
        let printed = Printed::default();
        let sink = printed.clone();
        consumer.on_rebalance(move |_, change| match change {
            Rebalance::Assigned { partitions, .. } => {
                partitions.iter().for_each(|it| sink.note("takes", it.partition()))
            }
            Rebalance::Revoked { partitions, .. } | Rebalance::Lost { partitions, .. } => {
                partitions.iter().for_each(|it| sink.note("drops", it.partition()))
            }
            other => panic!("{other:?}"),
        });
        if topic.ends_with('*') { consumer.subscribe_pattern(topic) } else { consumer.subscribe([topic]) }
            .unwrap();
        let (kill, orders) = mpsc::channel();
        let sink = printed.clone();
        let thread = thread::spawn(move || {
            loop {
                match orders.try_recv() {
                    Ok(()) => return consumer.metadata().close(),
                    Err(TryRecvError::Disconnected) => return consumer.close(PATIENCE).unwrap(),
                    Err(TryRecvError::Empty) => {}
                }
                if let Some(record) = consumer.poll(ms(100)).unwrap() {
                    sink.push(str::from_utf8(record.value().unwrap()).unwrap().into());
                }
            }
        });
        Self { printed, kill, thread }
    }

    pub fn close(self) {
        drop(self.kill);
        self.thread.join().unwrap();
    }

    /// Its connections end, with no commit and no farewell.
    pub fn kill(self) {
        self.kill.send(()).unwrap();
        self.thread.join().unwrap();
    }
}

/// A member in a process of its own. Dropping it sends SIGKILL.
pub struct Process {
    child: Child,
    pub printed: Printed,
}

impl Process {
    pub fn start(command: &mut Command) -> Self {
        let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child = spawned.unwrap_or_else(|error| panic!("{command:?}: {error}"));
        let (stdout, printed) = (BufReader::new(child.stdout.take().unwrap()), Printed::default());
        let sink = printed.clone();
        thread::spawn(move || stdout.lines().map_while(Result::ok).for_each(|line| sink.push(line)));
        Self { child, printed }
    }

    /// It stays out of the group until told to `join`.
    pub fn java(bootstrap: &str, group: &str, topic: &str) -> Self {
        Self::java_with(&settings(bootstrap, group, "java"), topic)
    }

    pub fn java_with(settings: &str, topic: &str) -> Self {
        Self::start(&mut java_command("GroupMember", &[topic, settings]))
    }

    /// It tells of the partitions that it takes and drops.
    pub fn cooperative_kcat(settings: &str, group: &str, topic: &str) -> Self {
        let mut command = Command::new("kcat");
        command.args(["-E", "-u"]).args(settings.lines().flat_map(|it| ["-X", it]));
        let mut kcat = Self::start(command.args(["-G", group, topic]).stderr(Stdio::piped()));
        let messages = BufReader::new(kcat.child.stderr.take().unwrap()).lines().map_while(Result::ok);
        let printed = kcat.printed.clone();
        thread::spawn(move || {
            for line in messages.filter(|line| line.contains("rebalanced: incremental")) {
                let verb = if line.contains("incremental assignment") { "takes" } else { "drops" };
                line.split('[')
                    .filter_map(|rest| rest.split_once(']'))
                    .for_each(|(number, _)| printed.note(verb, number));
            }
        });
        kcat
    }

    pub fn kmeta(bootstrap: &str, group: &str, topic: &str) -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_kmeta"));
        command.args(["consume", "-t", topic, "-b", bootstrap, "-G", group]);
        Self::start(command.args(settings(bootstrap, group, "kmeta").lines().flat_map(|it| ["-X", it])))
    }

    pub fn kcat(bootstrap: &str, group: &str, topic: &str) -> Self {
        let mut command = Command::new("kcat");
        // Without -E it exits once all brokers are down.
        command.args(["-E", "-q", "-u", "-b", bootstrap]);
        command.args(settings(bootstrap, group, "kcat").lines().flat_map(|it| ["-X", it]));
        Self::start(command.args(["-G", group, topic]))
    }

    /// For Java. What it printed before is forgotten.
    pub fn join(&self) {
        self.printed.clear();
        writeln!(self.child.stdin.as_ref().unwrap(), "join").unwrap();
    }

    /// For Java.
    pub fn leave(&self) {
        writeln!(self.child.stdin.as_ref().unwrap(), "leave").unwrap();
        eventually("Java leaves", || self.printed.has("left"));
    }

    /// With SIGTERM, so that it commits and leaves.
    pub fn stop(&mut self) {
        run(Command::new("kill").arg(self.child.id().to_string()), "");
        eventually("the member exits", || self.child.try_wait().unwrap().is_some());
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Counts from 0 into a topic, in rounds of one record for each partition.
pub struct Numbers {
    producer: Producer,
    topic: String,
    pub written: usize,
}

impl Numbers {
    pub fn new(bootstrap: &str, topic: &str) -> Self {
        Self { producer: Producer::connect(Config::new(bootstrap)).unwrap(), topic: topic.into(), written: 0 }
    }

    /// Doesn't wait for the brokers.
    pub fn write(&mut self, rounds: usize) -> Range<usize> {
        let numbers = self.written..self.written + rounds * PARTITIONS;
        for number in numbers.clone() {
            let (partition, value) = ((number % PARTITIONS) as i32, number.to_string());
            self.producer.send(Record::new(&self.topic).partition(partition).value(&value)).unwrap();
        }
        self.written = numbers.end;
        numbers
    }

    pub fn flush(&self) {
        self.producer.flush(PATIENCE).unwrap();
    }

    /// The end offset of each partition.
    pub fn end(&self) -> usize {
        self.written / PARTITIONS
    }

    /// Keeps writing until these members split a round evenly, with no record read by two.
    pub fn write_until_shared(&mut self, what: &str, members: &[&Printed]) {
        let mut rounds = Vec::new();
        eventually(what, || {
            rounds.push(self.write(1));
            thread::sleep(ms(50));
            let read: Vec<_> = members.iter().map(|it| BTreeSet::from_iter(it.numbers())).collect();
            rounds.iter().any(|round| {
                read.iter().all(|it| it.range(round.clone()).count() == PARTITIONS / members.len())
                    && round.clone().all(|number| read.iter().any(|it| it.contains(&number)))
            })
        });
        self.flush();
    }

    /// Waits until each number so far has been read by one of these.
    pub fn await_read(&self, what: &str, members: &[&Printed]) {
        eventually(what, || {
            thread::sleep(ms(20));
            BTreeSet::from_iter(members.iter().flat_map(|it| it.numbers())).into_iter().eq(0..self.written)
        });
    }
}

pub fn group_tool(bootstrap: &str, args: &[&str]) -> String {
    run_tool(GROUPS, &[&["--bootstrap-server", bootstrap], args].concat())
}

/// Waits until Kafka's tool shows every partition committed at `end`. Gives their owners' client ids, sorted.
pub fn await_commits(bootstrap: &str, group: &str, end: usize) -> Vec<String> {
    let (mut owners, end) = (Vec::new(), end.to_string());
    eventually("the tool shows the commits", || {
        let printed = group_tool(bootstrap, &["--describe", "--group", group]);
        let mut table = printed.lines().skip_while(|line| !line.starts_with("GROUP "));
        let heading = table.next().unwrap_or_else(|| panic!("{printed}"));
        let rows: Vec<HashMap<_, _>> =
            table.map(|row| heading.split_whitespace().zip(row.split_whitespace()).collect()).collect();
        owners = rows.iter().map(|row| row["CLIENT-ID"].to_owned()).collect();
        rows.len() == PARTITIONS
            && rows.iter().all(|row| row["CURRENT-OFFSET"] == end && row["LOG-END-OFFSET"] == end)
    });
    owners.sort();
    owners
}
