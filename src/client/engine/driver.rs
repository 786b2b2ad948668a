//! The I/O thread's loop. The core decides what to fetch and when; this moves the bytes.

use std::rc::Rc;
use std::sync::Arc;
use std::task::Waker;
use std::time::Instant;

use bytes::Bytes;
use tokio::sync::mpsc;
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::sleep_until;

use super::asking::{self, Job};
use super::context::Context;
use super::link::Link;
use super::pool::Pool;
use crate::client::net::Connection;
use crate::metadata::{Fetch, Step};
use crate::{Error, ErrorKind, FetchReason, Metadata};

pub(super) async fn run(context: Arc<Context>, mut jobs: mpsc::UnboundedReceiver<Job>) {
    let Context { metadata, alarm, .. } = &*context;
    metadata.set_waker(Waker::from(alarm.clone()));
    let mut pool = Pool::new(context.clone());
    let mut fetching: Option<JoinHandle<()>> = None;
    loop {
        pool.follow(&metadata.snapshot());
        *context.connections.lock() = pool.loads(&metadata.snapshot());
        match metadata.poll(Instant::now()) {
            Step::Closed => return,
            Step::Rebootstrap => {
                fetching.take().inspect(JoinHandle::abort);
                pool.close_all();
            }
            Step::Fetch(mut fetch) => {
                let is_first_try = !fetch.broker().is_seed() && fetch.reason() != FetchReason::Retry;
                if is_first_try
                    && metadata.config().may_rebootstrap()
                    && pool.is_cut_off(&metadata.snapshot())
                {
                    // Retries go back to the seeds by themselves, once they have been round the brokers.
                    metadata.rebootstrap();
                } else {
                    let link = pool.least_loaded(&fetch);
                    fetch.set_broker(link.broker().clone());
                    fetching = Some(spawn_local(carry_out(metadata.clone(), link, fetch)));
                }
            }
            Step::Wait(until) => tokio::select! {
                () = alarm.rung() => {}
                () = sleep_until(until.into()) => {}
                Some(job) = jobs.recv() => drop(spawn_local(asking::answer(context.clone(), job))),
            },
        }
    }
}

async fn carry_out(metadata: Metadata, link: Rc<Link>, mut fetch: Fetch) {
    match exchange(&link, &mut fetch).await {
        Ok((connection, frame)) => match metadata.update(fetch, &frame, Instant::now()) {
            Ok(accepted) => connection.mute(accepted.throttle()),
            // The stream may be out of step, or the address may lead elsewhere next time.
            Err(error) if matches!(error.kind(), ErrorKind::Malformed | ErrorKind::WrongCluster) => {
                link.fail()
            }
            Err(_) => {}
        },
        Err(error) => metadata.failed_update(fetch, error, Instant::now()),
    }
}

async fn exchange(link: &Rc<Link>, fetch: &mut Fetch) -> Result<(Connection, Bytes), Error> {
    link.exchange(|connection, versions| fetch.request_for(versions, connection.next_correlation_id())).await
}
