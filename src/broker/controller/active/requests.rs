//! What the elected controller can be asked directly, rather than through the store.

use super::Active;
use crate::ErrorCode;
use crate::broker_side::controller::Outcome;
use crate::broker_side::controller::election::Motion;
use crate::broker_side::controller::state::Selection;

impl Active<'_> {
    /// Holds an election for each of these partitions, or for all, and says how each went.
    pub(crate) fn elect(
        &mut self,
        motion: Motion,
        named: Option<&[(String, i32)]>,
    ) -> Outcome<Vec<(String, i32, ErrorCode)>> {
        let selection = match named {
            Some(named) => {
                self.reign.state.select_named(named.iter().map(|(name, number)| (&**name, *number as usize)))
            }
            None => self.reign.state.select(|_| true),
        };
        let changed = self.hold_election(motion, &selection)?;

        let has = |selection: &Selection, name: &str, number: i32| {
            selection.get(name).is_some_and(|numbers| numbers.binary_search(&(number as usize)).is_ok())
        };
        let live = self.live();
        let outcome = |(name, number): (&String, i32)| {
            let code = match self.reign.state.topics.get(name) {
                _ if has(&changed, name, number) => ErrorCode::NONE,
                Some(topic) if has(&selection, name, number) => self
                    .decide(motion, name, &topic.partitions[number as usize], number as usize, &live)
                    .err()
                    .unwrap_or_default(),
                Some(topic) if topic.deletion.is_some() => ErrorCode::INVALID_TOPIC_EXCEPTION,
                _ => ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
            };
            (name.clone(), number, code)
        };
        Ok(match named {
            Some(named) => named.iter().map(|(name, number)| outcome((name, *number))).collect(),
            None => {
                let all = selection
                    .iter()
                    .flat_map(|(name, numbers)| numbers.iter().map(move |number| (name, *number as i32)));
                all.map(outcome).filter(|(_, _, code)| *code != ErrorCode::ELECTION_NOT_NEEDED).collect()
            }
        })
    }

    /// Moves leaderships off a broker and takes it out of ISRs. Returns the partitions with other
    /// replicas that it still leads.
    pub(crate) fn shut_down(&mut self, broker: i32) -> Outcome<Selection> {
        if self.reign.state.brokers.contains_key(&broker) {
            self.reign.shutting_down.insert(broker);
            self.enact_and_send(Motion::Evacuate, &self.hosted_by(&[broker]))?;
        }
        Ok(self.reign.state.select(|partition| {
            partition.replicas.len() > 1
                && partition.state.as_ref().is_some_and(|state| state.leader == broker)
        }))
    }

    pub(crate) fn id(&self) -> i32 {
        self.id
    }

    /// Whether every broker has confirmed all that there is to tell.
    pub(crate) fn is_idle(&self) -> bool {
        self.reign.queues.are_empty()
    }

    /// The body of a full update.
    pub(crate) fn describe(&self) -> Vec<u8> {
        self.reign.state.update(self.id, self.reign.epoch, None)
    }
}
