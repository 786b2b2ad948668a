//! Feeds bytes to everything with which the producer and the consumer read a broker's answers.

use bytes::Bytes;

use super::place::Place;
use super::types::TopicPartition;
use super::unpack::Unpacker;
use crate::client::engine::ClientRequest;
use crate::records::BatchHeader;
use crate::wire::messages::fetch::{AbortedTransaction, FetchRequest};
use crate::wire::messages::payloads::{Assignment, Payload, Subscription};
use crate::wire::messages::{
    consumer_group, find_coordinator, init_producer_id, leader_epoch, list_offsets, membership, offsets,
    produce, read_response, transactions,
};

const INFLATE_LIMIT: usize = 1 << 20;

fn decode<R: ClientRequest>(body: &[u8], choice: u8) -> Option<R::Response> {
    let versions = R::VERSIONS;
    let version = versions.start() + i16::from(choice) % versions.len() as i16;
    let header: &[u8] = if R::API.is_flexible(version) { &[0; 5] } else { &[0; 4] };
    read_response::<R>(&[header, body].concat().into(), 0, version).ok()
}

/// Gives how many records came out.
fn unpack(bytes: Bytes, aborted: Vec<AbortedTransaction>, from: i64) -> usize {
    let mut unpacker = Unpacker::new(
        TopicPartition::new("t", 0),
        Place { offset: from, epoch: -1 },
        bytes,
        aborted,
        INFLATE_LIMIT,
    );
    let (mut next, mut count) = (from, 0);
    loop {
        match unpacker.next() {
            Ok(Some(record)) => {
                assert!(record.offset() >= next && unpacker.place.offset == record.offset() + 1);
                let copy = record.detached();
                assert!(
                    (copy.key(), copy.value()) == (record.key(), record.value())
                        && copy.headers().eq(record.headers())
                );
                let fields =
                    record.headers().map(|header| header.value()).chain([record.key(), record.value()]);
                assert!(fields.flatten().map(<[u8]>::len).sum::<usize>() <= INFLATE_LIMIT);
                (next, count) = (record.offset() + 1, count + 1);
            }
            Ok(None) => return count,
            Err(error) => {
                assert!(unpacker.place.offset >= next && error.to_string().contains("at offset"), "{error}");
                return count;
            }
        }
    }
}

/// The first byte picks a version and a start. Whatever the rest is, nothing may panic, and offsets must rise.
pub fn fuzz_fetch(input: &[u8]) -> usize {
    let Some((&choice, body)) = input.split_first() else { return 0 };
    let from = i64::from(choice % 4);
    let fetched = decode::<FetchRequest>(body, choice)
        .into_iter()
        .flat_map(|response| response.topics)
        .flat_map(|topic| topic.partitions);
    let mut count =
        fetched.map(|partition| unpack(partition.records, partition.aborted.unwrap_or_default(), from)).sum();

    // As bare batches, with their checksums put right, which no fuzzer would find.
    let (mut batches, mut start) = (body.to_vec(), 0);
    while let Ok(mut header) = BatchHeader::parse_any_format(&batches[start..])
        && let Some(batch) = batches[start..].get_mut(..header.size)
    {
        if BatchHeader::parse(batch).is_ok() {
            header.seal(batch);
        } else {
            let checksum = crc32fast::hash(&batch[16..]);
            batch[12..16].copy_from_slice(&checksum.to_be_bytes());
        }
        start += header.size;
    }
    count +=
        unpack(batches.into(), vec![AbortedTransaction { producer_id: 1, first_offset: from + 1 }], from);

    drop(decode::<produce::ProduceRequest>(body, choice));
    drop(decode::<list_offsets::ListOffsetsRequest>(body, choice));
    drop(decode::<leader_epoch::OffsetForLeaderEpochRequest>(body, choice));
    drop(decode::<membership::JoinGroupRequest>(body, choice));
    drop(decode::<membership::SyncGroupRequest>(body, choice));
    drop(decode::<membership::LeaveGroupRequest>(body, choice));
    drop(decode::<consumer_group::ConsumerGroupHeartbeatRequest>(body, choice));
    drop(decode::<offsets::OffsetFetchRequest>(body, choice));
    drop(decode::<find_coordinator::FindCoordinatorRequest>(body, choice));
    decode::<init_producer_id::InitProducerIdRequest>(body, choice);
    drop(decode::<transactions::AddPartitionsToTxnRequest>(body, choice));
    decode::<transactions::AddOffsetsToTxnRequest>(body, choice);
    decode::<transactions::EndTxnRequest>(body, choice);
    drop(decode::<transactions::TxnOffsetCommitRequest>(body, choice));
    drop((
        Subscription::decode(&Bytes::copy_from_slice(input)),
        Assignment::decode(&Bytes::copy_from_slice(input)),
    ));
    count
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Compression;
    use crate::records::HEADER_BYTES;

    #[test]
    fn damaged_batches_are_read_or_refused() {
        // Two records, with the values "a" and "b".
        let mut batch = [&[0; HEADER_BYTES][..], b"\x0e\0\0\0\x01\x02a\0\x0e\0\0\x02\x01\x02b\0"].concat();
        BatchHeader::unsent(2, 0, Compression::None, 0, 0).seal(&mut batch);
        let sound = [&[0][..], &batch].concat();
        assert_eq!(fuzz_fetch(&sound), 2);

        let mut random = fastrand::Rng::with_seed(1);
        let counts: Vec<_> = (0..20_000)
            .map(|_| {
                let mut input = sound.clone();
                (0..random.usize(1..4))
                    .for_each(|_| input[random.usize(..sound.len())] = random.u8(..) >> random.u8(..8));
                fuzz_fetch(&input)
            })
            .collect();
        assert!((0..=2).all(|count| counts.contains(&count)));
    }
}
