//! What the producer and the consumer need beyond metadata: a place on the I/O thread, and other requests.

use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::context::{Context, KeepOpen};
use super::io_thread;
use super::link::Link;
use super::requests::ClientRequest;
use crate::metadata::LeaderHint;
use crate::time::from_millis;
use crate::wire::messages::{Endpoint, read_response, write_request};
use crate::{Config, Error, ErrorKind, Metadata};

/// Starts an I/O thread that runs `companion`, on a client's metadata or else on its own.
pub(crate) fn start_with<F: Future<Output = ()> + 'static>(
    config: Config,
    client: Option<Arc<KeepOpen>>,
    companion: impl FnOnce(Arc<Context>) -> F + Send + 'static,
) -> Result<Arc<Context>, Error> {
    if let Some(KeepOpen(metadata)) = client.as_deref() {
        config.check_shares_metadata_of(metadata.config())?;
        config.check()?;
        let known = metadata.config().warnings();
        Config::log_warnings(config.warnings().into_iter().filter(|warning| !known.contains(warning)));
    }
    io_thread::start(config, client, companion).map(|(context, _)| context)
}

/// Publishes the leaders that a Produce or Fetch response names (KIP-951).
pub(crate) fn follow_hints(metadata: &Metadata, hints: &[LeaderHint], endpoints: &[Endpoint]) {
    if !hints.is_empty() {
        let endpoints: Vec<_> = endpoints.iter().filter_map(Endpoint::to_node).collect();
        // If the metadata is closed, this thread is about to end.
        let _ = metadata.apply_leader_hints(hints, &endpoints);
    }
}

impl Context {
    /// Whether a login has failed with credentials that have worked. The token's issuer, or the broker's store of
    /// users, may only be down for a moment.
    pub(crate) fn is_later_login_failure(&self, error: &Error) -> bool {
        let has_worked = if self.owns_metadata() {
            !self.metadata.snapshot().is_bootstrap()
        } else {
            // The metadata came with the client's credentials, which may be others.
            self.has_connected.load(Ordering::Relaxed)
        };
        error.kind() == ErrorKind::Authentication && has_worked
    }
}

impl Link {
    /// Sends a request in the newest version that both sides speak, and gives that version too.
    /// A throttle in the response holds back the next request. An error names the broker.
    pub(crate) async fn call<R: ClientRequest>(
        self: &Rc<Self>,
        request: &R,
    ) -> Result<(R::Response, i16), Error> {
        let mut sent_as = (0, 0);
        let exchange = self.exchange(|connection, versions| {
            let ours = *R::VERSIONS.start()..=request.newest_version().min(*R::VERSIONS.end());
            let version = versions.highest_shared(&R::API.to_string(), R::API.key(), ours)?;
            let header = connection.header(version, &self.config().client_id);
            sent_as = (header.correlation_id, version);
            connection.expect_hold(from_millis(request.held_ms()));
            Ok(write_request(request, header))
        });
        let ((connection, frame), (correlation_id, version)) =
            (exchange.await.map_err(|error| error.at(self.broker()))?, sent_as);
        let response = read_response::<R>(&frame, correlation_id, version)
            .inspect_err(|_| self.fail_if_using(&connection))
            .map_err(|error| error.at(self.broker()))?;
        connection.mute(R::throttle(&response, version));
        Ok((response, version))
    }
}
