//! Many records in one call: grouped by partition, and then appended group by group.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::ops::Range;
use std::task::Poll;

use super::accumulator::{PartitionQueue, Refused, Stamped};
use super::memory::Claim;
use super::placer::Placer;
use super::shared::Shared;
use super::waiting::{Patience, Wait, at_once};
use super::yielding::Turn;
use super::{Deliveries, Producer, Record};
use crate::publish::warm::warm_all;
use crate::sync::Arc;
use crate::sync::atomic::Ordering;
use crate::time::unix_ms;
use crate::{Error, ErrorKind};

/// So many stay in the cache between being routed and being copied.
const BLOCK_RECORDS: usize = 2048;
/// Records follow each other so fast here that memory must be asked for well before it is needed.
const WARM_AHEAD_BYTES: usize = 1024;

impl Producer {
    /// Sends all the records, as a [`send`](Self::send) of each would, at a fraction of the cost. It takes 2,048 at a time,
    /// looks up each topic once for them, hashes their keys together, and locks each partition once.
    ///
    /// Each partition gets its records in their order. One that is refused fails alone, but once one has found no room
    /// within `max.block.ms`, all that haven't been accepted by then are refused. Those needn't be the last of the call, so
    /// retry by each record's [`fate`](Deliveries::fate). Only the result tells of refused records: no flush or listener does.
    ///
    /// ```
    /// # #[cfg(feature = "embedded")] {
    /// use kmeta::Record;
    ///
    /// # let cluster = kmeta::embedded::EmbeddedCluster::builder().brokers(1).topic("orders", 6, 1).start()?;
    /// # let producer = kmeta::Producer::connect(kmeta::Config::new(cluster.bootstrap_servers()))?;
    /// // Two columns. Arrow's arrays iterate in the same way.
    /// let keys = [Some("ann"), None, Some("ann")];
    /// let values = ["two apples", "a pear", "a plum"];
    /// let rows = keys.into_iter().zip(values);
    /// let deliveries = producer.send_many(rows.map(|(key, value)| Record::new("orders").optional_key(key).value(value)));
    ///
    /// deliveries.wait()?; // an error if any record has failed
    /// let partition = |row| Some(deliveries.fate(row)?.ok()?.partition());
    /// assert_eq!(partition(0), partition(2));
    /// # }
    /// # Ok::<(), kmeta::Error>(())
    /// ```
    pub fn send_many<'a>(&self, records: impl IntoIterator<Item = Record<'a>>) -> Deliveries {
        at_once(self.send_blocks(records.into_iter(), Patience::Blocking))
    }

    /// See [`send_many`](Self::send_many). It takes all the records from the iterator at once. If the future is dropped before
    /// it is ready, those that it has accepted by then are still sent: the first of each partition, up to some point.
    pub fn send_many_async<'a>(
        &self,
        records: impl IntoIterator<Item = Record<'a>>,
    ) -> impl Future<Output = Deliveries> + Send {
        // A future that held an iterator with a closure could not be spawned.
        let records = Vec::from_iter(records);
        async move {
            if let Some(turn) = poll_fn(|context| Poll::Ready(Turn::take(context.waker()))).await {
                turn.wait().await;
            }
            self.send_blocks(records.into_iter(), Patience::Async).await
        }
    }

    async fn send_blocks<'a>(
        &self,
        mut records: impl Iterator<Item = Record<'a>>,
        patience: Patience,
    ) -> Deliveries {
        let expected = records.size_hint().0;
        let mut call = Call {
            producer: self,
            block: Vec::with_capacity(expected.min(BLOCK_RECORDS)),
            first_position: 0,
            order: Vec::new(),
            groups: VecDeque::new(),
            deliveries: Deliveries::new(expected.min(1 << 20)),
            stopped_by: None,
        };
        loop {
            call.block.clear();
            call.block.extend(records.by_ref().take(BLOCK_RECORDS));
            call.send_block(patience).await;
            if call.block.len() < BLOCK_RECORDS {
                return call.deliveries;
            }
        }
    }
}

/// Some of `Call::order`, for one partition. Without a queue, each is sent as by itself.
struct Group {
    queue: Option<Arc<PartitionQueue>>,
    rows: Range<usize>,
}

struct Call<'p, 'a> {
    producer: &'p Producer,
    block: Vec<Record<'a>>,
    first_position: usize,
    /// Rows of the block, in the order of the groups.
    order: Vec<usize>,
    groups: VecDeque<Group>,
    deliveries: Deliveries,
    /// Why no more records are taken.
    stopped_by: Option<Error>,
}

impl Call<'_, '_> {
    async fn send_block(&mut self, patience: Patience) {
        let shared = &*self.producer.front.shared;
        self.first_position = self.deliveries.len();
        self.deliveries.add_rows(self.block.len());
        self.plan(shared);
        let mut claim = Claim::InTurn;
        let mut wait: Option<(usize, Wait<'_>)> = None;
        while let Err((row, refused)) = self.append(shared, claim) {
            wait.take_if(|(waiting_row, _)| *waiting_row != row);
            let (_, wait) = wait.get_or_insert_with(|| (row, Wait::new(shared, patience)));
            let is_closed = matches!(refused, Refused::Closed | Refused::Retired);
            claim = wait.overcome(refused, &self.block[row]).await.unwrap_or_else(|error| {
                if is_closed || error.kind() == ErrorKind::BufferFull {
                    self.stopped_by = Some(error.clone());
                }
                self.deliveries.note_refusal(self.first_position + row, error);
                self.groups[0].rows.start += 1;
                Claim::InTurn
            });
        }
    }

    fn plan(&mut self, shared: &Shared) {
        let Self { block, order, groups, .. } = self;
        order.clear();
        let mut rows = Vec::from_iter(0..block.len());
        let is_same = |a: &str, b: &str| std::ptr::eq(a, b) || a == b;
        let has_one_topic = block.iter().all(|record| is_same(record.topic, block[0].topic));
        if !has_one_topic {
            rows.sort_by_key(|row| block[*row].topic);
        }
        let mut own = shared.placers.own().ok().filter(|_| self.stopped_by.is_none());
        for rows in rows.chunk_by(|a, b| has_one_topic || is_same(block[*a].topic, block[*b].topic)) {
            let add = |queue, positions: &[usize]| {
                let start = order.len();
                order.extend(positions.iter().map(|position| rows[*position]));
                groups.push_back(Group { queue, rows: start..order.len() });
            };
            let placer = own.as_mut().map(|own| own.get(&shared.context.metadata));
            if placer.and_then(|placer| placer.group(shared, block, rows, add)).is_none() {
                groups.push_back(Group { queue: None, rows: order.len()..order.len() + rows.len() });
                order.extend(rows);
            }
        }
    }

    /// Goes on until a record is refused, and gives that one's row.
    fn append(&mut self, shared: &Shared, mut claim: Claim) -> Result<(), (usize, Refused)> {
        let mut ring = None;
        let now = unix_ms();
        let mut outcome = Ok(());
        while let Some(group) = self.groups.front_mut() {
            let Self { producer, block, first_position, order, deliveries, .. } = self;
            let may_go_on = !shared.is_closing.load(Ordering::Relaxed)
                && (!shared.accumulator.budget.is_short() || !matches!(claim, Claim::InTurn));
            let mut rows = order[group.rows.clone()].iter().map(|row| (*row, &block[*row]));
            outcome = match (&self.stopped_by, &group.queue) {
                (Some(error), _) => {
                    for (row, record) in rows {
                        deliveries.note_refusal(*first_position + row, left_over(error, record));
                    }
                    Ok(())
                }
                (None, Some(queue)) if may_go_on => {
                    let mut appender = shared.accumulator.lock(queue);
                    let outcome = rows.try_for_each(|(row, record)| {
                        let stamped =
                            Stamped::new(record, record.timestamp.unwrap_or(now), producer.watcher());
                        shared.settings.check(&stamped).map_err(|refused| (row, refused))?;
                        match appender.append_quickly(&stamped, WARM_AHEAD_BYTES) {
                            Some(promise) => {
                                deliveries.note_appended(*first_position + row, promise, stamped.timestamp)
                            }
                            None => {
                                let delivery = appender
                                    .append(&stamped, &mut claim)
                                    .map_err(|refused| (row, refused))?;
                                deliveries.note_delivery(*first_position + row, &delivery);
                            }
                        }
                        Ok(())
                    });
                    ring = ring.max(appender.unlock());
                    outcome
                }
                (None, Some(_)) => rows.next().map_or(Ok(()), |(row, record)| {
                    let is_closing = shared.is_closing.load(Ordering::Relaxed);
                    // A record that is too large mustn't get in line.
                    let invalid = shared.settings.check(&Stamped::new(record, now, None)).err();
                    Err((row, invalid.unwrap_or(if is_closing { Refused::Closed } else { Refused::Full })))
                }),
                (None, None) => rows.try_for_each(|(row, record)| {
                    let delivery = producer.attempt(record, &mut claim).map_err(|refused| (row, refused))?;
                    deliveries.note_delivery(*first_position + row, &delivery);
                    Ok(())
                }),
            };
            if let Err((row, refused)) = &outcome {
                group.rows.start += order[group.rows.clone()].partition_point(|earlier| earlier < row);
                if matches!(refused, Refused::Retired) && group.queue.is_some() {
                    // Their partitions are chosen anew, so they go back to the order of the call.
                    let rows = group.rows.start..order.len();
                    order[rows.clone()].sort_unstable();
                    self.groups = [Group { queue: None, rows }].into();
                    outcome = Ok(());
                    continue;
                }
                break;
            }
            self.groups.pop_front();
            // One partition for each turn in the line, or a call would keep its grant for as long as it has records.
            claim = Claim::InTurn;
        }
        // Once for all, so that one request can take them.
        if let Some(urgency) = ring {
            shared.accumulator.inbox.ring(urgency);
        }
        outcome
    }
}

fn left_over(cause: &Error, record: &Record<'_>) -> Error {
    let message = match cause.kind() {
        ErrorKind::BufferFull => "another record of the call found no room in the buffer",
        _ => "the producer has ended",
    };
    cause.reworded(message.into()).of_record(record.topic, record.partition)
}

impl Placer {
    /// Calls `add` for each partition, with its positions among these rows, which have one topic. `None`, before any such call, if
    /// they can't go straight into batches.
    fn group(
        &mut self,
        shared: &Shared,
        block: &[Record<'_>],
        rows: &[usize],
        mut add: impl FnMut(Option<Arc<PartitionQueue>>, &[usize]),
    ) -> Option<()> {
        let (slot, topic, cluster) = self.reader.topic_in_cluster(block[rows[0]].topic)?;
        let known = self.topics.get(slot, topic, shared).ok().filter(|known| !known.queues.is_holding())?;
        let records = rows.iter().map(|row| &block[*row]);
        if records.clone().all(|record| known.goes_by_key(record)) {
            // They are copied in another order than this, which the processor can't foresee.
            let warm_value = |record: &&Record<'_>| {
                record.value.iter().for_each(|value| warm_all(&value[..value.len().min(256)]))
            };
            let keys = records.inspect(warm_value).map(|record| record.key.unwrap_or_default());
            topic.group_rows_with(keys, &mut known.standard, cluster, &mut self.groups).ok()?;
        } else {
            self.groups.clear();
            for record in records {
                let number = known.choose(topic, cluster, &shared.settings, record).ok()?;
                topic.partition(number)?;
                self.groups.push(&[number as u32]);
                if known.is_sticky(record) {
                    let bytes = Stamped::new(record, 0, None).bytes(0, 0);
                    known.sticky.note(bytes, false, shared.accumulator.batch_bytes);
                }
            }
            self.groups.sort(topic);
        }
        for (route, positions) in self.groups.iter() {
            let queue = known.queue(&shared.accumulator, route.partition(), topic).ok();
            add(queue, positions);
        }
        Some(())
    }
}
