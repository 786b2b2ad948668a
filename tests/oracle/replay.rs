//! Runs the same steps through kmeta and through `MetadataOracle.java`.

use std::fmt::Write;

use kmeta::driver::LeaderHint;
use kmeta::{Cluster, Config, Error, ErrorCode, ErrorKind, FetchReason, NodeId, Topic, TopicHandle, TopicId};

use crate::support::model::{Broker, Reply, Request};
use crate::support::process::kafka_script;
use crate::support::sim::{Sent, Sim, leaders, secs};

/// What one side shows after a step.
#[derive(Clone, Debug, PartialEq)]
pub struct View {
    pub routes: String,
    pub available: String,
    /// Empty unless a fetch is in flight.
    pub request: String,
    pub creates: bool,
    pub version: u64,
}

/// Takes each step in kmeta at once, and notes it for Java.
pub struct Replay {
    sim: Sim,
    handles: Vec<TopicHandle>,
    in_flight: Option<Sent>,
    pub steps: Vec<String>,
    pub views: Vec<View>,
}

impl Replay {
    pub fn new(config: Config, api_version: i16) -> Self {
        // Java's clock stands still, so ours must never reach the maximum age.
        let sim = Sim { api_version, ..Sim::new(config.metadata_max_age(secs(1_000_000))) };
        Self { sim, handles: Vec::new(), in_flight: None, steps: Vec::new(), views: Vec::new() }
    }

    pub fn track(&mut self, name: &str) {
        self.handles.push(self.sim.metadata.track(name).unwrap());
        self.note(format!("track {name}"));
    }

    pub fn request(&mut self) {
        self.sim.metadata.report_error(ErrorCode::NOT_LEADER_OR_FOLLOWER);
        self.note("request".into());
    }

    /// Begins a fetch if one is wanted.
    pub fn begin(&mut self) -> Option<Request> {
        self.in_flight = self.sim.send_within(secs(2));
        self.note("begin".into());
        self.in_flight.as_ref().map(|sent| sent.request.clone())
    }

    pub fn is_fetching_all(&self) -> bool {
        self.in_flight.as_ref().is_some_and(|sent| sent.fetch.reason() != FetchReason::NewTopic)
    }

    pub fn has_partition(&self, name: &str, partition: i32) -> bool {
        self.sim.metadata.snapshot().partition(name, partition).is_some()
    }

    pub fn respond(&mut self, reply: &Reply) {
        let (sent, version) = (self.in_flight.take().unwrap(), self.sim.api_version);
        // A refusal shows in the view.
        let _ = self.sim.answer(sent, reply);
        self.note(format!("respond {version} {}", hex::encode(reply.body(version))));
    }

    pub fn fail(&mut self) {
        let fetch = self.in_flight.take().unwrap().fetch;
        self.sim.metadata.failed_update(fetch, Error::new(ErrorKind::Connection, "reset"), self.sim.now);
        self.note("fail".into());
    }

    /// Java's hints carry no topic id.
    pub fn hint(
        &mut self,
        name: &str,
        id: u128,
        partition: i32,
        (leader, epoch): (i32, i32),
        endpoint: Option<&Broker>,
    ) {
        let hint = LeaderHint::new(name, partition, NodeId::new(leader), epoch)
            .topic_id(TopicId::from_bytes(id.to_be_bytes()));
        self.sim.metadata.apply_leader_hints(&[hint], endpoint.map(Broker::to_node).as_slice()).unwrap();
        let endpoint = endpoint.map(|broker| format!(" {} {}", broker.host, broker.port)).unwrap_or_default();
        self.note(format!("hint {name} {partition} {epoch} {leader}{endpoint}"));
    }

    pub fn observe(&mut self, name: &str, partition: i32, epoch: i32) {
        self.sim.metadata.observe_leader_epoch(name, partition, epoch).unwrap();
        self.note(format!("observe {name} {partition} {epoch}"));
    }

    pub fn rebootstrap(&mut self) {
        self.sim.metadata.rebootstrap();
        self.sim.metadata.poll(self.sim.now);
        self.note("rebootstrap".into());
    }

    fn note(&mut self, step: String) {
        let (routes, available) = describe(&self.sim.metadata.snapshot());
        let kind = if self.is_fetching_all() { "full" } else { "partial" };
        let sent = self.in_flight.as_ref().map(|sent| &sent.request);
        let request =
            sent.map(|request| format!("{kind} [{}]", request.names().join(","))).unwrap_or_default();
        let (creates, version) =
            (sent.is_some_and(|request| request.creates), self.sim.metadata.version().get());
        self.views.push(View { routes, available, request, creates, version });
        self.steps.push(step);
    }
}

fn describe(cluster: &Cluster) -> (String, String) {
    fn sorted<'a>(topics: impl Iterator<Item = &'a Topic>) -> Vec<&'a str> {
        let mut names: Vec<_> = topics.map(Topic::name).collect();
        names.sort();
        names
    }
    let (mut routes, mut available) = (String::new(), String::new());
    for name in sorted(cluster.topics().filter(|topic| topic.partition_count() > 0)) {
        let topic = cluster.topic(name).unwrap();
        write!(routes, "{name} key={}", topic.route(b"key").unwrap().partition()).unwrap();
        for (partition, (leader, epoch)) in (0..).zip(leaders(topic)) {
            let leader =
                topic.leader(partition).map_or("none".into(), |node| format!("{leader}@{}", node.port()));
            write!(routes, " {leader}/{epoch}").unwrap();
        }
        routes += "; ";
        write!(available, "{:?}", topic.available_partitions()).unwrap();
    }
    let (denied, invalid) =
        (sorted(cluster.unauthorized_topics()).join(","), sorted(cluster.invalid_topics()).join(","));
    (format!("{routes}denied [{denied}] invalid [{invalid}]"), available)
}

/// Java's views after each step of each replay.
pub fn in_java<'a>(replays: impl Iterator<Item = &'a Replay> + Clone) -> Vec<Vec<View>> {
    let script: String =
        replays.clone().map(|replay| format!("reset\n{}\n", replay.steps.join("\n"))).collect();
    let output = kafka_script(
        &["java", concat!(env!("CARGO_MANIFEST_DIR"), "/tests/oracle/MetadataOracle.java")],
        &script,
    );
    let mut views = output.lines().map(|line| {
        let [routes, available, request, creates, version] = line.split('|').collect::<Vec<_>>()[..] else {
            panic!("{line}")
        };
        View {
            routes: routes.into(),
            available: available.into(),
            request: request.into(),
            creates: creates == "true",
            version: version.parse().unwrap(),
        }
    });
    replays
        .map(|replay| replay.steps.iter().map(|_| views.next().expect("Java skipped a step")).collect())
        .collect()
}
