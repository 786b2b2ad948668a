//! What a producer keeps on the heap. The brokers have a process of their own, so that all that is counted is the client's.

use std::alloc::{GlobalAlloc, Layout, System};
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicIsize, Ordering::SeqCst};
use std::sync::{Barrier, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use kmeta::{Config, Producer, Record};

const PATIENCE: Duration = Duration::from_secs(60);

static LIVE_BYTES: AtomicIsize = AtomicIsize::new(0);

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call goes to `System` unchanged, and the bookkeeping allocates nothing.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LIVE_BYTES.fetch_add(layout.size() as isize, SeqCst);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        LIVE_BYTES.fetch_sub(layout.size() as isize, SeqCst);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// One at a time.
struct Brokers {
    child: Child,
    config: Config,
    _alone: MutexGuard<'static, ()>,
}

impl Brokers {
    fn start(topics: impl IntoIterator<Item = String>) -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let alone = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let mut command = Command::new(env!("CARGO_BIN_EXE_kmeta"));
        command
            .args(["cluster", "--brokers", "1"])
            .args(topics.into_iter().map(|topic| format!("--topic={topic}:1")));
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let line = BufReader::new(child.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
        let config = Config::new(line.strip_prefix("bootstrap.servers=").unwrap())
            .retry_backoff(Duration::from_millis(1));
        Self { child, config, _alone: alone }
    }

    fn signal(&self, signal: libc::c_int) {
        // SAFETY: it takes no pointer, and the child hasn't been waited for.
        assert_eq!(unsafe { libc::kill(self.child.id() as libc::pid_t, signal) }, 0);
    }
}

impl Drop for Brokers {
    fn drop(&mut self) {
        self.signal(libc::SIGCONT);
        self.signal(libc::SIGTERM);
        self.child.wait().unwrap();
    }
}

/// Refreshes the metadata until at most `allowed` more bytes are live than `before`.
#[track_caller]
fn assert_settles(producer: &Producer, before: isize, allowed: usize) {
    let deadline = Instant::now() + PATIENCE / 4;
    while let kept = LIVE_BYTES.load(SeqCst) - before
        && kept > allowed as isize
    {
        assert!(Instant::now() < deadline, "{kept} bytes stay, of which {allowed} are allowed");
        producer.metadata().refresh(PATIENCE).unwrap();
        thread::sleep(Duration::from_millis(50));
    }
}

#[test]
fn an_idle_topics_state_goes_with_its_metadata_and_its_records_are_taken_when_it_returns() {
    const THREADS: usize = 16;
    let names = Vec::from_iter((0..400).map(|number| format!("t{number}")));
    let brokers = Brokers::start(names.iter().map(|name| format!("{name}:1")));
    let producer =
        Producer::connect(brokers.config.clone().metadata_max_idle(Duration::from_millis(300))).unwrap();
    let step = Barrier::new(THREADS + 1);
    let send_to = |names: &[String]| {
        producer.metadata().await_topics(&Vec::from_iter(names.iter().map(String::as_str)), PATIENCE);
        names.iter().for_each(|name| drop(producer.send(Record::new(name)).unwrap()));
    };
    // The threads stay, and send nothing more. The first topics bring the tables to their sizes.
    let kept = thread::scope(|scope| {
        for _ in 0..THREADS {
            scope.spawn(|| {
                for names in names.chunks(100) {
                    send_to(names);
                    step.wait();
                    step.wait();
                }
            });
        }
        let settle = |_| {
            step.wait();
            producer.flush(PATIENCE).unwrap();
            while producer.metadata().snapshot().topics().count() > 0 {
                producer.metadata().refresh(PATIENCE).unwrap();
                thread::sleep(Duration::from_millis(50));
            }
            // For the spare chunks to go.
            thread::sleep(Duration::from_millis(2200));
            let live = LIVE_BYTES.load(SeqCst);
            step.wait();
            live
        };
        let live = Vec::from_iter((0..4).map(settle));
        live[3] - live[0]
    });
    assert!(kept < 300 * 100, "{kept} bytes stay for 300 topics");
    // A broker would take the first for a retry, if it came under the numbers of the very first.
    for name in [&names[0], &names[399]] {
        assert_eq!(producer.send(Record::new(name)).unwrap().wait().unwrap().offset(), Some(THREADS as i64));
    }
}

#[test]
fn a_live_partition_takes_under_500_bytes() {
    const PARTITIONS: i32 = 4200;
    let brokers = Brokers::start([format!("t:{PARTITIONS}")]);
    let producer = Producer::connect(brokers.config.clone()).unwrap();
    producer.send(Record::new("t")).unwrap().wait().unwrap();
    let before = LIVE_BYTES.load(SeqCst);
    (0..PARTITIONS).for_each(|partition| drop(producer.send(Record::new("t").partition(partition)).unwrap()));
    producer.flush(PATIENCE).unwrap();
    assert_settles(&producer, before, 500 * PARTITIONS as usize);
}

#[test]
fn threads_that_have_ended_keep_no_snapshot() {
    let brokers = Brokers::start(["t:1".into(), "wide:10000".into()]);
    let producer = Producer::connect(brokers.config.clone()).unwrap();
    producer.send(Record::new("t")).unwrap().wait().unwrap();
    let metadata = producer.metadata();
    let renew = || {
        metadata.forget("wide");
        metadata.await_topic("wide", PATIENCE).unwrap()
    };
    let _tracked = renew();
    metadata.refresh(PATIENCE).unwrap();
    let before = LIVE_BYTES.load(SeqCst);
    let snapshot_bytes = metadata.stats(Instant::now()).snapshot_bytes();
    // They end together, since a later thread would take over what an earlier one has left.
    let end = Barrier::new(6);
    let turn = Mutex::new(());
    thread::scope(|scope| {
        for _ in 0..6 {
            scope.spawn(|| {
                let turn = turn.lock();
                producer.send(Record::new("t")).unwrap().wait().unwrap();
                renew();
                drop(turn);
                end.wait();
            });
        }
    });
    assert_settles(&producer, before, snapshot_bytes);
}

#[test]
fn tiny_records_and_their_callbacks_stay_within_the_buffer() {
    const MEMORY: usize = 4 << 20;
    for partitions in [12, 1000] {
        let brokers = Brokers::start([format!("t:{partitions}")]);
        let producer = Producer::connect(brokers.config.clone().buffer_memory(MEMORY)).unwrap();
        producer.send(Record::new("t")).unwrap().wait().unwrap();
        brokers.signal(libc::SIGSTOP);
        let before = LIVE_BYTES.load(SeqCst);
        for number in 0_u32.. {
            let Ok(delivery) = producer.try_send(Record::new("t").key(&number.to_be_bytes())) else { break };
            let state = [number; 8];
            delivery.on_done(move |_| _ = std::hint::black_box(state));
        }
        let grown = (LIVE_BYTES.load(SeqCst) - before) as usize;
        assert!((MEMORY / 2..MEMORY + 1000 * partitions + 50_000).contains(&grown), "{partitions}: {grown}");
        producer.close(Duration::ZERO).unwrap_err();
    }
}
