#![cfg(feature = "consumer")]

use std::collections::BTreeSet;

use fastrand::Rng;

use super::*;

fn member(topics: &[usize], owned: &[(usize, i32)], generation: i32) -> Subscriber {
    Subscriber { topics: topics.to_vec(), owned: owned.to_vec(), generation }
}

fn cooperative(counts: &[usize], members: &[Subscriber]) -> Vec<Share> {
    let mut shares = sticky(counts, members);
    withhold_moving(&mut shares, counts, members);
    shares
}

/// Owners at random, so that it starts far from any balance.
fn random_group(rng: &mut Rng, are_equal: bool) -> (Vec<usize>, Vec<Subscriber>) {
    let counts = Vec::from_iter((0..rng.usize(1..8)).map(|_| rng.usize(..20)));
    let mut members = vec![Subscriber::default(); rng.usize(1..10)];
    for member in &mut members {
        member.topics = (0..counts.len()).filter(|_| are_equal || rng.bool()).collect();
    }
    let owners = rng.usize(1..=members.len() + 2);
    for (topic, count) in counts.iter().enumerate() {
        for partition in 0..*count as i32 {
            if let Some(member) = members.get_mut(rng.usize(..owners)) {
                member.owned.push((topic, partition));
            }
        }
    }
    (counts, members)
}

#[track_caller]
fn assert_complete(counts: &[usize], members: &[Subscriber], shares: &[Share]) {
    let is_wanted = |topic: &usize| members.iter().any(|member| member.topics.contains(topic));
    let wanted = (0..counts.len())
        .filter(is_wanted)
        .flat_map(|topic| (0..counts[topic] as i32).map(move |it| (topic, it)));
    let mut given = shares.concat();
    given.sort_unstable();
    assert_eq!(given, Vec::from_iter(wanted));
    for (member, share) in members.iter().zip(shares) {
        assert!(share.iter().all(|(topic, _)| member.topics.contains(topic)));
    }
}

#[track_caller]
fn assert_balanced(members: &[Subscriber], shares: &[Share]) {
    for rich in shares {
        for (member, poor) in members.iter().zip(shares).filter(|(_, poor)| poor.len() + 2 <= rich.len()) {
            assert!(rich.iter().all(|(topic, _)| !member.topics.contains(topic)), "{rich:?} beside {poor:?}");
        }
    }
}

fn moved(members: &[Subscriber], shares: &[Share]) -> usize {
    members
        .iter()
        .zip(shares)
        .map(|(member, share)| member.owned.iter().filter(|it| !share.contains(it)).count())
        .sum()
}

#[test]
fn each_assignor_gives_each_partition_to_one_subscriber_and_sticky_balances() {
    for seed in 0..3000 {
        let (counts, members) = random_group(&mut Rng::with_seed(seed), seed % 3 == 0);
        for assign in [range, round_robin, sticky] {
            assert_complete(&counts, &members, &assign(&counts, &members));
        }
        assert_balanced(&members, &sticky(&counts, &members));
    }
}

#[test]
fn among_equal_subscribers_no_balanced_assignment_moves_fewer() {
    for seed in 0..3000 {
        let (counts, members) = random_group(&mut Rng::with_seed(seed), true);
        let total: usize = counts.iter().sum();
        let mut owned = Vec::from_iter(members.iter().map(|member| member.owned.len()));
        owned.sort_unstable_by(|a, b| b.cmp(a));
        let quota = |rank| total / members.len() + usize::from(rank < total % members.len());
        let least: usize =
            owned.iter().enumerate().map(|(rank, count)| count.saturating_sub(quota(rank))).sum();
        assert_eq!(moved(&members, &sticky(&counts, &members)), least, "seed {seed}");
    }
}

#[test]
fn rounds_hand_over_only_what_was_let_go_and_soon_come_to_rest() {
    for seed in 0..3000 {
        let are_equal = seed % 2 == 0;
        let (counts, mut members) = random_group(&mut Rng::with_seed(seed), are_equal);
        for round in 1.. {
            let shares = cooperative(&counts, &members);
            let owned = BTreeSet::from_iter(members.iter().flat_map(|member| member.owned.clone()));
            for (member, share) in members.iter().zip(&shares) {
                assert!(
                    share.iter().all(|it| member.owned.contains(it) || !owned.contains(it)),
                    "seed {seed}"
                );
            }
            let is_last = moved(&members, &shares) == 0;
            members.iter_mut().zip(&shares).for_each(|(member, share)| member.owned.clone_from(share));
            if is_last {
                assert_complete(&counts, &members, &shares);
                assert_balanced(&members, &shares);
                assert_eq!(cooperative(&counts, &members), shares);
                break;
            }
            assert!(round < if are_equal { 2 } else { 5 }, "seed {seed}");
        }
    }
}

#[test]
fn the_higher_generation_wins_a_double_claim_and_a_tie_leaves_it_to_nobody() {
    let claiming =
        |generations: [i32; 2]| cooperative(&[1], &generations.map(|it| member(&[0], &[(0, 0)], it)));
    assert_eq!(claiming([3, 4]), [vec![], vec![(0, 0)]]);
    assert_eq!(claiming([4, -1]), [vec![(0, 0)], vec![]]);
    assert_eq!(claiming([4, 4]), [vec![], vec![]]);
}

#[test]
fn claims_that_repeat_or_name_no_partition_do_no_harm() {
    let owned = [(0, -1), (0, 1), (0, 1), (0, 2), (0, i32::MAX)];
    assert_eq!(cooperative(&[2], &[member(&[0], &owned, 1), member(&[0], &[], 1)]), [[(0, 1)], [(0, 0)]]);
}

#[test]
fn a_pattern_matches_whole_names() {
    let matches = |pattern, name| whole_name_pattern(pattern).unwrap().is_match(name);
    assert!(matches("a|b.*", "bc") && matches("^a.*", "ab") && matches("(?i)A$", "a"));
    assert!(!matches("a|b", "ab") && !matches("b.*", "ab"));
    assert!(whole_name_pattern("a)|(b").is_err());
}
