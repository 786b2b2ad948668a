//! The clock, the network and its faults.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Poll, Wake, Waker};
use std::time::{Duration, Instant};

use bytes::Bytes;
use fastrand::Rng;

use super::brokers::{BROKERS, Brokers, Call, Health, Reply};
use super::{TOPIC, ms, secs};
use crate::client::engine::transport::{Command, ConnectionId, Event};
use crate::client::engine::{Channel, Context, Engine, Machine};
use crate::client::producer::Settings;
use crate::wire::messages::{Api, Incoming, Request};
use crate::{Config, Consumer, Error, ErrorCode, ErrorKind, Producer, TransactionalProducer};

/// The wall clock, which stands still.
pub(super) const UNIX_MS: i64 = 1_800_000_000_000;
const SETUP_TIMEOUT: Duration = secs(10);

thread_local! {
    static NOW: Cell<Instant> = Cell::new(Instant::now());
}

pub(super) fn now() -> Instant {
    NOW.get()
}

pub(super) fn config() -> Config {
    Config::new("b1:9092,b2:9092,b3:9092")
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Fault {
    /// The connection breaks before the request is served, or after.
    LoseRequest,
    LoseReply,
    CutReply,
    DelayRequest(Duration),
    DelayReply(Duration),
    Refuse(ErrorCode),
    Throttle(Duration),
}

/// A request, as it was written.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Logged {
    pub(super) at: Duration,
    pub(super) api: Api,
    pub(super) version: i16,
    pub(super) client: usize,
    pub(super) connection: ConnectionId,
    pub(super) frame: Bytes,
    pub(super) bytes: usize,
}

impl Logged {
    pub(super) fn request<R: Request>(&self) -> R {
        Incoming::decode(&self.frame.slice(4..)).unwrap().request().unwrap()
    }
}

struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

pub(super) struct Client {
    pub(super) engine: Engine,
    woken: Arc<Woken>,
    wake_at: Instant,
    pub(super) turns: usize,
}

/// One connection. A broker goes on with what it has received, even if the client has hung up.
struct Wire {
    broker: i32,
    requests: VecDeque<(Instant, Incoming, Option<Fault>)>,
    /// A broker serves one request of a connection at a time.
    serving: Option<(Reply, Option<Fault>)>,
    events: VecDeque<(Instant, Event)>,
    allowance: usize,
    has_announced: bool,
    is_closed: bool,
}

impl Wire {
    fn tell(&mut self, delay: Duration, event: Event) {
        let last = self.events.back().map(|(time, _)| *time);
        self.events.push_back((last.map_or(now() + delay, |last| last.max(now() + delay)), event));
    }

    /// When the client is next told anything.
    fn next_event_at(&self) -> Option<Instant> {
        self.events.front().filter(|_| !self.has_announced).map(|(time, _)| *time)
    }

    fn take_event(&mut self) -> Event {
        match self.events.front() {
            Some((_, Event::Received(frame))) if frame.len() > self.allowance => {
                self.has_announced = true;
                Event::Announced(frame.len())
            }
            _ => self.events.pop_front().unwrap().1,
        }
    }

    fn sever(&mut self, kind: ErrorKind, delay: Duration) {
        self.requests.clear();
        self.serving = None;
        self.tell(delay, Event::Failed(Error::new(kind, "the wire broke")));
    }
}

pub(super) struct World {
    pub(super) rng: Rng,
    pub(super) brokers: Brokers,
    /// `None` once it has ended.
    pub(super) clients: Vec<Option<Client>>,
    wires: BTreeMap<(usize, ConnectionId), Wire>,
    /// Each strikes the next request of its API.
    pub(super) faults: Vec<(Api, Fault)>,
    pub(super) log: Vec<Logged>,
    /// Whether each message takes up to 3 ms. Otherwise it takes 1 ms.
    pub(super) has_jitter: bool,
    pub(super) refuses_logins: bool,
    /// The client whose requests are all lost.
    pub(super) cut_off: Option<usize>,
    /// The clients that get no turn, as under SIGSTOP.
    pub(super) frozen: BTreeSet<usize>,
    start: Instant,
}

impl World {
    pub(super) fn new(seed: u64, partitions: i32) -> Self {
        // For the client's backoffs and choices.
        fastrand::seed(seed);
        Self {
            rng: Rng::with_seed(seed),
            brokers: Brokers::new(partitions),
            clients: Vec::new(),
            wires: BTreeMap::new(),
            faults: Vec::new(),
            log: Vec::new(),
            has_jitter: false,
            refuses_logins: false,
            cut_off: None,
            frozen: BTreeSet::new(),
            start: now(),
        }
    }

    pub(super) fn elapsed(&self) -> Duration {
        now() - self.start
    }

    /// Starts the next client, on the machine that `make` gives beside a handle.
    pub(super) fn start<H, M: Machine + 'static>(
        &mut self,
        config: Config,
        make: impl FnOnce(Arc<Context>) -> (H, M),
    ) -> H {
        let woken = Arc::new(Woken(AtomicBool::new(true)));
        let context = Context::new(config, None, Waker::from(woken.clone()), now).unwrap();
        let (handle, machine) = make(context.clone());
        let engine = Engine::new(context, machine, now());
        self.clients.push(Some(Client { engine, woken, wake_at: now(), turns: 0 }));
        handle
    }

    pub(super) fn producer(&mut self, config: Config) -> Producer {
        let mut settings = Settings::new(config, None).unwrap();
        settings.max_workers = 0;
        self.start(settings.config.clone(), |context| {
            let (producer, sender) = Producer::new(settings, context);
            (producer, sender())
        })
    }

    pub(super) fn transactional(&mut self, config: Config) -> TransactionalProducer {
        let mut settings = Settings::new(config, None).unwrap();
        settings.max_workers = 0;
        self.start(settings.config.clone(), |context| {
            let (producer, sender) = TransactionalProducer::new(settings, context);
            (producer, sender())
        })
    }

    pub(super) fn consumer(&mut self, config: Config) -> Consumer {
        self.start(config, |context| {
            let (consumer, machines) = Consumer::new(context).unwrap();
            (consumer, machines())
        })
    }

    pub(super) fn client(&mut self, index: usize) -> &mut Client {
        self.clients[index].as_mut().expect("it has ended")
    }

    pub(super) fn sent(&self, api: Api) -> Vec<&Logged> {
        self.log.iter().filter(|logged| logged.api == api).collect()
    }

    pub(super) fn requests<R: Request>(&self) -> Vec<R> {
        self.sent(R::API).into_iter().map(Logged::request).collect()
    }

    pub(super) fn open_connections(&self) -> usize {
        self.wires.values().filter(|wire| !wire.is_closed).count()
    }

    pub(super) fn set_health(&mut self, broker: i32, health: Health) {
        self.brokers.set_health(broker, health);
        for wire in self.wires.values_mut().filter(|wire| wire.broker == broker && health == Health::Down) {
            wire.sever(ErrorKind::Connection, ms(1));
        }
    }

    /// The sessions of the channel's connections are due for renewal.
    pub(super) fn expire_logins(&mut self, channel: Channel) {
        let is_open =
            |wire: &Wire| !wire.events.iter().any(|(_, it)| matches!(it, Event::Ready(_) | Event::Failed(_)));
        for (_, wire) in
            self.wires.iter_mut().filter(|((_, id), wire)| id.channel == channel && is_open(wire))
        {
            wire.tell(Duration::ZERO, Event::LoginDue);
        }
    }

    /// One fault at random, of those from which a client must recover. It gives its name.
    pub(super) fn disturb(&mut self, apis: &[Api], codes: &[ErrorCode]) -> &'static str {
        let api = *self.rng.choice(apis).unwrap();
        let broker = self.rng.i32(BROKERS);
        let partition = self.rng.usize(..self.brokers.partitions.len());
        let long = ms(*self.rng.choice(&[5, 200, 4_000, 40_000]).unwrap());
        let (name, fault) = match self.rng.u8(..12) {
            0 => ("lost requests", Fault::LoseRequest),
            1 => ("lost replies", Fault::LoseReply),
            2 => ("late requests", Fault::DelayRequest(long)),
            3 => ("late replies", Fault::DelayReply(long)),
            4 => ("refusals", Fault::Refuse(*self.rng.choice(codes).unwrap())),
            5 => ("throttles", Fault::Throttle(long.min(secs(4)))),
            choice => {
                let (name, health) = match choice {
                    6 => ("kills", Health::Down),
                    7 => ("freezes", Health::Frozen),
                    8 | 9 => ("recoveries", Health::Up),
                    10 => {
                        self.brokers.move_leader(partition, broker);
                        return "leader moves";
                    }
                    _ => {
                        for channel in
                            [Channel::Leader, Channel::Fetch, Channel::PromptFetch, Channel::Coordinator]
                        {
                            self.expire_logins(channel);
                        }
                        self.brokers.move_coordinator(broker);
                        return "coordinator moves and logins";
                    }
                };
                self.heal_brokers();
                self.set_health(broker, health);
                return name;
            }
        };
        self.faults.push((api, fault));
        name
    }

    pub(super) fn heal_brokers(&mut self) {
        BROKERS.for_each(|broker| self.set_health(broker, Health::Up));
    }

    pub(super) fn run_for(&mut self, time: Duration) {
        let end = now() + time;
        while self.step(end) {}
    }

    /// Gives how long it took.
    pub(super) fn run_until(&mut self, mut is_done: impl FnMut(&mut Self) -> bool) -> Duration {
        let start = now();
        loop {
            self.settle();
            if is_done(self) {
                return now() - start;
            }
            assert!(self.step(start + secs(3600)), "it didn't happen within an hour");
        }
    }

    pub(super) fn block_on<F: Future>(&mut self, future: F) -> F::Output {
        let mut future = pin!(future);
        let mut output = None;
        self.run_until(|_| {
            output = poll_now(future.as_mut());
            output.is_some()
        });
        output.unwrap()
    }

    /// Does all that is due, and moves the clock to the next thing. False once `end` is reached.
    fn step(&mut self, end: Instant) -> bool {
        self.settle();
        if now() >= end {
            return false;
        }
        let of_wires = self.wires.iter().flat_map(|((client, _), wire)| {
            let is_read = !wire.is_closed && !self.frozen.contains(client);
            let is_free = wire.serving.is_none() && self.brokers.health(wire.broker) == Health::Up;
            let request = wire.requests.front().filter(|_| is_free).map(|(time, ..)| *time);
            [request, wire.next_event_at().filter(|_| is_read)]
        });
        let running = self.clients.iter().enumerate().filter(|(index, _)| !self.frozen.contains(index));
        let of_clients = running.filter_map(|(_, client)| Some(client.as_ref()?.wake_at));
        let is_holding = self.wires.values().any(|wire| wire.serving.is_some());
        let tick = (is_holding || self.brokers.has_timers).then(|| now() + ms(100));
        NOW.set(
            of_wires
                .chain([tick, self.brokers.transactions.markers_at])
                .flatten()
                .chain(of_clients)
                .fold(end, Instant::min),
        );
        true
    }

    fn settle(&mut self) {
        for _ in 0..1000 {
            self.brokers.tick();
            let has_served = self.serve();
            let turns = (0..self.clients.len()).filter(|index| self.turn(*index)).count();
            if turns == 0 && !has_served {
                return self.wires.retain(|_, wire| !wire.is_closed || !wire.requests.is_empty());
            }
        }
        panic!("a client spins at {:?}", self.elapsed());
    }

    fn latency(&mut self) -> Duration {
        if self.has_jitter { Duration::from_micros(self.rng.u64(50..3000)) } else { ms(1) }
    }

    /// Whether any request has been taken up.
    fn serve(&mut self) -> bool {
        let mut has_served = false;
        // The number of calls depends on when other threads let memory go, so it must not move the dice.
        let rng = self.rng.clone();
        let latency = self.latency();
        self.rng = rng;
        for wire in self.wires.values_mut() {
            if self.brokers.health(wire.broker) != Health::Up {
                continue;
            }
            if wire.serving.is_none() && wire.requests.front().is_some_and(|(time, ..)| *time <= now()) {
                let (_, incoming, fault) = wire.requests.pop_front().unwrap();
                has_served = true;
                if let Some(Fault::LoseRequest) = fault {
                    wire.sever(ErrorKind::Connection, latency);
                    continue;
                }
                let refusal = if let Some(Fault::Refuse(code)) = fault { Some(code) } else { None };
                let throttle_ms =
                    if let Some(Fault::Throttle(time)) = fault { time.as_millis() as i32 } else { 0 };
                let call = Call { broker: wire.broker, incoming, refusal, throttle_ms };
                wire.serving = Some((self.brokers.serve(call), fault));
            }
            let Some((reply, fault)) = &mut wire.serving else { continue };
            let Some(frame) = reply(&mut self.brokers) else { continue };
            let frame = Bytes::from(frame).slice(4..);
            let event = Event::Received(frame.clone());
            match *fault {
                Some(Fault::LoseReply) => wire.sever(ErrorKind::Connection, latency),
                Some(Fault::CutReply) => wire.tell(latency, Event::Received(frame.slice(..5))),
                Some(Fault::DelayReply(delay)) => wire.tell(delay, event),
                _ => wire.tell(latency, event),
            }
            wire.serving = None;
            has_served = true;
        }
        has_served
    }

    /// As the I/O thread does. Whether the client had a turn.
    fn turn(&mut self, index: usize) -> bool {
        let Some(client) = self.clients[index].as_mut().filter(|_| !self.frozen.contains(&index)) else {
            return false;
        };
        let mut is_woken = client.woken.0.swap(false, Relaxed) || client.wake_at <= now();
        for ((_, id), wire) in self.wires.iter_mut().filter(|((owner, _), _)| *owner == index) {
            while wire.next_event_at().is_some_and(|time| time <= now()) {
                client.engine.dispatcher.on_event(*id, wire.take_event(), now());
                is_woken = true;
            }
        }
        if !is_woken {
            return false;
        }
        client.turns += 1;
        if client.engine.turn(now(), UNIX_MS).is_break() {
            self.end(index);
            return true;
        }
        let (commands, wake_at) = client.engine.dispatcher.flush(now());
        client.wake_at = wake_at;
        for (id, command) in commands {
            self.carry_out(index, id, command);
        }
        true
    }

    /// As when its process is killed.
    pub(super) fn end(&mut self, index: usize) {
        self.clients[index] = None;
        for (_, wire) in self.wires.iter_mut().filter(|((owner, _), _)| *owner == index) {
            wire.is_closed = true;
        }
    }

    fn carry_out(&mut self, client: usize, id: ConnectionId, command: Command) {
        let latency = self.latency();
        let at = self.elapsed();
        if let Command::Dial(dial) = &command {
            let broker = dial.broker.host()[1..].parse().unwrap();
            let (requests, events) = Default::default();
            self.wires.insert(
                (client, id),
                Wire {
                    broker,
                    requests,
                    serving: None,
                    events,
                    allowance: usize::MAX,
                    has_announced: false,
                    is_closed: false,
                },
            );
        }
        let wire = self.wires.get_mut(&(client, id)).expect("a command for a connection that is closed");
        match command {
            Command::LogIn if self.refuses_logins => wire.sever(ErrorKind::Authentication, latency),
            Command::Dial(_) | Command::LogIn => match self.brokers.health(wire.broker) {
                Health::Up => wire.tell(2 * latency, Event::Ready(self.brokers.versions(wire.broker))),
                Health::Down => wire.sever(ErrorKind::Connection, latency),
                Health::Frozen => wire.sever(ErrorKind::TimedOut, SETUP_TIMEOUT),
            },
            Command::Write(pieces, unanswered) => {
                let frame = Bytes::from(pieces.concat());
                let incoming = Incoming::decode(&frame.slice(4..)).unwrap();
                let api = *Api::ALL.iter().find(|api| api.key() == incoming.api_key).unwrap();
                self.log.push(Logged {
                    at,
                    api,
                    version: incoming.version,
                    client,
                    connection: id,
                    bytes: frame.len(),
                    frame,
                });
                if let Some(correlation_id) = unanswered {
                    wire.tell(Duration::ZERO, Event::Written(correlation_id));
                }
                // What is written to a broken socket goes nowhere.
                if wire.events.iter().any(|(_, event)| matches!(event, Event::Failed(_))) {
                    return;
                }
                let position = self.faults.iter().position(|(struck, _)| *struck == api);
                let fault = position.map(|position| self.faults.remove(position).1);
                let fault = if self.cut_off == Some(client) { Some(Fault::LoseRequest) } else { fault };
                let delay = if let Some(Fault::DelayRequest(delay)) = fault { delay } else { latency };
                wire.requests.push_back((now() + delay, incoming, fault));
            }
            Command::Allow(bytes) => {
                wire.allowance = bytes;
                wire.has_announced = false;
            }
            Command::Close => wire.is_closed = true,
        }
    }
}

pub(super) fn poll_now<F: Future>(mut future: Pin<&mut F>) -> Option<F::Output> {
    // Twice, since a call yields by the real clock.
    let mut poll = || match future.as_mut().poll(&mut std::task::Context::from_waker(Waker::noop())) {
        Poll::Ready(output) => Some(output),
        Poll::Pending => None,
    };
    poll().or_else(poll)
}

/// For a call with no time to wait. Its blocking twin would refuse, since this is the I/O thread too.
pub(super) fn at_once<F: Future>(future: F) -> F::Output {
    poll_now(pin!(future)).expect("it doesn't wait")
}

/// `Brokers::numbers` reads back the first four bytes of `value`.
pub(super) fn numbered(value: &[u8]) -> crate::Record<'_> {
    crate::Record::new(TOPIC).value(value).timestamp(UNIX_MS)
}
