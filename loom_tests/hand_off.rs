//! The producer's hand-off: no record is lost, doubled or reordered between senders and the I/O thread.
//!
//! The producer, its sender and the dispatcher are the shipped ones. Only the sockets and the clock are stand-ins.

use std::cell::Cell;
use std::sync::OnceLock;
use std::task::Wake;
use std::time::{Duration, Instant};

use loom::sync::{Arc, Notify};
use loom::thread;

use super::{FOREVER, LONG, Rig};
use crate::client::engine::transport::{Command, Event};
use crate::client::engine::{Context, Engine};
use crate::client::producer::Settings;
use crate::wire::Handshake;
use crate::{Compression, Config, Delivery, Error, ErrorKind, Producer, Record};

/// The engine needs more stack than loom gives its first thread.
fn model(body: impl Fn() + Copy + Send + Sync + 'static) {
    super::model(move || thread::Builder::new().stack_size(1 << 16).spawn(body).unwrap().join().unwrap());
}

/// Remembers a wake-up that comes before the wait, as the I/O thread's alarm does.
#[derive(Default)]
struct Alarm(OnceLock<Notify>);

impl Alarm {
    fn bell(&self) -> &Notify {
        self.0.get_or_init(Notify::new)
    }
}

impl Wake for Alarm {
    fn wake(self: std::sync::Arc<Self>) {
        self.bell().notify();
    }
}

/// Each reading is a nanosecond after the last, so no timer is ever due. It orders nothing, since loom doesn't see it.
fn clock() -> Instant {
    std::thread_local!(static NOW: Cell<Instant> = Cell::new(Instant::now()));
    NOW.set(NOW.get() + Duration::from_nanos(1));
    NOW.get()
}

struct IoThread {
    engine: Option<Engine>,
    /// loom doesn't see what orders its last drop, so that must come after the joins.
    _context: std::sync::Arc<Context>,
    alarm: std::sync::Arc<Alarm>,
    /// The value of each record that the broker has.
    log: Vec<u8>,
}

fn config(rig: &Rig) -> Config {
    let config = rig.metadata.config().clone().enable_idempotence(false).client_id("");
    config.linger(Duration::ZERO).max_block(FOREVER).delivery_timeout(2 * LONG)
}

/// Call it on the thread that is to run the engine.
fn start(rig: &Rig, config: Config) -> (Producer, IoThread) {
    let alarm = std::sync::Arc::<Alarm>::default();
    alarm.bell();
    let mut settings = Settings::new(config, None).unwrap();
    settings.max_workers = 1;
    let context =
        Context::new(settings.config.clone(), Some(&rig.metadata), alarm.clone().into(), clock).unwrap();
    let (producer, sender) = Producer::new(settings, context.clone());
    let engine = Some(Engine::new(context.clone(), sender(), clock()));
    (producer, IoThread { engine, _context: context, alarm, log: Vec::new() })
}

fn producer(configure: fn(Config) -> Config) -> (Producer, IoThread) {
    let rig = Rig::following(&["t"]);
    start(&rig, configure(config(&rig)))
}

fn send(producer: &Producer, value: u8) -> Result<Delivery, Error> {
    producer.send(Record::new("t").partition(0).value(&[value]).timestamp(0))
}

impl IoThread {
    /// Until the producer ends. It sleeps unless it is woken, and gives the log.
    fn run(&mut self) -> Vec<u8> {
        let mut engine = self.engine.take().unwrap();
        while engine.turn(clock(), 0).is_continue() {
            let (commands, wake_at) = engine.dispatcher.flush(clock());
            if commands.is_empty() && wake_at > clock() {
                self.alarm.bell().wait();
            }
            for (id, command) in commands {
                let event = self.answer(command);
                engine.dispatcher.on_event(id, event, clock());
            }
        }
        self.log.clone()
    }

    /// As a broker that speaks only Produce v3.
    fn answer(&mut self, command: Command) -> Event {
        let Command::Write(pieces, _) = command else {
            let versions = [0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 3, 0, 3];
            return Event::Ready(
                Handshake::new("", None).at_version(0).response(&versions).unwrap().unwrap(),
            );
        };
        let request = pieces.concat();
        let offset = (self.log.len() as i64).to_be_bytes();
        // The records start here. Each takes eight bytes, of which the seventh is its value.
        self.log.extend(request[102..].iter().skip(6).step_by(8));
        let partition = [0, 0, 0, 1, 0, 1, b't', 0, 0, 0, 1, 0, 0, 0, 0, 0, 0];
        Event::Received([&request[8..12], &partition, &offset, &[0; 12]].concat().into())
    }
}

#[test]
fn each_record_of_two_senders_is_taken_once_and_told_its_offset() {
    model(|| {
        let (producer, mut io) = producer(|config| config);
        let threads = [(1, producer.clone()), (2, producer)].map(|(value, producer)| {
            thread::spawn(move || (value, send(&producer, value).unwrap().wait().unwrap()))
        });
        let log = io.run();
        assert_eq!(log.len(), 2);
        for (value, delivered) in threads.map(|thread| thread.join().unwrap()) {
            assert_eq!(log[delivered.offset().unwrap() as usize], value);
        }
    });
}

#[test]
fn a_waiting_sender_and_a_callback_both_learn_the_fate() {
    model(|| {
        let (producer, mut io) = producer(|config| config);
        let [first, second] = [1, 2].map(|value| send(&producer, value).unwrap());
        let told = Arc::new(crate::sync::Mutex::new(Vec::new()));
        let tell = told.clone();
        let thread = thread::spawn(move || {
            let _open = producer;
            second.on_done(move |fate| tell.lock().push(fate.unwrap().offset()));
            first.wait().unwrap().offset()
        });
        assert_eq!(io.run(), [1, 2]);
        assert_eq!((thread.join().unwrap(), &told.lock()[..]), (Some(0), &[Some(1)][..]));
    });
}

#[test]
fn a_record_never_overtakes_one_that_waits_for_its_topic() {
    model(|| {
        let rig = Rig::new();
        let (producer, mut io) = start(&rig, config(&rig));
        send(&producer, 1).unwrap();
        drop(rig.metadata.track("t"));
        rig.answer(rig.due_fetch(), &[("t", 1)]);
        let thread = thread::spawn(move || send(&producer, 2).unwrap().wait().unwrap());
        assert_eq!(io.run(), [1, 2]);
        thread.join().unwrap();
    });
}

#[test]
fn a_sender_that_finds_no_room_ends_the_lingering_and_gets_what_is_freed() {
    model(|| {
        // The first record's chunk is too small for the second, and leaves too little for another. It must leave some,
        // or the sender would stop lingering of its own accord.
        let (producer, mut io) = producer(|config| config.linger(LONG).buffer_memory(1300));
        let first = producer.send(Record::new("t").partition(0).value(&[0; 300]).timestamp(0)).unwrap();
        let thread = thread::spawn(move || {
            producer.send(Record::new("t").partition(0).value(&[0; 300]).timestamp(0)).unwrap();
            producer.stats().delivered()
        });
        io.run();
        assert!(thread.join().unwrap() >= 1 && first.wait().is_ok());
    });
}

#[test]
fn a_flush_ends_the_lingering_and_waits_for_its_records() {
    model(|| {
        let (producer, mut io) = producer(|config| config.linger(LONG));
        let thread = thread::spawn(move || {
            send(&producer, 1).unwrap();
            producer.flush(FOREVER).unwrap();
            assert_eq!(producer.stats().delivered(), 1);
        });
        assert_eq!(io.run(), [1]);
        thread.join().unwrap();
    });
}

#[test]
fn a_send_that_races_the_close_is_refused_or_ended() {
    for topics in [&["t"][..], &[]] {
        model(move || {
            let rig = Rig::following(topics);
            let (producer, mut io) = start(&rig, config(&rig));
            let sender = producer.clone();
            let thread = thread::spawn(move || send(&sender, 1).and_then(Delivery::wait));
            // On the I/O thread, it closes and says that it can't wait.
            assert_eq!(producer.close(Duration::ZERO).unwrap_err().kind(), ErrorKind::InvalidInput);
            io.run();
            assert_eq!(thread.join().unwrap().unwrap_err().kind(), ErrorKind::Closed);
        });
    }
}

#[test]
fn a_scopes_flush_ends_after_its_listener_has_heard() {
    model(|| {
        let (producer, mut io) = producer(|config| config.linger(LONG));
        let thread = thread::spawn(move || {
            let heard = Arc::new(crate::sync::Mutex::new(0));
            let hear = heard.clone();
            let mine = producer.scoped().with_listener(move |_, _| *hear.lock() += 1);
            send(&mine, 1).unwrap();
            mine.flush(FOREVER).unwrap();
            assert_eq!(*heard.lock(), 1);
        });
        assert_eq!(io.run(), [1]);
        thread.join().unwrap();
    });
}

#[test]
fn two_batches_go_to_a_worker_and_come_back_compressed() {
    model(|| {
        let (producer, mut io) = producer(|config| config.compression_type(Compression::Lz4).batch_size(0));
        // Too large for the I/O thread to compress.
        let large = Record::new("t").partition(0).value(&[0; 51_000]).timestamp(0);
        let first = producer.send(large).unwrap();
        let thread = thread::spawn(move || producer.send(large).unwrap().wait().unwrap());
        // The log has a byte for every eight that were sent.
        assert!(io.run().len() < 100);
        assert!(first.wait().unwrap().offset() < thread.join().unwrap().offset());
    });
}
