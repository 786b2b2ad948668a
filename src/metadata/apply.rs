//! Turns a response into the next snapshot. All of it is read and judged before anything changes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ahash::AHashSet;

use super::fetch::Plan;
use super::merge::{History, Merged, Merger, Signs};
use super::publisher::Draft;
use super::tracked::TopicState;
use super::writer::Writer;
use super::{Fetch, FetchReason, Shared};
use crate::cluster::{Nodes, PartitionsBuilder, TopicHead};
use crate::wire::metadata_response::{OpenTopic, ResponseDecoder, ResponseHead, response_body};
use crate::{Cluster, Error, ErrorCode, ErrorKind, Topic, Version};

/// Before this version brokers could report stale epochs during a reassignment (KAFKA-9212).
const FIRST_VERSION_WITH_TRUSTED_EPOCHS: i16 = 9;

/// What [`Metadata::update`](crate::Metadata::update) tells of a response that it accepted.
#[derive(Clone, Copy, Debug)]
pub struct Accepted {
    version: Version,
    throttle: Duration,
}

impl Accepted {
    /// The version that the response was published as.
    pub fn version(self) -> Version {
        self.version
    }

    /// How long the broker asks not to be sent anything.
    pub fn throttle(self) -> Duration {
        self.throttle
    }
}

/// The topics of a response that may differ from the snapshot's.
#[derive(Default)]
struct Staged<'a> {
    /// By slot: nothing is removed until they are stored.
    tracked: Vec<(u32, Merged)>,
    /// In all-topics mode, those that have no entry yet.
    discovered: Vec<(&'a str, Merged)>,
    discovered_names: AHashSet<&'a str>,
    signs: Signs,
}

/// One response on its way in.
struct Application<'a> {
    shared: &'a Shared,
    plan: &'a Plan,
    merger: Merger<'a>,
    trusts_epochs: bool,
    /// The response is from a newly adopted cluster, so nothing that is known counts.
    starts_afresh: bool,
}

impl Writer {
    pub(super) fn apply(
        &mut self,
        shared: &Shared,
        fetch: &Fetch,
        frame: &[u8],
        now: Instant,
    ) -> Result<Accepted, Error> {
        let plan = &fetch.plan;
        let (api_version, correlation_id) = fetch.sent_as.ok_or_else(|| {
            Error::invalid_input("a response came for a fetch whose request was never made")
        })?;
        let body = response_body(frame, correlation_id, api_version)?;
        let draft = Draft::open(shared);
        let known = &draft.cluster;
        let (head, mut decoder) = ResponseDecoder::open(body, api_version, &known.nodes)?;
        let changed_id = known.id().zip(head.cluster_id).filter(|(known, given)| known != given);
        let refusal =
            changed_id.filter(|_| !(plan.broker.is_seed() && shared.config.metadata_adopt_new_cluster));
        let refusal = refusal.map(|(known, given)| {
            Error::new(
                ErrorKind::WrongCluster,
                format!("belongs to cluster {given:?}, not to {known:?} as before"),
            )
        });
        let grace = shared.config.topic_metadata_propagation_max;
        let mut application = Application {
            shared,
            plan,
            merger: Merger { nodes: &head.nodes, now, grace, builder: PartitionsBuilder::default() },
            trusts_epochs: api_version >= FIRST_VERSION_WITH_TRUSTED_EPOCHS,
            starts_afresh: changed_id.is_some(),
        };

        let mut staged = Staged::default();
        while let Some(topic) = decoder.next_topic()? {
            application.stage(self, known, &mut decoder, topic, &mut staged)?;
        }
        decoder.finish()?;
        if head.nodes.all().is_empty() {
            return Err(Error::new(ErrorKind::Broker, "listed no brokers; it may still be starting"));
        }
        if let Some(refusal) = refusal {
            return Err(refusal);
        }
        let version = application.commit(self, draft, &head, staged);
        tracing::debug!(%version, reason = %plan.reason, broker = %plan.broker, "metadata updated");
        Ok(Accepted { version, throttle: head.throttle })
    }
}

impl Application<'_> {
    fn stage<'b>(
        &mut self,
        writer: &mut Writer,
        known: &Cluster,
        decoder: &mut ResponseDecoder<'b>,
        mut topic: OpenTopic<'b>,
        staged: &mut Staged<'b>,
    ) -> Result<(), Error> {
        let Some(name) = topic.name else {
            return decoder.read_partitions(&mut topic).map(drop);
        };
        let old = known.topics.by_name(name);
        let state = match old {
            Some(old) => writer.tracked.in_slot(old.label().slot()),
            None => self.shared.registry.entry(name).map(|entry| writer.tracked.state(&entry)),
        };
        // A name can get its entry, from another thread, between two of its appearances.
        if state.as_ref().is_some_and(|state| state.seen_in == self.plan.id)
            || staged.discovered_names.contains(name)
        {
            return Err(decoder.duplicate(&topic));
        }
        let Some(state) = state else {
            if self.plan.topics.is_some() {
                return decoder.read_partitions(&mut topic).map(drop);
            }
            let merged = self.read(decoder, topic, None, &History::None)?;
            staged.signs.add(merged.signs);
            staged.discovered_names.insert(name);
            staged.discovered.push((name, merged));
            return Ok(());
        };

        state.seen_in = self.plan.id;
        let (old, history) = if self.starts_afresh { (None, &History::None) } else { (old, &state.history) };
        if let History::Mirrors(fingerprint, signs) = history
            && !old.is_some_and(|old| old.is_hinted())
            && decoder.skip_if_same(&mut topic, *fingerprint)
        {
            staged.signs.add(*signs);
            return Ok(());
        }
        let merged = self.read(decoder, topic, old.map(|old| &**old), history)?;
        staged.signs.add(merged.signs);
        staged.tracked.push((state.slot, merged));
        Ok(())
    }

    fn read<'b>(
        &mut self,
        decoder: &mut ResponseDecoder<'b>,
        mut topic: OpenTopic<'b>,
        old: Option<&Topic>,
        history: &History,
    ) -> Result<Merged, Error> {
        let mut partitions = decoder.read_partitions(&mut topic)?;
        if !self.trusts_epochs {
            partitions.forget_epochs();
        }
        Ok(self.merger.merge(old, history, topic.head, partitions, decoder.fingerprint(&topic)))
    }

    fn commit(
        &self,
        writer: &mut Writer,
        mut draft: Draft<'_>,
        head: &ResponseHead<'_>,
        staged: Staged<'_>,
    ) -> Version {
        let (shared, plan, now) = (self.shared, self.plan, self.merger.now);
        if self.starts_afresh {
            tracing::warn!(cluster_id = head.cluster_id, "adopting another cluster");
            writer.wipe(&mut draft, plan);
        }
        draft.reserve(staged.tracked.len() + staged.discovered.len());
        for (slot, merged) in staged.tracked {
            if let Some(state) = writer.tracked.in_slot(slot) {
                draft.store(state, merged, &head.nodes, now);
            }
        }
        for (name, merged) in staged.discovered {
            let state = writer.tracked.state(&shared.registry.batch().discover(name));
            state.seen_in = plan.id;
            draft.store(state, merged, &head.nodes, now);
        }
        let mut signs = staged.signs;
        signs.add(self.settle_omitted(writer, &mut draft, &head.nodes));
        if plan.is_full() {
            signs.add(self.sweep(writer, &mut draft, &head.nodes));
        }
        draft.set_nodes(&head.nodes, &mut writer.tracked);
        draft.cluster.controller = head.controller;
        if head.cluster_id.is_some() && head.cluster_id != draft.cluster.id() {
            draft.cluster.id = head.cluster_id.map(Arc::from);
        }

        writer.schedule.succeeded(plan.is_full(), signs.news, now);
        writer.rotation.succeeded(&plan.broker, signs.lagging);
        writer.counted.fenced_entries += u64::from(signs.fenced);
        if signs.lagging {
            writer.schedule.want_full(FetchReason::LaggingBroker);
        } else if signs.stale {
            writer.schedule.want_full(FetchReason::StaleRoute);
        }
        shared.progress.clear_failures();
        draft.publish(plan.serves, &mut writer.garbage)
    }

    /// A topic that was asked for by name and left out of the answer doesn't exist.
    fn settle_omitted(&self, writer: &mut Writer, draft: &mut Draft<'_>, nodes: &Arc<Nodes>) -> Signs {
        let mut signs = Signs::default();
        let asked = self.plan.topics.as_deref().unwrap_or_default();
        if self.plan.creates() {
            writer.tracked.creation_was_sent(asked);
        }
        for label in asked {
            if let Some(state) = writer.tracked.get_mut(label)
                && state.seen_in != self.plan.id
                && (self.plan.is_full() || !state.is_answered())
            {
                let merged = self.merger.fail(None, &History::None, unknown_topic());
                signs.add(merged.signs);
                draft.store(state, merged, nodes, self.merger.now);
            }
        }
        signs
    }

    /// After a full response: drops the topics that nobody wants, and marks the wanted ones that
    /// an all-topics response lacks.
    fn sweep(&self, writer: &mut Writer, draft: &mut Draft<'_>, nodes: &Arc<Nodes>) -> Signs {
        let (config, now) = (&self.shared.config, self.merger.now);
        let (mut signs, mut expired) = (Signs::default(), Vec::new());
        for state in writer.tracked.iter_mut() {
            let is_idle = state.sweep(now, config.metadata_max_idle);
            let is_absent =
                config.metadata_all_topics && state.seen_in != self.plan.id && state.is_answered();
            let is_unwanted = if config.metadata_all_topics {
                is_absent && (is_idle || !state.was_ever_used)
            } else {
                is_idle
            };
            if is_unwanted
                && let Some(entry) =
                    self.shared.registry.remove_if(state.entry.label.name(), |entry| !entry.has_handles())
            {
                expired.push(entry);
            } else if is_absent {
                let old = draft.cluster.topics.by_label(&state.entry.label).map(|old| &**old);
                // An all-topics response hides what is denied, so absence doesn't lift that verdict.
                if !old.and_then(Topic::error).is_some_and(ErrorCode::rejects_topic) {
                    let merged = self.merger.fail(old, &state.history, unknown_topic());
                    signs.add(merged.signs);
                    draft.store(state, merged, nodes, now);
                }
            }
        }
        draft.cluster.sweeps = draft.cluster.sweeps.wrapping_add(1);
        for entry in expired {
            tracing::debug!(topic = entry.label.name(), "no longer tracking a topic");
            writer.tracked.remove(&entry);
            draft.remove(entry);
        }
        signs
    }
}

fn unknown_topic() -> TopicHead {
    TopicHead { error: ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, ..TopicHead::default() }
}

impl Draft<'_> {
    /// Stores a merge's outcome. A topic that turned out the same stays shared with older snapshots.
    fn store(&mut self, state: &mut TopicState, merged: Merged, nodes: &Arc<Nodes>, now: Instant) {
        state.history = merged.history;
        state.mark_answered(now);
        let label = &state.entry.label;
        let is_same = self.cluster.topics.by_label(label).is_some_and(|old| {
            !old.is_hinted()
                && old.head() == merged.head
                && Arc::ptr_eq(old.nodes(), nodes)
                && old.arrays().is_identical(&merged.partitions)
        });
        if !is_same {
            self.put(&state.entry, Topic::new(label.clone(), nodes.clone(), merged.head, merged.partitions));
        }
    }
}

impl Writer {
    /// Drops all that the previous cluster said. The names stay tracked.
    fn wipe(&mut self, draft: &mut Draft<'_>, plan: &Plan) {
        for state in self.tracked.iter_mut() {
            state.history = History::None;
            draft.remove(state.entry.clone());
        }
        if !plan.is_full() {
            self.schedule.want_bootstrap();
        }
    }
}
