//! The runner, while its store can't be reached.

use std::sync::{Arc, mpsc};

use super::rig::{Logs, PATIENCE};
use crate::broker_side::cache::MetadataCache;
use crate::broker_side::controller::configs::Configs;
use crate::broker_side::controller::layout::Registration;
use crate::broker_side::controller::runner::{Answer, Runner, Transport};
use crate::broker_side::controller::store::{Session, Store, StoreError, StoreResult, Watcher};
use crate::broker_side::controller::{Delivery, Shared};

/// Each attempt to connect lasts until the test drops the sender that it is given.
struct Unreachable(mpsc::Sender<mpsc::Sender<()>>);

impl Store for Unreachable {
    fn connect(&self, _: Watcher) -> StoreResult<Box<dyn Session>> {
        let (end, ended) = mpsc::channel();
        drop(self.0.send(end));
        let _ = ended.recv_timeout(PATIENCE);
        Err(StoreError::Failed("unreachable".into()))
    }
}

struct Nowhere;

impl Transport for Nowhere {
    fn send(&mut self, _: Delivery, _: Answer) {}
}

#[test]
fn all_queued_calls_are_answered_between_two_attempts_to_connect() {
    let ((report, attempts), (answer, answers)) = (mpsc::channel(), mpsc::channel());
    let shared = Shared {
        store: Box::new(Unreachable(report)),
        configs: Configs::new(Default::default()),
        replicas: Arc::new(Logs::default()),
    };
    let registration = Registration::new("PLAINTEXT", "host", 9092, None);
    let runner = Runner::new(1, registration, Arc::new(MetadataCache::new("test")), Arc::new(shared));
    let (handle, _running) = (runner.handle(), runner.spawn(Nowhere).unwrap());

    let first = attempts.recv_timeout(PATIENCE).unwrap();
    for answer in [(); 3].map(|()| answer.clone()) {
        handle.cast(move |controller, _| drop(answer.send(controller.has_topic("t"))));
    }
    // The next attempt is then overdue, as it is after a real timeout.
    std::thread::sleep(crate::broker_side::controller::RECOVERY_BACKOFF);
    drop(first);
    let second = attempts.recv_timeout(PATIENCE).unwrap();
    assert_eq!(answers.try_iter().filter(Result::is_err).count(), 3);
    drop((attempts, second));
}
