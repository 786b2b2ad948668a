//! A scripted quorum on loopback, for what a real one won't do on demand.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::thread;
use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::messages::api_versions_response::ApiVersion;
use kafka_protocol::messages::fetch_response::{
    EpochEndOffset, FetchableTopicResponse, LeaderIdAndEpoch, NodeEndpoint, PartitionData, SnapshotId,
};
use kafka_protocol::messages::{fetch_snapshot_response as chunks, *};
use kafka_protocol::protocol::{Decodable, Encodable};

use crate::encoding::Log;

/// It splits most batches.
const CHUNK_BYTES: usize = 100;

pub struct State {
    pub log: Log,
    pub high_watermark: i64,
    /// From 1 to 3.
    pub leader: i32,
    pub cluster_id: &'static str,
    /// The log starts at its offset.
    pub snapshot: Option<(i64, Vec<u8>)>,
    /// Refuses that many chunks other than a snapshot's first.
    pub lost_chunks: u32,
    /// Of every Fetch.
    pub error: i16,
    /// The offset of the last Fetch that the leader has taken.
    pub fetched_to: i64,
    pub dead: Option<i32>,
    newest_fetch: i16,
    ports: [u16; 3],
}

pub struct Quorum(Arc<Mutex<State>>);

impl Quorum {
    /// With the usual log, all committed. Before v17 it is as Kafka 3.3, which names no address and no cluster id.
    pub fn start(newest_fetch: i16) -> Self {
        let listeners = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let ports = listeners.each_ref().map(|it| it.local_addr().unwrap().port());
        let log = Log::usual();
        let state = State {
            high_watermark: log.next_offset,
            log,
            leader: 3,
            cluster_id: "one",
            snapshot: None,
            lost_chunks: 0,
            error: 0,
            fetched_to: 0,
            dead: None,
            newest_fetch,
            ports,
        };
        let state = Arc::new(Mutex::new(state));
        for (id, listener) in (1..).zip(listeners) {
            let state = Arc::downgrade(&state);
            thread::spawn(move || {
                for stream in listener.incoming().flatten() {
                    let state = state.clone();
                    thread::spawn(move || serve(id, stream, &state));
                }
            });
        }
        Self(state)
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    /// Of the first so many.
    pub fn addresses(&self, count: usize) -> String {
        Vec::from_iter(self.state().ports[..count].iter().map(|port| format!("127.0.0.1:{port}"))).join(",")
    }
}

fn serve(id: i32, mut stream: TcpStream, state: &Weak<Mutex<State>>) -> io::Result<()> {
    loop {
        let mut size = [0; 4];
        stream.read_exact(&mut size)?;
        let mut frame = vec![0; u32::from_be_bytes(size) as usize];
        stream.read_exact(&mut frame)?;
        let [key, version] = [0, 2].map(|at| i16::from_be_bytes([frame[at], frame[at + 1]]));
        let frame = &mut Bytes::from(frame);
        let mut out = RequestHeader::decode(frame, 2).unwrap().correlation_id.to_be_bytes().to_vec();
        out.extend((key != 18).then_some(0));
        // In the place of a long poll.
        thread::sleep(Duration::from_millis(2));
        let Some(state) = state.upgrade() else { return Ok(()) };
        let mut state = state.lock().unwrap();
        match key {
            _ if state.dead == Some(id) => return Ok(()),
            1 => state
                .fetch(id, &FetchRequest::decode(frame, version).unwrap(), version)
                .encode(&mut out, version),
            59 => {
                state.chunk(&FetchSnapshotRequest::decode(frame, version).unwrap()).encode(&mut out, version)
            }
            60 => DescribeClusterResponse::default()
                .with_cluster_id(state.cluster_id.into())
                .encode(&mut out, version),
            _ if version > 4 => state.versions().with_error_code(35).encode(&mut out, 0),
            _ => state.versions().encode(&mut out, version),
        }
        .unwrap();
        drop(state);
        stream.write_all(&[&(out.len() as u32).to_be_bytes(), &out[..]].concat())?;
    }
}

impl State {
    pub fn commit(&mut self) {
        self.high_watermark = self.log.next_offset;
    }

    /// The new leader lacks what wasn't committed.
    pub fn elect(&mut self, leader: i32) {
        self.leader = leader;
        self.log.epoch += 1;
        self.log.batches.retain(|batch| batch.offset < self.high_watermark);
        self.log.next_offset = self.high_watermark;
    }

    fn versions(&self) -> ApiVersionsResponse {
        let served = [(1, self.newest_fetch), (18, 4), (59, 0), (60, 1)];
        let served = &served[..if self.newest_fetch >= 17 { 4 } else { 3 }];
        let keys = served
            .iter()
            .map(|(key, newest)| ApiVersion::default().with_api_key(*key).with_max_version(*newest));
        ApiVersionsResponse::default().with_api_keys(keys.collect())
    }

    fn fetch(&mut self, id: i32, request: &FetchRequest, version: i16) -> FetchResponse {
        assert_eq!(
            [request.replica_id.0, request.replica_state.replica_id.0],
            [-1, -1],
            "an observer has no replica id"
        );
        if request.cluster_id.as_ref().is_some_and(|it| it.as_str() != self.cluster_id) {
            return FetchResponse::default().with_error_code(104);
        }
        let wanted = &request.topics[0].partitions[0];
        let leader =
            LeaderIdAndEpoch::default().with_leader_id(self.leader.into()).with_leader_epoch(self.log.epoch);
        let mut answer =
            PartitionData::default().with_current_leader(leader).with_high_watermark(self.high_watermark);
        let before = self.log.batches.iter().rfind(|batch| batch.offset < wanted.fetch_offset);
        let diverges = wanted.fetch_offset > self.log.next_offset
            || before.is_some_and(|it| it.epoch != wanted.last_fetched_epoch);
        match &self.snapshot {
            _ if self.error != 0 => answer.error_code = self.error,
            _ if wanted.current_leader_epoch < self.log.epoch => answer.error_code = 74,
            _ if wanted.current_leader_epoch > self.log.epoch => answer.error_code = 75,
            _ if id != self.leader => answer.error_code = 6,
            Some((end, _)) if wanted.fetch_offset < *end => {
                answer.snapshot_id = SnapshotId::default().with_end_offset(*end).with_epoch(self.log.epoch)
            }
            _ if diverges => {
                answer.diverging_epoch = EpochEndOffset::default().with_epoch(1).with_end_offset(0)
            }
            _ => {
                self.fetched_to = wanted.fetch_offset;
                answer.records = Some(self.log.bytes_from(wanted.fetch_offset).into());
            }
        }
        let port = self.ports[self.leader as usize - 1].into();
        let endpoint = NodeEndpoint::default()
            .with_node_id(self.leader.into())
            .with_host("127.0.0.1".into())
            .with_port(port);
        FetchResponse::default()
            .with_responses(vec![FetchableTopicResponse::default().with_partitions(vec![answer])])
            .with_node_endpoints(Vec::from_iter((version >= 17).then_some(endpoint)))
    }

    fn chunk(&mut self, request: &FetchSnapshotRequest) -> FetchSnapshotResponse {
        let wanted = &request.topics[0].partitions[0];
        let (end, bytes) = self.snapshot.as_ref().unwrap();
        let rest = &bytes[wanted.position as usize..];
        let is_lost = wanted.position > 0 && self.lost_chunks > 0;
        self.lost_chunks -= u32::from(is_lost);
        let chunk = chunks::PartitionSnapshot::default()
            .with_error_code(if is_lost { 98 } else { 0 })
            .with_snapshot_id(chunks::SnapshotId::default().with_end_offset(*end).with_epoch(self.log.epoch))
            .with_size(bytes.len() as i64)
            .with_position(wanted.position)
            .with_unaligned_records(rest[..rest.len().min(CHUNK_BYTES)].to_vec().into());
        FetchSnapshotResponse::default()
            .with_topics(vec![chunks::TopicSnapshot::default().with_partitions(vec![chunk])])
    }
}
