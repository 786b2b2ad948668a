//! Workers that copy one topic into another, while everything around them fails.

use std::collections::BTreeMap;
use std::time::Duration;

use super::groups::GROUP;
use super::world::{UNIX_MS, World, at_once, config};
use super::{OUTPUT, TOPIC, for_each_seed, ms, secs};
use crate::broker_side::log::Valid;
use crate::wire::messages::Api;
use crate::{
    Consumer, Ending, ErrorCode, OffsetReset, Record, Transaction, TransactionError, TransactionalProducer,
};

const PARTITIONS: i32 = 3;
const KEYS: u32 = 6;
const APIS: [Api; 14] = [
    Api::InitProducerId,
    Api::AddPartitionsToTxn,
    Api::AddOffsetsToTxn,
    Api::TxnOffsetCommit,
    Api::TxnOffsetCommit,
    Api::EndTxn,
    Api::EndTxn,
    Api::Produce,
    Api::Produce,
    Api::FindCoordinator,
    Api::OffsetFetch,
    Api::Fetch,
    Api::Heartbeat,
    Api::JoinGroup,
];
const PASSING_CODES: [ErrorCode; 3] = [
    ErrorCode::COORDINATOR_LOAD_IN_PROGRESS,
    ErrorCode::COORDINATOR_NOT_AVAILABLE,
    ErrorCode::REQUEST_TIMED_OUT,
];

type Reached = BTreeMap<&'static str, usize>;

enum Stage {
    Between,
    Open(Transaction),
    Committing(Ending),
}

struct Worker {
    name: usize,
    /// Its producer's. Its consumer's is the next.
    client: usize,
    stage: Stage,
    producer: TransactionalProducer,
    consumer: Consumer,
    frozen_until: Duration,
}

impl Worker {
    fn start(world: &mut World, name: usize) -> Self {
        let config = config()
            .transactional_id(format!("worker-{name}"))
            .transaction_timeout(secs(5))
            .request_timeout(secs(1))
            .delivery_timeout(secs(4))
            .group_id(GROUP)
            .session_timeout(secs(3))
            .max_poll_interval(secs(6))
            .enable_auto_commit(false)
            .auto_offset_reset(OffsetReset::Earliest);
        let client = world.clients.len();
        let producer = world.transactional(config.clone());
        let mut consumer = world.consumer(config);
        consumer.subscribe([TOPIC]).unwrap();
        Self { name, client, stage: Stage::Between, producer, consumer, frozen_until: Duration::ZERO }
    }

    fn kill(&self, world: &mut World) {
        world.end(self.client);
        world.end(self.client + 1);
    }

    /// As the example does, but one step at a time. With `is_moody`, it also gives up transactions and waits.
    fn step(
        &mut self,
        world: &mut World,
        is_moody: bool,
        reached: &mut Reached,
    ) -> Result<(), TransactionError> {
        let mut is_in_mood = |one_in: u32| is_moody && world.rng.u32(..one_in) == 0;
        match std::mem::replace(&mut self.stage, Stage::Between) {
            Stage::Between => self.stage = Stage::Open(at_once(self.producer.begin_async(Duration::ZERO))?),
            Stage::Open(transaction) if is_in_mood(40) => {
                *reached.entry("dropped transactions").or_default() += 1;
                drop(transaction);
                self.consumer.rewind();
            }
            Stage::Open(transaction) => {
                for _ in 0..3 {
                    let Some(record) = self.consumer.poll(Duration::ZERO).unwrap() else { break };
                    let copy = Record::new(OUTPUT).optional_key(record.key()).optional_value(record.value());
                    transaction.try_send(copy.timestamp(UNIX_MS))?;
                }
                // Sometimes more than once in a transaction.
                if !is_in_mood(2) {
                    transaction.send_offsets(self.consumer.offsets_for_transaction().unwrap())?;
                    if !is_in_mood(3) {
                        self.stage = Stage::Committing(transaction.commit());
                        return Ok(());
                    }
                }
                self.stage = Stage::Open(transaction);
            }
            Stage::Committing(_) if is_in_mood(10) => *reached.entry("dropped commits").or_default() += 1,
            Stage::Committing(ending) => match at_once(ending.wait_async(Duration::ZERO)) {
                Err(TransactionError::Retry(_)) => self.stage = Stage::Committing(ending),
                outcome => outcome?,
            },
        }
        Ok(())
    }
}

struct Run<'a> {
    world: World,
    workers: Vec<Worker>,
    appended: u32,
    reached: &'a mut Reached,
}

impl Run<'_> {
    fn note(&mut self, what: &'static str) {
        *self.reached.entry(what).or_default() += 1;
    }

    fn append(&mut self) {
        let key = self.appended % KEYS;
        let batch = Valid::own([(&[key as u8][..], Some(&self.appended.to_be_bytes()[..]))], UNIX_MS, |_| {});
        self.world.brokers.partitions[(key % PARTITIONS as u32) as usize].append(&batch.bytes).unwrap();
        self.appended += 1;
    }

    fn restart(&mut self, index: usize) {
        self.workers[index].kill(&mut self.world);
        self.workers[index] = Worker::start(&mut self.world, self.workers[index].name);
    }

    fn step(&mut self, is_moody: bool, time: Duration) {
        for index in 0..self.workers.len() {
            let worker = &mut self.workers[index];
            if worker.frozen_until > self.world.elapsed() {
                continue;
            }
            self.world.frozen.retain(|client| ![worker.client, worker.client + 1].contains(client));
            match worker.step(&mut self.world, is_moody, self.reached) {
                Ok(()) | Err(TransactionError::Retry(_)) => {}
                Err(TransactionError::Abort(_)) => {
                    worker.consumer.rewind();
                    self.note("aborts");
                }
                Err(TransactionError::Fatal(_)) => {
                    self.restart(index);
                    self.note("fenced workers");
                }
            }
        }
        self.world.run_for(time);
    }

    fn disturb(&mut self) {
        let index = self.world.rng.usize(..self.workers.len());
        let name = match self.world.rng.u8(..16) {
            0 => {
                self.restart(index);
                "killed workers"
            }
            1 => {
                let worker = &mut self.workers[index];
                worker.frozen_until = self.world.elapsed() + secs(self.world.rng.u64(1..8));
                self.world.frozen.extend([worker.client, worker.client + 1]);
                "frozen workers"
            }
            _ => self.world.disturb(&APIS, &PASSING_CODES),
        };
        self.note(name);
    }

    fn output(&self) -> Vec<Vec<u32>> {
        let brokers = &self.world.brokers;
        (brokers.first_output..brokers.partitions.len())
            .map(|index| brokers.committed_numbers(index))
            .collect()
    }
}

fn copy_through_faults(seed: u64, reached: &mut Reached) {
    let mut world = World::new(seed, PARTITIONS);
    world.has_jitter = true;
    world.brokers.add_output(PARTITIONS);
    world.brokers.set_transaction_version(1 + (seed % 2) as i16);
    world.brokers.transactions.marker_delay = ms(world.rng.u64(1..60));
    let workers = (0..world.rng.usize(1..=3)).map(|name| Worker::start(&mut world, name)).collect();
    let mut run = Run { world, workers, appended: 0, reached };
    for _ in 0..200 {
        run.append();
        if run.world.rng.u8(..8) == 0 {
            run.disturb();
        }
        let time = ms(*run.world.rng.choice(&[2, 10, 30, 200]).unwrap());
        run.step(true, time);
    }

    run.world.heal_brokers();
    run.world.faults.clear();
    let deadline = run.world.elapsed() + secs(300);
    let is_all_committed = |run: &mut Run<'_>| {
        let brokers = &mut run.world.brokers;
        (0..PARTITIONS)
            .all(|number| brokers.committed(number) == Some(brokers.partitions[number as usize].end))
    };
    while !is_all_committed(&mut run) {
        assert!(run.world.elapsed() < deadline, "the workers never finish");
        run.step(false, ms(50));
    }
    // For the requests that are still on their way, and for what they may open.
    for worker in &run.workers {
        worker.kill(&mut run.world);
    }
    run.world.run_for(secs(41));
    run.world.run_for(secs(6));
    run.world.run_for(secs(1));
    assert!(
        run.world.brokers.partitions.iter().all(|partition| partition.open.is_empty()),
        "a transaction hangs"
    );

    let mut by_key = vec![Vec::new(); KEYS as usize];
    run.output().concat().into_iter().for_each(|number| by_key[(number % KEYS) as usize].push(number));
    let expected = (0..KEYS).map(|key| Vec::from_iter((key..run.appended).step_by(KEYS as usize)));
    assert_eq!(by_key, Vec::from_iter(expected));
    assert!(is_all_committed(&mut run), "a late request has moved an offset");
}

#[test]
fn each_record_is_copied_once_and_in_order_for_its_key() {
    let mut reached = Reached::new();
    if for_each_seed(40, 1000, |seed| copy_through_faults(seed, &mut reached)) {
        println!("{reached:?}");
        let wanted = [
            "aborts",
            "fenced workers",
            "killed workers",
            "frozen workers",
            "dropped commits",
            "lost replies",
            "late requests",
        ];
        assert!(wanted.iter().all(|what| reached.get(what) > Some(&2)), "{reached:?}");
    }
}
