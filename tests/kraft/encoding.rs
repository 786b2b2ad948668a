//! Writes metadata records, batches and snapshots as Kafka's message specs lay them out.

#![allow(dead_code, reason = "the benchmark uses a part")]

pub type Value = Vec<u8>;

fn varint(mut value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
    bytes
}

fn array<T>(items: &[T], item: impl Fn(&T) -> Vec<u8>) -> Vec<u8> {
    varint(items.len() as u64 + 1).into_iter().chain(items.iter().flat_map(item)).collect()
}

fn text(text: &str) -> Vec<u8> {
    [&varint(text.len() as u64 + 1), text.as_bytes()].concat()
}

pub fn ids(ids: &[i32]) -> Vec<u8> {
    array(ids, |id| id.to_be_bytes().into())
}

pub fn uuids(uuids: &[u128]) -> Vec<u8> {
    array(uuids, |uuid| uuid.to_be_bytes().into())
}

pub fn record(record_type: u8, version: u8, fields: &[&[u8]], tags: &[(u8, Vec<u8>)]) -> Value {
    let tagged =
        tags.iter().flat_map(|(tag, value)| [vec![*tag], varint(value.len() as u64), value.clone()].concat());
    [vec![1, record_type, version], fields.concat(), vec![tags.len() as u8], tagged.collect()].concat()
}

/// The one that a broker's replicas are in, unless a test says otherwise.
pub fn directory(broker: i32) -> u128 {
    fastrand::Rng::with_seed(broker as u64).u128(10_000..)
}

/// Fenced, with its id as its epoch and a spare directory. The listeners' ports count up from 9000 + 10 × id.
pub fn register(id: i32, listeners: &[&str], version: u8) -> Value {
    register_at(id, "host", 9000 + 10 * id as u16, listeners, version)
}

pub fn register_at(id: i32, host: &str, first_port: u16, listeners: &[&str], version: u8) -> Value {
    let numbered = Vec::from_iter(listeners.iter().zip(first_port..));
    let endpoints = array(&numbered, |(name, port)| {
        [&text(name)[..], &text(host), &port.to_be_bytes(), &[0; 3]].concat()
    });
    let features = array(&["metadata.version"], |name| [&text(name)[..], &[0, 1, 0, 30, 0]].concat());
    let since = |first: u8| &[0][..usize::from(version >= first)];
    let epoch = i64::from(id).to_be_bytes();
    let fields =
        [&id.to_be_bytes(), since(2), &[7; 16], &epoch, &endpoints, &features, &text("rack"), &[1], since(1)];
    record(0, version, &fields, &Vec::from_iter((version >= 3).then(|| (0, uuids(&[5000, directory(id)])))))
}

/// Of type 1, 7, 8 or 17.
pub fn of_broker(record_type: u8, version: u8, id: i32, tags: &[(u8, Vec<u8>)]) -> Value {
    record(record_type, version, &[&id.to_be_bytes(), &i64::from(id).to_be_bytes()], tags)
}

pub fn fence(id: i32, is_fenced: bool) -> Value {
    of_broker(17, 0, id, &[(0, vec![if is_fenced { 1 } else { 0xff }])])
}

/// Brokers from 1 on, unfenced, with the listeners A and B.
pub fn brokers(count: i32) -> Vec<Value> {
    (1..=count).flat_map(|id| [register(id, &["A", "B"], 3), fence(id, false)]).collect()
}

pub fn topic(id: u128, name: &str) -> Value {
    record(2, 0, &[&text(name), &id.to_be_bytes()], &[])
}

pub fn remove_topic(id: u128) -> Value {
    record(9, 0, &[&id.to_be_bytes()], &[])
}

/// All are in sync, and the first leads in epoch 0.
pub fn partition_in(version: u8, topic: u128, number: i32, replicas: &[i32]) -> Value {
    let directories =
        if version >= 1 { array(replicas, |id| directory(*id).to_be_bytes().into()) } else { Vec::new() };
    let lists = [ids(replicas), ids(replicas), ids(&[]), ids(&[])].concat();
    record(
        3,
        version,
        &[
            &number.to_be_bytes(),
            &topic.to_be_bytes(),
            &lists,
            &replicas[0].to_be_bytes(),
            &[0; 8],
            &directories,
        ],
        &[],
    )
}

pub fn partition(topic: u128, number: i32, replicas: &[i32]) -> Value {
    partition_in(2, topic, number, replicas)
}

pub fn change(topic: u128, number: i32, tags: &[(u8, Vec<u8>)]) -> Value {
    record(5, 2, &[&number.to_be_bytes(), &topic.to_be_bytes()], tags)
}

pub fn elect(topic: u128, number: i32, leader: i32) -> Value {
    change(topic, number, &[(1, leader.to_be_bytes().into())])
}

pub fn config(resource_type: u8, name: &str, key: &str, value: Option<&str>) -> Value {
    record(4, 0, &[&[resource_type], &text(name), &text(key), &value.map_or(vec![0], text)], &[])
}

pub fn feature(name: &str, level: i16) -> Value {
    record(12, 0, &[&text(name), &level.to_be_bytes()], &[])
}

/// Of type 20, 23, 24 or 25.
pub fn bare(record_type: u8) -> Value {
    record(record_type, 0, &[], &[])
}

/// With a key, it is a control batch.
pub fn batch(offset: i64, epoch: i32, time: i64, key: Option<&[u8]>, values: &[Value]) -> Vec<u8> {
    let sized = |bytes: &[u8]| [&varint(2 * bytes.len() as u64), bytes].concat();
    let count = values.len() as i32;
    let attributes = [0, if key.is_some() { 0x20 } else { 0 }];
    let times = time.to_be_bytes().repeat(2);
    let mut checked =
        [&attributes[..], &(count - 1).to_be_bytes(), &times, &[0xff; 14], &count.to_be_bytes()].concat();
    for (delta, value) in (0..).zip(values) {
        checked.extend(sized(
            &[vec![0, 0], varint(2 * delta), key.map_or(vec![1], sized), sized(value), vec![0]].concat(),
        ));
    }
    let length = checked.len() as i32 + 9;
    let crc = crc_fast::crc32_iscsi(&checked);
    [
        &offset.to_be_bytes()[..],
        &length.to_be_bytes(),
        &epoch.to_be_bytes(),
        &[2],
        &crc.to_be_bytes(),
        &checked,
    ]
    .concat()
}

pub fn snapshot(time: i64, values: &[Value], values_in_a_batch: usize) -> Vec<u8> {
    let mut bytes = batch(0, 1, 0, Some(&[0, 0, 0, 3]), &[[&[0; 2][..], &time.to_be_bytes(), &[0]].concat()]);
    for (offset, chunk) in (1..).step_by(values_in_a_batch).zip(values.chunks(values_in_a_batch)) {
        bytes.extend(batch(offset, 1, 0, None, chunk));
    }
    bytes.extend(batch(values.len() as i64 + 1, 1, 0, Some(&[0, 0, 0, 4]), &[vec![0; 3]]));
    bytes
}

#[derive(Clone)]
pub struct Written {
    pub offset: i64,
    pub epoch: i32,
    pub bytes: Vec<u8>,
}

/// A batch's time is 1,000 times its offset.
#[derive(Clone, Default)]
pub struct Log {
    pub batches: Vec<Written>,
    pub next_offset: i64,
    pub epoch: i32,
}

impl Log {
    /// Three brokers, and topic 1, "t", with two partitions on all of them. It ends at offset 9.
    pub fn usual() -> Self {
        let mut log = Self { epoch: 1, ..Self::default() };
        log.add(&brokers(3));
        log.add(&[topic(1, "t"), partition(1, 0, &[1, 2, 3]), partition(1, 1, &[2, 3, 1])]);
        log
    }

    pub fn add(&mut self, values: &[Value]) -> Vec<u8> {
        let bytes = batch(self.next_offset, self.epoch, 1000 * self.next_offset, None, values);
        self.batches.push(Written { offset: self.next_offset, epoch: self.epoch, bytes: bytes.clone() });
        self.next_offset += values.len() as i64;
        bytes
    }

    pub fn bytes_from(&self, offset: i64) -> Vec<u8> {
        self.batches.iter().filter(|it| it.offset >= offset).flat_map(|it| it.bytes.clone()).collect()
    }
}
