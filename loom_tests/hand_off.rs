//! The producer's hand-off: no record is lost, doubled or reordered between senders and the I/O thread.

use std::sync::OnceLock;
use std::task::{Wake, Waker};

use loom::sync::{Arc, Notify};
use loom::thread;

use super::accumulator::{
    Accumulator, Delivery, Notice, Notices, OpenBatch, PartitionQueue, Receipt, Record, Refused, Stamped,
    TopicQueues,
};
use super::{FOREVER, model};
use crate::ErrorKind;

const ROOMY: usize = 1 << 20;
/// Every record fills its batch.
const NO_BATCHING: usize = 0;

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

#[derive(Clone)]
struct Sender {
    accumulator: Arc<Accumulator>,
    topic: Arc<TopicQueues>,
    queue: Arc<PartitionQueue>,
}

struct IoThread {
    sender: Sender,
    notices: Notices,
    alarm: std::sync::Arc<Alarm>,
}

fn producer(memory: usize, batch_bytes: usize) -> (Sender, IoThread) {
    let alarm = std::sync::Arc::<Alarm>::default();
    alarm.bell();
    let (accumulator, notices) = Accumulator::new(memory, batch_bytes, Waker::from(alarm.clone()));
    let topic = accumulator.topic("t").unwrap();
    let queue = accumulator.partition(&topic, 0).unwrap();
    let sender = Sender { accumulator: Arc::new(accumulator), topic, queue };
    (sender.clone(), IoThread { sender, notices, alarm })
}

fn with_record<T>(value: u8, work: impl FnOnce(&Stamped<'_>) -> T) -> T {
    work(&Stamped::new(&Record::new("t").value(&[value]), 0))
}

impl Sender {
    /// As the producer does for a topic that has a route.
    fn send(&self, value: u8) -> Result<Delivery, Refused> {
        with_record(value, |record| {
            if self.topic.is_holding()
                && let Some(delivery) = self.accumulator.hold(&self.topic, record, true)?
            {
                return Ok(delivery);
            }
            self.accumulator.append(&self.queue, record, None).map(|appended| appended.delivery)
        })
    }
}

/// Each of these records takes eight bytes, of which the seventh is its value.
fn values(batch: &mut OpenBatch) -> Vec<u8> {
    batch.take_chunks().flatten().skip(6).step_by(8).collect()
}

impl IoThread {
    /// Acknowledges batches until `count` records are in the log, which it gives. It sleeps unless it is told of work.
    fn deliver(&self, count: usize) -> Vec<u8> {
        let (Sender { accumulator, queue, .. }, mut log) = (&self.sender, Vec::new());
        loop {
            accumulator.inbox.look(false);
            while let Ok(notice) = self.notices.try_recv() {
                match notice {
                    Notice::Waiting(topic) => {
                        let (released, _) = topic.release_while(|waiting| {
                            waiting.with_record(|record| {
                                accumulator.append(queue, record, Some(waiting.accepted)).ok()
                            })
                        });
                        released
                            .into_iter()
                            .for_each(|(waiting, appended)| waiting.promise.follow(appended.delivery, ()));
                    }
                    Notice::Batch(queue) => {
                        while let (Some(mut batch), _) = queue.take_up_to(usize::MAX) {
                            batch.promise.end(Ok(Receipt {
                                partition: 0,
                                base_offset: Some(log.len() as i64),
                                may_be_duplicate: false,
                            }));
                            log.extend(values(&mut batch));
                            drop(batch);
                            accumulator.budget.announce();
                        }
                    }
                }
            }
            if log.len() >= count {
                return log;
            }
            self.alarm.bell().wait();
        }
    }
}

#[test]
fn each_record_of_two_senders_is_taken_once_and_told_its_offset() {
    model(|| {
        let (sender, io) = producer(ROOMY, ROOMY);
        let threads = [1, 2]
            .map(|value| (value, sender.clone()))
            .map(|(value, sender)| thread::spawn(move || (value, sender.send(value).unwrap())));
        let log = io.deliver(2);
        assert_eq!(log.len(), 2);
        for (value, delivery) in threads.map(|thread| thread.join().unwrap()) {
            assert_eq!(log[delivery.wait().unwrap().offset().unwrap() as usize], value);
        }
        io.deliver(0);
    });
}

#[test]
fn a_waiting_sender_and_a_callback_both_learn_the_fate() {
    model(|| {
        let (sender, io) = producer(ROOMY, ROOMY);
        let (first, second, told) =
            (sender.send(1).unwrap(), sender.send(2).unwrap(), Arc::new(crate::sync::Mutex::new(Vec::new())));
        let tell = told.clone();
        let thread = thread::spawn(move || {
            second.on_done(move |fate| tell.lock().push(fate.unwrap().offset()));
            first.wait().unwrap().offset()
        });
        assert_eq!(io.deliver(2), [1, 2]);
        assert_eq!((thread.join().unwrap(), &told.lock()[..]), (Some(0), &[Some(1)][..]));
    });
}

#[test]
fn a_record_never_overtakes_one_that_waits_for_its_topic() {
    model(|| {
        let (sender, io) = producer(ROOMY, ROOMY);
        with_record(1, |record| sender.accumulator.hold(&sender.topic, record, false)).unwrap();
        let thread = thread::spawn(move || drop(sender.send(2)));
        assert_eq!(io.deliver(2), [1, 2]);
        thread.join().unwrap();
        io.deliver(0);
    });
}

#[test]
fn a_sender_that_waits_for_memory_gets_what_is_freed() {
    model(|| {
        let (sender, io) = producer(OpenBatch::OVERHEAD + 8, NO_BATCHING);
        sender.send(1).unwrap();
        let thread = thread::spawn(move || {
            drop(sender.accumulator.budget.freed.wait(FOREVER, || sender.send(2).ok()))
        });
        assert_eq!(io.deliver(2), [1, 2]);
        thread.join().unwrap();
        assert_eq!((io.deliver(0).len(), io.sender.accumulator.budget.used()), (0, 0));
    });
}

#[test]
fn a_send_that_races_the_close_is_refused_or_ended() {
    for is_held in [false, true] {
        model(move || {
            let (sender, io) = producer(ROOMY, ROOMY);
            let thread = thread::spawn(move || match is_held {
                true => with_record(1, |record| sender.accumulator.hold(&sender.topic, record, false))
                    .map(Option::unwrap),
                false => sender.send(1),
            });
            let left = io.sender.accumulator.close().len();
            match thread.join().unwrap() {
                Ok(delivery) => {
                    assert_eq!((left, delivery.wait().unwrap_err().kind()), (1, ErrorKind::Closed))
                }
                Err(refused) => assert_eq!((left, refused), (0, Refused::Closed)),
            }
            assert!(io.deliver(0).is_empty());
        });
    }
}
