//! Writes the body of an UpdateMetadata request, in the newest version.

use bytes::BufMut;

use super::FULL;
use crate::TopicId;
use crate::cluster::Leadership;
use crate::wire::writer::Writer;

const BROKER_EPOCH_AT: usize = 9;

pub(crate) struct PartitionUpdate<'a> {
    pub(crate) index: i32,
    pub(crate) controller_epoch: i32,
    pub(crate) leadership: Leadership,
    pub(crate) isr: &'a [i32],
    pub(crate) version: i32,
    pub(crate) replicas: &'a [i32],
}

/// Takes topics, each followed by its partitions, and then brokers, each followed by its endpoints.
pub(crate) struct UpdateWriter(Writer);

impl UpdateWriter {
    pub(crate) fn new(controller: i32, controller_epoch: i32, topics: usize) -> Self {
        let mut writer = Writer::new(Vec::new(), true);
        writer.bytes.put_i32(controller);
        writer.bytes.put_u8(false.into());
        writer.bytes.put_i32(controller_epoch);
        writer.bytes.put_i64(-1);
        writer.count(Some(topics));
        Self(writer)
    }

    pub(crate) fn topic(
        &mut self,
        name: &str,
        id: Option<TopicId>,
        partitions: &[PartitionUpdate<'_>],
        is_live: impl Fn(i32) -> bool,
    ) {
        self.0.string(Some(name));
        self.0.bytes.put_slice(&id.map_or([0; 16], TopicId::to_bytes));
        self.0.count(Some(partitions.len()));
        for partition in partitions {
            let Leadership { leader, epoch } = partition.leadership;
            let numbers = [partition.index, partition.controller_epoch, leader, epoch];
            self.0.bytes.extend_from_slice(numbers.map(i32::to_be_bytes).as_flattened());
            self.ids(partition.isr.iter());
            self.0.bytes.put_i32(partition.version);
            self.ids(partition.replicas.iter());
            self.ids(partition.replicas.iter().filter(|id| !is_live(**id)));
            self.0.no_tags();
        }
        self.0.no_tags();
    }

    fn ids<'a>(&mut self, ids: impl Iterator<Item = &'a i32> + Clone) {
        self.0.count(Some(ids.clone().count()));
        ids.for_each(|id| self.0.bytes.extend_from_slice(&id.to_be_bytes()));
    }

    pub(crate) fn brokers(&mut self, count: usize) {
        self.0.count(Some(count));
    }

    /// An endpoint is a listener, a host, a port and the id of a security protocol.
    pub(crate) fn broker<'a>(
        &mut self,
        id: i32,
        endpoints: impl ExactSizeIterator<Item = (&'a str, &'a str, u16, i16)>,
        rack: Option<&str>,
    ) {
        self.0.bytes.put_i32(id);
        self.0.count(Some(endpoints.len()));
        for (listener, host, port, protocol) in endpoints {
            self.0.bytes.put_i32(port.into());
            self.0.string(Some(host));
            self.0.string(Some(listener));
            self.0.bytes.put_i16(protocol);
            self.0.no_tags();
        }
        self.0.string(rack);
        self.0.no_tags();
    }

    pub(crate) fn finish(mut self, is_full: bool) -> Vec<u8> {
        self.0.bytes.put_slice(if is_full { &[1, 0, 1, FULL] } else { &[0] });
        self.0.bytes
    }
}

/// One body serves all brokers. This is the copy for one life of one broker.
pub(crate) fn addressed(body: &[u8], broker_epoch: i64) -> Vec<u8> {
    [&body[..BROKER_EPOCH_AT], &broker_epoch.to_be_bytes(), &body[BROKER_EPOCH_AT + 8..]].concat()
}

/// The frame, with its size prefix, of a request with this body.
#[cfg(feature = "zookeeper")]
pub(crate) fn request_frame(body: &[u8], correlation_id: i32) -> Vec<u8> {
    let header = crate::wire::RequestHeader {
        version: super::NEWEST_VERSION,
        correlation_id,
        client_id: "kmeta-controller",
    };
    let mut writer = Writer::request(crate::wire::messages::Api::UpdateMetadata.key(), header, true);
    writer.bytes.extend_from_slice(body);
    writer.into_frame()
}

#[cfg(feature = "zookeeper")]
pub(crate) fn read_response(frame: &[u8], correlation_id: i32) -> Result<crate::ErrorCode, crate::Error> {
    let body = crate::wire::request::response_body(frame, correlation_id, true);
    let code = body.and_then(|body| super::Cursor::new(body, true).i16("error_code"));
    code.map(crate::ErrorCode::new)
        .map_err(|fault| fault.in_response("UpdateMetadata", super::NEWEST_VERSION))
}
