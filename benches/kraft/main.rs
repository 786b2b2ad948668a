//! The metadata log beside Kafka's own code. Needs Java 17 and Maven.
//!
//! ```sh
//! cargo bench --features admin,kraft --bench kraft [-- loading | waking]
//! ```

#[path = "../../tests/kraft/encoding.rs"]
mod encoding;
mod loading;
#[path = "../../tests/support/mod.rs"]
mod support;
mod waking;

#[global_allocator]
static ALLOCATOR: support::counting::Counting = support::counting::Counting;

fn quantile(values: &mut [f64], share: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    values[(values.len() as f64 * share) as usize]
}

fn main() {
    let named = Vec::from_iter(std::env::args().skip(1).filter(|word| !word.starts_with('-')));
    for (name, run) in [("loading", loading::run as fn()), ("waking", waking::run)] {
        if named.is_empty() || named.iter().any(|it| it == name) {
            run();
        }
    }
}
