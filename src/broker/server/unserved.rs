//! Explains each kind of request that isn't served, once. Its client is only hung up on, and tends to retry in silence.

use std::collections::BTreeSet;

use super::call::Call;
use crate::sync::Mutex;
use crate::wire::messages::Api;

/// So that random bytes can't fill the memory or the log.
const MAX_EXPLANATIONS: usize = 1000;

#[derive(Default)]
pub(crate) struct Explanations(Mutex<BTreeSet<String>>);

/// What Kafka's other requests are for.
fn purpose(api_key: i16) -> &'static str {
    match api_key {
        27 => "WriteTxnMarkers",
        38..=41 => "delegation tokens",
        48 | 49 => "quotas",
        50 | 51 => "SCRAM administration",
        55 | 57 | 64 | 80 | 81 | 94 => "KRaft's administration",
        71 | 72 => "client telemetry",
        76..=79 | 83..=87 | 90..=92 => "share groups",
        88 | 89 | 93 => "streams groups",
        _ => "no request of a Kafka client",
    }
}

impl Call<'_> {
    pub(super) fn explain_unserved(&self) {
        let key = self.incoming.api_key;
        let version = self.version;
        let known = Api::ALL.iter().find(|api| api.key() == key);
        self.explain(match known.map(|api| (api, self.server.versions(*api))) {
            Some((api, Some(served))) => {
                format!("{api} v{version} is not served, only v{} to v{}", served.start(), served.end())
            }
            Some((api, None)) => format!("{api} is not served"),
            None => format!("API key {key} ({}) is not served", purpose(key)),
        });
    }

    pub(super) fn explain(&self, why: String) {
        let mut given = self.server.explanations.0.lock();
        if given.len() < MAX_EXPLANATIONS && !given.contains(&why) {
            let client_id = &self.incoming.client_id;
            tracing::warn!(?client_id, peer = %self.peer, "{why}, so the client may hang; this is logged once");
            given.insert(why);
        }
    }
}
