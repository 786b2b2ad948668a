//! Batches that workers compress.

use kmeta::{Compression, Record};

use crate::rig::*;

fn text(number: u32) -> Vec<u8> {
    [&number.to_be_bytes()[..], &include_bytes!("../../LICENSE-APACHE")[..2000]].concat()
}

#[test]
fn full_batches_are_compressed_though_no_request_can_leave_and_keep_their_order() {
    for codec in CODECS.into_iter().skip(1) {
        let rig = Rig::new(1, 1);
        let producer =
            rig.warm(rig.config().compression_type(codec).buffer_memory(1 << 20).max_block(PATIENCE));
        rig.stall();
        // Twice the buffer.
        (1..1000).for_each(|number| drop(producer.send(Record::new("t").value(&text(number))).unwrap()));
        rig.clear_faults();
        producer.flush(PATIENCE).unwrap();
        rig.assert_log(0, 0..1000);
        assert_eq!(producer.stats().buffered_bytes(), 0);
    }
}

#[test]
fn neither_another_topic_nor_closing_waits_for_a_backlog_of_compression() {
    let rig = Rig::of(builder(1).topic("t", 1, 1).topic("other", 1, 1));
    let config =
        rig.config().compression_type(Compression::Zstd).set("compression.zstd.level", "19").unwrap();
    let producer = rig.warm(config);
    producer.partitions_for("other").unwrap();
    let value = include_bytes!("../../LICENSE-APACHE");
    (0..2500).for_each(|_| drop(producer.send(Record::new("t").value(value)).unwrap()));
    offset(producer.send(Record::new("other").value(value)).unwrap());
    producer.close(ms(0)).unwrap_err();
    let stats = producer.stats();
    assert!(stats.delivered() < 1250 && stats.delivered() + stats.failed() == 2502, "{stats:?}");
}

#[test]
fn a_record_of_several_blocks_comes_back_whether_or_not_each_block_shrinks() {
    let value = [noise(1, 70_000), vec![0; 200_000], noise(2, 131_068)].concat();
    for codec in CODECS {
        let rig = Rig::new(1, 1);
        let producer = rig.producer(rig.config().compression_type(codec));
        offset(producer.send(Record::new("t").value(&value)).unwrap());
        assert!(rig.records("t", 0).unwrap()[0].value() == Some(&value));
        assert_eq!(producer.batch_stats().compression_ratio().unwrap() < 0.6, codec != Compression::None);
    }
}
