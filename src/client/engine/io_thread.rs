//! The thread that runs an engine on real sockets and the real clock.

use std::sync::Arc;
use std::task::Wake;
use std::thread;
use std::time::{Duration, Instant};

use futures_timer::Delay;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::Notify;
use tokio::task::{LocalSet, spawn_local, yield_now};
use tokio::time::timeout_at;

use super::sockets::Sockets;
use super::{Context, Engine, KeepOpen, Machine};
use crate::client::net::Connector;
use crate::time::unix_ms;
use crate::{Config, Error};

const SHORT_WAIT: Duration = Duration::from_millis(20);

/// A ring that comes before the wait is remembered.
#[derive(Default)]
struct Alarm(Notify);

impl Alarm {
    /// tokio's timers are up to two milliseconds late, which would add a fifth to the default `linger.ms`.
    /// The exact kind wakes a thread each time it is set, so one that comes too early is kept.
    async fn wait(&self, until: Instant, short_timer: &mut Option<(Instant, Delay)>) {
        let now = Instant::now();
        if until <= now {
            return;
        }
        if until > now + SHORT_WAIT {
            *short_timer = None;
            let _ = timeout_at(until.into(), self.0.notified()).await;
            return;
        }
        short_timer.take_if(|(time, _)| *time <= now || *time > until);
        let (_, timer) = short_timer.get_or_insert_with(|| (until, Delay::new(until - now)));
        tokio::select! {
            () = self.0.notified() => {}
            () = timer => *short_timer = None,
        }
    }
}

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.0.notify_one();
    }
}

pub(crate) struct IoThread {
    pub(crate) context: Arc<Context>,
    connector: Arc<Connector>,
    alarm: Arc<Alarm>,
    runtime: Option<Runtime>,
    _client: Option<Arc<KeepOpen>>,
}

impl IoThread {
    /// With a client, it uses that one's metadata, and keeps it open until the thread ends.
    pub(crate) fn new(config: Config, client: Option<&Arc<KeepOpen>>) -> Result<Self, Error> {
        let connector = Arc::new(Connector::new(&config)?);
        let alarm = Arc::<Alarm>::default();
        let context =
            Context::new(config, client.map(|client| &client.0), alarm.clone().into(), Instant::now)?;
        let runtime = Builder::new_current_thread().enable_all().thread_name("kmeta-blocking").build()?;
        Ok(Self { context, connector, alarm, runtime: Some(runtime), _client: client.cloned() })
    }

    /// The thread ends with its machine, or when the metadata is closed.
    pub(crate) fn start<M: Machine + 'static>(
        self,
        machine: impl FnOnce() -> M + Send + 'static,
    ) -> Result<(), Error> {
        thread::Builder::new().name("kmeta-io".into()).spawn(move || {
            self.context.metadata.set_io_thread();
            if let Some(runtime) = &self.runtime {
                LocalSet::new().block_on(runtime, self.run(machine()));
            }
        })?;
        Ok(())
    }

    async fn run(&self, machine: impl Machine + 'static) {
        let waker = self.context.waker.clone();
        let mut updates = self.context.metadata.subscribe();
        spawn_local(async move {
            while updates.next_update_async(Duration::MAX).await.is_ok() {
                waker.wake_by_ref();
            }
            waker.wake();
        });
        let mut sockets = Sockets::new(self.context.clone(), self.connector.clone());
        let mut engine = Engine::new(self.context.clone(), machine, Instant::now());
        let mut short_timer = None;
        loop {
            let now = Instant::now();
            while let Some((id, event)) = sockets.next_event() {
                engine.dispatcher.on_event(id, event, now);
            }
            if engine.turn(now, unix_ms()).is_break() {
                return;
            }
            let (commands, wake_at) = engine.dispatcher.flush(Instant::now());
            for (id, command) in commands {
                sockets.carry_out(id, command);
            }
            // The alarm may be set already, and the sockets must have their turn.
            yield_now().await;
            self.alarm.wait(wake_at, &mut short_timer).await;
        }
    }
}

impl Drop for IoThread {
    fn drop(&mut self) {
        // However the thread ends, nobody must go on waiting for it.
        self.context.close_own_metadata();
        // A plain drop would wait for a stuck name lookup, and panics inside another runtime.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
