//! `kmeta watch`.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use kmeta::{Config, ErrorKind, Metadata};
use serde_json::json;

use crate::args::Watch;
use crate::events::Event;
use crate::failure::Failure;
use crate::text::note;
use crate::{describe, json};

/// One broker's death fails a fetch or two. Only failures that last this long are an outage.
const OUTAGE_AFTER: Duration = Duration::from_secs(2);
const CHECK_EVERY: Duration = Duration::from_millis(50);

pub fn run(args: &Watch, out: &mut impl Write) -> Result<(), Failure> {
    let timeout = args.connect.timeout;
    let defaults = Config::default()
        .metadata_max_age(Duration::from_secs(1))
        .all_topics(args.topics.is_empty())
        // A watcher wants to hear of a deletion when it happens.
        .topic_error_grace(Duration::ZERO)
        .request_timeout(timeout)
        .connection_setup_timeout(timeout);
    let client = args.connect.client(defaults)?;
    let metadata = client.metadata();
    let _tracked = args.topics.iter().map(|name| metadata.track(name)).collect::<Result<Vec<_>, _>>()?;
    await_first_answer(metadata, timeout)?;

    let mut subscriber = metadata.subscribe();
    let cluster = subscriber.cluster();
    if args.json {
        let cluster = json::cluster(cluster, &describe::sorted_topics(cluster), |_| true);
        write_event(out, Event::new("snapshot", json!({"cluster": cluster}), ""), true)?;
    } else {
        describe::write_cluster(out, cluster)?;
        writeln!(out)?;
        out.flush()?;
    }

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
            return std::mem::take(&mut self.reported)
                .then(|| Event::new("recovered", json!({}), "recovered"));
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
        Some(Event::new(
            "unreachable",
            json!({"error": failure.to_string()}),
            &format!("unreachable: {failure}"),
        ))
    }
}
