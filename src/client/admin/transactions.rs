//! Listing and describing transactions (KIP-664).

use std::collections::BTreeMap;
use std::time::Duration;

use super::arguments::names;
use super::outcomes::Results;
use super::requests::{Status, ask_all_brokers, at_coordinator};
use super::{Admin, Outcomes};
use crate::client::engine::{Destination, Response, Script, join_all};
use crate::time::from_millis;
use crate::wire::messages::describe_transactions::{
    DescribeTransactionsRequest, DescribedTransaction, ListTransactionsRequest, ListedTransaction,
};
use crate::wire::messages::offsets::TopicPartitions;
use crate::{Error, ErrorCode, NodeId, TopicPartition};

/// From [`Admin::list_transactions`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TransactionListing {
    id: String,
    state: String,
    producer_id: i64,
    coordinator: NodeId,
}

impl TransactionListing {
    /// Its `transactional.id`.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// In Kafka's words, such as `Ongoing` or `CompleteCommit`.
    pub fn state(&self) -> &str {
        &self.state
    }

    /// The producer id that its batches carry.
    pub fn producer_id(&self) -> i64 {
        self.producer_id
    }

    /// The broker that holds it.
    pub fn coordinator(&self) -> NodeId {
        self.coordinator
    }
}

/// From [`Admin::describe_transactions`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TransactionDescription {
    listing: TransactionListing,
    producer_epoch: i16,
    timeout: Duration,
    started_at: Option<i64>,
    partitions: Vec<TopicPartition>,
}

impl TransactionDescription {
    /// Its id, state, producer id and coordinator.
    pub fn listing(&self) -> &TransactionListing {
        &self.listing
    }

    /// The epoch of the producer that may use it.
    pub fn producer_epoch(&self) -> i16 {
        self.producer_epoch
    }

    /// That producer's `transaction.timeout.ms`.
    pub fn timeout(&self) -> Duration {
        self.timeout
    }

    /// When its last transaction began, in milliseconds since 1970.
    pub fn started_at(&self) -> Option<i64> {
        self.started_at
    }

    /// Those of the open transaction, in order.
    pub fn partitions(&self) -> &[TopicPartition] {
        &self.partitions
    }
}

/// # Transactions
///
/// These need Kafka 3.0.
impl Admin {
    twins! {
        /// All transactional ids that the client may see, in order. It fails unless every broker answers.
        pub fn list_transactions | list_transactions_async(&self, timeout: Duration) -> Result<Vec<TransactionListing>, Error> {
            self.start(timeout, list)
        }

        /// An id that doesn't exist gives `TRANSACTIONAL_ID_NOT_FOUND`.
        pub fn describe_transactions | describe_transactions_async(
            &self,
            transactional_ids: impl IntoIterator<Item = impl Into<String>>,
            timeout: Duration,
        ) -> Result<Outcomes<String, TransactionDescription>, Error> {
            self.start_each(names(transactional_ids)?, timeout, describe_all)
        }
    }
}

async fn list(script: &Script) -> Result<Vec<TransactionListing>, Error> {
    let mut all = BTreeMap::new();
    for Response { body, broker, .. } in ask_all_brokers(script, &ListTransactionsRequest::default()).await? {
        for ListedTransaction { transactional_id: id, producer_id, state } in body.transactions {
            all.insert(id.clone(), TransactionListing { id, state, producer_id, coordinator: broker.id() });
        }
    }
    Ok(all.into_values().collect())
}

async fn describe_all(
    script: &Script,
    ids: BTreeMap<String, ()>,
) -> Result<Results<String, TransactionDescription>, Error> {
    let results = join_all(ids.keys().map(|id| describe(script, id))).await;
    Ok(ids.into_keys().zip(results).collect())
}

async fn describe(script: &Script, id: &str) -> Result<TransactionDescription, Error> {
    let request = DescribeTransactionsRequest { transactional_ids: vec![id.to_owned()] };
    let coordinator = Destination::TransactionCoordinator(id.to_owned());
    let Response { mut body, broker, .. } =
        at_coordinator(script, coordinator.clone(), script.ask(request, coordinator)).await?;
    let missing =
        || DescribedTransaction { error: ErrorCode::TRANSACTIONAL_ID_NOT_FOUND, ..Default::default() };
    let it = body.transactions.pop().unwrap_or_else(missing);
    Status(it.error, None).about(format_args!("transactional id {id:?}"))?;
    let mut partitions = Vec::from_iter(TopicPartitions::each(&it.topics).map(TopicPartition::from));
    partitions.sort_unstable();
    Ok(TransactionDescription {
        listing: TransactionListing {
            id: id.to_owned(),
            state: it.state,
            producer_id: it.producer_id,
            coordinator: broker.id(),
        },
        producer_epoch: it.producer_epoch,
        timeout: from_millis(it.timeout_ms),
        started_at: Some(it.started_at).filter(|time| *time >= 0),
        partitions,
    })
}
