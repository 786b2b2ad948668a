//! Offsets, deleting records, and transactions.

use kmeta::admin::NewTopic;
use kmeta::{IsolationLevel, Position, TransactionalProducer};

use super::*;

#[test]
#[ignore = "needs Kafka: scripts/kafka/cluster start"]
fn offsets_are_listed_and_records_deleted() {
    on_both(|target| {
        let admin = &target.admin;
        let (name, time) = target.filled_topic("offsets");
        let first = (&*name, 0);
        let at = |position| values(admin.list_offsets([(first, position)], PATIENCE))[0];
        let agrees = |position, spelled: &str, offset| {
            let shown = target
                .tool("GetOffsetShell", &format!("BROKERS --topic {name} --partitions 0 --time {spelled}"));
            assert_eq!((at(position), shown), (offset, vec![format!("{name}:0:{offset}")]));
        };
        agrees(Position::Beginning, "earliest", 0);
        agrees(Position::End, "latest", 5);
        agrees(Position::Timestamp(time + 3), &(time + 3).to_string(), 3);
        assert_eq!(
            [Position::Timestamp(time + 9), Position::Offset(9), Position::Offset(4)].map(at),
            [5, 5, 4]
        );
        let unknown = [(&*name, 2), ("missing-topic", 0)].map(|key| (key, Position::End));
        assert_eq!(codes(admin.list_offsets(unknown, PATIENCE)), [UNKNOWN; 2]);

        let delete = |position| admin.delete_records([(first, position)], PATIENCE);
        assert_eq!(codes(delete(Position::Offset(6))), [ErrorCode::OFFSET_OUT_OF_RANGE]);
        assert_eq!(values(delete(Position::Offset(2))), [2]);
        assert_eq!(values(delete(Position::Offset(1))), [2]);
        agrees(Position::Beginning, "earliest", 2);
        agrees(Position::Timestamp(time), &time.to_string(), 2);
        assert_eq!(values(delete(Position::Timestamp(time + 4))), [4]);
        assert_eq!(values(delete(Position::End)), [5]);
        agrees(Position::Beginning, "earliest", 5);

        let compacted = fresh_name("compacted");
        assert_eq!(
            codes(
                admin
                    .create_topics([NewTopic::new(&compacted).config("cleanup.policy", "compact")], PATIENCE)
            ),
            [NONE]
        );
        assert_eq!(
            codes(admin.delete_records([((&*compacted, 0), Position::End)], PATIENCE)),
            [ErrorCode::POLICY_VIOLATION]
        );
    });
}

#[test]
#[ignore = "needs Kafka: scripts/kafka/cluster start"]
fn transactions_are_listed_and_described() {
    on_both(|target| {
        let admin = &target.admin;
        let (name, _) = target.filled_topic("transacted");
        let id = fresh_name("writer");
        let mut producer = TransactionalProducer::connect(target.config().transactional_id(&id)).unwrap();
        let transaction = producer.begin(PATIENCE).unwrap();
        transaction.send(Record::new(&name).partition(0).value("v")).unwrap();
        transaction.flush(PATIENCE).unwrap();

        let described = values(admin.describe_transactions([&id], PATIENCE)).remove(0);
        let listing = described.listing();
        assert_eq!(admin.list_transactions(PATIENCE).unwrap().iter().find(|it| it.id() == id), Some(listing));
        assert_eq!((listing.state(), described.partitions()), ("Ongoing", &[(&*name, 0).into()][..]));
        let (coordinator, producer_id) = (listing.coordinator(), listing.producer_id());
        target.await_line(
            "TransactionsCommand",
            "BROKERS list",
            &format!("{id} {coordinator} {producer_id} Ongoing"),
        );
        let epoch = described.producer_epoch();
        let line = format!(
            "{coordinator} {id} {producer_id} {epoch} Ongoing 60000 {} ",
            described.started_at().unwrap()
        );
        target.await_line("TransactionsCommand", &format!("BROKERS describe --transactional-id {id}"), &line);
        assert_eq!(described.timeout().as_secs(), 60);
        assert_eq!(
            codes(admin.describe_transactions([fresh_name("missing")], PATIENCE)),
            [ErrorCode::TRANSACTIONAL_ID_NOT_FOUND]
        );

        let careful = Admin::connect(target.config().isolation_level(IsolationLevel::ReadCommitted)).unwrap();
        let end = |admin: &Admin| values(admin.list_offsets([((&*name, 0), Position::End)], PATIENCE))[0];
        assert_eq!([end(admin), end(&careful)], [6, 5]);
        transaction.commit().wait(PATIENCE).unwrap();
        becomes(
            || values(admin.describe_transactions([&id], PATIENCE))[0].listing().state().to_owned(),
            "CompleteCommit",
        );
    });
}
