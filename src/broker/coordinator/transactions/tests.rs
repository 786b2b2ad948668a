//! What takes too many requests to reach through a socket: the end of a producer id's epochs.

use super::*;
use crate::broker_side::coordinator::Entry;

const LAST_EPOCH: i16 = i16::MAX - 1;

struct Fixture {
    all: Transactions,
    ids: Range<i64>,
    log: Vec<Entry>,
}

impl Fixture {
    /// With producer 0 at its last epoch.
    fn exhausted() -> Self {
        let mut fixture = Self { all: Transactions::default(), ids: 0..10, log: Vec::new() };
        for epoch in 0..=LAST_EPOCH {
            assert_eq!(fixture.init(None), Ok((0, epoch)));
        }
        fixture.log.drain(..fixture.log.len() - 1);
        fixture
    }

    fn with<T>(&mut self, work: impl FnOnce(&mut Transactions, &mut Surroundings<'_>) -> T) -> T {
        let mut outside = Surroundings {
            unix_ms: 0,
            coordinator_epoch: 0,
            max_timeout_ms: 1000,
            allows_v2: true,
            producer_ids: &mut self.ids,
            write: &mut |entries, _| {
                self.log.extend_from_slice(entries);
                Ok(())
            },
        };
        work(&mut self.all, &mut outside)
    }

    fn init(&mut self, current: Option<Identity>) -> Result<Identity, Code> {
        self.with(|all, outside| all.init("x", 1000, current, outside))
    }

    fn open(&mut self) {
        self.with(|all, outside| all.admit("x", (0, LAST_EPOCH), ("t".into(), 0), true, outside)).unwrap();
    }

    fn commit(&mut self) -> Result<Identity, Code> {
        self.with(|all, outside| all.end("x", (0, LAST_EPOCH), true, true, outside))
    }

    fn write_markers(&mut self) -> Vec<(i64, i16, bool)> {
        let due = self.all.due_markers(0);
        assert_eq!(self.with(|all, outside| all.complete(&due, outside)), Ok(false));
        due.iter()
            .map(|due| (due.marker.producer_id, due.marker.producer_epoch, due.marker.is_commit))
            .collect()
    }

    fn move_coordinator(&mut self) {
        self.all = Transactions::default();
        self.log.iter().for_each(|(key, value)| self.all.replay(key, value.as_deref()));
    }
}

#[test]
fn a_bump_from_the_last_epoch_gives_a_new_id_and_gives_it_again() {
    let mut fixture = Fixture::exhausted();
    assert_eq!([(); 2].map(|()| fixture.init(Some((0, LAST_EPOCH)))), [Ok((1, 0)); 2]);
    assert_eq!(fixture.init(Some((0, 5))), Err(Code::PRODUCER_FENCED));
}

#[test]
fn a_commit_in_the_last_epoch_gives_a_new_id_also_from_another_coordinator() {
    let mut fixture = Fixture::exhausted();
    fixture.open();
    assert_eq!(fixture.commit(), Ok((1, 0)));
    fixture.move_coordinator();
    assert_eq!(fixture.commit(), Err(Code::CONCURRENT_TRANSACTIONS));
    let early = fixture.with(|all, outside| all.admit("x", (1, 0), ("t".into(), 0), true, outside));
    assert_eq!(early, Err(Code::CONCURRENT_TRANSACTIONS));
    assert_eq!(fixture.write_markers(), [(0, i16::MAX, true)]);
    fixture.move_coordinator();
    assert_eq!(fixture.commit(), Ok((1, 0)));
}

#[test]
fn the_greatest_epoch_only_fences() {
    let mut fixture = Fixture::exhausted();
    fixture.open();
    assert_eq!(fixture.init(None), Err(Code::CONCURRENT_TRANSACTIONS));
    assert_eq!(fixture.write_markers(), [(0, i16::MAX, false)]);
    assert_eq!(fixture.init(None), Ok((1, 1)));
}
