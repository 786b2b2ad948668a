mod contract;
mod elections;
#[cfg(feature = "embedded")]
mod journal;
#[cfg(all(feature = "producer", feature = "zookeeper"))]
mod kafka3;
mod layout;
mod outage;
mod placement;
mod queues;
mod reign;
mod rig;
mod simulation;
