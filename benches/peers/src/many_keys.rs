//! Many keys in one call, against a loop over the bare hash.

use std::hint::black_box;
use std::ops::RangeInclusive;
use std::time::Instant;

use kmeta::{KeyColumn, RowGroups, Topic};

use crate::contenders::{Contender, Kmeta};
use crate::lookups::floor;
use crate::results::{Measure, Results, Sampler, Who, sampler};
use crate::support::sim::leaders;
use crate::support::workload::KeySet;
use crate::workloads::{INPUTS, Workloads};

const TURNS: usize = 15;
const PASSES: usize = 50;

/// Nanoseconds for each key. The others have had their turn since, so a few passes refill the caches first.
fn each_key<'a>(measure: Measure, who: Who, mut pass: impl FnMut(usize) + 'a) -> Sampler<'a> {
    sampler(measure, who, move || {
        (0..4).for_each(&mut pass);
        let start = Instant::now();
        (0..PASSES).for_each(&mut pass);
        start.elapsed().as_nanos() as f64 / (PASSES * INPUTS) as f64
    })
}

/// `batches` calls of `INPUTS` keys each are taken in turn.
fn run_with(
    measure: Measure,
    lens: RangeInclusive<usize>,
    batches: usize,
    topic: &Topic,
    results: &mut Results,
) {
    let leaders = &leaders(topic);
    let set = KeySet::new(batches * INPUTS, lens);
    let all_keys = set.slices();
    let first_of = |pass: usize| pass % batches * INPUTS;
    let keys = |pass| black_box(&all_keys[first_of(pass)..][..INPUTS]).iter().copied();
    let column =
        |pass| KeyColumn::new(black_box(&set.bytes), &set.offsets[first_of(pass)..][..=INPUTS]).unwrap();

    let mut bare = Vec::new();
    let mut of_slices = Vec::new();
    let mut of_column = Vec::new();
    let mut groups = RowGroups::new();
    let samplers = vec![
        each_key(measure, Who::Floor, |pass| {
            bare.clear();
            bare.extend(keys(pass).map(|key| floor(leaders, key)));
            black_box(&bare);
        }),
        each_key(measure, Who::Kmeta, |pass| {
            of_slices.clear();
            topic.route_many(keys(pass), black_box(&mut of_slices)).unwrap();
        }),
        each_key(measure, Who::Column, |pass| {
            of_column.clear();
            topic.route_many(column(pass), black_box(&mut of_column)).unwrap();
        }),
        each_key(measure, Who::GroupedColumn, |pass| {
            topic.group_rows(column(pass), black_box(&mut groups)).unwrap()
        }),
    ];
    results.interleave(TURNS, samplers);
    assert!(of_slices == of_column && of_slices.into_iter().map(Kmeta::plain).eq(bare), "the routes differ");
}

pub fn run(workloads: &Workloads, results: &mut Results) {
    let snapshot = Kmeta::loaded(workloads, &workloads.medium).metadata.snapshot();
    let topic = snapshot.topic(&workloads.medium.names[0]).unwrap();
    run_with(Measure::Many16, 16..=16, 1, topic, results);
    run_with(Measure::Many36, 36..=36, 1, topic, results);
    // The branch predictor can learn one batch's lengths by heart, which no real stream allows.
    run_with(Measure::ManyMixed, 5..=40, 4, topic, results);
}
