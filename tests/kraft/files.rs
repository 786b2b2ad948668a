//! Reading a node's files.

use std::fs;
use std::path::PathBuf;

use kmeta::kraft::{LogPoint, LogReader};
use tempfile::{TempDir, tempdir};

use crate::encoding::*;
use crate::{USUAL, shown};

/// The usual log, and then partition 0 led by 2 at offset 9, by 3 at 10 and by 1 at 11. A segment starts at 10, and a snapshot,
/// which lacks partition 1, ends there.
pub struct Node(pub TempDir);

impl Node {
    pub fn new() -> Self {
        let node = Self(tempdir().unwrap());
        fs::create_dir(node.file("")).unwrap();
        fs::write(node.0.path().join("meta.properties"), "#made\r\nnode.id=1\r\ncluster.id=abc\r\n").unwrap();
        let mut log = Log::usual();
        log.add(&[elect(1, 0, 2)]);
        fs::write(node.segment(0), log.bytes_from(0)).unwrap();
        log.add(&[elect(1, 0, 3)]);
        log.add(&[elect(1, 0, 1)]);
        fs::write(node.segment(10), log.bytes_from(10)).unwrap();
        let values = [brokers(3), vec![topic(1, "t"), partition(1, 0, &[1, 2, 3]), elect(1, 0, 2)]].concat();
        fs::write(node.snapshot(), snapshot(9000, &values, 4)).unwrap();
        for stray in [
            "00000000000000000000-0000000000.checkpoint",
            "00000000000000000011-0000000001.checkpoint.part",
            "quorum-state",
        ] {
            fs::write(node.file(stray), "junk").unwrap();
        }
        node
    }

    fn file(&self, name: &str) -> PathBuf {
        self.0.path().join("__cluster_metadata-0").join(name)
    }

    pub fn segment(&self, offset: i64) -> PathBuf {
        self.file(&format!("{offset:020}.log"))
    }

    fn snapshot(&self) -> PathBuf {
        self.file("00000000000000000010-0000000001.checkpoint")
    }

    /// "t" and any warnings, or the error.
    fn at(&self, point: LogPoint) -> String {
        let mut reader = LogReader::open(self.0.path(), None).unwrap();
        match reader.seek(point) {
            Ok(()) => [&[shown(reader.replay().metadata(), "t")], reader.warnings()].concat().join("; "),
            Err(error) => format!("error: {error}"),
        }
    }
}

pub fn edit(path: PathBuf, edit: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(&path).unwrap();
    edit(&mut bytes);
    fs::write(path, bytes).unwrap();
}

#[test]
fn one_reader_goes_to_any_point_from_the_newest_snapshot_before_it() {
    let node = Node::new();
    let mut reader = LogReader::open(node.file(""), None).unwrap();
    for (point, expected) in [
        (LogPoint::End, "1/3 123 123"),
        (LogPoint::Offset(5), "absent"),
        (LogPoint::Offset(6), USUAL),
        (LogPoint::Offset(9), "2/1 123 123"),
        (LogPoint::Offset(99), "1/3 123 123"),
        (LogPoint::Beginning, "absent"),
        (LogPoint::Timestamp(8999), USUAL),
        (LogPoint::Timestamp(10_999), "3/2 123 123"),
    ] {
        reader.seek(point).unwrap();
        assert_eq!(shown(reader.replay().metadata(), "t"), expected, "{point:?}");
    }
    assert_eq!([(); 2].map(|()| reader.step().unwrap()), [true, false]);
    assert_eq!(shown(reader.replay().metadata(), "t"), "1/3 123 123");
    assert_eq!((reader.replay().metadata().snapshot().id(), reader.warnings()), (Some("abc"), &[][..]));
}

#[test]
fn a_pruned_log_starts_at_its_snapshot_and_says_so_of_earlier_points() {
    let node = Node::new();
    fs::remove_file(node.segment(0)).unwrap();
    assert_eq!(node.at(LogPoint::Beginning), "2/1 123 123");
    for point in [LogPoint::Offset(8), LogPoint::Timestamp(8999)] {
        assert!(node.at(point).ends_with("reaches back only to offset 9"));
    }
    fs::remove_file(node.snapshot()).unwrap();
    assert!(node.at(LogPoint::End).ends_with("has no snapshot"));
}

#[test]
fn a_torn_tail_is_reported_and_what_precedes_it_is_used() {
    let size = fs::read(Node::new().segment(10)).unwrap().len();
    for (kept, zeros) in (size / 2 + 1..size - 8).flat_map(|kept| [(kept, 0), (kept, 5000)]) {
        let node = Node::new();
        edit(node.segment(10), |bytes| {
            bytes.truncate(kept);
            bytes.resize(kept + zeros, 0);
        });
        let outcome = node.at(LogPoint::End);
        let place = format!("10.log: at offset 11, byte {}: ", size / 2);
        assert!(
            outcome.starts_with("3/2 123 123; ") && outcome.contains(&place) && outcome.contains("torn"),
            "{kept}: {outcome}"
        );
    }
}

#[test]
fn damage_is_an_error_that_names_file_and_offset_unless_it_can_be_done_without() {
    let node = Node::new();
    edit(node.snapshot(), |bytes| bytes[200] ^= 1);
    let outcome = node.at(LogPoint::End);
    assert!(
        outcome.starts_with("1/3 123 123, 2/0") && outcome.contains(".checkpoint: at byte "),
        "{outcome}"
    );
    edit(node.segment(0), |bytes| bytes[100] ^= 1);
    assert!(node.at(LogPoint::End).ends_with("00.log: at offset 0, byte 0: the batch fails its CRC check"));

    let node = Node::new();
    edit(node.segment(10), |bytes| bytes[8] = 0x7f);
    assert!(node.at(LogPoint::End).contains("10.log: at offset 10, byte 0: a batch claims"));
    assert_eq!(node.at(LogPoint::Offset(9)), "2/1 123 123");

    let node = Node::new();
    fs::remove_file(node.snapshot()).unwrap();
    edit(node.segment(0), |bytes| bytes.truncate(bytes.len() - 1));
    assert!(node.at(LogPoint::End).starts_with("error: "));
}

#[test]
fn a_wrong_length_a_wrong_offset_or_a_missing_segment_does_not_pass_for_the_end() {
    for (position, value, cause) in [(10, 1, "takes in the next batch"), (7, 2, "starts at 2, and not at 10")]
    {
        let node = Node::new();
        edit(node.segment(10), |bytes| bytes[position] = value);
        let outcome = node.at(LogPoint::End);
        assert!(outcome.starts_with("error: ") && outcome.contains(cause), "{outcome}");
    }
    let node = Node::new();
    fs::write(node.segment(0), Log::usual().bytes_from(0)).unwrap();
    fs::write(node.segment(10), "").unwrap();
    assert!(node.at(LogPoint::Timestamp(8000)).ends_with("missing, from offset 9 on"));
    assert_eq!(node.at(LogPoint::End), "2/1 123 123");
}

#[test]
fn a_folder_without_a_log_is_named() {
    let folder = tempdir().unwrap();
    assert!(LogReader::open(folder.path(), None).unwrap_err().to_string().contains("has no metadata log"));
    assert!(
        LogReader::open(folder.path().join("nowhere"), None).unwrap_err().to_string().contains("nowhere: ")
    );
}
