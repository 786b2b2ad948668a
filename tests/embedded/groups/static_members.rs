//! KIP-345.

use super::*;

fn join_as(instance: &str, member: &str) -> JoinGroupRequest {
    join(member, &["range"]).with_group_instance_id(Some(text(instance)))
}

#[test]
fn a_leader_that_comes_back_keeps_its_generation_and_fences_its_last_life() {
    let cluster = three();
    let mut client = coordinator(&cluster);
    let mut old = client.call(&join_as("i", ""), 9);
    assert!(old.member_id.starts_with("i-") && old.members[0].group_instance_id == Some(text("i")));
    client.call(&who(&old).sync(), 5);
    for version in [9, 8] {
        let new = client.call(&join_as("i", ""), version);
        assert_eq!(
            (new.generation_id, new.skip_assignment, new.leader == new.member_id),
            (1, version == 9, version == 9)
        );
        assert_eq!(client.call(&who(&new).sync().with_assignments(Vec::new()), 5).assignment, "all");
        let instance = Some(text("i"));
        let codes = [
            client.call(&who(&old).heartbeat().with_group_instance_id(instance.clone()), 4).error_code,
            client.call(&who(&old).sync().with_group_instance_id(instance.clone()), 5).error_code,
            client.call(&who(&old).commit(1).with_group_instance_id(instance), 7).topics[0].partitions[0]
                .error_code,
            client.call(&join_as("i", &old.member_id), 9).error_code,
            client.leave_as(&old.member_id, Some("i"), 5),
        ];
        assert_eq!((codes, &*client.state()), ([82; 5], "Stable"));
        old = new;
    }
    assert_eq!([client.leave_as("", Some("i"), 5), client.leave_as("", Some("i"), 5)], [0, 25]);
    assert_eq!(client.state(), "Empty");
}

#[test]
fn one_that_is_away_keeps_its_place_through_a_rebalance_and_a_restart_of_the_coordinator() {
    let cluster = three();
    let mut client = coordinator(&cluster);
    let away = client.call(&join_as("i", "").with_rebalance_timeout_ms(50), 9);
    client.call(&who(&away).sync(), 5);
    let other = client.call(&join("", &["range"]).with_rebalance_timeout_ms(50), 3);
    assert_eq!((other.generation_id, &other.leader, other.members.len()), (2, &other.member_id, 2));
    client.call(&who(&other).sync(), 5);
    cluster.restart_broker(cluster.leader_id(OFFSETS, PARTITION).unwrap().unwrap()).unwrap();
    let back = coordinator(&cluster).call(&join_as("i", ""), 9);
    assert_eq!((back.error_code, back.generation_id, back.leader), (0, 2, other.member_id));
}
