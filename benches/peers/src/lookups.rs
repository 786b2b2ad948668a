//! One thread, with nothing changing.

use std::hint::black_box;
use std::time::Instant;

use kmeta::{NodeId, Sticky, murmur2};

use crate::contenders::{Contender, Kmeta, Krafka, Route, for_each_contender};
use crate::results::{Measure, Results, Sampler, Who, sampler};
use crate::support::sim::leaders;
use crate::workloads::{Workload, Workloads};

const TURNS: usize = 15;
const PASSES: usize = 50;

/// The least that any keyed route can do.
#[inline(always)]
pub fn floor(leaders: &[(i32, i32)], key: &[u8]) -> Route {
    let partition = (murmur2(key) & 0x7fff_ffff) % leaders.len() as u32;
    let (leader, epoch) = leaders[partition as usize];
    (partition as i32, leader, epoch)
}

/// Nanoseconds for each lookup. The compiler sees neither the inputs nor what becomes of the results.
#[inline(never)]
fn time_each<I: Copy, R>(inputs: &[I], passes: usize, lookup: &mut impl FnMut(I) -> R) -> f64 {
    let start = Instant::now();
    for _ in 0..passes {
        for input in black_box(inputs) {
            black_box((*lookup)(*input));
        }
    }
    start.elapsed().as_nanos() as f64 / (passes * inputs.len()) as f64
}

/// The others have had their turn since, so one pass refills the caches first.
fn time_warm<I: Copy, R>(inputs: &[I], lookup: &mut impl FnMut(I) -> R) -> f64 {
    time_each(inputs, 1, lookup);
    time_each(inputs, PASSES, lookup)
}

fn each<'a, I: Copy + 'a, R>(
    measure: Measure,
    who: Who,
    inputs: Vec<I>,
    mut lookup: impl FnMut(I) -> R + 'a,
) -> Sampler<'a> {
    sampler(measure, who, move || time_warm(&inputs, &mut lookup))
}

fn by_name<'a, C: Contender + 'a>(
    measure: Measure,
    workloads: &'a Workloads,
    workload: &'a Workload,
    expected: &Kmeta,
) -> Sampler<'a> {
    let (contender, inputs) =
        (C::loaded(workloads, workload), workloads.inputs(workload, measure != Measure::AnyName));
    let (mut theirs, mut ours) = (contender.router(), expected.router());
    assert!(
        inputs.iter().all(|(topic, key)| theirs(topic, key) == ours(topic, key)),
        "{:?} routes differently",
        C::WHO
    );
    drop(theirs);
    sampler(measure, C::WHO, move || {
        let mut route = contender.router();
        time_warm(&inputs, &mut |(topic, key)| route(topic, key))
    })
}

pub fn run(workloads: &Workloads, results: &mut Results) {
    let (medium, huge) = (&workloads.medium, &workloads.one_huge_topic);
    let (kmeta, krafka) = (Kmeta::loaded(workloads, medium), Krafka::loaded(workloads, medium));
    let (metadata, name) = (&kmeta.metadata, medium.names[0].as_str());
    let handle = metadata.track(name).unwrap();
    let leaders = handle.with_topic(leaders).unwrap();
    let keys = workloads.keys.iter().map(|key| &key[..]);
    let (keyed, bare): (Vec<_>, _) = keys.map(|key| ((&handle, key), (&leaders, key))).unzip();
    let partitions: Vec<_> =
        workloads.keys.iter().map(|key| (&handle, name, i32::from(key[0] % 100))).collect();
    let ids: Vec<_> = workloads.keys.iter().map(|key| i32::from(key[0] % 30 + 1)).collect();
    let [mut a, mut b, mut c, mut d] = [(); 4].map(|()| metadata.reader());
    let mut sticky = Sticky::default();

    let mut samplers = vec![
        each(Measure::Keyed, Who::Floor, bare, |(leaders, key)| floor(leaders, key)),
        each(Measure::Keyed, Who::Kmeta, keyed.clone(), |(topic, key)| a.route(topic, key).unwrap()),
        each(Measure::Keyed, Who::SharedHandle, keyed.clone(), |(topic, key)| topic.route(key).unwrap()),
        each(Measure::Sticky, Who::Kmeta, keyed, |(topic, value)| {
            b.route_with(topic, &mut sticky, None, Some(value)).unwrap()
        }),
        each(Measure::Leader, Who::Kmeta, partitions.clone(), |(topic, _, partition)| {
            c.topic(topic).unwrap().leader(partition).unwrap().id()
        }),
        each(Measure::Leader, Who::Krafka, partitions, |(_, name, partition)| {
            krafka.metadata.leader(name, partition).unwrap()
        }),
        each(Measure::Node, Who::Kmeta, ids.clone(), |id| d.cluster().node(NodeId::new(id)).unwrap().port()),
        each(Measure::Node, Who::Krafka, ids, |id| krafka.metadata.broker(id).unwrap().port()),
    ];
    for measure in [Measure::HotName, Measure::AnyName] {
        samplers.extend(for_each_contender!(by_name(measure, workloads, medium, &kmeta)));
        let inputs = workloads.inputs(medium, measure == Measure::HotName);
        samplers.push(each(measure, Who::SharedMetadata, inputs, |(topic, key)| {
            metadata.route(topic, key).unwrap()
        }));
    }
    samplers.extend(for_each_contender!(by_name(
        Measure::HugeRoute,
        workloads,
        huge,
        &Kmeta::loaded(workloads, huge)
    )));
    results.interleave(TURNS, samplers);
}
