//! `kmeta watch`.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use kmeta::zookeeper::Observer;
use kmeta::{Change, Client, Cluster, Config, ErrorKind, Metadata};
use serde_json::json;

use crate::args::Watch;
use crate::events::Event;
use crate::failure::Failure;
use crate::text::note;
use crate::{describe, json};

/// One broker's death fails a fetch or two. Only failures that last this long are an outage.
const OUTAGE_AFTER: Duration = Duration::from_secs(2);
const RETRY_STORE_AFTER: Duration = Duration::from_millis(500);
const CHECK_EVERY: Duration = Duration::from_millis(50);

pub fn run(args: &Watch, out: &mut impl Write) -> Result<(), Failure> {
    let timeout = args.connect.timeout;
    if let Some(observer) = args.store.observer(&args.topics, timeout)? {
        return watch_store(observer, args.json, out);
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

    let mut subscriber = metadata.subscribe();
    write_snapshot(out, subscriber.cluster(), args.json)?;

    let mut outage = Outage::default();
    loop {
        let update = match subscriber.next_update(CHECK_EVERY) {
            Err(error) if error.kind() == ErrorKind::TimedOut => None,
            update => Some(update?),
        };
        let changes = update.iter().flat_map(|update| update.changes()).map(Event::from);
        outage
            .check(metadata)
            .into_iter()
            .chain(changes)
            .try_for_each(|event| write_event(out, event, args.json))?;
    }
}

fn watch_store(mut observer: Observer, as_json: bool, out: &mut impl Write) -> Result<(), Failure> {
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
                        write_event(out, Event::unreachable(&error), as_json)?
                    }
                    Some(_) => {}
                }
                std::thread::sleep(RETRY_STORE_AFTER);
                continue;
            }
        };
        if std::mem::take(&mut is_unreachable) {
            write_event(out, Event::recovered(), as_json)?;
        }
        match &shown {
            None => write_snapshot(out, &cluster, as_json)?,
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
                events.try_for_each(|event| write_event(out, event, as_json))?;
            }
        }
        shown = Some(cluster);
    }
}

fn write_snapshot(out: &mut impl Write, cluster: &Cluster, as_json: bool) -> io::Result<()> {
    if as_json {
        let cluster = json::cluster(cluster, &describe::sorted_topics(cluster), |_| true);
        return write_event(out, Event::new("snapshot", json!({"cluster": cluster}), ""), true);
    }
    describe::write_cluster(out, cluster)?;
    writeln!(out)?;
    out.flush()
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

fn write_event(out: &mut impl Write, mut event: Event, as_json: bool) -> io::Result<()> {
    let time = format!("{:.3}", Timestamp::now());
    if as_json {
        event.json["time"] = time.into();
        json::write_line(out, &event.json)?;
    } else {
        writeln!(out, "{time} {}", event.text)?;
    }
    out.flush()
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
