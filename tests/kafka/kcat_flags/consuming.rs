//! `kmeta consume` and `kcat -C` or `-G`.

use std::time::UNIX_EPOCH;

use kmeta::embedded::{EmbeddedCluster, SeedRecord};
use kmeta::{Config, Producer, Record};

use super::Tool::{self, Kcat, Kmeta};
use super::{Mismatches, settings_file};
use crate::support::fake_broker::{PATIENCE, eventually};

struct Rig {
    cluster: EmbeddedCluster,
    /// The time of each partition's first record. The others follow, one each millisecond.
    time: i64,
    mismatches: Mismatches,
}

impl Rig {
    /// "one" has the values a to e. "many" has a to c, then x to z, then an empty partition. "keyed" has
    /// k and v, a null key, and a null value.
    fn new() -> Self {
        let cluster = EmbeddedCluster::builder().set("log.retention.check.interval.ms", "50");
        let cluster = cluster.topic("one", 1, 1).topic("many", 3, 1).topic("keyed", 1, 1).start().unwrap();
        let time = UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
        let producer = Producer::connect(Config::new(cluster.bootstrap_servers())).unwrap();
        for (topic, partition, values) in
            [("one", 0, "a b c d e"), ("many", 0, "a b c"), ("many", 1, "x y z")]
        {
            for (value, time) in values.split(' ').zip(time..) {
                producer.send(Record::new(topic).partition(partition).timestamp(time).value(value)).unwrap();
            }
        }
        let keyed = Record::new("keyed");
        for record in [keyed.key("k").value("v"), keyed.value("w"), keyed.key("l")] {
            producer.send(record).unwrap();
        }
        producer.close(PATIENCE).unwrap();
        Self { cluster, time, mismatches: Mismatches::default() }
    }

    /// `expected` has a character for each line, or is `None` for a failure. Each tool has its own `GROUP`s.
    fn expect(&mut self, tool: Tool, topic: &str, flags: &str, expected: Option<&str>) {
        let flags = flags.replace("GROUP", &format!("{tool:?}"));
        let printed = tool.run(&self.cluster, "consume", topic, flags.as_bytes(), b"").map(|stdout| {
            let mut lines = Vec::from_iter(str::from_utf8(&stdout).unwrap().split_inclusive('\n'));
            // Partitions come in any order.
            if topic == "many" {
                lines.sort_unstable();
            }
            lines.concat()
        });
        let expected = expected.map(|values| values.chars().map(|value| format!("{value}\n")).collect());
        self.mismatches.check(tool, flags.as_bytes(), printed, expected);
    }

    fn differ(&mut self, topic: &str, flags: &str, kmeta: Option<&str>, kcat: Option<&str>) {
        self.expect(Kmeta, topic, flags, kmeta);
        self.expect(Kcat, topic, flags, kcat);
    }

    fn both_print(&mut self, topic: &str, flags: &str, values: &str) {
        self.differ(topic, flags, Some(values), Some(values));
    }

    fn both_fail(&mut self, topic: &str, flags: &str) {
        self.differ(topic, flags, None, None);
    }

    fn expect_bytes(&mut self, tool: Tool, flags: &[u8], expected: Option<&[u8]>) {
        let shown = |bytes: &[u8]| bytes.escape_ascii().to_string();
        let printed = tool.run(&self.cluster, "consume", "keyed", &[b"-e ", flags].concat(), b"");
        self.mismatches.check(tool, flags, printed.as_deref().map(shown), expected.map(shown));
    }
}

#[test]
#[ignore = "needs kcat"]
fn offsets() {
    let mut rig = Rig::new();
    for (offset, values) in [
        ("beginning", "abcde"),
        ("end", ""),
        ("0", "abcde"),
        ("-0", "abcde"),
        ("+3", "de"),
        ("4", "e"),
        ("5", ""),
        ("6", ""),
        ("9223372036854775807", ""),
        ("6 -X auto.offset.reset=earliest", "abcde"),
        ("6 -X auto.offset.reset=latest", ""),
        ("-1", "e"),
        ("-2", "de"),
        ("-5", "abcde"),
        ("-1000", "abcde"),
        ("1 -o 3", "de"),
        ("end -o -1", "e"),
    ] {
        rig.both_print("one", &format!("-e -o {offset}"), values);
    }
    rig.both_print("many", "-e -o 2", "cz");
    rig.both_print("many", "-e -o -2", "bcyz");
    rig.both_print("many", "-e -o-1 -p1", "z");
    rig.both_fail("one", "-e -o 6 -X auto.offset.reset=error");

    // kcat reads what isn't a number as 0.
    rig.differ("one", "-e -o latest", Some(""), Some("abcde"));
    rig.differ("one", "-e -o soon", None, Some("abcde"));
    rig.mismatches.assert_none();
}

#[test]
#[ignore = "needs kcat"]
fn offsets_that_retention_has_removed() {
    let mut rig = Rig::new();
    rig.cluster.create_topic("cut", 1, 1).unwrap();
    rig.cluster.set_topic_config("cut", "segment.bytes", "1048576").unwrap();
    let producer = Producer::connect(Config::new(rig.cluster.bootstrap_servers())).unwrap();
    // The second doesn't fit the segment of the first, which is ancient.
    let key = vec![0; 600_000];
    for (value, time) in [("a", 1), ("b", rig.time), ("c", rig.time)] {
        let record = Record::new("cut").timestamp(time).value(value);
        producer.send(if value == "c" { record } else { record.key(&key) }).unwrap().wait().unwrap();
    }
    producer.close(PATIENCE).unwrap();
    eventually("the first record is removed", || rig.cluster.records("cut", 0).unwrap().len() == 2);

    rig.both_print("cut", "-e -o -2", "bc");
    rig.both_print("cut", "-e -o 0 -X auto.offset.reset=earliest", "bc");
    rig.both_fail("cut", "-e -o 0 -X auto.offset.reset=error");
    rig.differ("cut", "-e -o 0", Some("bc"), Some(""));
    rig.differ("cut", "-e -o -3", Some("bc"), Some(""));
    rig.mismatches.assert_none();
}

#[test]
#[ignore = "needs kcat"]
fn times() {
    let mut rig = Rig::new();
    let [first, second, fourth, future] = [0, 1, 3, 1000].map(|later| rig.time + later);
    for (flags, values) in [
        ("-e -o s@0".to_owned(), "abcde"),
        ("-e -o s@1".to_owned(), "abcde"),
        ("-e -o 3 -o s@0".to_owned(), "de"),
        (format!("-e -o s@{fourth}"), "de"),
        (format!("-e -o s@{fourth} -o beginning"), "de"),
        (format!("-e -o s@{future}"), ""),
        ("-e -o e@0".to_owned(), "abcde"),
        (format!("-o e@{first}"), ""),
        (format!("-o e@{fourth}"), "abc"),
        (format!("-e -o e@{future}"), "abcde"),
        (format!("-o s@{second} -o e@{fourth}"), "bc"),
        (format!("-o e@{second} -o s@{fourth}"), ""),
        (format!("-o -3 -o e@{fourth}"), "c"),
    ] {
        rig.both_print("one", &flags, values);
    }
    rig.both_print("many", &format!("-e -o s@{second}"), "bcyz");
    rig.both_print("many", &format!("-e -o e@{second}"), "ax");

    rig.differ("one", &format!("-G GROUP -o s@{second} -o e@{fourth}"), Some("bc"), None);
    rig.expect(Kmeta, "one", "-G GROUP -e", Some("de"));
    rig.mismatches.assert_none();
}

#[test]
#[ignore = "needs kcat"]
fn counts_partitions_and_topics() {
    let mut rig = Rig::new();
    for (flags, values) in [
        ("-c 1", "a"),
        ("-c 5", "abcde"),
        ("-e -c 6", "abcde"),
        ("-e -c 0", "abcde"),
        ("-e -c -1", "abcde"),
        ("-e -c 18446744073709551615", "abcde"),
        ("-c 1 -c 2", "ab"),
        ("-c 1 -o -2", "d"),
        ("-ec2", "ab"),
        ("-e -e", "abcde"),
    ] {
        rig.both_print("one", flags, values);
    }
    for (flags, values) in [
        ("", "abcxyz"),
        ("-p -1", "abcxyz"),
        ("-p 0", "abc"),
        ("-p 1", "xyz"),
        ("-p 2", ""),
        ("-p 0 -p 1", "xyz"),
    ] {
        rig.both_print("many", &format!("-e {flags}"), values);
    }
    rig.differ("many", "-e -t one", Some("aabbccdexyz"), Some("abcde"));
    rig.both_fail("many", "-e -p 3 IMPATIENT");
    rig.both_fail("many", "-e -p -2");
    rig.both_fail("missing", "-e -X allow.auto.create.topics=false IMPATIENT");
    rig.both_fail("bad/name", "-e IMPATIENT");

    rig.differ("many", "-e -p first", None, Some("abc"));
    rig.differ("one", "-e -c all", None, Some("abcde"));
    rig.mismatches.assert_none();
}

#[test]
#[ignore = "needs kcat"]
fn formats() {
    let mut rig = Rig::new();
    let headed = SeedRecord::new().key("").value("é\"").header("a", "1").header("b", "");
    rig.cluster.seed("keyed", [headed]).unwrap();
    for flags in [
        r"-f %t|%p|%o|%T|%k|%K|%s|%S|%h|%%\n",
        r"-f %R%s\t\x41\101\r\\\q",
        "-f %k:%s; -Z",
        "-f %s -K : -D ;",
        "-K : -Z",
        r"-D ;\t",
        "-D ''",
        "-q",
        "-J",
        "-J -D ;",
    ] {
        let printed =
            Kcat.run(&rig.cluster, "consume", "keyed", format!("-e {flags}").as_bytes(), b"").unwrap();
        rig.expect_bytes(Kmeta, flags.as_bytes(), Some(&printed));
    }
    for tool in [Kmeta, Kcat] {
        rig.expect_bytes(tool, b"-f %x", None);
        rig.expect_bytes(tool, b"-f 100%", None);
    }
    rig.mismatches.assert_none();
}

#[test]
#[ignore = "needs kcat"]
fn separators() {
    let mut rig = Rig::new();
    let lines = |separator: &[u8]| [&b"k"[..], b"v\n", b"w\nl", b"\n"].join(separator);
    let cases: [(&[u8], &[u8]); 20] = [
        (b"-K :", b":"),
        (b"-K=", b"="),
        (b"-K ''", b""),
        (b"-K ->", b"->"),
        (b"-K , -K ;", b";"),
        ("-K →".as_bytes(), "→".as_bytes()),
        (b"-K \xff", b"\xff"),
        (br"-K \t", b"\t"),
        (br"-K \n", b"\n"),
        (br"-K \r\n", b"\r\n"),
        (br"-K \x01", b"\x01"),
        (br"-K \x1", b"\x01"),
        (br"-K \xFf", b"\xff"),
        (br"-K \x01f", b"\x1f"),
        (br"-K <\t\x2c\t>", b"<\t,\t>"),
        (br"-K \001", b"\x01"),
        (br"-K \31", b"\x1f"),
        (br"-K \|", b"|"),
        (br"-K \\", br"\"),
        (br"-K \", br"\"),
    ];
    for tool in [Kmeta, Kcat] {
        rig.expect_bytes(tool, b"", Some(b"v\nw\n\n"));
        for (flags, separator) in cases {
            rig.expect_bytes(tool, flags, Some(&lines(separator)));
        }
    }

    for (flags, kmeta, kcat) in [
        (&br"-K \x00"[..], &b"\0"[..], Some(lines(b""))),
        (br"-K \x", br"\x", None),
        (b"-K %%", b"%%", Some(lines(b"%"))),
        (b"-K=:", b":", Some(lines(b"=:"))),
    ] {
        rig.expect_bytes(Kmeta, flags, Some(&lines(kmeta)));
        rig.expect_bytes(Kcat, flags, kcat.as_deref());
    }
    rig.mismatches.assert_none();
}

#[test]
#[ignore = "needs kcat"]
fn groups() {
    let mut rig = Rig::new();
    for (flags, values) in [
        ("-o beginning -c 2", "ab"),
        ("-c 1 -X enable.auto.commit=false", "c"),
        ("-c 1", "d"),
        ("-e -o stored", "e"),
        ("-e", ""),
        ("-e -o 3", "de"),
        ("-c 1 -o -3", "c"),
        ("-e -c 0 -p -1", "de"),
        ("-e -o 6", ""),
    ] {
        rig.both_print("one", &format!("-G GROUP {flags}"), values);
    }
    rig.both_print("many", "-G -GROUP-1 -e -X auto.offset.reset=earliest", "abcxyz");
    rig.both_print("many", "-G GROUP-2 -e -o stored", "");

    rig.differ("many", "-G GROUP-3 -e", Some("abcxyz"), Some(""));
    rig.differ("many", "-G GROUP-4 -e -o beginning -p 0", None, Some("abcxyz"));
    rig.mismatches.assert_none();
}

#[test]
#[ignore = "needs kcat"]
fn stored_offsets_without_membership() {
    let mut rig = Rig::new();
    for (flags, values) in [
        ("-o stored -c 2 -X auto.offset.reset=earliest", "ab"),
        ("-e", "abcde"),
        ("-o stored -c 1", "c"),
        ("-o stored -c 1 -X enable.auto.commit=false", "d"),
        ("-o stored -e", "e"),
        ("-o stored -e", ""),
    ] {
        rig.both_print("one", &format!("-X group.id=GROUP {flags}"), values);
    }
    rig.both_print("one", "-X group.id=GROUP-new -o stored -e", "");
    rig.both_fail("one", "-o stored -e");
    rig.mismatches.assert_none();
}

#[test]
#[ignore = "needs kcat"]
fn brokers_and_settings() {
    let mut rig = Rig::new();
    let earliest = settings_file("# A comment\n\n  auto.offset.reset=smallest\n");
    let earliest = earliest.path().display();
    let failing = settings_file("auto.offset.reset=error\n");
    let failing = failing.path().display();
    for flags in [
        "-b BROKERS,".to_owned(),
        "-b PLAINTEXT://BROKERS".to_owned(),
        "-b BROKERS -b BROKERS".to_owned(),
        "-X metadata.broker.list=BROKERS".to_owned(),
        "-X client.id=a=b -X client.rack=".to_owned(),
        "-F none".to_owned(),
        "-F -".to_owned(),
        format!("-o 6 -F {earliest}"),
        format!("-o 6 -F {failing} -F {earliest}"),
        format!("-o 6 -F {failing} -X auto.offset.reset=earliest"),
    ] {
        rig.both_print("one", &format!("-e {flags}"), "abcde");
    }
    for flags in ["-X client.id", "-X fetch.min.bytes=many", &format!("-F {failing}.missing")] {
        rig.both_fail("one", &format!("-e {flags}"));
    }

    rig.differ("one", &format!("-e -o 6 -X auto.offset.reset=earliest -F {failing}"), Some("abcde"), None);
    rig.differ("one", "-e -X no.such.setting=1", Some("abcde"), None);
    for flags in [b"-X list", b"-X dump"] {
        rig.expect_bytes(Kmeta, flags, None);
        assert!(Kcat.run(&rig.cluster, "consume", "one", flags, b"").is_some());
    }
    rig.mismatches.assert_none();
}
