//! One Fetch at a time on one connection, within the prefetch limit.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use super::cursor::Cursors;
use super::responses::{Summary, on_fetched};
use super::session::Session;
use crate::client::consumer::prefetch::{Held, Prefetch};
use crate::client::engine::{Channel, Dispatcher, Pending};
use crate::wire::messages::fetch::FetchRequest;
use crate::wire::messages::millis;
use crate::{Config, Node};

/// What a response may have besides batches, and for each partition, without counting as larger than was asked for.
const SLACK_BYTES: usize = 16 << 10;
const SLACK_BYTES_FOR_A_PARTITION: usize = 64;

/// What is left of `prefetch.max.bytes` in this turn.
pub(super) struct Room<'a> {
    prefetch: &'a Arc<Prefetch>,
    limit: usize,
    /// For responses under way.
    reserved: usize,
    /// The most that one request may ask for.
    share: usize,
    /// Whether someone has been turned down. Nobody passes them.
    pub(super) is_short: bool,
}

impl<'a> Room<'a> {
    /// With what each busy broker has reserved.
    pub(super) fn new(
        prefetch: &'a Arc<Prefetch>,
        brokers: impl Iterator<Item = usize> + Clone,
        config: &Config,
    ) -> Self {
        // Half is for responses under way, in equal shares, so that idle brokers' long polls can't take all.
        let share = (config.prefetch_max_bytes / 2 / brokers.clone().count().max(1))
            .min(config.fetch_max_bytes)
            .min(config.receive_message_max_bytes / 2);
        Self { prefetch, limit: config.prefetch_max_bytes, reserved: brokers.sum(), share, is_short: false }
    }

    fn fits(&self, bytes: usize) -> bool {
        self.prefetch.used() + self.reserved + bytes <= self.limit
    }

    /// What is free will do, down to one partition's worth.
    fn reserve(&mut self, partitions: usize, bytes_for_each: usize) -> Option<usize> {
        let free = self.limit.saturating_sub(self.prefetch.used() + self.reserved);
        let bytes =
            partitions.saturating_mul(bytes_for_each).min(free.max(bytes_for_each)).min(self.share).max(1);
        self.is_short |= !self.fits(bytes) && self.prefetch.used() + self.reserved > 0;
        self.reserved += if self.is_short { 0 } else { bytes };
        (!self.is_short).then_some(bytes)
    }

    /// A broker sends a first batch whatever its size. One such may pass the limit, so that each is read in the end.
    fn enlarge(&mut self, reserved: usize, size: usize) -> Option<Held> {
        self.is_short |= !self.fits(size - reserved) && self.prefetch.used() > self.limit / 2;
        self.reserved -= if self.is_short { 0 } else { reserved };
        (!self.is_short).then(|| self.prefetch.hold(size))
    }
}

struct Flight {
    pending: Pending<FetchRequest>,
    reserved: usize,
    /// In place of the reservation, for a response that is larger.
    _admitted: Option<Held>,
    /// Whether it asks for records that are known to be there.
    has_backlog: bool,
}

pub(super) struct Lane {
    channel: Channel,
    pub(super) session: Session,
    flight: Option<Flight>,
}

fn capped(count: usize) -> i32 {
    count.try_into().unwrap_or(i32::MAX)
}

impl Lane {
    pub(super) fn new(channel: Channel) -> Self {
        Self { channel, session: Session::new(channel == Channel::Fetch), flight: None }
    }

    pub(super) fn is_idle(&self) -> bool {
        self.flight.is_none() && self.session.len() == 0
    }

    pub(super) fn is_in_flight(&self) -> bool {
        self.flight.is_some()
    }

    /// Whether the broker may be waiting for records to answer with.
    pub(super) fn may_be_held(&self) -> bool {
        self.flight.as_ref().is_some_and(|flight| !flight.has_backlog)
    }

    pub(super) fn is_announced(&self) -> bool {
        self.flight.as_ref().is_some_and(|flight| flight.pending.announced_size().is_some())
    }

    pub(super) fn reserved(&self) -> usize {
        self.flight.as_ref().map_or(0, |flight| flight.reserved)
    }

    /// Takes the `waiting` ones in, if there is room.
    pub(super) fn send(
        &mut self,
        waiting: &mut Cursors,
        wait: Duration,
        node: &Node,
        room: &mut Room<'_>,
        dispatcher: &mut Dispatcher,
    ) {
        let config = &dispatcher.context.config;
        waiting.retain(|cursor| cursor.is_wanted());
        let partitions = self.session.len() + waiting.len();
        if partitions == 0 {
            return;
        }
        let Some(max_bytes) = room.reserve(partitions, config.max_partition_fetch_bytes) else {
            return;
        };
        let has_backlog = waiting.iter().any(|cursor| cursor.end > Some(cursor.place().offset));
        let request = FetchRequest {
            max_wait_ms: millis(wait),
            min_bytes: capped(config.fetch_min_bytes.min(max_bytes)),
            max_bytes: capped(max_bytes),
            isolation_level: config.isolation_level as i8,
            rack: config.client_rack.clone(),
            ..self.session.next_request(mem::take(waiting), capped(config.max_partition_fetch_bytes))
        };
        let allowance = max_bytes + SLACK_BYTES + partitions * SLACK_BYTES_FOR_A_PARTITION;
        let pending = dispatcher.send_with_allowance(request, node, self.channel, allowance);
        self.flight = Some(Flight { pending, reserved: max_bytes, _admitted: None, has_backlog });
    }

    pub(super) fn give_up(&mut self) -> Cursors {
        self.flight = None;
        self.session.restart()
    }

    /// Lets in a response that is larger than was asked for, if there is room.
    pub(super) fn admit(&mut self, room: &mut Room<'_>) {
        if let Some(flight) = &mut self.flight
            && let Some(size) = flight.pending.announced_size()
            && let Some(held) = room.enlarge(flight.reserved, size)
        {
            flight.pending.admit();
            flight.reserved = 0;
            flight._admitted = Some(held);
        }
    }

    /// Once its request has ended, adds the partitions that must be planned again.
    pub(super) fn finish(
        &mut self,
        changed: &mut Cursors,
        prefetch: &Arc<Prefetch>,
        dispatcher: &Dispatcher,
    ) -> Option<Summary> {
        let outcome = self.flight.as_ref()?.pending.take()?;
        self.flight = None;
        Some(match outcome {
            Ok(response) => on_fetched(&mut self.session, &response, changed, prefetch, dispatcher),
            Err(error) => {
                let mut cursors = self.session.restart();
                cursors.iter_mut().for_each(|cursor| cursor.fail(&error, dispatcher));
                changed.extend(cursors);
                Summary::default()
            }
        })
    }
}
