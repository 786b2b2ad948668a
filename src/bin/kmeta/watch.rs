//! `kmeta watch`.

mod printer;

use std::io::Write;
use std::time::{Duration, Instant};

use kmeta::kraft::{LogPoint, LogReader};
use kmeta::zookeeper::Observer;
use kmeta::{Change, Client, Cluster, Config, ErrorKind, Metadata};

use crate::args::Watch;
use crate::events::Event;
use crate::failure::Failure;
use crate::kraft::Source;
use crate::source::print_warnings;
use crate::text::note;
use printer::Printer;

/// One broker's death fails a fetch or two. Only failures that last this long are an outage.
const OUTAGE_AFTER: Duration = Duration::from_secs(2);
const RETRY_STORE_AFTER: Duration = Duration::from_millis(500);
const CHECK_EVERY: Duration = Duration::from_millis(50);

pub fn run(args: &Watch, out: &mut impl Write) -> Result<(), Failure> {
    let timeout = args.connect.timeout;
    let printer = &mut Printer { args, out };
    if let Some(mut log) = args.kraft.open(&args.connect, &args.topics, false)? {
        return match &mut log.source {
            Source::Files(reader) => print_history(reader, printer),
            Source::Quorum(observer) => {
                await_first_answer(observer.metadata(), timeout)?;
                args.kraft.check_listener(&observer.listeners())?;
                follow(observer.metadata(), printer)
            }
        };
    }
    if let Some(observer) = args.store.observer(&args.topics, args.kraft.listener.as_ref(), timeout)? {
        return watch_store(observer, printer);
    }
    let defaults = Config::default()
        .metadata_max_age(Duration::from_secs(1))
        .metadata_all_topics(args.topics.is_empty())
        // A watcher wants to hear of a deletion when it happens.
        .topic_metadata_propagation_max(Duration::ZERO)
        .request_timeout(timeout)
        .socket_connection_setup_timeout(timeout);
    let client = Client::connect(args.connect.config(defaults)?)?;
    let metadata = client.metadata();
    let _tracked = args.topics.iter().map(|name| metadata.track(name)).collect::<Result<Vec<_>, _>>()?;
    await_first_answer(metadata, timeout)?;
    follow(metadata, printer)
}

fn follow(metadata: &Metadata, printer: &mut Printer<'_, impl Write>) -> Result<(), Failure> {
    let mut subscriber = metadata.subscribe();
    printer.snapshot(subscriber.cluster(), None)?;

    let mut outage = Outage::default();
    loop {
        let update = match subscriber.next_update(CHECK_EVERY) {
            Err(error) if error.kind() == ErrorKind::TimedOut => None,
            update => Some(update?),
        };
        if let Some(event) = outage.check(metadata) {
            printer.event(event, None)?;
        }
        for change in update.iter().flat_map(|update| update.changes()) {
            printer.change(change, None)?;
        }
    }
}

fn print_history(reader: &mut LogReader, printer: &mut Printer<'_, impl Write>) -> Result<(), Failure> {
    let kraft = &printer.args.kraft;
    kraft.seek(reader, LogPoint::Beginning)?;
    let warned = reader.warnings().len();
    let mut subscriber = reader.replay().metadata().subscribe();
    if reader.replay().next_offset() > 0 {
        printer.snapshot(subscriber.cluster(), Some(reader.replay()))?;
    }
    while reader.step()? {
        if reader.replay().metadata().version() > subscriber.cluster().version() {
            for change in subscriber.next_update(Duration::ZERO)?.changes() {
                printer.change(change, Some(reader.replay()))?;
            }
        }
    }
    print_warnings(reader.warnings()[warned..].to_vec());
    kraft.check_listener(&reader.replay().listeners())
}

fn watch_store(mut observer: Observer, printer: &mut Printer<'_, impl Write>) -> Result<(), Failure> {
    let (mut shown, mut is_unreachable) = (None::<Cluster>, false);
    loop {
        let cluster = match observer.follow(Duration::MAX) {
            Ok(Some(cluster)) => cluster,
            Ok(None) => continue,
            Err(error) if shown.is_none() && !error.is_retriable() => return Err(error.into()),
            Err(error) => {
                match &shown {
                    None => note(&format!("{error}; still trying")),
                    Some(_) if !std::mem::replace(&mut is_unreachable, true) => {
                        printer.event(Event::unreachable(&error), None)?
                    }
                    Some(_) => {}
                }
                std::thread::sleep(RETRY_STORE_AFTER);
                continue;
            }
        };
        if std::mem::take(&mut is_unreachable) {
            printer.event(Event::recovered(), None)?;
        }
        match &shown {
            None => printer.snapshot(&cluster, None)?,
            Some(before) => {
                // Unlike a KRaft broker's word, ZooKeeper's names the true controller, so each change counts.
                let (from, to) = (before.controller_id(), cluster.controller_id());
                let others = cluster
                    .changes_since(before)
                    .into_iter()
                    .filter(|change| !matches!(change, Change::ControllerChanged { .. }));
                let mut events = (from != to)
                    .then(|| Event::controller_changed(from, to))
                    .into_iter()
                    .chain(others.map(Event::from));
                events.try_for_each(|event| printer.event(event, None))?;
            }
        }
        shown = Some(cluster);
    }
}

fn await_first_answer(metadata: &Metadata, timeout: Duration) -> Result<(), Failure> {
    loop {
        match metadata.refresh(timeout) {
            Ok(_) => return Ok(()),
            Err(error) if error.is_retriable() => note(&format!("{error}; still trying")),
            Err(error) => return Err(error.into()),
        }
    }
}

#[derive(Default)]
struct Outage {
    failing_since: Option<Instant>,
    reported: bool,
    has_noted_advertised_address: bool,
}

impl Outage {
    fn check(&mut self, metadata: &Metadata) -> Option<Event> {
        let Some(failure) = metadata.last_failure() else {
            self.failing_since = None;
            return std::mem::take(&mut self.reported).then(Event::recovered);
        };
        // The seed keeps answering in between, so this never lasts long enough to be an outage.
        if failure.kind() == ErrorKind::AdvertisedAddress
            && !std::mem::replace(&mut self.has_noted_advertised_address, true)
        {
            note(&failure.to_string());
        }
        if self.reported || self.failing_since.get_or_insert_with(Instant::now).elapsed() < OUTAGE_AFTER {
            return None;
        }
        self.reported = true;
        Some(Event::unreachable(&failure))
    }
}
