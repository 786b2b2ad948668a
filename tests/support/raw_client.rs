//! A blocking client that sends exactly the request it is given, with `kafka-protocol` as its codec.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream, ToSocketAddrs};

use bytes::Bytes;
use kafka_protocol::messages::{RequestHeader, ResponseHeader, TopicName};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Request, StrBytes};
use kafka_protocol::records::{
    Compression, Record, RecordBatchDecoder, RecordBatchEncoder, RecordEncodeOptions, TimestampType,
};

use super::fake_broker::PATIENCE;

pub const CLIENT_ID: &str = "raw-client";

pub fn text(text: &str) -> StrBytes {
    StrBytes::from_string(text.to_owned())
}

pub fn topic_name(name: &str) -> TopicName {
    TopicName(text(name))
}

pub struct RawClient {
    pub stream: TcpStream,
    correlation_id: i32,
}

impl RawClient {
    pub fn connect(address: impl ToSocketAddrs) -> Self {
        let stream = TcpStream::connect(address).unwrap();
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        Self { stream, correlation_id: 0 }
    }

    pub fn local_address(&self) -> SocketAddr {
        self.stream.local_addr().unwrap()
    }

    pub fn call<R: Request>(&mut self, request: &R, version: i16) -> R::Response {
        self.try_call(request, version)
            .unwrap_or_else(|error| panic!("v{version} of API key {} got no answer: {error}", R::KEY))
    }

    /// An error means that the broker hung up.
    pub fn try_call<R: Request>(&mut self, request: &R, version: i16) -> io::Result<R::Response> {
        self.send(request, version)?;
        self.receive::<R>(version)
    }

    pub fn send<R: Request>(&mut self, request: &R, version: i16) -> io::Result<()> {
        self.correlation_id += 1;
        self.send_frame(&encode_request(request, version, self.correlation_id))
    }

    /// The response to the last request sent. It must decode with no byte left over.
    pub fn receive<R: Request>(&mut self, version: i16) -> io::Result<R::Response> {
        let mut frame = self.receive_frame()?;
        let header = ResponseHeader::decode(&mut frame, R::Response::header_version(version)).unwrap();
        assert_eq!(header.correlation_id, self.correlation_id);
        let response = R::Response::decode(&mut frame, version)
            .unwrap_or_else(|error| panic!("v{version} of API key {}: {error}", R::KEY));
        assert!(frame.is_empty(), "v{version} of API key {} has {} bytes too many", R::KEY, frame.len());
        Ok(response)
    }

    /// Adds the size prefix.
    pub fn send_frame(&mut self, frame: &[u8]) -> io::Result<()> {
        self.stream.write_all(&[&(frame.len() as u32).to_be_bytes(), frame].concat())
    }

    pub fn receive_frame(&mut self) -> io::Result<Bytes> {
        let mut size = [0; 4];
        self.read(&mut size)?;
        let mut frame = vec![0; u32::from_be_bytes(size) as usize];
        self.read(&mut frame).map(|()| frame.into())
    }

    /// Silence must not pass for a closed connection.
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<()> {
        self.stream.read_exact(bytes).inspect_err(|error| {
            let is_silent = matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut);
            assert!(!is_silent, "the broker neither answered nor hung up");
        })
    }
}

/// Header and body, without the size prefix.
pub fn encode_request<R: Request>(request: &R, version: i16, correlation_id: i32) -> Vec<u8> {
    let mut frame = Vec::new();
    RequestHeader::default()
        .with_request_api_key(R::KEY)
        .with_request_api_version(version)
        .with_correlation_id(correlation_id)
        .with_client_id(Some(text(CLIENT_ID)))
        .encode(&mut frame, R::header_version(version))
        .unwrap();
    request.encode(&mut frame, version).unwrap();
    frame
}

/// One record batch: `Batch::of(["a", "b"]).producer(7, 0, 0).encode()`.
#[derive(Clone)]
pub struct Batch {
    pub records: Vec<Record>,
    codec: Compression,
}

impl Batch {
    /// Keyless records, stamped with the present so that retention leaves them alone.
    pub fn of(values: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
        let records = values.into_iter().zip(0..).map(|(value, index): (_, i32)| Record {
            transactional: false,
            control: false,
            delete_horizon: false,
            partition_leader_epoch: -1,
            producer_id: -1,
            producer_epoch: -1,
            timestamp_type: TimestampType::Creation,
            offset: index.into(),
            // The encoder starts a new batch wherever sequences and offsets are out of step.
            sequence: index - 1,
            timestamp: now,
            key: None,
            value: Some(Bytes::copy_from_slice(value.as_ref())),
            headers: Default::default(),
        });
        Self { records: records.collect(), codec: Compression::None }
    }

    pub fn producer(mut self, id: i64, epoch: i16, first_sequence: i32) -> Self {
        for (record, index) in self.records.iter_mut().zip(0..) {
            (record.producer_id, record.producer_epoch) = (id, epoch);
            record.sequence = first_sequence.wrapping_add(index);
        }
        self
    }

    pub fn timestamps(mut self, timestamps: impl IntoIterator<Item = i64>) -> Self {
        self.records.iter_mut().zip(timestamps).for_each(|(record, time)| record.timestamp = time);
        self
    }

    /// Encoding panics unless `kafka-protocol` has the codec's feature.
    pub fn codec(self, codec: Compression) -> Self {
        Self { codec, ..self }
    }

    pub fn encode(&self) -> Bytes {
        let (mut bytes, options) = (Vec::new(), RecordEncodeOptions { version: 2, compression: self.codec });
        RecordBatchEncoder::encode(&mut bytes, &self.records, &options).unwrap();
        bytes.into()
    }
}

/// The records of the whole batches. A Fetch response may end in a part of one.
pub fn decode_records(mut bytes: Bytes) -> Vec<Record> {
    let mut records = Vec::new();
    while let Some(length) = bytes.get(8..12) {
        let size = 12 + u32::from_be_bytes(length.try_into().unwrap()) as usize;
        if size > bytes.len() {
            break;
        }
        records.extend(RecordBatchDecoder::decode(&mut bytes.split_to(size)).unwrap().records);
    }
    records
}
