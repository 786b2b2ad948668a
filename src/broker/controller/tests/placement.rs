use std::collections::BTreeSet;

use crate::broker_side::controller::placement::Ring;

fn ring(racks: &[Option<&'static str>]) -> Ring<'static> {
    Ring::new((0..).zip(racks.iter().copied()))
}

#[test]
fn whole_rounds_give_each_broker_the_same_load() {
    let racked = ["a", "a", "b", "b", "c", "c"].map(Some).to_vec();
    for racks in (1..=6).map(|count| vec![None; count]).chain([racked]) {
        let count = racks.len();
        for (factor, start) in (1..=count).flat_map(|factor| [(factor, 0), (factor, 7)]) {
            let placed = ring(&racks).place(0..count * 4, factor, start);
            assert!(placed.iter().all(|replicas| BTreeSet::from_iter(replicas).len() == factor));
            for id in 0..count as i32 {
                assert_eq!(placed.iter().filter(|replicas| replicas[0] == id).count(), 4);
                assert_eq!(placed.iter().filter(|replicas| replicas.contains(&id)).count(), 4 * factor);
            }
        }
    }
}

#[test]
fn a_partition_spans_as_many_racks_as_it_can() {
    let racks = [Some("a"), Some("a"), Some("a"), Some("b"), None, None];
    for factor in 1..=racks.len() {
        for replicas in ring(&racks).place(0..60, factor, 1) {
            let spanned: BTreeSet<_> = replicas.iter().map(|id| racks[*id as usize]).collect();
            assert_eq!((replicas.len(), spanned.len()), (factor, factor.min(3)));
        }
    }
}

#[test]
fn all_others_are_next_in_line_for_one_brokers_partitions() {
    let placed = ring(&[None; 5]).place(0..20, 2, 0);
    let successors: BTreeSet<_> = placed.iter().filter(|ids| ids[0] == 0).map(|ids| ids[1]).collect();
    assert_eq!(successors, BTreeSet::from([1, 2, 3, 4]));
}

#[test]
fn added_partitions_continue_the_round() {
    let ring = ring(&[None; 4]);
    assert_eq!([ring.place(0..3, 2, 1), ring.place(3..9, 2, 1)].concat(), ring.place(0..9, 2, 1));
}
