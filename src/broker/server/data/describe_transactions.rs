//! ListTransactions, DescribeTransactions and DescribeProducers.

use crate::acl::{Operation, ResourceType};
use crate::broker_side::coordinator::transactions::{State, Transaction};
use crate::broker_side::server::call::{Call, Handler, Reaction};
use crate::broker_side::server::handlers::each_once;
use crate::wire::messages::describe_transactions::{
    DescribeProducersRequest, DescribeProducersResponse, DescribeTransactionsRequest,
    DescribeTransactionsResponse, DescribedTransaction, ListTransactionsRequest, ListTransactionsResponse,
    ListedTransaction, PartitionProducers, TopicProducers,
};
use crate::{Cluster, ErrorCode};

impl Handler for ListTransactionsRequest {
    async fn handle(&self, call: &Call<'_>) -> Reaction {
        if let Some(error) = call.refusal {
            return call.reply::<Self>(&ListTransactionsResponse { error, ..Default::default() });
        }
        let names = State::ALL.map(State::name);
        let is_wanted_state =
            names.each_ref().map(|name| self.states.is_empty() || self.states.contains(name));
        let mut transactions = Vec::new();
        call.server.for_all_transactions(|all, outside| {
            let is_wanted = |known: &Transaction| {
                is_wanted_state[known.state as usize]
                    && (self.producer_ids.is_empty() || self.producer_ids.contains(&known.producer_id))
                    && (self.longer_than_ms < 0
                        || outside.unix_ms.saturating_sub(known.started_at) > self.longer_than_ms)
            };
            transactions.extend(all.by_id.iter().filter(|(_, known)| is_wanted(known)).map(|(id, known)| {
                ListedTransaction {
                    transactional_id: id.clone(),
                    producer_id: known.producer_id,
                    state: known.state.name(),
                }
            }));
            Ok(())
        });
        transactions
            .retain(|it| call.may(Operation::Describe, ResourceType::TransactionalId, &it.transactional_id));
        let unknown_states = self.states.iter().filter(|state| !names.contains(state)).cloned().collect();
        call.reply::<Self>(&ListTransactionsResponse { unknown_states, transactions, ..Default::default() })
    }
}

fn describe(call: &Call<'_>, id: &str) -> Result<DescribedTransaction, ErrorCode> {
    call.refusal.map_or(Ok(()), Err)?;
    call.authorize_transaction(Operation::Describe, id)?;
    call.server.with_transactions(id, |all, _| {
        let known = all.by_id.get(id).ok_or(ErrorCode::TRANSACTIONAL_ID_NOT_FOUND)?;
        Ok(DescribedTransaction {
            state: known.state.name(),
            timeout_ms: known.timeout_ms,
            started_at: known.started_at,
            producer_id: known.producer_id,
            producer_epoch: known.epoch,
            topics: known
                .topics()
                .into_iter()
                .filter(|it| call.may(Operation::Describe, ResourceType::Topic, &it.name))
                .collect(),
            ..Default::default()
        })
    })
}

impl Handler for DescribeTransactionsRequest {
    async fn handle(&self, call: &Call<'_>) -> Reaction {
        let transactions = each_once(&self.transactional_ids, |id| id).into_iter().map(|(id, _)| {
            let described = describe(call, id)
                .unwrap_or_else(|error| DescribedTransaction { error, ..Default::default() });
            DescribedTransaction { transactional_id: id.clone(), ..described }
        });
        call.reply::<Self>(&DescribeTransactionsResponse {
            throttle_ms: 0,
            transactions: transactions.collect(),
        })
    }
}

impl Handler for DescribeProducersRequest {
    fn topics(&self, _: &Cluster) -> Vec<String> {
        self.topics.iter().map(|topic| topic.name.clone()).collect()
    }

    async fn handle(&self, call: &Call<'_>) -> Reaction {
        let view = call.server.cache.view();
        let topics = each_once(&self.topics, |topic| &topic.name).into_iter().map(|(wanted, _)| {
            let topic = call.topic_for(Operation::Read, view.cluster(), &wanted.name, None);
            let partitions =
                each_once(&wanted.partitions, |number| number).into_iter().map(|(&partition, _)| {
                    let found = call.look_up(topic, partition, -1, |log, _| Ok(log.producers.describe()));
                    let error = found.as_ref().err().copied().unwrap_or_default();
                    PartitionProducers {
                        partition,
                        error,
                        message: None,
                        producers: found.unwrap_or_default(),
                    }
                });
            TopicProducers { name: wanted.name.clone(), partitions: partitions.collect() }
        });
        call.reply::<Self>(&DescribeProducersResponse { throttle_ms: 0, topics: topics.collect() })
    }
}
