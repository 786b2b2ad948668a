//! The thread and the one event queue of a [`Controller`].

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::layout::Registration;
use super::{Controller, Delivery, Event, Shared, Ticket};
use crate::ErrorCode;
use crate::broker_side::cache::MetadataCache;
use crate::time::unix_ms;

type Call = Box<dyn FnOnce(&mut Controller, Instant) + Send>;

enum Message {
    Event(Event),
    Call(Call),
    Stop,
}

/// Takes an update to its broker, without blocking.
pub(crate) trait Transport: Send + 'static {
    fn send(&mut self, delivery: Delivery, answer: Answer);
}

/// Reports the outcome of a delivery. Dropping it says that there was no answer.
pub(crate) struct Answer {
    ticket: Ticket,
    code: Option<ErrorCode>,
    queue: Sender<Message>,
}

impl Answer {
    pub(crate) fn give(mut self, code: ErrorCode) {
        self.code = Some(code);
    }
}

impl Drop for Answer {
    fn drop(&mut self) {
        // The controller may have stopped.
        let _ = self.queue.send(Message::Event(Event::Delivered(self.ticket, self.code)));
    }
}

/// The way into a controller's queue. Each call gives `None` if the controller stops, or its
/// session expires, before the call's turn.
#[derive(Clone)]
pub(crate) struct Handle(Sender<Message>);

impl Handle {
    pub(crate) fn cast(&self, work: impl FnOnce(&mut Controller, Instant) + Send + 'static) {
        // Dropping the work tells whoever waits for it.
        let _ = self.0.send(Message::Call(Box::new(work)));
    }

    pub(crate) async fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Controller, Instant) -> T + Send + 'static,
    ) -> Option<T> {
        let (reply, result) = oneshot::channel();
        self.cast(|controller, now| drop(reply.send(work(controller, now))));
        result.await.ok()
    }

    /// Safe inside a runtime, unlike the blocking side of tokio's channels.
    pub(crate) fn call_blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Controller, Instant) -> T + Send + 'static,
    ) -> Option<T> {
        let (reply, result) = mpsc::sync_channel(1);
        self.cast(move |controller, now| drop(reply.send(work(controller, now))));
        result.recv().ok()
    }
}

/// A controller that has no thread yet.
pub(crate) struct Runner {
    pub(crate) controller: Controller,
    handle: Handle,
    inbox: Receiver<Message>,
}

impl Runner {
    pub(crate) fn new(
        id: i32,
        registration: Registration,
        cache: Arc<MetadataCache>,
        shared: Arc<Shared>,
    ) -> Self {
        let (queue, inbox) = mpsc::channel();
        let handle = Handle(queue.clone());
        let watcher = Arc::new(move |notice| drop(queue.send(Message::Event(Event::Store(notice)))));
        let controller = Controller::new(
            id,
            registration,
            cache,
            shared,
            watcher,
            fastrand::Rng::new(),
            (Instant::now(), unix_ms()),
        );
        Self { controller, handle, inbox }
    }

    pub(crate) fn handle(&self) -> Handle {
        self.handle.clone()
    }

    pub(crate) fn spawn(self, transport: impl Transport) -> io::Result<Running> {
        let handle = self.handle();
        let thread = thread::Builder::new()
            .name(format!("kmeta-node-{}", self.controller.id))
            .spawn(|| self.run(transport))?;
        Ok(Running { handle, thread: Some(thread) })
    }

    fn run(self, mut transport: impl Transport) -> Controller {
        let Self { mut controller, handle, inbox } = self;
        let mut expiries = 0;
        // What was queued belongs to the session that has ended. It must go before a tick opens the
        // next session, whose notices would be lost with it.
        let mut discard_finds_stop = |controller: &Controller| {
            std::mem::replace(&mut expiries, controller.expiries) != controller.expiries
                && inbox.try_iter().any(|message| matches!(message, Message::Stop))
        };
        loop {
            if discard_finds_stop(&controller) {
                return controller;
            }
            for delivery in controller.tick(Instant::now()) {
                let answer = Answer { ticket: delivery.ticket, code: None, queue: handle.0.clone() };
                transport.send(delivery, answer);
            }
            if discard_finds_stop(&controller) {
                return controller;
            }
            let patience = controller
                .deadline()
                .map_or(Duration::MAX, |at| at.saturating_duration_since(Instant::now()));
            let first = match inbox.recv_timeout(patience) {
                Ok(message) => message,
                Err(RecvTimeoutError::Timeout) => continue,
                Err(RecvTimeoutError::Disconnected) => return controller,
            };
            // In an outage a tick blocks for a session timeout, so there mustn't be one for each message.
            let backlog = if controller.is_in_step() { Vec::new() } else { inbox.try_iter().collect() };
            for message in [first].into_iter().chain(backlog) {
                match message {
                    Message::Event(event) => controller.handle(event, Instant::now()),
                    Message::Call(work) => work(&mut controller, Instant::now()),
                    Message::Stop => return controller,
                }
            }
        }
    }
}

/// Dropping it stops the thread and ends the session.
pub(crate) struct Running {
    handle: Handle,
    thread: Option<JoinHandle<Controller>>,
}

impl Running {
    /// Stops the thread. The node stays registered until the result is dropped.
    pub(crate) fn halt(&mut self) -> Option<Controller> {
        // The thread may have ended.
        let _ = self.handle.0.send(Message::Stop);
        self.thread.take()?.join().ok()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.halt();
    }
}
