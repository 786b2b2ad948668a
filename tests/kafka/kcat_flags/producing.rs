//! `kmeta produce` and `kcat -P`.

use kmeta::Compression;
use kmeta::embedded::{EmbeddedCluster, StoredRecord};

use super::Tool::{self, Kcat, Kmeta};
use super::{Mismatches, settings_file};

/// As in `1 k/v h=x Gzip`. It leaves out partition 0 and no compression, and null is `~`.
fn shown(partition: i32, record: &StoredRecord) -> String {
    let field = |bytes: Option<&[u8]>| bytes.map_or("~".to_owned(), |bytes| bytes.escape_ascii().to_string());
    let mut words = Vec::new();
    if partition > 0 {
        words.push(partition.to_string());
    }
    words.push(format!("{}/{}", field(record.key()), field(record.value())));
    words.extend(record.headers().map(|header| format!("{}={}", header.key(), field(header.value()))));
    if record.compression() != Compression::None {
        words.push(format!("{:?}", record.compression()));
    }
    words.join(" ")
}

struct Rig {
    cluster: EmbeddedCluster,
    partitions: i32,
    mismatches: Mismatches,
}

impl Rig {
    fn new(partitions: i32) -> Self {
        let cluster = EmbeddedCluster::builder().topic("t", partitions, 1).start().unwrap();
        Self { cluster, partitions, mismatches: Mismatches::default() }
    }

    /// The records that it adds, with commas between them, or `None` if it fails.
    fn produce(&self, tool: Tool, flags: &[u8], stdin: &[u8]) -> Option<String> {
        let log = |partition| self.cluster.records("t", partition).unwrap();
        let before = Vec::from_iter((0..self.partitions).map(|partition| log(partition).len()));
        assert_eq!(tool.run(&self.cluster, "produce", "t", flags, stdin)?, b"");
        let mut added = Vec::new();
        for (partition, before) in (0..).zip(before) {
            added.extend(log(partition)[before..].iter().map(|record| shown(partition, record)));
        }
        Some(added.join(", "))
    }

    fn differ(&mut self, flags: impl AsRef<[u8]>, stdin: &[u8], kmeta: Option<&str>, kcat: Option<&str>) {
        for (tool, expected) in [(Kmeta, kmeta), (Kcat, kcat)] {
            let added = self.produce(tool, flags.as_ref(), stdin);
            self.mismatches.check(tool, flags.as_ref(), added.as_deref(), expected);
        }
    }

    fn both_add(&mut self, flags: impl AsRef<[u8]>, stdin: &[u8], records: &str) {
        self.differ(flags, stdin, Some(records), Some(records));
    }
}

#[test]
#[ignore = "needs kcat"]
fn lines() {
    let mut rig = Rig::new(1);
    rig.both_add("", b"", "");
    rig.both_add("", b"a\nb\n", "~/a, ~/b");
    rig.both_add("", b"a\nlast", "~/a, ~/last");
    rig.both_add("", b" \n\0\xff\na\rb\n", r"~/ , ~/\x00\xff, ~/a\rb");

    rig.both_add("-D ;", b"a\r\n;b;", r"~/a\r\n, ~/b");
    rig.both_add(r"-D \t- -K : -q", b"k:a\tb\t-c", r"k/a\tb, ~/c");

    rig.differ("", b"a\n\nb\n", Some("~/a, ~/, ~/b"), Some("~/a, ~/b"));
    rig.differ("-Z", b"a\n\nb\n", Some("~/a, ~/~, ~/b"), Some("~/a, ~/b"));
    rig.differ("", b"a\r\n", Some("~/a"), Some(r"~/a\r"));
    rig.differ("", b"\xef\xbb\xbfa\n", Some("~/a"), Some(r"~/\xef\xbb\xbfa"));
    rig.mismatches.assert_none();
}

#[test]
#[ignore = "needs kcat"]
fn separators_and_nulls() {
    let mut rig = Rig::new(1);
    let lines = b"k:v:w\nplain\nk:\n:v\n:\n";
    rig.both_add("-K :", lines, "k/v:w, ~/plain, k/, /v, /");
    rig.both_add("-K : -Z", lines, "k/v:w, ~/plain, k/~, ~/v, ~/~");
    rig.both_add("-ZK: -Z", b"k:", "k/~");
    rig.both_add("-K ''", b"k:v\n", "~/k:v");
    rig.both_add(r"-K \n", b"k\\nv\nw\n", r"~/k\\nv, ~/w");
    rig.both_add("-K ::", b"a:b:::c\n:\n", "a:b/:c, ~/:");
    let cases: [(&[u8], &[u8]); 14] = [
        (b"-K=", b"="),
        (b"-K ->", b"->"),
        (b"-K %", b"%"),
        (b"-K , -K ;", b";"),
        ("-K →".as_bytes(), "→".as_bytes()),
        (b"-K \xff", b"\xff"),
        (br"-K \t", b"\t"),
        (br"-K \x01", b"\x01"),
        (br"-K \x1", b"\x01"),
        (br"-K \xFf", b"\xff"),
        (br"-K \x01f", b"\x1f"),
        (br"-K <\t\x2c\t>", b"<\t,\t>"),
        (br"-K \r", br"\r"),
        (br"-K \", br"\"),
    ];
    for (flags, separator) in cases {
        rig.both_add(flags, &[b"k", separator, b"v\n"].concat(), "k/v");
    }

    rig.differ(r"-K \x00", b"k\0v\n", Some("k/v"), Some(r"~/k\x00v"));
    rig.differ(r"-K \x", br"k\xv", Some("k/v"), None);
    rig.mismatches.assert_none();
}

#[test]
#[ignore = "needs kcat"]
fn headers() {
    let mut rig = Rig::new(1);
    rig.both_add("-H a=1 -H b=2 -H a=3", b"v\nw\n", "~/v a=1 b=2 a=3, ~/w a=1 b=2 a=3");
    rig.both_add("-H a -H b= -H c==d=", b"v\n", "~/v a=~ b= c==d=");
    rig.both_add("-Z -H b=", b"v\n", "~/v b=");
    rig.both_add(r"-H a=\t,b=2", b"v\n", r"~/v a=\\t,b=2");
    rig.both_add("-H -a=-1 -H é=é", b"v\n", r"~/v -a=-1 é=\xc3\xa9");
    rig.both_add(b"-H a=\xff", b"v\n", r"~/v a=\xff");

    rig.differ("-H =1", b"v\n", Some("~/v =1"), None);
    rig.differ("-H ''", b"v\n", Some("~/v =~"), None);
    rig.differ(b"-H \xff=1", b"v\n", None, Some("~/v \u{fffd}=1"));
    rig.mismatches.assert_none();
}

#[test]
#[ignore = "needs kcat"]
fn codecs() {
    let mut rig = Rig::new(1);
    // Both compress only what shrinks.
    let line = "x".repeat(200);
    let file = settings_file("compression.codec=lz4\n");
    for (flags, codec) in [
        ("-z none", ""),
        ("-z gzip", " Gzip"),
        ("-z snappy", " Snappy"),
        ("-z lz4", " Lz4"),
        ("-z ZSTD", " Zstd"),
        ("-z gzip -z lz4", " Lz4"),
        ("-X compression.type=gzip", " Gzip"),
        (&format!("-F {}", file.path().display()), " Lz4"),
    ] {
        rig.both_add(flags, line.as_bytes(), &format!("~/{line}{codec}"));
    }
    rig.differ("-z brotli", b"v\n", None, None);
    rig.differ("-z ''", b"v\n", None, None);

    let [gzip, lz4] = ["Gzip", "Lz4"].map(|codec| format!("~/{line} {codec}"));
    rig.differ("-z gzip -X compression.codec=lz4", line.as_bytes(), Some(&gzip), Some(&lz4));
    rig.mismatches.assert_none();
}

#[test]
#[ignore = "needs kcat"]
fn partitions() {
    let mut rig = Rig::new(3);
    let lines = b"a:1\nb:2\nc:3\nd:4\n";
    let by_murmur2 = "1 a/1, 1 c/3, 2 b/2, 2 d/4";
    let by_crc32 = "a/1, c/3, d/4, 2 b/2";
    rig.both_add("-K : -p 0", lines, "a/1, b/2, c/3, d/4");
    rig.both_add("-K : -p 0 -p 2", lines, "2 a/1, 2 b/2, 2 c/3, 2 d/4");
    rig.both_add("-K : -p -1 -X partitioner=murmur2_random", lines, by_murmur2);
    rig.both_add("-K : -p 1 -p -1 -X partitioner=consistent_random", lines, by_crc32);
    rig.differ("-p 3 IMPATIENT", lines, None, None);
    rig.differ("-p -2 IMPATIENT", lines, None, None);
    rig.differ("-t bad/name IMPATIENT", lines, None, None);

    rig.differ("-K :", lines, Some(by_murmur2), Some(by_crc32));
    rig.mismatches.assert_none();
}

#[test]
#[ignore = "needs kcat"]
fn a_missing_topic_is_created() {
    let cluster = EmbeddedCluster::builder().start().unwrap();
    for (tool, topic) in [(Kmeta, "-new"), (Kcat, "-newer")] {
        tool.run(&cluster, "produce", topic, b"", b"v\n").unwrap();
        assert_eq!(shown(0, &cluster.records(topic, 0).unwrap()[0]), "~/v");
    }
}
