//! A contender's process, as the harness sees it.
//!
//! It is started with `BOOTSTRAP TOPICS PARTITIONS RESULTS THREADS CODEC LINGER_MS`, and prints its process id.
//! For each line `MILLIS PER_MILLI` that it reads, it sends for that long, waits for every result, and prints
//! `DELIVERED P50_NANOS P99_NANOS`. With `PER_MILLI` 0 it sends whole laps of the keys as fast as it can, and
//! takes no latency. It exits if a record fails, or when its input ends.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};
use std::{env, thread};

use crate::brokers::{HERE, Topics, kafka_script};
use crate::case::Case;
use crate::contenders;
use crate::options::Options;
use crate::support::fake_broker::PATIENCE;
use crate::support::process::run as output_of;
use crate::who::Who;

/// A young generation so large that most records end before a collection has to copy them.
const JVM: [&str; 6] = [
    "-Xms2g",
    "-Xmx2g",
    "-Xmn1536m",
    "-XX:+UseParallelGC",
    "-XX:+UseTransparentHugePages",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=error",
];

const MAX_HANGS: usize = 3;

fn built(name: &str) -> PathBuf {
    env::current_exe().unwrap().with_file_name(name)
}

fn kafka_jars() -> String {
    output_of(kafka_script().arg("classpath"), "").trim().to_owned()
}

impl Who {
    pub fn build(self) {
        match self {
            Self::Java => output_of(
                Command::new("javac")
                    .args(["-proc:none", "-cp", &kafka_jars(), "-d"])
                    .args([built("producer-java"), Path::new(HERE).join("java/Contender.java")]),
                "",
            ),
            Self::FranzGo => output_of(
                Command::new("go")
                    .current_dir(Path::new(HERE).join("go"))
                    .args(["build", "-o"])
                    .arg(built("producer-go")),
                "",
            ),
            Self::Kmeta | Self::Rdkafka | Self::Krafka | Self::Kacrab => return,
        };
    }

    fn command_line(self) -> Vec<String> {
        let text = |path: PathBuf| path.display().to_string();
        match self {
            Self::Java => {
                let classpath = format!("{}:{}", text(built("producer-java")), kafka_jars());
                [&["java"][..], &JVM, &["-cp", &classpath, "Contender"]]
                    .concat()
                    .into_iter()
                    .map(String::from)
                    .collect()
            }
            Self::FranzGo => vec![text(built("producer-go"))],
            Self::Kmeta | Self::Rdkafka | Self::Krafka | Self::Kacrab => {
                vec![text(env::current_exe().unwrap()), contenders::COMMAND.into(), self.label().into()]
            }
        }
    }
}

pub struct Run {
    pub delivered: f64,
    pub cpu: Duration,
    pub wall: Duration,
    pub p50_nanos: f64,
    pub p99_nanos: f64,
}

pub struct Process<'a> {
    pub who: Who,
    topics: &'a Topics,
    command: Command,
    child: Child,
    lines: Receiver<String>,
    /// Not the child's, if that is a wrapper.
    id: libc::pid_t,
    hangs: usize,
}

/// Gives the child, its lines, and the id that it prints.
fn spawn(command: &mut Command) -> (Child, Receiver<String>, libc::pid_t) {
    let mut child = command.spawn().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let stdout = BufReader::new(child.stdout.take().unwrap());
    let (sender, lines) = mpsc::channel();
    thread::spawn(move || stdout.lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
    let id = lines.recv_timeout(PATIENCE).unwrap_or_else(|error| panic!("{command:?}: {error}"));
    (child, lines, id.parse().unwrap())
}

impl<'a> Process<'a> {
    pub fn start(who: Who, topics: &'a Topics, case: Case, options: &Options) -> Self {
        let words = [options.wrapper.clone(), who.command_line()].concat();
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).arg(&topics.bootstrap).args(case.to_args());
        let (child, lines, id) = spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped()));
        Self { who, topics, command, child, lines, id, hangs: 0 }
    }

    /// kacrab hangs now and then. For any other contender, that ends the benchmark.
    fn restart_after_hang(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        self.hangs += 1;
        assert!(self.who == Who::Kacrab && self.hangs <= MAX_HANGS, "{} gave no answer", self.who.label());
        eprintln!("kacrab gave no answer, so it is started again");
        (self.child, self.lines, self.id) = spawn(&mut self.command);
    }

    pub fn saturate(&mut self, time: Duration) -> Run {
        self.pace(time, 0)
    }

    pub fn pace(&mut self, time: Duration, per_milli: usize) -> Run {
        let before = self.topics.end_offsets();
        let (cpu, start) = (self.cpu_time(), Instant::now());
        let order = format!("{} {per_milli}\n", time.as_millis());
        self.child.stdin.as_mut().unwrap().write_all(order.as_bytes()).unwrap();
        let Ok(line) = self.lines.recv_timeout(time + PATIENCE) else {
            self.restart_after_hang();
            return self.pace(time, per_milli);
        };
        let (cpu, wall) = (self.cpu_time() - cpu, start.elapsed());

        let figures: Vec<f64> = line.split(' ').map(|word| word.parse().unwrap()).collect();
        let [delivered, p50_nanos, p99_nanos] = figures[..] else {
            panic!("{} said {line:?}", self.who.label())
        };
        self.topics.check_growth(&before, delivered as usize, self.who);
        Run { delivered, cpu, wall, p50_nanos, p99_nanos }
    }

    /// User and system time of all its threads.
    fn cpu_time(&self) -> Duration {
        let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
        // SAFETY: each call writes only to the local that it is given.
        let is_read = unsafe {
            libc::clock_getcpuclockid(self.id, &mut clock) == 0 && libc::clock_gettime(clock, &mut time) == 0
        };
        assert!(is_read, "{} has no CPU clock", self.who.label());
        Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
    }
}

impl Drop for Process<'_> {
    /// Waiting closes its input. Killing it would lose a wrapping profiler's output.
    fn drop(&mut self) {
        let _ = self.child.wait();
    }
}
