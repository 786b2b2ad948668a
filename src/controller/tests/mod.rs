mod contract;
mod elections;
#[cfg(feature = "embedded")]
mod journal;
mod layout;
mod placement;
mod queues;
mod reign;
mod rig;
mod simulation;
