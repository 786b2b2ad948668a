//! The tables of `docs/benchmarks.md`.

use std::fmt::Write;

use crate::results::{Measure, Results, Unit, Who, number};

enum Goal {
    AtMost(f64),
    AtLeast(f64),
}

type Figure = (Measure, Who);

/// What is compared, its goal, a figure, and what that is divided by.
fn targets() -> Vec<(&'static str, Goal, Figure, Option<Figure>)> {
    use {Goal::*, Measure::*, Who::*};
    let ours = |measure| (measure, Kmeta);
    let (floor, keyed) = (Some((Keyed, Floor)), Some(ours(Keyed)));
    vec![
        ("keyed route through a `Reader` and handle, against the floor", AtMost(1.2), ours(Keyed), floor),
        ("keyed route through a shared handle, against the floor", AtMost(1.5), (Keyed, SharedHandle), floor),
        ("keyless route, against a keyed one", AtMost(1.0), ours(Sticky), keyed),
        ("`leader`, against a keyed route", AtMost(1.0), ours(Leader), keyed),
        ("`node`, against a keyed route", AtMost(1.0), ours(Node), keyed),
        ("by name, one topic: faster than Java", AtLeast(6.0), (HotName, Java), Some(ours(HotName))),
        ("by name, 1,000 topics: faster than Java", AtLeast(15.0), (AnyName, Java), Some(ours(AnyName))),
        (
            "by name, 1,000 topics: faster than `RwLock<HashMap>`",
            AtLeast(1.4),
            (AnyName, RwLock),
            Some(ours(AnyName)),
        ),
        (
            "the same through the shared `Metadata`",
            AtLeast(1.1),
            (AnyName, RwLock),
            Some((AnyName, SharedMetadata)),
        ),
        ("many keys of 16 bytes: faster than the floor", AtLeast(2.0), (Many16, Floor), Some(ours(Many16))),
        ("the same as a column", AtLeast(2.5), (Many16, Floor), Some((Many16, Column))),
        ("many keys of 36 bytes: faster than the floor", AtLeast(2.0), (Many36, Floor), Some(ours(Many36))),
        ("the same as a column", AtLeast(2.5), (Many36, Floor), Some((Many36, Column))),
        (
            "many keys of 5 to 40 bytes: faster than the floor",
            AtLeast(1.5),
            (ManyMixed, Floor),
            Some(ours(ManyMixed)),
        ),
        ("the same as a column", AtLeast(2.5), (ManyMixed, Floor), Some((ManyMixed, Column))),
        (
            "two threads' scaling, against the floor's",
            AtLeast(0.9),
            ours(TwoThreads),
            Some((TwoThreads, Floor)),
        ),
        ("the same on a shared handle", AtLeast(0.95), (TwoThreads, SharedHandle), Some((TwoThreads, Floor))),
        ("rate beside a writer", AtLeast(0.9), ours(BesideWriter), None),
        ("p99.9 beside a writer", AtMost(2000.0), ours(Tail), None),
        ("the same, against `RwLock<HashMap>`", AtMost(1.0), ours(Tail), Some((Tail, RwLock))),
        ("p99 of a hint beside a large update", AtMost(100_000.0), ours(HintBesideDecode), None),
        (
            "healthy: faster than `kafka-protocol`",
            AtLeast(10.0),
            (Healthy, KafkaProtocol),
            Some(ours(Healthy)),
        ),
        (
            "degraded: faster than `kafka-protocol`",
            AtLeast(6.0),
            (Degraded, KafkaProtocol),
            Some(ours(Degraded)),
        ),
        ("unchanged response, against a memcpy", AtMost(4.0), ours(Unchanged), Some((Unchanged, Memcpy))),
        ("one hint: faster than Java", AtLeast(50_000.0), (Hint, Java), Some(ours(Hint))),
        ("one added topic: faster than Java", AtLeast(50_000.0), (AddedTopic, Java), Some(ours(AddedTopic))),
        ("memory for a partition, healthy", AtMost(14.0), ours(MemoryHealthy), None),
        ("memory for a partition, degraded", AtMost(28.0), ours(MemoryDegraded), None),
        ("time for large, against medium", AtMost(13.0), ours(Large), Some(ours(Healthy))),
        (
            "memory for a partition of large, against medium",
            AtMost(1.3),
            ours(MemoryLarge),
            Some(ours(MemoryHealthy)),
        ),
    ]
}

pub fn tables(results: &Results) -> String {
    let mut text = String::new();
    write_figures(&mut text, results)
        .and_then(|()| write_targets(&mut text, results))
        .and_then(|()| write_losses(&mut text, results))
        .unwrap();
    text
}

fn cell(results: &Results, measure: Measure, who: Who) -> Option<String> {
    let (shown, percent) =
        (measure.label().1.show(results.median(measure, who)?), results.spread(measure, who)? * 100.0);
    Some(if percent < 0.5 { shown } else { format!("{shown} ±{percent:.0}%") })
}

fn write_figures(text: &mut String, results: &Results) -> std::fmt::Result {
    let columns = [&[Who::Kmeta][..], &Who::PEERS].concat();
    let labels: Vec<_> = columns.iter().map(|who| who.label().replace('<', "\\<")).collect();
    writeln!(text, "| Measure | {} |\n|---|{}", labels.join(" | "), "--:|".repeat(columns.len()))?;
    for &measure in Measure::ALL
        .iter()
        .filter(|measure| columns.iter().any(|who| results.median(**measure, *who).is_some()))
    {
        let cells: Vec<_> =
            columns.iter().map(|who| cell(results, measure, *who).unwrap_or_default()).collect();
        writeln!(text, "| {} | {} |", measure.label().0, cells.join(" | "))?;
    }
    writeln!(text, "\n| Measure | Other ways and yardsticks | |\n|---|---|--:|")?;
    for &measure in Measure::ALL {
        for &who in Who::ALL.iter().filter(|who| !columns.contains(who)) {
            if let Some(cell) = cell(results, measure, who) {
                writeln!(text, "| {} | {} | {cell} |", measure.label().0, who.label())?;
            }
        }
    }
    Ok(())
}

fn write_targets(text: &mut String, results: &Results) -> std::fmt::Result {
    writeln!(text, "\n### Targets\n\n| What | Target | Measured | |\n|---|--:|--:|---|")?;
    for (what, goal, (measure, who), divisor) in targets() {
        let divisor_value = divisor.map_or(Some(1.0), |(measure, who)| results.median(measure, who));
        let Some(value) =
            results.median(measure, who).zip(divisor_value).map(|(value, divisor)| value / divisor)
        else {
            continue;
        };
        let show = |value| {
            if divisor.is_some() { format!("{}×", number(value)) } else { measure.label().1.show(value) }
        };
        let (sign, bound, is_met) = match goal {
            Goal::AtMost(bound) => ("≤", bound, value <= bound),
            Goal::AtLeast(bound) => ("≥", bound, value >= bound),
        };
        writeln!(
            text,
            "| {what} | {sign} {} | {} | {} |",
            show(bound),
            show(value),
            if is_met { "met" } else { "**missed**" }
        )?;
    }
    Ok(())
}

fn write_losses(text: &mut String, results: &Results) -> std::fmt::Result {
    writeln!(text, "\n### Where a peer's median is better\n")?;
    let start = text.len();
    for (&measure, ours) in
        Measure::ALL.iter().flat_map(|measure| [Who::Kmeta, Who::SharedMetadata].map(|who| (measure, who)))
    {
        let (label, unit) = measure.label();
        let leads = Who::PEERS.into_iter().filter_map(|peer| {
            let ratio = results.median(measure, ours)? / results.median(measure, peer)?;
            let lead = if unit == Unit::Ratio { ratio.recip() } else { ratio };
            (lead > 1.0).then(|| format!("`{}` by {}×", peer.label(), number(lead)))
        });
        let leads: Vec<_> = leads.collect();
        if !leads.is_empty() {
            writeln!(text, "- {label} ({}): {}", ours.label(), leads.join(", "))?;
        }
    }
    if text.len() == start { writeln!(text, "Nowhere.") } else { Ok(()) }
}
