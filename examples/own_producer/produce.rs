//! The Produce request, which the core leaves to you. Here the `kafka-protocol` crate writes and reads it.

use std::time::{SystemTime, UNIX_EPOCH};

use bytes::{Bytes, BytesMut};
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::{ApiKey, ProduceRequest, ProduceResponse, RequestHeader, ResponseHeader};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, StrBytes};
use kafka_protocol::records::{Compression, Record, RecordBatchEncoder, RecordEncodeOptions, TimestampType};

use crate::AnyResult;
use crate::connection::{CORRELATION_ID, Connection};

/// Sends one record, and waits for the answer.
pub fn exchange(
    connection: &mut Connection,
    topic: &str,
    partition: i32,
    key: &[u8],
) -> AnyResult<ProduceResponse> {
    // Hints come with v10, and v13 would name the topic by its id.
    let offered = connection.versions.range(ApiKey::Produce as i16);
    let version = offered.and_then(|offered| (3..=12).rfind(|version| offered.contains(version)));
    let version = version.ok_or("the broker speaks none of Produce v3 to v12")?;
    let mut frame = connection.exchange(&encode_request(version, topic, partition, key)?)?;
    ResponseHeader::decode(&mut frame, ProduceResponse::header_version(version))?;
    Ok(ProduceResponse::decode(&mut frame, version)?)
}

fn encode_request(version: i16, topic: &str, partition: i32, key: &[u8]) -> AnyResult<Vec<u8>> {
    let record = Record {
        transactional: false,
        control: false,
        delete_horizon: false,
        partition_leader_epoch: -1,
        producer_id: -1,
        producer_epoch: -1,
        timestamp_type: TimestampType::Creation,
        offset: 0,
        sequence: -1,
        timestamp: SystemTime::now().duration_since(UNIX_EPOCH)?.as_millis().try_into()?,
        key: Some(Bytes::copy_from_slice(key)),
        value: Some(Bytes::from_static(b"hello")),
        headers: Default::default(),
    };
    let mut batch = BytesMut::new();
    RecordBatchEncoder::encode(
        &mut batch,
        [&record],
        &RecordEncodeOptions { version: 2, compression: Compression::None },
    )?;
    let data = PartitionProduceData::default().with_index(partition).with_records(Some(batch.freeze()));
    let data = TopicProduceData::default()
        .with_name(StrBytes::from(topic.to_owned()).into())
        .with_partition_data(vec![data]);

    let mut body = Vec::new();
    RequestHeader::default()
        .with_request_api_key(ApiKey::Produce as i16)
        .with_request_api_version(version)
        .with_correlation_id(CORRELATION_ID)
        .encode(&mut body, ProduceRequest::header_version(version))?;
    ProduceRequest::default()
        .with_acks(-1)
        .with_timeout_ms(5_000)
        .with_topic_data(vec![data])
        .encode(&mut body, version)?;
    Ok([&i32::try_from(body.len())?.to_be_bytes()[..], &body].concat())
}
