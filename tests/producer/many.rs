//! Many records in one call.

use futures_lite::future::block_on;
use kmeta::{Deliveries, ErrorCode, ErrorKind, Header, Record};

use crate::rig::*;

fn numbers(count: u32) -> Vec<[u8; 4]> {
    (0..count).map(u32::to_be_bytes).collect()
}

fn kinds(deliveries: &Deliveries) -> Vec<Option<ErrorKind>> {
    (0..deliveries.len()).map(|row| deliveries.fate(row).unwrap().err().map(|error| error.kind())).collect()
}

#[test]
fn each_record_goes_where_a_send_would_put_it_in_order_and_its_fate_says_where() {
    let headers = [Header::new("h", "v")];
    let values = numbers(5000);
    // A small buffer makes the call wait, and a cold producer doesn't know the topics.
    for (is_mixed, memory, is_warm) in
        [(false, 1 << 25, true), (true, 1 << 25, true), (true, 20_000, true), (true, 1 << 25, false)]
    {
        let rig = Rig::of(builder(2).topic("t", 5, 1).topic("u", 3, 1));
        let producer = rig.producer(rig.config().buffer_memory(memory));
        let _ = is_warm.then(|| ["t", "u"].map(|topic| producer.partitions_for(topic).unwrap()));
        let record = |row: usize| {
            let record =
                Record::new(if is_mixed && row.is_multiple_of(3) { "u" } else { "t" }).value(&values[row]);
            match row % 7 {
                0 if is_mixed => record.partition(2).timestamp(row as i64),
                1 if is_mixed => record.headers(&headers),
                _ => record.key(&values[row % 100]),
            }
        };
        let deliveries = block_on(producer.send_many_async((0..5000).map(record)));
        block_on(deliveries.wait_async()).unwrap();
        assert!(deliveries.len() == 5000 && deliveries.fate(5000).is_none());

        let mut rows_seen = 0;
        for (topic, partition) in (0..5).map(|it| ("t", it)).chain((0..3).map(|it| ("u", it))) {
            assert!(rig.numbers(topic, partition).is_sorted());
            for stored in rig.records(topic, partition).unwrap() {
                let row = number(stored.value().unwrap()) as usize;
                let fate = deliveries.fate(row).unwrap().unwrap();
                assert_eq!((fate.topic(), fate.partition()), (topic, partition));
                assert_eq!((fate.offset(), fate.timestamp()), (Some(stored.offset()), stored.timestamp()));
                let by_key =
                    stored.key().map(|key| producer.metadata().route(topic, key).unwrap().partition());
                let given = (is_mixed && row.is_multiple_of(7)).then_some(2);
                assert!(given.or(by_key).is_none_or(|expected| expected == partition));
                rows_seen += 1;
            }
        }
        assert_eq!(rows_seen, 5000);
    }
}

#[test]
fn a_record_that_is_refused_or_rejected_fails_alone() {
    let rig = Rig::new(1, 1);
    rig.set_topic_config("t", "cleanup.policy", "compact").unwrap();
    let good = Record::new("t").key("k");
    let producer = rig.warm_with(rig.config().max_request_size(1000), good).scoped();
    let large = good.value(&[0; 2000]);
    for odd in [large, good.timestamp(-1), good.partition(-1)] {
        let deliveries = producer.send_many([good, odd, good, Record::new("t"), good]);
        assert!(deliveries.accepted().unwrap_err().to_string().starts_with("1 record failed"));
        assert!(deliveries.wait().unwrap_err().to_string().starts_with("2 records failed"));
        assert_eq!(
            kinds(&deliveries),
            [None, Some(ErrorKind::InvalidInput), None, Some(ErrorKind::Rejected), None]
        );
        assert_eq!(producer.flush(PATIENCE).unwrap_err().code(), Some(ErrorCode::INVALID_RECORD));
    }
    producer.send_many([]).wait().unwrap();
}

#[test]
fn once_one_finds_no_room_the_rest_are_refused_and_each_partition_has_a_prefix() {
    let rig = Rig::new(1, 3);
    let producer = rig.producer(rig.config().buffer_memory(30_000).max_block(ms(20)));
    producer.partitions_for("t").unwrap();
    rig.stall();
    let values = numbers(6000);
    let records = || (0..).zip(&values).map(|(row, value)| Record::new("t").partition(row % 3).value(value));
    let deliveries = producer.send_many(records());
    assert_eq!(deliveries.accepted().unwrap_err().kind(), ErrorKind::BufferFull);
    assert!(deliveries.fate(0).is_none());
    assert_eq!(producer.batch_stats().waits_for_room().count(), 1);
    rig.clear_faults();
    deliveries.wait().unwrap_err();
    for partition in 0..3 {
        let written = rig.numbers("t", partition).len();
        rig.assert_log(partition, (partition as u32..).step_by(3).take(written));
        let fates = Vec::from_iter(kinds(&deliveries).into_iter().skip(partition as usize).step_by(3));
        assert_eq!(fates, [vec![None; written], vec![Some(ErrorKind::BufferFull); 2000 - written]].concat());
    }
    producer.close(PATIENCE).unwrap();
    assert_eq!(kinds(&producer.send_many(records())), [Some(ErrorKind::Closed); 6000]);
}

#[test]
fn a_listener_hears_of_each_tag() {
    let rig = Rig::new(1, 1);
    let (tell, told) = std::sync::mpsc::channel();
    let producer = rig.warm(rig.config()).with_listener(move |tag, _| tell.send(tag).unwrap());
    producer.send_many((0..5000).map(|tag| Record::new("t").key("k").tag(tag))).accepted().unwrap();
    producer.flush(PATIENCE).unwrap();
    assert!(told.try_iter().eq(0..5000));
}

#[test]
fn a_call_waits_only_once_for_a_topic_that_is_not_known_yet() {
    let rig = Rig::new(1, 1);
    let producer = rig.warm(rig.config().buffer_memory(30_000).max_block(ms(20)));
    rig.inject(kmeta::embedded::Fault::delay_request(kmeta::embedded::Api::Metadata, HOUR));
    producer.send(Record::new("new")).unwrap();
    offset(send(&producer, 0, 1));
    let deliveries = producer.send_many([Record::new("new"); 200]);
    assert_eq!(deliveries.accepted().unwrap_err().kind(), ErrorKind::BufferFull);
    assert_eq!(producer.batch_stats().waits_for_room().count(), 1);
    producer.try_send(Record::new("t").value(&[0; 10_000])).unwrap();
}

#[tokio::test]
async fn a_task_that_maps_its_rows_to_records_can_be_spawned() {
    let rig = Rig::new(1, 1);
    let producer = rig.producer(rig.config());
    let task = tokio::spawn(async move {
        let rows = numbers(3);
        producer.send_many_async(rows.iter().map(|row| Record::new("t").value(row))).await.wait_async().await
    });
    task.await.unwrap().unwrap();
    rig.assert_log(0, 0..3);
}
