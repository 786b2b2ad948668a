//! `kmeta demo`: kills the controller's broker in an embedded cluster while keys are routed and records sent.

mod traffic;

use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, ScopedJoinHandle};
use std::time::{Duration, Instant};

use kmeta::embedded::{Api, EmbeddedCluster, Fault};
use kmeta::{Change, Cluster, Config, Metadata, Node, NodeId, Producer, Subscriber};

use crate::events::Event;
use crate::failure::Failure;
use crate::interrupt::Interrupt;
use crate::text::{count, or_dash, write_table};

const TOPIC: &str = "orders";
const PARTITIONS: i32 = 6;
const KEYS: [&str; 4] = ["alice", "bob", "carol", "dave"];
const ROUTING_THREADS: usize = 2;
const SCENE_LENGTH: Duration = Duration::from_millis(600);
const PATIENCE: Duration = Duration::from_secs(30);

pub fn run(out: &mut impl Write) -> Result<(), Failure> {
    let (interrupt, started) = (Interrupt::catch()?, Instant::now());
    let cluster = EmbeddedCluster::builder().brokers(3).topic(TOPIC, PARTITIONS, 3).start()?;
    writeln!(out, "Three brokers started in {:.1?}, at {}.", started.elapsed(), cluster.bootstrap_servers())?;
    let producer = Producer::connect(Config::new(cluster.bootstrap_servers()))?;
    let metadata = producer.metadata();
    let orders = metadata.await_topic(TOPIC, PATIENCE)?;
    write_routes(&metadata.snapshot(), out)?;

    let (done, started) = (AtomicBool::new(false), Instant::now());
    let (routes, sent) = thread::scope(|scope| {
        let routers =
            [(); ROUTING_THREADS].map(|()| scope.spawn(|| traffic::route_until(&done, metadata, &orders)));
        let sender = scope.spawn(|| traffic::send_until(&done, &producer));
        let told = tell_story(&cluster, metadata, &interrupt, out);
        // Relaxed: it guards no data.
        done.store(true, Ordering::Relaxed);
        told.map(|()| (routers.map(join), join(sender)))
    })?;
    let (routed, failed) = routes.iter().fold((0, 0), |sum, count| (sum.0 + count.0, sum.1 + count.1));
    let millions = routed as f64 / 1e6;
    let rate = millions / started.elapsed().as_secs_f64();
    writeln!(
        out,
        "\nMeanwhile {ROUTING_THREADS} threads routed {millions:.1} million keys ({rate:.1} million a second)."
    )?;
    writeln!(out, "Lookups that found no leader: {failed}.")?;

    let sent = sent?;
    producer.close(PATIENCE)?;
    let ((lost, doubled), retries) = (traffic::audit(&cluster, sent)?, producer.stats().retries());
    writeln!(out, "A producer sent {sent} records through it all. Batches that it sent again: {retries}.")?;
    writeln!(out, "Read back from the logs: {lost} lost, {doubled} doubled.")?;
    if lost + doubled == 0 { Ok(()) } else { Err(Failure::Failed("records were lost or doubled".into())) }
}

fn join<T>(thread: ScopedJoinHandle<'_, T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

fn tell_story(
    cluster: &EmbeddedCluster,
    metadata: &Metadata,
    interrupt: &Interrupt,
    out: &mut impl Write,
) -> Result<(), Failure> {
    let pause = || if interrupt.comes_within(SCENE_LENGTH) { Err(Failure::Quiet) } else { Ok(()) };
    let controller =
        || cluster.controller_id().ok_or_else(|| Failure::Failed("the cluster has no controller".into()));
    let (victim, mut subscriber) = (controller()?, metadata.subscribe());

    pause()?;
    // The hardest case: it has written batches, and dies before it says so.
    cluster.inject(Fault::delay_reply(Api::Produce, Duration::MAX).broker(victim));
    thread::sleep(SCENE_LENGTH / 10);
    writeln!(
        out,
        "\nKilling broker {victim}, the controller, with batches written and not yet acknowledged."
    )?;
    let killed_at = Instant::now();
    cluster.kill_broker(victim)?;
    let elapsed = killed_at.elapsed();
    cluster.clear_faults();
    writeln!(
        out,
        "Broker {} was elected, and had told all brokers of the new leaders after {elapsed:.1?}.",
        controller()?
    )?;
    follow(metadata, &mut subscriber, victim, false, out)?;

    pause()?;
    writeln!(out, "\nRestarting broker {victim}.")?;
    cluster.restart_broker(victim)?;
    follow(metadata, &mut subscriber, victim, true, out)?;
    pause()
}

/// Refreshes until the client knows of the broker's fate, and shows what has changed.
fn follow(
    metadata: &Metadata,
    subscriber: &mut Subscriber,
    broker: NodeId,
    is_live: bool,
    out: &mut impl Write,
) -> Result<(), Failure> {
    while metadata.snapshot().node(broker).is_some() != is_live {
        metadata.refresh(PATIENCE)?;
    }
    let update = subscriber.next_update(PATIENCE)?;
    let (isr_changes, headlines): (Vec<_>, Vec<_>) =
        update.changes().into_iter().partition(|change| matches!(change, Change::IsrChanged { .. }));
    writeln!(out, "The client saw:")?;
    for change in headlines.into_iter().filter(|change| {
        !matches!(change, Change::ReplicasChanged { .. } | Change::LeaderEpochChanged { .. })
    }) {
        writeln!(out, "  {}", Event::from(change).text)?;
    }
    writeln!(out, "  and {}", count(isr_changes.len(), "ISR change"))?;
    write_routes(update.after(), out)
}

fn write_routes(cluster: &Cluster, out: &mut impl Write) -> Result<(), Failure> {
    let rows = KEYS.map(|key| {
        let partition = cluster
            .topic(TOPIC)
            .and_then(|topic| topic.route(key.as_bytes()).ok())
            .map(|route| route.partition());
        let leader = partition.and_then(|partition| cluster.leader(TOPIC, partition));
        [
            key.to_owned(),
            or_dash(partition),
            or_dash(leader.map(Node::id)),
            or_dash(leader.map(Node::address)),
        ]
    });
    writeln!(out)?;
    write_table(out, ["KEY", "PARTITION", "LEADER", "ADDRESS"], rows)?;
    Ok(out.flush()?)
}
