//! Keeps a token or credentials fresh, on a thread of their own, for all connections of a client.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use tokio::runtime::Builder;
use tokio::sync::watch;
use tokio::time::timeout;

use crate::time::{Backoff, FAR_FUTURE, after};
use crate::{Config, Error};

/// What is this near its end isn't sent, since it could end on its way.
const MAX_MARGIN: Duration = Duration::from_secs(5);
/// An issuer may hand out the same token until it ends.
const MIN_PERIOD: Duration = Duration::from_secs(1);
/// So that the wall clock is looked at.
const LONGEST_SLEEP: Duration = Duration::from_secs(10);

pub(super) struct Issued<T> {
    pub(super) value: T,
    pub(super) lifetime: Duration,
}

#[derive(Clone)]
pub(super) struct Failure {
    pub(super) message: String,
    /// Whether a login should wait for the next attempt.
    pub(super) may_pass: bool,
}

impl Failure {
    pub(super) fn new(message: impl Into<String>, may_pass: bool) -> Self {
        Self { message: message.into(), may_pass }
    }
}

impl From<String> for Failure {
    fn from(message: String) -> Self {
        Self::new(message, false)
    }
}

/// By both clocks: the one stands still while the machine sleeps, and the other may be set back.
#[derive(Clone, Copy)]
struct Deadline(Instant, SystemTime);

impl Deadline {
    fn now() -> Self {
        Self(Instant::now(), SystemTime::now())
    }

    fn plus(self, time: Duration) -> Self {
        Self(after(self.0, time), self.1 + time.min(FAR_FUTURE))
    }

    fn left(self) -> Duration {
        let by_wall_clock = self.1.duration_since(SystemTime::now()).unwrap_or_default();
        self.0.saturating_duration_since(Instant::now()).min(by_wall_clock)
    }
}

struct State<T> {
    /// With the time until which it is used.
    current: Option<(T, Deadline)>,
    /// Of the last attempt.
    failure: Option<Failure>,
}

impl<T> State<T> {
    fn usable(&self) -> Option<&T> {
        self.current.as_ref().filter(|(_, until)| !until.left().is_zero()).map(|(value, _)| value)
    }
}

/// Nothing is fetched before the first login. Dropping this ends the thread, after the attempt that it is in.
pub(super) struct Renewed<T> {
    what: &'static str,
    state: watch::Receiver<State<T>>,
    wake: SyncSender<()>,
}

impl<T: Clone + Send + Sync + 'static> Renewed<T> {
    pub(super) fn start(
        what: &'static str,
        config: &Config,
        fetch: impl AsyncFnMut() -> Result<Issued<T>, Failure> + Send + 'static,
    ) -> Result<Self, Error> {
        let (publisher, state) = watch::channel(State { current: None, failure: None });
        let (wake, woken) = mpsc::sync_channel(1);
        let schedule = Schedule::of(config);
        thread::Builder::new()
            .name("kmeta-login".into())
            .spawn(move || renew(what, &schedule, fetch, &publisher, &woken))?;
        Ok(Self { what, state, wake })
    }

    /// At once, unless there is none that lasts.
    pub(super) async fn get(&self, patience: Duration) -> Result<T, String> {
        let _ = self.wake.try_send(());
        let mut state = self.state.clone();
        let is_settled = |state: &State<T>| {
            state.usable().is_some() || state.failure.as_ref().is_some_and(|it| !it.may_pass)
        };
        drop(timeout(patience, state.wait_for(is_settled)).await);
        let state = self.state.borrow();
        state.usable().cloned().ok_or_else(|| match &state.failure {
            Some(failure) => format!("can't get {}: {}", self.what, failure.message),
            None => format!("can't get {}: no answer within {patience:?}", self.what),
        })
    }
}

fn renew<T>(
    what: &str,
    schedule: &Schedule,
    mut fetch: impl AsyncFnMut() -> Result<Issued<T>, Failure>,
    state: &watch::Sender<State<T>>,
    woken: &Receiver<()>,
) {
    let mut failures = 0_u32;
    let mut is_wanted = woken.recv().is_ok();
    while is_wanted {
        let asked_at = Deadline::now();
        let due = match run_alone(fetch()) {
            Ok(Issued { value, lifetime }) => {
                tracing::debug!(?lifetime, "got {what}");
                let lifetime = lifetime.min(FAR_FUTURE);
                let until = asked_at.plus(lifetime - (lifetime / 20).min(MAX_MARGIN));
                state.send_replace(State { current: Some((value, until)), failure: None });
                failures = 0;
                asked_at.plus(schedule.renew_after(lifetime, fastrand::f64()))
            }
            Err(failure) => {
                tracing::warn!("can't get {what}, and will retry: {}", failure.message);
                state.send_modify(|state| state.failure = Some(failure));
                let delay = schedule.backoff.delay(failures);
                failures = failures.saturating_add(1);
                Deadline::now().plus(delay)
            }
        };
        is_wanted = sleep_until(due, woken);
    }
}

/// On a runtime that ends with it, and so closes its sockets.
fn run_alone<T>(attempt: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    let runtime = Builder::new_current_thread().enable_all().thread_name("kmeta-blocking").build();
    let runtime = runtime.map_err(|error| Failure::new(error.to_string(), true))?;
    let outcome = runtime.block_on(attempt);
    // A name lookup that is stuck mustn't hold up the next attempt.
    runtime.shutdown_background();
    outcome
}

/// `false` once the client is gone.
fn sleep_until(due: Deadline, woken: &Receiver<()>) -> bool {
    loop {
        let left = due.left();
        if woken.recv_timeout(left.min(LONGEST_SLEEP)) == Err(RecvTimeoutError::Disconnected) {
            return false;
        }
        if left.is_zero() {
            return true;
        }
    }
}

/// Java's `sasl.login.*` settings.
struct Schedule {
    factor: f64,
    jitter: f64,
    min_period: Duration,
    buffer: Duration,
    backoff: Backoff,
}

impl Schedule {
    fn of(config: &Config) -> Self {
        let at_least = |delay: Duration| delay.max(Duration::from_millis(10));
        Self {
            factor: config.sasl_login_refresh_window_factor.0,
            jitter: config.sasl_login_refresh_window_jitter.0,
            min_period: Duration::from_secs(config.sasl_login_refresh_min_period_seconds as u64),
            buffer: Duration::from_secs(config.sasl_login_refresh_buffer_seconds as u64),
            backoff: Backoff::new(
                at_least(config.sasl_login_retry_backoff),
                at_least(config.sasl_login_retry_backoff_max),
            ),
        }
    }

    /// `chance` is from 0 to 1.
    fn renew_after(&self, lifetime: Duration, chance: f64) -> Duration {
        // Later than this, no time would be left before the margin.
        let mut period = lifetime.mul_f64((self.factor + self.jitter * chance).min(0.9));
        if self.min_period.saturating_add(self.buffer) <= lifetime {
            period = period.clamp(self.min_period, lifetime - self.buffer);
        }
        period.max(MIN_PERIOD)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn renewal_comes_late_in_a_life_but_leaves_the_buffer() {
        let seconds = |settings: &[(&str, &str)], lifetime, chance| {
            let config = settings.iter().fold(Config::default(), |config, (key, value)| {
                config.set(&format!("sasl.login.refresh.{key}"), value).unwrap()
            });
            Schedule::of(&config).renew_after(Duration::from_secs(lifetime), chance).as_secs_f64().round()
        };
        assert_eq!([seconds(&[], 3600, 0.0), seconds(&[], 3600, 1.0)], [2880.0, 3060.0]);
        assert_eq!(
            [seconds(&[], 600, 0.0), seconds(&[], 100, 0.0), seconds(&[], 0, 0.0)],
            [300.0, 80.0, 1.0]
        );
        assert_eq!(seconds(&[("window.factor", "0")], 3600, 0.0), 60.0);
        assert_eq!(seconds(&[("window.factor", "1"), ("buffer.seconds", "0")], 1000, 1.0), 900.0);
    }
}
