//! ListTransactions, DescribeTransactions and DescribeProducers (KIP-664).

use super::codec::structures;
use super::offsets::TopicPartitions;
use super::{Api, Request, outcome};
use crate::ErrorCode;

impl Request for ListTransactionsRequest {
    const API: Api = Api::ListTransactions;
    type Response = ListTransactionsResponse;
}

impl Request for DescribeTransactionsRequest {
    const API: Api = Api::DescribeTransactions;
    type Response = DescribeTransactionsResponse;
}

impl Request for DescribeProducersRequest {
    const API: Api = Api::DescribeProducers;
    type Response = DescribeProducersResponse;
}

outcome!(ListTransactionsResponse: error);
outcome!(DescribeTransactionsResponse: transactions);

structures! {
    ListTransactionsRequest {
        states: Vec<String>,
        producer_ids: Vec<i64>,
        longer_than_ms: i64 [1..] = -1,
    }

    ListTransactionsResponse {
        throttle_ms: i32,
        error: ErrorCode,
        unknown_states: Vec<String>,
        transactions: Vec<ListedTransaction>,
    }

    ListedTransaction {
        transactional_id: String,
        producer_id: i64,
        state: String,
    }

    DescribeTransactionsRequest {
        transactional_ids: Vec<String>,
    }

    DescribeTransactionsResponse {
        throttle_ms: i32,
        transactions: Vec<DescribedTransaction>,
    }

    DescribedTransaction {
        error: ErrorCode,
        transactional_id: String,
        state: String,
        timeout_ms: i32,
        started_at: i64,
        producer_id: i64,
        producer_epoch: i16,
        topics: Vec<TopicPartitions>,
    }

    DescribeProducersRequest {
        topics: Vec<TopicPartitions>,
    }

    DescribeProducersResponse {
        throttle_ms: i32,
        topics: Vec<TopicProducers>,
    }

    TopicProducers {
        name: String,
        partitions: Vec<PartitionProducers>,
    }

    PartitionProducers {
        partition: i32,
        error: ErrorCode,
        message: Option<String>,
        producers: Vec<ActiveProducer>,
    }

    ActiveProducer {
        producer_id: i64,
        producer_epoch: i32,
        last_sequence: i32,
        last_timestamp: i64,
        coordinator_epoch: i32,
        transaction_start_offset: i64,
    }
}
