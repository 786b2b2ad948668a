//! The JSON, as Kafka writes and reads it.

use serde_json::{Value, json};

use crate::TopicId;
use crate::broker_side::controller::layout::*;
use crate::broker_side::controller::store::Znode;

fn value(encoded: impl AsRef<[u8]>) -> Value {
    serde_json::from_slice(encoded.as_ref()).unwrap()
}

fn decode<T: Stored>(json: &Value) -> Option<T> {
    T::decode(&Znode { data: json.to_string().into(), created_in: -1, ..Znode::default() }).ok()
}

#[test]
fn the_controller_and_the_cluster_id() {
    let claim = json!({"version": 2, "brokerid": 1, "timestamp": "77", "kraftControllerEpoch": -1});
    assert_eq!(value(Claim { brokerid: 1 }.encode(77)), claim);
    assert_eq!(decode::<Claim>(&json!({"version": 1, "brokerid": 3, "timestamp": "1"})).unwrap().brokerid, 3);
    let id = json!({"version": "1", "id": "MkU3OEVBNTcwNTJENDM2Qg"});
    assert_eq!(value(decode::<ClusterId>(&id).unwrap().encode()), id);
}

#[test]
fn a_registration() {
    let mut json = json!({
        "version": 5, "endpoints": ["IN://h:9092"], "listener_security_protocol_map": {"IN": "PLAINTEXT"},
        "host": "h", "port": 9092, "jmx_port": -1, "timestamp": "77", "features": {},
    });
    let plain = Registration::new("IN", "h", 9092, None);
    assert_eq!((value(plain.encode(77)), decode(&json)), (json.clone(), Some(plain)));

    let mut secure = Registration::new("IN", "::1", 9093, Some("r".into()));
    secure.endpoints[0].protocol = 1;
    (json["host"], json["port"], json["rack"]) = (Value::Null, json!(-1), json!("r"));
    (json["endpoints"], json["listener_security_protocol_map"]) =
        (json!(["IN://[::1]:9093"]), json!({"IN": "SSL"}));
    assert_eq!((value(secure.encode(77)), decode(&json)), (json.clone(), Some(secure)));

    for endpoints in [json!([]), json!(["h:1"]), json!(["IN://h:70000"]), json!(["OUT://h:1"])] {
        json["endpoints"] = endpoints;
        assert_eq!(decode::<Registration>(&json), None, "{json}");
    }
}

#[test]
fn an_assignment() {
    let json = json!({
        "version": 3, "topic_id": "-_v7-_v7-_v7-_v7-_v7-w", "partitions": {"0": [1, 2]},
        "adding_replicas": {}, "removing_replicas": {},
    });
    let assignment = Assignment { id: TopicId::from_bytes([0xfb; 16]), replicas: vec![vec![1, 2]] };
    assert_eq!((value(assignment.encode()), decode(&json)), (json, Some(assignment)));

    // As text, "10" sorts before "2".
    let long = Assignment { id: None, replicas: (0..12).map(|id| vec![id]).collect() };
    assert_eq!(decode(&value(long.encode())), Some(long));
    for partitions in
        [json!({}), json!({"1": [1]}), json!({"0": []}), json!({"0": [-1]}), json!({"0": [1, 1]})]
    {
        assert_eq!(decode::<Assignment>(&json!({"partitions": partitions})), None, "{partitions}");
    }
}

#[test]
fn a_partition_state() {
    assert_eq!(state_path("t", 3), "/brokers/topics/t/partitions/3/state");
    let mut json =
        json!({"version": 1, "leader": 1, "leader_epoch": 4, "controller_epoch": 2, "isr": [1, 2]});
    let mut state = PartitionState {
        leader: 1,
        leader_epoch: 4,
        controller_epoch: 2,
        isr: vec![1, 2],
        leader_recovery_state: 0,
    };
    assert_eq!((value(state.encode()), decode(&json)), (json.clone(), Some(state.clone())));
    (json["leader_recovery_state"], state.leader_recovery_state) = (json!(1), 1);
    assert_eq!((value(state.encode()), decode(&json)), (json.clone(), Some(state)));
    json["leader"] = json!(-2);
    assert_eq!(decode::<PartitionState>(&json), None);
}

#[test]
fn overrides_are_strings() {
    let json = json!({"version": 1, "config": {"k": "v"}});
    assert_eq!(value(decode::<Overrides>(&json).unwrap().encode()), json);
    assert!(decode::<Overrides>(&json!({"version": 1, "config": {"k": 1}})).is_none());
}

#[test]
fn config_changes() {
    let named = |json| decode::<ConfigChange>(&json).map(|change| format!("{} {}", change.kind, change.name));
    let first = |kind| named(json!({"version": 1, "entity_type": kind, "entity_name": "n"}));
    assert_eq!(
        ["topics", "clients", "users"].map(first),
        [Some("topics n".into()), Some("clients n".into()), None]
    );
    let second = |path| named(json!({"version": 2, "entity_path": path}));
    assert_eq!(
        ["users/u/clients/c", "topics", "cats/c"].map(second),
        [Some("users u/clients/c".into()), None, None]
    );
    assert_eq!(named(json!({"version": 3, "entity_path": "topics/t"})), None);
    let change = ConfigChange { kind: "topics".into(), name: "t".into() };
    assert_eq!(value(change.encode()), json!({"version": 2, "entity_path": "topics/t"}));
}

#[test]
fn a_block_of_producer_ids() {
    let json = json!({"version": 1, "broker": 2, "block_start": "1000", "block_end": "1999"});
    assert_eq!(value(ProducerIdBlock::encode(2, &(1000..2000))), json);
    assert_eq!(decode::<ProducerIdBlock>(&json).unwrap().last, 1999);
    assert_eq!(ProducerIdBlock::decode(&Znode::default()).unwrap().last, -1);
}
