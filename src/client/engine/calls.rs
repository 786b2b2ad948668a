//! Calls from any thread that each run as a short-lived machine.

use std::ops::ControlFlow;
use std::sync::mpsc::Receiver;
use std::time::Duration;

use super::{Commands, Context, Destination, Dispatcher, Machine, Request, Response};
use crate::Error;
use crate::publish::{Awaited, Reply, reply};
use crate::time::after;

/// Gives a call's turns. It is made on the I/O thread, which its requests never leave.
type Start = Box<dyn FnOnce(&mut Dispatcher) -> Turns + Send>;
type Turns = Box<dyn FnMut(&mut Dispatcher) -> ControlFlow<()>>;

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

    /// Sends one request, and gives its outcome within `timeout`.
    #[cfg_attr(not(test), allow(dead_code, reason = "the one call that there is takes several requests"))]
    pub(crate) fn send<R>(
        &self,
        request: R,
        to: Destination,
        timeout: Duration,
    ) -> Awaited<Response<R::Response>>
    where
        R: Request<Response: Send> + Send,
    {
        self.run(move |dispatcher| {
            let pending = dispatcher.send(request, to, after(dispatcher.now(), timeout));
            move |_: &mut Dispatcher| pending.take()
        })
    }

    /// For a call of several requests. What `start` gives gets each turn, until it has the outcome.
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
