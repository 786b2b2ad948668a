//! Reserving producer ids, a block at a time.

use std::ops::Range;

use super::{Verdict, refuse};
use crate::ErrorCode;
use crate::broker_side::controller::Controller;
use crate::broker_side::controller::layout::{self, ProducerIdBlock, Stored};
use crate::broker_side::controller::store::Op;

const PRODUCER_IDS_PER_BLOCK: i64 = 1000;

impl Controller {
    /// Ids that no producer of this cluster has had.
    pub(crate) fn reserve_producer_ids(&self) -> Verdict<Range<i64>> {
        self.until_unopposed(|| {
            let node = self.read(layout::PRODUCER_IDS)?;
            let block = node.as_ref().map_or(Ok(ProducerIdBlock { last: -1 }), ProducerIdBlock::decode);
            let first = block.or_else(|problem| refuse(ErrorCode::UNKNOWN_SERVER_ERROR, problem))?.last + 1;
            let ids = first..first + PRODUCER_IDS_PER_BLOCK;
            Ok((
                vec![Op::replace(
                    layout::PRODUCER_IDS,
                    ProducerIdBlock::encode(self.id, &ids),
                    node.as_ref(),
                )],
                ids,
            ))
        })
    }
}
