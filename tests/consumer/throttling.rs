//! A broker's quota holds back the next request, whatever the kind (KIP-219).

use kafka_protocol::messages::{ApiKey, JoinGroupResponse, OffsetCommitResponse, SyncGroupResponse};

use crate::rig::*;
use crate::support::proxy::scripted;

#[test]
fn the_coordinator_is_sent_nothing_while_it_throttles() {
    let rig = Rig::filled(3);
    let config = scripted(rig.grouped(), |exchange| match exchange.api {
        ApiKey::JoinGroup => {
            exchange.edit(|response: &mut JoinGroupResponse| response.throttle_time_ms = 300)
        }
        ApiKey::SyncGroup => {
            exchange.edit(|response: &mut SyncGroupResponse| response.throttle_time_ms = 300)
        }
        ApiKey::OffsetCommit => {
            exchange.edit(|response: &mut OffsetCommitResponse| response.throttle_time_ms = 300)
        }
        _ => exchange.forward(),
    });
    let (mut consumer, _) = rig.member(config);
    expect(&mut consumer, 0..3);
    consumer.commit(PATIENCE).unwrap();
    // So that a request follows the sync on its connection.
    consumer.subscribe(["t"]).unwrap();
    reach_end(&mut consumer);
    consumer.close(PATIENCE).unwrap();
    assert_eq!(rig.committed(0), 3);

    let requests = rig.take_requests();
    for api in [Api::JoinGroup, Api::SyncGroup, Api::OffsetCommit] {
        let position = requests.iter().position(|request| request.api() == api).unwrap();
        let throttled = &requests[position];
        let next = requests[position + 1..].iter().find(|next| next.peer() == throttled.peer()).unwrap();
        assert!(next.time() - throttled.time() >= ms(300), "{} came too soon after {api}", next.api());
    }
}
