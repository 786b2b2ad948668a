//! The records of a batch that came through a scope, and telling their scopes and listeners how they ended.

use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::outcome::Part;
use super::scope::Ticket;
use super::{Delivered, Scope};
use crate::client::producer::memory::Charge;
use crate::publish::warm::warm_for_writing;
use crate::sync::Arc;

/// How far back a record looks for its scope's ticket, before it takes another.
const TICKETS_SEARCHED: usize = 8;
/// A run never grows, since an allocator keeps much of what moving would leave behind.
const MAX_RUN_ENTRIES: usize = 256;
/// For its place in the list, and for a scope that lives only for its records.
const TICKET_OVERHEAD: usize = 128;

/// Who is to hear of a record.
#[derive(Clone, Copy)]
pub(crate) struct Watcher<'a> {
    scope: &'a Arc<Scope>,
    /// Of the ticket that it has already, if it has waited for its topic.
    generation: Option<u64>,
}

impl<'a> Watcher<'a> {
    #[inline(always)]
    pub(crate) fn new(scope: &'a Arc<Scope>) -> Self {
        Self { scope, generation: None }
    }

    #[inline(always)]
    fn address(&self) -> usize {
        std::ptr::from_ref::<Scope>(self.scope).addr()
    }

    fn can_use(&self, ticket: &Ticket) -> bool {
        Arc::ptr_eq(&ticket.scope, self.scope) && self.generation.is_none_or(|own| ticket.generation <= own)
    }
}

struct Entry {
    index: u32,
    ticket: u32,
    tag: u64,
    timestamp: i64,
}

#[derive(Default)]
pub(super) struct Watch {
    /// The scope of the last ticket, by its address, so that a record needn't load that ticket.
    last_scope: usize,
    tickets: Vec<Ticket>,
    /// By their indexes, in runs that never move. This is the newest.
    entries: Vec<Entry>,
    earlier_entries: Vec<Vec<Entry>>,
    /// Later batches of the partition that have ended first. Listeners hear of them after this one.
    later: Vec<(Watch, Part)>,
}

impl Watch {
    #[inline(always)]
    pub(super) fn add(
        &mut self,
        watcher: Watcher<'_>,
        index: u32,
        tag: u64,
        timestamp: i64,
        expected: usize,
        charge: &mut Charge,
    ) {
        let is_as_last = watcher.address() == self.last_scope && watcher.generation.is_none();
        let ticket = if is_as_last && self.entries.len() < self.entries.capacity() {
            self.tickets.len() - 1
        } else {
            self.make_room(watcher, expected, charge)
        };
        self.entries.push(Entry { index, ticket: ticket as u32, tag, timestamp });
        warm_for_writing(self.entries.as_ptr_range().end.wrapping_add(2).cast());
    }

    /// Gives the position of the watcher's ticket.
    #[inline(never)]
    fn make_room(&mut self, watcher: Watcher<'_>, expected: usize, charge: &mut Charge) -> usize {
        let mut bytes = 0;
        if self.entries.len() == self.entries.capacity() {
            let more = (2 * self.entries.len()).max(expected.next_power_of_two()).min(MAX_RUN_ENTRIES);
            let full = mem::replace(&mut self.entries, Vec::with_capacity(more));
            self.earlier_entries.extend((!full.is_empty()).then_some(full));
            bytes += more * size_of::<Entry>();
        }
        let recent =
            self.tickets.iter().rev().take(TICKETS_SEARCHED).position(|ticket| watcher.can_use(ticket));
        if recent.is_none() {
            self.tickets.push(Ticket::new(watcher.scope, watcher.generation));
            self.last_scope = watcher.address();
            bytes += TICKET_OVERHEAD;
        }
        if bytes > 0 {
            charge.overdraw(bytes);
        }
        self.tickets.len() - 1 - recent.unwrap_or(0)
    }

    /// Of its first record.
    pub(super) fn watcher(&self) -> Option<Watcher<'_>> {
        self.tickets
            .first()
            .map(|ticket| Watcher { scope: &ticket.scope, generation: Some(ticket.generation) })
    }

    /// Gives the records from `index` on.
    pub(super) fn split_off(&mut self, index: u32) -> Self {
        if !self.earlier_entries.is_empty() {
            self.entries = self.earlier_entries.drain(..).flatten().chain(self.entries.drain(..)).collect();
        }
        let entries = self.entries.split_off(self.entries.partition_point(|entry| entry.index < index));
        Self { tickets: self.tickets.clone(), entries, later: mem::take(&mut self.later), ..Self::default() }
    }

    pub(super) fn has_listeners(&self) -> bool {
        !self.later.is_empty() || self.tickets.iter().any(|ticket| ticket.scope.listener.is_some())
    }

    pub(super) fn tell_after(mut self, earlier: &mut Self, part: Part) {
        let later = mem::take(&mut self.later);
        earlier.later.push((self, part));
        earlier.later.extend(later);
    }

    /// Runs listeners, so no lock may be held. The tickets go last, so that a flush ends after all that.
    pub(super) fn tell(self, topic: &std::sync::Arc<str>, part: &Part) {
        let mut fate = part.written.as_ref().map(|receipt| (Delivered::new(topic.clone(), receipt), receipt));
        let runs = self.earlier_entries.iter().chain([&self.entries]);
        for entries in runs.flat_map(|run| run.chunk_by(|a, b| a.ticket == b.ticket)) {
            let scope = &self.tickets[entries[0].ticket as usize].scope;
            if let Err(error) = fate {
                scope.tally.count_failures(entries.len() as u64, error);
            }
            let Some(listener) = &scope.listener else { continue };
            let mut listener = listener.lock();
            for entry in entries {
                if let Ok((delivered, receipt)) = &mut fate {
                    delivered.move_to(receipt, entry.index - part.records.start, entry.timestamp);
                }
                let fate = fate.as_ref().map(|(delivered, _)| delivered).map_err(|error| *error);
                // The panic has been printed. It must not cost the other records their answers.
                let _ = catch_unwind(AssertUnwindSafe(|| listener(entry.tag, fate)));
            }
        }
        for (watch, part) in self.later {
            watch.tell(topic, &part);
        }
    }
}
