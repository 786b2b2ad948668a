//! Responses and hints.

use bytes::Bytes;
use kafka_protocol::messages::MetadataResponse;
use kafka_protocol::protocol::Decodable;
use krafka::__private::protocol::{MetadataResponse as KrafkaResponse, VersionedDecode};

use crate::contenders::{Contender, for_each_contender, nanos};
use crate::results::{Measure, Results, Sampler, Who, sampler};
use crate::support::workload::API_VERSION;
use crate::workloads::{Workload, Workloads};

/// The median of the calls that fit in 20 ms, or of the first if it takes longer.
fn typical(mut call: impl FnMut() -> f64) -> f64 {
    let mut samples = Vec::new();
    let start = std::time::Instant::now();
    while samples.is_empty() || start.elapsed().as_millis() < 20 {
        samples.push(call());
    }
    crate::results::quantile(&samples, 0.5)
}

fn first_response<'a, C: Contender>(
    measure: Measure,
    workloads: &'a Workloads,
    workload: &'a Workload,
) -> Sampler<'a> {
    sampler(measure, C::WHO, move || typical(|| C::new(workloads, workload).update(workloads, workload)))
}

fn unchanged<'a, C: Contender + 'a>(workloads: &'a Workloads) -> Sampler<'a> {
    let contender = C::loaded(workloads, &workloads.medium);
    sampler(Measure::Unchanged, C::WHO, move || typical(|| contender.update(workloads, &workloads.medium)))
}

fn added_topic<'a, C: Contender + 'a>(workloads: &'a Workloads) -> Sampler<'a> {
    let contender = C::loaded(workloads, &workloads.large);
    sampler(Measure::AddedTopic, C::WHO, move || typical(|| contender.add_topic(workloads, &workloads.added)))
}

/// Each hint is for another topic, so its data is seldom in cache.
fn hint<'a, C: Contender + 'a>(
    measure: Measure,
    workloads: &'a Workloads,
    workload: &'a Workload,
) -> Sampler<'a> {
    let (contender, mut epoch, mut random) =
        (C::loaded(workloads, workload), 100, fastrand::Rng::with_seed(5));
    sampler(measure, C::WHO, move || {
        typical(|| {
            epoch += 1;
            let topic = random.choice(&workload.names).unwrap();
            nanos(|| contender.hint(topic, (epoch % 100, epoch % 29 + 1, epoch)))
        })
    })
}

/// Like the contenders, each gets a fresh copy of the bytes, as a read from a socket leaves them.
fn on_a_copy<'a, T>(
    measure: Measure,
    who: Who,
    workload: &'a Workload,
    mut work: impl FnMut(&mut Bytes) -> T + 'a,
) -> Sampler<'a> {
    sampler(measure, who, move || {
        typical(|| {
            let mut body = Bytes::copy_from_slice(&workload.body);
            nanos(|| work(&mut body))
        })
    })
}

pub fn run(workloads: &Workloads, results: &mut Results) {
    let Workloads { medium, degraded, large, one_huge_topic, .. } = workloads;
    for (measure, workload, turns) in [
        (Measure::Healthy, medium, 9),
        (Measure::Degraded, degraded, 9),
        (Measure::HugeDecode, one_huge_topic, 5),
        (Measure::Large, large, 3),
    ] {
        let mut samplers = Vec::from(for_each_contender!(first_response(measure, workloads, workload)));
        samplers.push(on_a_copy(measure, Who::KafkaProtocol, workload, |body| {
            MetadataResponse::decode(body, API_VERSION).unwrap()
        }));
        samplers.push(on_a_copy(measure, Who::KrafkaDecoding, workload, |body| {
            KrafkaResponse::decode_versioned(API_VERSION, body).unwrap()
        }));
        results.interleave(turns, samplers);
    }

    let mut target = medium.body.to_vec();
    let mut samplers = Vec::from(for_each_contender!(unchanged(workloads)));
    samplers.push(on_a_copy(Measure::Unchanged, Who::Memcpy, medium, move |body| {
        std::hint::black_box(&mut target).copy_from_slice(body)
    }));
    samplers.extend(for_each_contender!(hint(Measure::HugeHint, workloads, one_huge_topic)));
    results.interleave(9, samplers);
    results.interleave(9, for_each_contender!(hint(Measure::Hint, workloads, large)).into());
    results.interleave(9, for_each_contender!(added_topic(workloads)).into());
}
