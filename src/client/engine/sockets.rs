//! The real transport: one task for each connection, which moves its bytes and decides nothing.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::convert::Infallible;
use std::rc::Rc;
use std::sync::Arc;

use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::timeout;

use super::context::Context;
use super::request::Channel;
use super::transport::{Command, ConnectionId, Dial, Event};
use crate::client::net::{Connection, Connector, Opened, Progress, SystemResolver, dial};
use crate::{Error, ErrorKind};

type Events = Rc<RefCell<VecDeque<(ConnectionId, Event)>>>;

pub(super) struct Sockets {
    context: Arc<Context>,
    connector: Arc<Connector>,
    events: Events,
    tasks: BTreeMap<ConnectionId, (UnboundedSender<Command>, JoinHandle<()>)>,
}

impl Sockets {
    pub(super) fn new(context: Arc<Context>, connector: Arc<Connector>) -> Self {
        Self { context, connector, events: Events::default(), tasks: BTreeMap::new() }
    }

    pub(super) fn next_event(&self) -> Option<(ConnectionId, Event)> {
        self.events.borrow_mut().pop_front()
    }

    pub(super) fn carry_out(&mut self, id: ConnectionId, command: Command) {
        match (command, self.tasks.get(&id)) {
            (Command::Dial(dial), _) => {
                let (sender, commands) = unbounded_channel();
                let (context, events) = (self.context.clone(), self.events.clone());
                let task = Task { id, context, events, commands, has_asked: false, has_heard: false };
                self.tasks.insert(id, (sender, spawn_local(task.run(dial, self.connector.clone()))));
            }
            (Command::Close, Some((_, task))) => {
                task.abort();
                self.tasks.remove(&id);
            }
            // If the task has ended, its last event is on its way.
            (command, Some((sender, _))) => drop(sender.send(command)),
            (_, None) => {}
        }
    }
}

struct Task {
    id: ConnectionId,
    context: Arc<Context>,
    events: Events,
    commands: UnboundedReceiver<Command>,
    has_asked: bool,
    has_heard: bool,
}

impl Task {
    fn tell(&self, event: Event) {
        self.events.borrow_mut().push_back((self.id, event));
        self.context.waker.wake_by_ref();
    }

    async fn run(mut self, Dial { broker, setup_timeout, address }: Dial, connector: Arc<Connector>) {
        let handshake = || self.context.metadata.handshake_as(&self.context.config, &broker);
        let mut opened =
            match dial(&address, &broker, &SystemResolver, &connector, setup_timeout, handshake).await {
                Ok(opened) => opened,
                Err(error) if error.kind() == ErrorKind::Connection && connector.has_hung_up(&broker) => {
                    return self.tell(Event::HungUp(error));
                }
                Err(error) => return self.tell(Event::Failed(error)),
            };
        let peer = opened.connection.peer;
        tracing::debug!(%broker, address = %peer, "connected");
        let Err(mut error) = self.serve(&mut opened, broker.host()).await;
        // The probe delays a failover. Settings that have fetched the metadata don't lack SASL.
        let is_proven =
            self.context.owns_metadata && !matches!(self.id.channel, Channel::Metadata | Channel::Own(_));
        if self.has_asked && !self.has_heard && !is_proven && error.kind() == ErrorKind::Connection {
            let probe = connector.missing_sasl(peer, broker.host(), &opened.versions);
            error = timeout(setup_timeout, probe).await.ok().flatten().unwrap_or(error);
        }
        self.tell(Event::Failed(error));
    }

    #[cfg_attr(not(feature = "sasl"), expect(unused_variables))]
    async fn serve(&mut self, opened: &mut Opened, host: &str) -> Result<Infallible, Error> {
        loop {
            self.tell(Event::Ready(opened.versions.clone()));
            #[cfg(feature = "sasl")]
            if let Some(session) = opened.session.take() {
                let login = tokio::select! {
                    login = session.next_login(host) => login?,
                    Err(error) = self.pump(&mut opened.connection) => return Err(error),
                };
                self.tell(Event::LoginDue);
                self.pump(&mut opened.connection).await?;
                opened.session = session.renew(&mut opened.connection, &opened.versions, login).await?;
                continue;
            }
            self.pump(&mut opened.connection).await?;
        }
    }

    /// Moves frames until it is told to log in.
    async fn pump(&mut self, connection: &mut Connection) -> Result<(), Error> {
        loop {
            tokio::select! {
                biased;
                Some(command) = self.commands.recv() => match command {
                    Command::Write(pieces, unanswered) => {
                        self.has_asked |= unanswered.is_none();
                        connection.enqueue(pieces, unanswered);
                    }
                    Command::Allow(bytes) => connection.allow(bytes),
                    _ => return Ok(()),
                },
                progress = connection.progress() => match progress? {
                    Progress::Written(correlation_id) => self.tell(Event::Written(correlation_id)),
                    Progress::Announced(size) => self.tell(Event::Announced(size)),
                    Progress::Received(frame) => {
                        self.has_heard = true;
                        self.tell(Event::Received(frame));
                    }
                },
            }
        }
    }
}
