//! Consumers beside transactions: what they read, and the offsets that they add.

use super::*;
use crate::{Consumer, IsolationLevel, OffsetReset};

impl Rig {
    fn consumer(&mut self, reset: OffsetReset) -> Consumer {
        let config = config().group_id(GROUP).enable_auto_commit(false).auto_offset_reset(reset);
        self.world.consumer(config.isolation_level(IsolationLevel::ReadCommitted).session_timeout(secs(9)))
    }

    fn next_number(&mut self, consumer: &mut Consumer) -> u32 {
        let record = self.world.block_on(consumer.poll_async(Duration::MAX)).unwrap().unwrap();
        u32::from_be_bytes(*record.value().unwrap().first_chunk().unwrap())
    }
}

#[test]
fn a_reader_skips_aborted_transactions_in_whatever_order_they_are_listed() {
    let mut rig = Rig::new(2);
    for number in 0..6 {
        let transaction = rig.begin();
        send(&transaction, 0, number);
        rig.flush(&transaction).unwrap();
        rig.wait(if number % 3 == 2 { transaction.commit() } else { transaction.abort() }).unwrap();
    }
    let mut consumer = rig.consumer(OffsetReset::Earliest);
    consumer.assign([(TOPIC, 0)]).unwrap();
    assert_eq!([(); 2].map(|()| rig.next_number(&mut consumer)), [2, 5]);
}

#[test]
fn a_consumer_waits_for_offsets_that_are_pending() {
    let mut rig = Rig::new(2);
    let transaction = rig.begin();
    (0..3).for_each(|number| drop(send(&transaction, 0, number)));
    rig.wait(transaction.commit()).unwrap();
    let transaction = rig.begin();
    transaction.send_offsets(offset(2)).unwrap();
    rig.strike(Api::EndTxn, Fault::DelayRequest(secs(1)));
    let _ending = transaction.commit();
    rig.world.run_for(ms(300));
    let mut consumer = rig.consumer(OffsetReset::Earliest);
    consumer.assign([(TOPIC, 0)]).unwrap();
    assert_eq!(rig.next_number(&mut consumer), 2);
    assert!(rig.world.sent(Api::OffsetFetch).len() > 1);
}

#[test]
fn a_rewind_goes_back_to_the_committed_offset_or_to_where_reading_began() {
    let mut rig = Rig::new(2);
    let append = |rig: &mut Rig, numbers: std::ops::Range<u32>| {
        let transaction = rig.begin();
        numbers.for_each(|number| drop(send(&transaction, 0, number)));
        rig.wait(transaction.commit()).unwrap();
        rig.world.run_for(secs(1));
    };
    append(&mut rig, 0..2);
    let mut consumer = rig.consumer(OffsetReset::Latest);
    consumer.assign([(TOPIC, 0)]).unwrap();
    rig.world.run_for(secs(1));
    append(&mut rig, 2..6);
    assert_eq!([(); 2].map(|()| rig.next_number(&mut consumer)), [2, 3]);
    consumer.rewind();
    assert_eq!(rig.next_number(&mut consumer), 2, "auto.offset.reset would skip them");

    let transaction = rig.begin();
    transaction.send_offsets(consumer.offsets_for_transaction().unwrap()).unwrap();
    rig.wait(transaction.commit()).unwrap();
    assert_eq!(rig.next_number(&mut consumer), 3);
    // The answer for the first of these comes late, and must not undo what follows.
    rig.strike(Api::OffsetFetch, Fault::DelayReply(secs(1)));
    consumer.rewind();
    rig.world.run_for(ms(100));
    consumer.rewind();
    assert_eq!([(); 3].map(|()| rig.next_number(&mut consumer)), [3, 4, 5]);
}

#[test]
fn a_transaction_that_spans_a_rebalance_can_only_be_aborted() {
    for has_sent_offsets in [false, true] {
        let mut rig = Rig::new(2);
        let transaction = rig.begin();
        send(&transaction, 0, 0);
        rig.wait(transaction.commit()).unwrap();
        let mut consumer = rig.consumer(OffsetReset::Earliest);
        consumer.subscribe([TOPIC]).unwrap();

        let transaction = rig.begin();
        send(&transaction, 1, rig.next_number(&mut consumer));
        let offsets = consumer.offsets_for_transaction().unwrap();
        if has_sent_offsets {
            transaction.send_offsets(offsets).unwrap();
        }
        consumer.subscribe([TOPIC, "another"]).unwrap();
        assert_eq!(rig.next_number(&mut consumer), 0, "it comes again");
        assert_eq!(
            transaction.send_offsets(consumer.offsets_for_transaction().unwrap()).is_ok(),
            has_sent_offsets
        );
        assert_eq!(class(&rig.wait(transaction.commit())).0, "abort");

        consumer.rewind();
        let transaction = rig.begin();
        send(&transaction, 1, rig.next_number(&mut consumer));
        transaction.send_offsets(consumer.offsets_for_transaction().unwrap()).unwrap();
        rig.wait(transaction.commit()).unwrap();
        assert_eq!(rig.committed(1), [0]);
    }
}
