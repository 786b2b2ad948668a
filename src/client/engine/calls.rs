//! Calls from any thread that each run as a short-lived machine.

use std::ops::ControlFlow;
use std::sync::mpsc::Receiver;
use std::time::Duration;

use super::{Commands, Context, Dispatcher, Machine, Script};
use crate::Error;
use crate::publish::{Awaited, Reply, reply};

/// Gives a call's turns. It is made on the I/O thread, which its requests never leave.
type Start = Box<dyn FnOnce(&mut Dispatcher) -> Turns + Send>;
type Turns = Box<dyn FnMut(&mut Dispatcher) -> ControlFlow<()>>;

#[derive(Clone)]
pub(crate) struct Caller(Commands<Start>);

pub(crate) struct Calls {
    new: Receiver<Start>,
    running: Vec<Turns>,
}

impl Caller {
    pub(crate) fn new(context: &Context) -> (Self, Receiver<Start>) {
        let (commands, receiver) = context.commands();
        (Self(commands), receiver)
    }

    /// Runs `call` on the I/O thread. Its requests and waits end after `timeout`.
    pub(crate) fn script<T: Send + 'static>(
        &self,
        timeout: Duration,
        call: impl AsyncFnOnce(&Script) -> Result<T, Error> + Send + 'static,
    ) -> Awaited<T> {
        self.run(move |dispatcher| Script::start(call, timeout, dispatcher))
    }

    /// For a state machine that is written by hand. What `start` gives gets each turn, until it has the outcome.
    pub(crate) fn run<T: Send + 'static, F>(
        &self,
        start: impl FnOnce(&mut Dispatcher) -> F + Send + 'static,
    ) -> Awaited<T>
    where
        F: FnMut(&mut Dispatcher) -> Option<Result<T, Error>> + 'static,
    {
        let (reply, awaited): (Reply<T>, _) = reply();
        self.0.send(Box::new(move |dispatcher| {
            let mut turn = start(dispatcher);
            let mut reply = Some(reply);
            Box::new(move |dispatcher| {
                let Some(outcome) = turn(dispatcher) else { return ControlFlow::Continue(()) };
                reply.take().expect("it ends once").give(outcome);
                ControlFlow::Break(())
            })
        }));
        awaited
    }
}

impl Calls {
    pub(crate) fn new(new: Receiver<Start>) -> Self {
        Self { new, running: Vec::new() }
    }
}

impl Machine for Calls {
    fn turn(&mut self, dispatcher: &mut Dispatcher) -> ControlFlow<()> {
        self.running.extend(self.new.try_iter().map(|start| start(dispatcher)));
        self.running.retain_mut(|turn| turn(dispatcher).is_continue());
        ControlFlow::Continue(())
    }
}
