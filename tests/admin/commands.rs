//! `kmeta topics`, `groups`, `offsets` and `perf`.

use std::process::{Command, Stdio};

use kmeta::embedded::SeedRecord;
use serde_json::{Value, json};

use crate::rig::*;
use crate::support::fake_broker::eventually;

/// The exit code, stdout and stderr.
fn attempt(rig: &Rig, args: &str) -> (i32, String, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_kmeta"));
    let output = command
        .args(args.split(' '))
        .args(["-b", &rig.bootstrap_servers()])
        .stdin(Stdio::null())
        .output()
        .unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    (output.status.code().unwrap(), stdout, stderr)
}

/// With one space between cells, and a semicolon between rows.
fn table(rig: &Rig, args: &str) -> String {
    let (code, stdout, stderr) = attempt(rig, args);
    assert_eq!((code, &*stderr), (0, ""), "{args}");
    Vec::from_iter(stdout.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" "))).join("; ")
}

fn objects(rig: &Rig, args: &str) -> Value {
    table(rig, &format!("{args} --json"))
        .split("; ")
        .map(|line| serde_json::from_str::<Value>(line).unwrap())
        .collect()
}

fn fails(rig: &Rig, args: &str, expected_code: i32, cause: &str) {
    let (code, _, stderr) = attempt(rig, args);
    assert!(code == expected_code && stderr.contains(cause), "{args}: {code}, {stderr}");
}

/// Five records in partition 0 of "t", at the times 100 to 104.
fn seeded() -> Rig {
    let rig = Rig::new();
    rig.seed("t", (100..105).map(|time| SeedRecord::new().value("v").partition(0).timestamp(time))).unwrap();
    rig
}

#[test]
fn topics_are_created_grown_configured_and_deleted() {
    let rig = Rig::new();
    let create = "topics create -t new --partitions 2 --replicas 3 --set retention.ms=5";
    assert_eq!(table(&rig, &format!("{create} --dry-run")), "TOPIC RESULT; new valid");
    assert_eq!(table(&rig, create), "TOPIC RESULT; new created");
    assert_eq!(
        table(&rig, "topics create -t new -t plain --if-missing"),
        "TOPIC RESULT; new exists; plain created"
    );
    assert_eq!(
        objects(&rig, "topics grow -t new --partitions 4"),
        json!([{"topic": "new", "result": "grown"}])
    );
    assert_eq!(table(&rig, "topics list"), "TOPIC PARTITIONS REPLICAS; new 4 3; plain 1 1; t 2 3");

    assert_eq!(table(&rig, "topics config -t new"), "TOPIC KEY VALUE SOURCE; new retention.ms 5 topic");
    table(&rig, "topics config -t new --reset retention.ms --set cleanup.policy=compact,delete");
    let shown =
        json!([{"topic": "new", "key": "cleanup.policy", "value": "compact,delete", "source": "topic"}]);
    assert_eq!(objects(&rig, "topics config -t new"), shown);
    assert!(table(&rig, "topics config -t new --all").contains("new retention.ms 604800000 default"));

    fails(&rig, "topics delete -t new", 2, "add --yes");
    assert_eq!(
        table(&rig, "topics delete -t new -t plain --yes"),
        "TOPIC RESULT; new deleted; plain deleted"
    );
    assert_eq!(rig.admin.list_topics(PATIENCE).unwrap(), ["t"]);
}

#[test]
fn one_failure_among_many_is_told_and_the_others_go_on() {
    let rig = Rig::new();
    let (code, stdout, stderr) = attempt(&rig, "topics create -t t -t new --json");
    assert_eq!((code, &*stdout), (1, "{\"topic\":\"new\",\"result\":\"created\"}\n"));
    assert!(stderr.starts_with("kmeta: topic \"t\": TOPIC_ALREADY_EXISTS"), "{stderr}");
    fails(&rig, "topics create -t big --replicas 4", 1, "INVALID_REPLICATION_FACTOR");
    fails(&rig, "topics grow -t t --partitions 1", 1, "already has 2");
    fails(&rig, "topics config -t t --set retention.ms=soon", 1, "INVALID_CONFIG");
    fails(&rig, "topics config -t t --set retention.ms", 2, "KEY=VALUE");
    fails(&rig, "offsets -t missing", 1, "UNKNOWN_TOPIC_OR_PARTITION");
    fails(&rig, "offsets -t t -p 2", 1, "partition 2 of topic \"t\"");
    fails(&rig, "groups describe -G missing", 1, "GROUP_ID_NOT_FOUND");
    fails(&rig, "groups reset -G missing -o end --yes", 1, "name a topic with -t");
    fails(&rig, "perf -t missing --timeout 0.2", 1, "UNKNOWN_TOPIC_OR_PARTITION");
    assert_eq!(rig.admin.list_topics(PATIENCE).unwrap(), ["__consumer_offsets", "new", "t"]);
}

#[test]
fn offsets_are_shown_for_both_ends_and_any_place() {
    let rig = seeded();
    rig.admin.delete_records([(("t", 0), Position::Offset(1))], PATIENCE).unwrap().into_result().unwrap();
    assert_eq!(table(&rig, "offsets -t t"), "TOPIC PARTITION BEGINNING END; t 0 1 5; t 1 0 0");
    for (place, offset) in [("s@103", 3), ("s@0", 1), ("s@999", 5), ("-2", 3), ("-99", 1), ("99", 5)] {
        let row = json!([{"topic": "t", "partition": 0, "beginning": 1, "end": 5, "offset": offset}]);
        assert_eq!(objects(&rig, &format!("offsets -t t -p 0 -o {place}")), row, "{place}");
    }
}

#[test]
fn groups_are_reset_described_and_deleted() {
    let rig = seeded();
    assert_eq!(
        table(&rig, "groups reset -G g -t t -o -2 --dry-run"),
        "TOPIC PARTITION FROM TO; t 0 - 3; t 1 - 0"
    );
    fails(&rig, "groups reset -G g -t t -o -2", 2, "add --yes");
    assert_eq!(table(&rig, "groups list"), "GROUP STATE PROTOCOL COORDINATOR");
    table(&rig, "groups reset -G g -t t -o -2 --yes");
    assert_eq!(table(&rig, "groups reset -G g -t t -p 0 -o s@101 -y"), "TOPIC PARTITION FROM TO; t 0 3 1");
    assert!(table(&rig, "groups list").contains("; g Empty classic "));
    assert_eq!(
        table(&rig, "groups describe"),
        "group g: Empty, classic protocol, 0 members, lag 4; TOPIC PARTITION COMMITTED END LAG CLIENT ID HOST MEMBER; \
         t 0 1 5 4 - - -; t 1 0 0 0 - - -"
    );
    let described = &objects(&rig, "groups describe -G g")[0];
    assert_eq!([&described["lag"], &described["partitions"][0]["committed"]], [4, 1]);

    fails(&rig, "groups delete -G g", 2, "add --yes");
    rig.create_topic("other", 1, 1).unwrap();
    table(&rig, "groups reset -G g -t other -o end -y");
    table(&rig, "groups delete -G g -t t -y");
    assert_eq!(rig.group_offsets("g").unwrap(), [(("other", 0).into(), 0)].into());
    assert_eq!(table(&rig, "groups delete -G g -y"), "GROUP RESULT; g deleted");
    assert_eq!(rig.group_offsets("g").unwrap(), [].into());
}

#[test]
fn a_brokers_text_cannot_reach_the_terminal_raw() {
    let rig = Rig::new();
    rig.admin
        .reset_group_offsets("g\x1b[2J\u{9b}", [(("t", 0), Position::End)], PATIENCE)
        .unwrap()
        .into_result()
        .unwrap();
    for args in ["groups list", "groups describe", "groups list --json", "groups describe --json"] {
        let printed = table(&rig, args);
        assert!(printed.contains("[2J") && !printed.contains(char::is_control), "{printed:?}");
    }
}

/// `script` gives the command a terminal.
#[cfg(target_os = "linux")]
#[test]
fn on_a_terminal_a_deletion_asks_first() {
    let rig = Rig::new();
    for (answer, remains) in [("\n", true), ("no\n", true), ("y\n", false)] {
        let delete = format!(
            "{} topics delete -t t -b {} || true",
            env!("CARGO_BIN_EXE_kmeta"),
            rig.bootstrap_servers()
        );
        let printed =
            crate::support::process::run(Command::new("script").args(["-qec", &delete, "/dev/null"]), answer);
        assert!(printed.contains("This will delete \"t\", with all records. Go ahead?"), "{printed}");
        assert_eq!(rig.admin.topic_exists("t", PATIENCE).unwrap(), remains);
    }
}

#[test]
fn perf_counts_what_has_arrived_and_keeps_to_its_rate() {
    let rig = Rig::new();
    let report = &objects(&rig, "perf -t t --duration 0.5 --rate 200 --size 10")[0];
    let stored = [0, 1].map(|partition| rig.records("t", partition).unwrap()).concat();
    assert_eq!(report["records"], stored.len());
    assert!((1..=100).contains(&stored.len()) && stored.iter().all(|it| it.value().unwrap().len() == 10));
    let figures = [&report["latency_ms"]["p50"], &report["latency_ms"]["p99"], &report["latency_ms"]["max"]];
    let figures = figures.map(|figure| figure.as_f64().unwrap());
    assert!(
        figures[0] > 0.0 && figures.is_sorted() && report["cpu_ns_per_record"].as_f64() > Some(0.0),
        "{report}"
    );

    assert!(table(&rig, "perf -t t --duration 0.1").contains("records a second"));
    rig.inject(Fault::fail_request(Api::Produce, ErrorCode::INVALID_RECORD));
    fails(&rig, "perf -t t --duration 0.1 --rate 100", 1, "records failed; the first");
}

#[test]
fn a_missing_name_does_not_swallow_the_next_flag() {
    let rig = seeded();
    fails(&rig, "topics create -t --dry-run", 2, "a value is required");
    fails(&rig, "groups reset -G --dry-run -t t -o end --yes", 2, "a value is required");
    fails(&rig, "groups reset --group= -t t -o end --yes", 2, "can't be empty");
    assert_eq!(table(&rig, "topics create --topic=-x"), "TOPIC RESULT; -x created");
}

#[test]
fn a_group_with_members_is_not_reset_even_on_trial_and_has_no_lag_before_its_first_commit() {
    let rig = seeded();
    let config =
        kmeta::Config::new(rig.bootstrap_servers()).group_id("live").set("enable.auto.commit", "false");
    let mut member = kmeta::Consumer::connect(config.unwrap()).unwrap();
    member.subscribe(["t"]).unwrap();
    eventually("it has joined", || member.poll(ms(5)).is_ok() && member.assignment().count() == 2);
    assert_eq!(objects(&rig, "groups describe -G live")[0]["lag"], Value::Null);
    fails(&rig, "groups reset -G live -t t -o end --dry-run", 1, "has 1 member");
    fails(
        &rig,
        "consume -t t -o stored -X group.id=live -X auto.offset.reset=earliest -c 2 -q",
        1,
        "UNKNOWN_MEMBER_ID",
    );
}

#[test]
fn reading_to_the_end_fails_if_a_partition_has_no_leader() {
    let rig = Rig::new();
    let frail = kmeta::admin::NewTopic::new("frail").assignment([[1], [2]]);
    rig.admin.create_topics([frail], PATIENCE).unwrap().into_result().unwrap();
    rig.kill_broker(2).unwrap();
    fails(
        &rig,
        "consume -t frail -e --timeout 2",
        1,
        "partition 1 of topic \"frail\" has had no leader for 2s",
    );
}
