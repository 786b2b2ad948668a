//! Stats, and advertised addresses that can't be reached.

use kmeta::{ErrorKind, FetchReason};

use crate::support::model::{reply, topic};
use crate::support::sim::{Sim, config, secs};

fn after_a_lagging_answer_and_a_failure() -> kmeta::Stats {
    let (mut sim, _handles) = Sim::following(config(), &reply([topic("t", &[(1, 5), (1, 5), (1, 5)])]));
    sim.refresh(&reply([topic("t", &[(2, 4), (2, 6), (2, 4)])]));
    let updated = sim.now;
    sim.fail();
    sim.metadata.stats(updated + secs(7))
}

#[test]
fn stats_count_what_the_writer_saw() {
    let fresh = Sim::new(config());
    assert_eq!(fresh.metadata.stats(fresh.now).metadata_age(), None);
    let stats = after_a_lagging_answer_and_a_failure();
    assert_eq!((stats.metadata_age(), stats.failures(), stats.fenced_entries()), (Some(secs(7)), 1, 2));
    assert_eq!(
        std::collections::BTreeMap::from_iter(stats.refreshes()),
        [(FetchReason::Bootstrap, 1), (FetchReason::Requested, 1), (FetchReason::LaggingBroker, 1)].into()
    );
}

#[cfg(feature = "metrics")]
#[test]
fn the_adapter_reports_each_figure() {
    let (values, stats) = (crate::recorder::Values::default(), after_a_lagging_answer_and_a_failure());
    metrics::with_local_recorder(&values, || (0..2).for_each(|_| stats.record("mine")));
    let counters = [
        "kmeta_refreshes_total mine requested",
        "kmeta_refresh_failures_total mine",
        "kmeta_fenced_entries_total mine",
    ];
    assert_eq!(counters.map(|name| values.counter(name)), [1, 1, 2]);
    let gauges =
        ["kmeta_metadata_age_seconds mine", "kmeta_snapshot_bytes mine", "kmeta_connections mine ready"];
    assert_eq!(gauges.map(|name| values.gauge(name)), [7.0, stats.snapshot_bytes() as f64, 0.0]);
}

#[test]
fn an_advertised_address_is_blamed_only_right_after_a_seeds_answer() {
    let (mut sim, _) = Sim::following(config(), &reply([]));
    sim.fail();
    let failure = sim.metadata.last_failure().unwrap();
    assert!(failure.kind() == ErrorKind::AdvertisedAddress && failure.is_retriable());
    assert!(
        failure.to_string().contains(".test:9092 answered, but this advertised address is unreachable"),
        "{failure}"
    );
    sim.round(&reply([]));
    sim.fail();
    assert_eq!(sim.metadata.last_failure().unwrap().kind(), ErrorKind::Connection);
}

#[cfg(feature = "client")]
mod with_a_client {
    use kmeta::{Client, Config, ConnectionState};

    use super::*;
    use crate::support::fake_broker::{PATIENCE, cluster, eventually};

    fn await_states(client: &Client, expected: &[(i32, ConnectionState)]) {
        let states = || {
            client.stats().connections().map(|(broker, state)| (broker.id().get(), state)).collect::<Vec<_>>()
        };
        eventually(&format!("{expected:?}"), || states() == expected);
    }

    #[test]
    fn connection_states_follow_the_connection() {
        let [broker] = cluster(&reply([]));
        broker.state().silent = true;
        let waiting = Client::connect(Config::new(broker.seed())).unwrap();
        await_states(&waiting, &[(-1, ConnectionState::Connecting)]);
        drop(waiting);

        broker.state().silent = false;
        let config = Config::new(broker.seed()).reconnect_backoff(secs(600)).reconnect_backoff_max(secs(600));
        let client =
            Client::connect(config.metadata_recovery_strategy(kmeta::RecoveryStrategy::None)).unwrap();
        await_states(&client, &[(1, ConnectionState::Disconnected)]);
        client.metadata().refresh(PATIENCE).unwrap();
        await_states(&client, &[(1, ConnectionState::Ready)]);
        broker.state().world.throttle_ms = 600_000;
        client.metadata().refresh(PATIENCE).unwrap();
        await_states(&client, &[(1, ConnectionState::Throttled)]);
        broker.stop();
        await_states(&client, &[(1, ConnectionState::BackingOff)]);
    }

    #[test]
    fn a_rewritten_address_is_dialled_and_the_snapshot_keeps_the_advertised_one() {
        let ([real], [advertised]) = (cluster(&reply([])), cluster(&reply([])));
        real.state().world.brokers = vec![advertised.listed_as(1)];
        let (from, to) = (advertised.address.port(), real.address.port());
        let config = Config::new(advertised.seed())
            .rewrite_address(move |host, port| (port == from).then(|| (host.into(), to)));
        let client = Client::connect(config).unwrap();
        (0..2).for_each(|_| _ = client.metadata().refresh(PATIENCE).unwrap());
        assert_eq!((client.metadata().snapshot().nodes()[0].port(), advertised.state().accepted), (from, 0));
    }
}
