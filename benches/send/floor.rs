//! The records, and the least that can be done with them: hash, encode, checksum and write.

use std::io::{IoSlice, Write};
use std::net::TcpStream;

const HEADER_BYTES: usize = 61;
const BATCH_BYTES: usize = 16_384;
const KEY_BYTES: usize = 16;

pub type Pair = (Vec<u8>, Vec<u8>);

/// Keys of 16 bytes and JSON-like values, which together have `bytes`. They take 1.6 MB, or there are 64.
pub fn records(bytes: usize) -> Vec<Pair> {
    let record = |index: u64| {
        let mixed = index.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let (user, item, ms) = (mixed % 999_983, mixed >> 50, mixed % 977);
        let mut value =
            format!(r#"{{"user":{user},"event":"page_view","path":"/shop/item/{item}","ms":{ms}}}"#)
                .into_bytes();
        value.resize(bytes - KEY_BYTES, b' ');
        (format!("{mixed:016x}").into_bytes(), value)
    };
    (0..(1_638_400 / bytes).next_power_of_two().max(64) as u64).map(record).collect()
}

fn varint(out: &mut Vec<u8>, value: usize) {
    let mut rest = value << 1;
    while rest > 127 {
        out.push(rest as u8 | 128);
        rest >>= 7;
    }
    out.push(rest as u8);
}

/// `swap` gets each full batch, and gives a buffer for the next.
fn fill_batches(partitions: usize, count: usize, records: &[Pair], mut swap: impl FnMut(Vec<u8>) -> Vec<u8>) {
    let mut open = vec![(vec![0; HEADER_BYTES], 0); partitions];
    let full_from = BATCH_BYTES.saturating_sub(KEY_BYTES + records[0].1.len() + 12);
    for (key, value) in records.iter().cycle().take(count) {
        let (batch, index) = &mut open[(kmeta::murmur2(key) & 0x7fff_ffff) as usize % partitions];
        varint(batch, key.len() + value.len() + 7);
        batch.extend([0, 0]);
        varint(batch, *index);
        for field in [key, value] {
            varint(batch, field.len());
            batch.extend_from_slice(field);
        }
        batch.push(0);
        *index += 1;
        if batch.len() > full_from {
            let crc = crc_fast::checksum(crc_fast::CrcAlgorithm::Crc32Iscsi, &batch[21..]) as u32;
            batch[17..21].copy_from_slice(&crc.to_be_bytes());
            *batch = swap(std::mem::take(batch));
            batch.resize(HEADER_BYTES, 0);
            *index = 0;
        }
    }
}

pub fn write(sink: &str, partitions: usize, count: usize, records: &[Pair]) {
    let mut socket = TcpStream::connect(sink).unwrap();
    let mut full = Vec::new();
    let mut spare = Vec::new();
    fill_batches(partitions, count, records, |batch| {
        full.push(batch);
        // There are three brokers, so a request has a third of the partitions, up to max.request.size.
        if full.len() >= (partitions / 3).clamp(1, 64) {
            let mut slices = Vec::from_iter(full.iter().map(|batch| IoSlice::new(batch)));
            let mut rest = &mut slices[..];
            while !rest.is_empty() {
                let written = socket.write_vectored(rest).unwrap();
                IoSlice::advance_slices(&mut rest, written);
            }
            spare.append(&mut full);
        }
        spare.pop().unwrap_or_else(|| Vec::with_capacity(BATCH_BYTES))
    });
}

/// The records of each batch that gets full.
pub fn payloads(partitions: usize, count: usize, records: &[Pair]) -> Vec<Vec<u8>> {
    let mut payloads = Vec::new();
    fill_batches(partitions, count, records, |batch| {
        payloads.push(batch[HEADER_BYTES..].to_vec());
        batch
    });
    payloads
}
