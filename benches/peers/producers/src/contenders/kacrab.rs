use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use kacrab::producer::{Producer, ProducerRecord, SendFuture};
use tokio::runtime::{Builder, Runtime};
use tokio::time::timeout;

use super::{BUFFER_BYTES, Contender, Input, Laps, common_settings, fail, hear, level};
use crate::case::{Case, Results};

/// How many records a thread sends in one turn.
const TURN_RECORDS: usize = 1024;
/// Its send spins while the buffer is full, so the senders wait when this many records are unanswered.
const WINDOW_RECORDS: usize = 32 * TURN_RECORDS;
/// Far longer than a window takes to drain.
const STALL: Duration = Duration::from_secs(2);

pub struct Kacrab {
    producer: Arc<Producer>,
    results: Results,
    runtime: Runtime,
}

impl Kacrab {
    pub fn connect(bootstrap: &str, case: Case) -> Self {
        // The senders have threads of their own, since a send that spins would stop a worker.
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let mut builder = Producer::builder()
            .set("bootstrap.servers", bootstrap)
            .set("buffer.memory", BUFFER_BYTES.to_string())
            // The kernel sizes the socket's buffer, as it does for the others.
            .set("send.buffer.bytes", "-1")
            .set("enable.metrics.push", "false");
        for (key, value) in common_settings(case) {
            builder = builder.set(key, value);
        }
        // With five, it reorders batches, resends them under a new producer id, and so writes records twice.
        builder = builder.set("max.in.flight.requests.per.connection", "1");
        if let Some(level) = level(case) {
            builder = builder.set(format!("compression.{}.level", case.codec), level.to_string());
        }
        let mut producer = runtime.block_on(builder.build()).unwrap();
        if case.results == Results::Dropped {
            // Without them, a failure that comes before the flush leaves no trace.
            producer.enable_metrics();
        }
        // A record of an unknown topic would take the slow queue, and so would all behind it.
        for topic in case.topic_names() {
            runtime.block_on(producer.partitions_for(&topic)).unwrap();
        }
        Self { producer: Arc::new(producer), results: case.results, runtime }
    }

    fn send(&self, number: usize, input: &'static Input) -> SendFuture {
        let key = Bytes::from_static(&input.key);
        let value = Bytes::from_static(&input.value);
        let record = ProducerRecord::topic_key_value(input.topic.clone(), key, value);
        let sent = match self.results {
            Results::Dropped => self.producer.send(record),
            Results::Each => self.producer.send_with_callback(record, move |result| hear(number, result)),
        };
        sent.unwrap_or_else(|error| fail(error))
    }

    fn wait_for(&self, record: SendFuture) {
        match self.runtime.block_on(async { timeout(STALL, record).await }) {
            Ok(result) => drop(result.unwrap_or_else(|error| fail(error))),
            Err(_) => {
                eprintln!("kacrab stalled, so it is flushed");
                self.flush();
            }
        }
    }

    /// On the worker, so that it doesn't race with the engine's own tasks.
    fn flush(&self) {
        let producer = self.producer.clone();
        let flushing = self.runtime.spawn(async move { producer.flush().await });
        self.runtime.block_on(flushing).unwrap().unwrap_or_else(|error| fail(error));
    }

    /// Threads take turns, because a send that meets another goes to a slow queue, with all behind it.
    fn send_laps(&self, laps: &Laps, thread: usize, turn: &Mutex<()>) {
        let _entered = self.runtime.enter();
        let mut turn_ends = VecDeque::new();
        while let Some(lap) = laps.take(thread) {
            let mut lap = lap.peekable();
            while lap.peek().is_some() {
                let held = turn.lock().unwrap();
                let sent = lap.by_ref().take(TURN_RECORDS).map(|(number, input)| self.send(number, input));
                turn_ends.extend(sent.last());
                drop(held);
                if turn_ends.len() * TURN_RECORDS * laps.threads > WINDOW_RECORDS {
                    self.wait_for(turn_ends.pop_front().unwrap());
                }
            }
        }
    }
}

impl Contender for Kacrab {
    fn saturate(&self, laps: &Arc<Laps>) {
        let turn = Mutex::new(());
        laps.on_each_thread(|thread| self.send_laps(laps, thread, &turn));
        self.flush();
        assert_eq!(self.producer.metrics().produce_error_count, 0);
    }

    fn send_timed(&self, number: usize, input: &'static Input) {
        let _entered = self.runtime.enter();
        drop(self.send(number, input));
    }
}
