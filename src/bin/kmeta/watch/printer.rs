//! What `kmeta watch` prints. With a replay, a line has the log's time and offset, and otherwise the present time.

use std::io::{self, Write};

use kmeta::kraft::Replay;
use kmeta::{Change, Cluster};
use serde_json::json;

use crate::args::Watch;
use crate::describe::{is_wanted, sorted_topics, write_cluster};
use crate::events::Event;
use crate::json;
use crate::text::time;

pub struct Printer<'a, W> {
    pub args: &'a Watch,
    pub out: &'a mut W,
}

impl<W: Write> Printer<'_, W> {
    pub fn snapshot(&mut self, cluster: &Cluster, replay: Option<&Replay>) -> io::Result<()> {
        let topics = sorted_topics(cluster, &self.args.topics);
        if self.args.json {
            let cluster = json::cluster(cluster, &topics, |_| true);
            return self.event(Event::new("snapshot", json!({"cluster": cluster}), ""), replay);
        }
        if replay.is_some() {
            self.event(Event::new("snapshot", json!({}), "the history starts here"), replay)?;
        }
        write_cluster(self.out, cluster, &topics)?;
        writeln!(self.out)?;
        self.out.flush()
    }

    pub fn change(&mut self, change: Change<'_>, replay: Option<&Replay>) -> io::Result<()> {
        let args = self.args;
        let is_of_log = args.kraft.controllers.is_some() || args.kraft.kraft_log.is_some();
        let new_topic = match change {
            // There it only names some live broker.
            Change::ControllerChanged { .. } if is_of_log => return Ok(()),
            Change::TopicAdded { topic, .. } | Change::TopicRecreated { to: topic, .. } => Some(topic),
            _ => None,
        };
        let mut event = Event::from(change);
        if event.json["topic"].as_str().is_some_and(|topic| !is_wanted(topic, &args.topics)) {
            return Ok(());
        }
        // Or a history wouldn't tell who led a partition before its first change.
        if let Some(topic) = new_topic.filter(|_| replay.is_some()) {
            let leaders = Vec::from_iter(topic.partitions().map(|partition| json::id(partition.leader_id())));
            event.text += &format!(", led by {}", crate::text::list(&leaders));
            event.json["leaders"] = leaders.into();
        }
        self.event(event, replay)
    }

    pub fn event(&mut self, mut event: Event, replay: Option<&Replay>) -> io::Result<()> {
        let time = time(
            replay.and_then(Replay::timestamp).unwrap_or_else(|| jiff::Timestamp::now().as_millisecond()),
        );
        let offset = replay.map(|replay| replay.next_offset() - 1);
        if self.args.json {
            event.json["time"] = time.into();
            if let Some(offset) = offset {
                event.json["offset"] = offset.into();
            }
            json::write_line(self.out, &event.json)?;
        } else {
            let offset = offset.map(|offset| format!(" @{offset}")).unwrap_or_default();
            writeln!(self.out, "{time}{offset} {}", event.text)?;
        }
        self.out.flush()
    }
}
