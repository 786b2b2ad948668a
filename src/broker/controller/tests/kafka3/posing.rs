//! Our cache, fed by Kafka's controller, which takes it for a broker.

use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

use kafka_protocol::messages::{MetadataRequest, RequestHeader};
use kafka_protocol::protocol::{Decodable, Encodable};

use super::cluster::{INTERNAL, Kafka, PLAINTEXT, facts, read_frame, until_equal, write_frame};
use crate::broker_side::cache::MetadataCache;
use crate::broker_side::controller::layout::{self, Registration};
use crate::broker_side::controller::store::{Mode, Op, Store, Watch};
use crate::sync::Mutex;
use crate::time::unix_ms;
use crate::{Cluster, NodeId};

const ID: i32 = 99;
const UPDATE_METADATA: (i16, i16) = (6, 8);
const METADATA_VERSION: i16 = 12;
/// No error and no partitions, for LeaderAndIsr and StopReplica alike.
const EMPTY_RESPONSE: [u8; 4] = [0, 0, 1, 0];

struct Poser {
    cache: MetadataCache,
    /// For the test's thread to fail on.
    problems: Mutex<Vec<String>>,
}

impl Poser {
    fn serve(&self, mut stream: TcpStream) {
        while let Ok(mut frame) = read_frame(&mut stream) {
            let header = RequestHeader::decode(&mut frame, 2).unwrap();
            let outcome = match (header.request_api_key, header.request_api_version) {
                UPDATE_METADATA => match self.cache.apply(&frame, UPDATE_METADATA.1) {
                    Ok(receipt) if receipt.refusal().is_none() => Ok(receipt.response()),
                    refused => Err(format!("an update was refused: {refused:?}")),
                },
                _ => Err(format!("only a holder of replicas should get {header:?}")),
            };
            let body = outcome.unwrap_or_else(|problem| {
                self.problems.lock().push(problem);
                EMPTY_RESPONSE.into()
            });
            if write_frame(&mut stream, &[&header.correlation_id.to_be_bytes()[..], &[0], &body].concat())
                .is_err()
            {
                return;
            }
        }
    }

    fn metadata(&self, listener: &str) -> Cluster {
        assert_eq!(*self.problems.lock(), [""; 0]);
        let (mut request, mut response) = (Vec::new(), Vec::new());
        MetadataRequest::default().with_topics(None).encode(&mut request, METADATA_VERSION).unwrap();
        self.cache.view().answer(&request, METADATA_VERSION, listener, &mut response).unwrap();
        Cluster::decode(&response, METADATA_VERSION).unwrap()
    }

    #[track_caller]
    fn assert_matches(&self, kafka: &Kafka, when: &str) {
        for listener in [PLAINTEXT, INTERNAL] {
            kafka.assert_matches(when, listener, || facts(&self.metadata(listener)));
        }
        assert!(self.metadata(INTERNAL).node(NodeId::new(ID)).is_some());
    }
}

#[test]
#[ignore = "needs Kafka 3.9: scripts/kafka/older"]
fn a_cache_fed_by_the_real_controller_matches_a_real_broker() {
    let mut kafka = Kafka::take();
    let (early, lonely) = (kafka.create("early", &[&[1, 2], &[2, 1]]), kafka.create("lonely", &[&[1], &[2]]));

    let cache = MetadataCache::new(kafka.metadata(1, PLAINTEXT).id().unwrap());
    let poser = Arc::new(Poser { cache, problems: Mutex::default() });
    let (listener, serving) = (TcpListener::bind("127.0.0.1:0").unwrap(), poser.clone());
    // Kafka can't place replicas when only some brokers have a rack.
    let registration = Registration::new(
        INTERNAL,
        "127.0.0.1",
        listener.local_addr().unwrap().port(),
        Some("posing".into()),
    );
    thread::spawn(move || {
        for stream in listener.incoming() {
            let serving = serving.clone();
            thread::spawn(move || serving.serve(stream.unwrap()));
        }
    });
    let (session, path) = (kafka.store.connect(Arc::new(drop)).unwrap(), layout::child(layout::BROKERS, ID));
    session.commit(&[Op::create(&path, registration.encode(unix_ms()), Mode::Ephemeral)]).unwrap();
    poser.cache.set_broker_epoch(session.read_one(&path, Watch::No).unwrap().unwrap().created_in);
    poser.assert_matches(&kafka, "at first");

    let topic = kafka.create("late", &[&[2, 1], &[1, 2]]);
    poser.assert_matches(&kafka, "after creating");
    kafka.expand(&topic, &[1, 2]);
    poser.assert_matches(&kafka, "after expanding");
    kafka.delete(&early);
    poser.assert_matches(&kafka, "after deleting");

    let victim = kafka.controller();
    kafka.kill(victim);
    poser.assert_matches(&kafka, "with the controller dead");
    let cluster = poser.metadata(PLAINTEXT);
    assert_eq!(cluster.controller_id(), Some(NodeId::new(3 - victim)));
    assert_eq!(cluster.topic(&lonely).unwrap().available_partitions(), [2 - victim]);
    assert_eq!(cluster.topic(&topic).unwrap().available_partitions(), [0, 1, 2]);
    assert!(cluster.topic(&early).is_none());
    kafka.revive();
    poser.assert_matches(&kafka, "with the broker back");

    drop(session);
    let is_listed = |id| kafka.metadata(id, INTERNAL).node(NodeId::new(ID)).is_some();
    until_equal("the brokers to forget it", || ([1, 2].map(is_listed), [false; 2]));
}
