//! The `kmeta` binary.

use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{fs, thread};

use kmeta::embedded::{Api, EmbeddedCluster, Fault};
use serde_json::{Value, json};

use crate::support::fake_broker::cluster;
use crate::support::model::{Reply, failed_topic, reply, topic};
use crate::support::process::{Running, run};
use crate::vectors;

struct Output {
    code: i32,
    stdout: String,
    stderr: String,
}

impl Output {
    fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("{}{}", self.stdout, self.stderr))
    }
}

fn command(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_kmeta"));
    command.args(args).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

fn kmeta_with(args: &[&str], stdin: &[u8]) -> Output {
    let mut child = command(args).spawn().unwrap();
    child.stdin.take().unwrap().write_all(stdin).unwrap();
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Output { code: output.status.code().unwrap(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

fn kmeta(args: &[&str]) -> Output {
    kmeta_with(args, b"")
}

fn scratch_file(name: &str, bytes: &[u8]) -> String {
    let path = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(name);
    fs::write(&path, bytes).unwrap();
    path.into_os_string().into_string().unwrap()
}

fn one_broker() -> EmbeddedCluster {
    EmbeddedCluster::builder().brokers(1).topic("t", 3, 1).start().unwrap()
}

fn world() -> Reply {
    let mut world = reply([
        topic("healthy", &[(1, 0)]),
        topic("t", &[(1, 0), (2, 0), (-1, 0)]),
        failed_topic("denied", 29),
    ]);
    world.topics[1].partitions[1].isr = vec![2];
    world
}

#[test]
fn describe_prints_each_vector_as_java_read_it() {
    for vector in vectors::responses() {
        let (path, version) = (vector.path.to_str().unwrap(), vector.version.to_string());
        assert_eq!(
            kmeta(&["describe", "--file", path, "--api-version", &version, "--json"]).json(),
            vector.expected,
            "{path}"
        );
        assert_eq!(kmeta(&["describe", "--file", path, "--api-version", &version]).code, 0, "{path}");
    }
}

#[test]
fn describe_shows_skew_who_answered_and_problems() {
    let brokers = cluster::<2>(&world());
    let text = kmeta(&["describe", "-b", &brokers[0].seed(), "--from", "2"]).stdout;
    for words in [
        &format!("answered by broker 2 at {}", brokers[1].seed()),
        "+33%",
        "-33%",
        "under-replicated",
        "leaderless",
    ] {
        assert!(text.contains(words), "{words} is missing from:\n{text}");
    }
    let problems = kmeta(&["describe", "-b", &brokers[0].seed(), "--problems", "--json"]).json();
    let listed = problems["topics"]
        .as_array()
        .unwrap()
        .iter()
        .map(|t| json!([t["name"], t["partitions"].as_array().unwrap().len()]));
    assert_eq!(listed.collect::<Value>(), json!([["denied", 0], ["t", 2]]));
    assert!(
        kmeta(&["describe", "-b", &brokers[0].seed(), "--from", "7"])
            .stderr
            .contains("the live ones are 1,2")
    );
}

#[test]
fn a_missing_or_denied_topic_is_a_failure_and_is_never_created() {
    let [broker] = cluster(&world());
    for (name, words) in [("missing", "UNKNOWN_TOPIC"), ("denied", "AUTHORIZATION_FAILED")] {
        for command in ["describe", "route"] {
            let output = kmeta(&[command, "-b", &broker.seed(), "-t", name]);
            assert!(output.code == 1 && output.stderr.contains(words), "{}", output.stderr);
        }
    }
    assert!(broker.state().requests.iter().all(|(_, request)| !request.creates));
}

#[test]
fn compare_lists_where_brokers_disagree() {
    let brokers = cluster::<3>(&world());
    let compare = || kmeta(&["describe", "-b", &brokers[0].seed(), "--compare", "--json"]);
    brokers[1].state().world.controller = 3;
    assert_eq!(compare().json(), json!({"answered": [1, 2, 3], "disagreements": []}));

    brokers[2].state().world.topics[0] = topic("healthy", &[(3, 1)]);
    brokers[1].stop();
    let output = compare();
    assert!(output.code == 1 && output.stderr.contains("broker 2 at"));
    let found = &output.json()["disagreements"];
    assert_eq!(
        (found.as_array().unwrap().len(), &found[0]["subject"]),
        (1, &json!("topic healthy partition 0"))
    );
    assert_eq!(
        found[0]["views"][1],
        json!({"brokers": [3], "view": "leader 3, epoch 1, replicas 1,2,3, isr 1,2,3, offline -"})
    );
}

#[test]
fn a_saved_response_replays_with_the_printed_command() {
    let (cluster, path) = (one_broker(), scratch_file("it's saved.bin", b""));
    let saved = kmeta(&["describe", "-b", &cluster.bootstrap_servers(), "--save", &path, "--json"]);
    let replay = saved.stderr.lines().find_map(|line| line.split_once("with: kmeta ")).unwrap().1;
    let replayed = Command::new("sh")
        .args(["-c", &format!("\"$0\" {replay} --json"), env!("CARGO_BIN_EXE_kmeta")])
        .output();
    assert_eq!(replayed.unwrap().stdout, saved.stdout.as_bytes());
}

#[test]
fn route_takes_keys_as_arguments_lines_or_hex() {
    let file = scratch_file("route.bin", &world().body(12));
    let route = |args: &[&str], stdin: &[u8]| {
        let output = kmeta_with(
            &[&["route", "-t", "t", "--file", &file, "--api-version", "12", "--json"], args].concat(),
            stdin,
        );
        (
            output.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect::<Vec<Value>>(),
            output,
        )
    };
    let kafka = json!({"key": "kafka", "partition": 1, "leader": 2, "address": "broker-2.test:9092"});
    let empty = json!({"key": "", "partition": 0, "leader": 1, "address": "broker-1.test:9092"});
    let expected = [kafka.clone(), empty, kafka];
    assert_eq!(route(&["kafka", "", "kafka"], b"").0, expected);
    assert_eq!(route(&[], "\u{feff}kafka\r\n\nkafka".as_bytes()).0, expected);
    assert_eq!(
        route(&["--hex", "e5"], b"").0,
        [json!({"key": "e5", "partition": 2, "leader": -1, "address": null})]
    );
    assert_eq!(route(&[], b"\xe5\n").0[0]["key_hex"], "e5");
    assert_eq!(route(&["--partitioner", "consistent", "kafka"], b"").0[0]["partition"], 0x5bbc_7517 % 3);

    let (routed, output) = route(&["--hex"], b"e5\nxy\n");
    assert!(routed.len() == 1 && output.code == 1 && output.stderr.contains("line 2"));
    assert_eq!(route(&["--hex", "e5", "xy"], b"").1.code, 2);
}

#[test]
fn route_names_the_partition_that_produce_uses_with_the_same_settings() {
    let cluster = EmbeddedCluster::builder().brokers(1).topic("t", 97, 1).start().unwrap();
    let (servers, file) =
        (cluster.bootstrap_servers(), scratch_file("crc.properties", b"partitioner=consistent"));
    let common = ["-b", &servers, "-t", "t", "-F", &file];
    let route = |flags: &[&str]| kmeta(&[&["route", "kafka", "--json"], &common[..], flags].concat());
    let (crc32, murmur2) = (0x5bbc_7517 % 97, 0x5067_cf64 % 97);
    assert_ne!(crc32, murmur2);

    assert_eq!(kmeta_with(&[&["produce", "-K", "="], &common[..]].concat(), b"kafka=v\n").code, 0);
    assert_eq!(cluster.records("t", crc32).unwrap().len(), 1);
    assert_eq!(route(&[]).json()["partition"], crc32);

    let class = "partitioner.class=com.example.Mine";
    let refused = route(&["-X", class]);
    assert!(refused.code == 2 && refused.stderr.contains("partitioner.class"), "{}", refused.stderr);
    assert_eq!(route(&["-X", class, "--partitioner", "murmur2"]).json()["partition"], murmur2);
}

#[test]
fn text_from_a_broker_puts_no_control_character_on_the_terminal() {
    let hostile = "a\u{1b}[2J\u{9b}\u{7f}\r\u{202e}b";
    let mut world = reply([topic(hostile, &[(1, 0)])]).with_cluster_id(hostile);
    (world.brokers[0].host, world.brokers[0].rack) = (hostile.into(), Some(hostile.into()));
    let file = scratch_file("hostile.bin", &world.body(12));
    for args in [
        &["describe"][..],
        &["describe", "--json"],
        &["route", "-t", hostile, hostile],
        &["route", "-t", hostile, "k", "--json"],
    ] {
        let output = kmeta(&[args, &["--file", &file, "--api-version", "12"]].concat());
        assert!(
            output.stdout.contains("[2J")
                && output.stdout.chars().all(|c| matches!(c, ' '..='~' | '\n' | '\t'))
        );
    }
    assert_eq!(
        kmeta(&["describe", "--json", "--file", &file, "--api-version", "12"]).json()["cluster_id"],
        hostile
    );
}

#[test]
fn wrong_calls_exit_with_2_and_failures_with_1() {
    let (cluster, garbage) = (one_broker(), scratch_file("garbage.bin", b"garbage"));
    cluster.inject(Fault::delay_request(Api::ApiVersions, Duration::MAX));
    let silent = cluster.bootstrap_servers();
    let cases: [(&[&str], _, _); 8] = [
        (&["describe"], 2, "-b"),
        (&["describe", "-b", "host:port"], 2, "bootstrap.servers"),
        (&["describe", "-b", &silent, "-X", "retry.backoff.ms=soon"], 2, "retry.backoff.ms"),
        (&["describe", "--file", &garbage], 2, "--api-version"),
        (&["route", "-b", &silent, "-t", "t", "--partitioner", "x"], 2, "murmur2"),
        (&["describe", "--file", &garbage, "--api-version", "12"], 1, "at offset 4"),
        (&["describe", "--file", "no/such/file", "--api-version", "12"], 1, "no/such/file"),
        (&["describe", "-b", &silent, "--timeout", "0.1"], 1, "no answer within 100ms"),
    ];
    for (args, code, words) in cases {
        let output = kmeta(args);
        assert!(
            output.code == code && output.stdout.is_empty() && output.stderr.contains(words),
            "{args:?}: {}",
            output.stderr
        );
    }
}

#[test]
fn route_answers_line_by_line_and_a_closed_pipe_ends_it_quietly() {
    let file = scratch_file("pipe.bin", &world().body(12));
    let mut child = command(&["route", "-t", "t", "--file", &file, "--api-version", "12"]).spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    stdin.write_all(b"kafka\n").unwrap();
    let first = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    assert_eq!(first, "kafka\tpartition 1\tleader 2\tbroker-2.test:9092");
    thread::spawn(move || (0..1_000_000).try_for_each(|_| stdin.write_all(b"more\n")));
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &b""[..]));
}

#[test]
fn watch_prints_the_cluster_then_changes_and_outlives_an_outage() {
    let [broker] = cluster(&reply([topic("t", &[(1, 0)])]));
    let watch = Running::start(&mut command(&[
        "watch",
        "-b",
        &broker.seed(),
        "--json",
        "-X",
        "metadata.max.age.ms=50",
    ]));
    let next = || {
        let mut event: Value = serde_json::from_str(&watch.next_line()).unwrap();
        assert!(event.as_object_mut().unwrap().remove("time").unwrap().as_str().unwrap().ends_with('Z'));
        event
    };
    assert_eq!(
        next(),
        json!({"event": "snapshot", "cluster": kmeta(&["describe", "-b", &broker.seed(), "--json"]).json()})
    );

    broker.state().world.topics[0] = topic("t", &[(-1, 1), (1, 0)]);
    assert_eq!(next(), json!({"event": "partitions_added", "topic": "t", "from": 1, "to": 2}));
    assert_eq!(next(), json!({"event": "leader_changed", "topic": "t", "partition": 0, "from": 1, "to": -1}));
    broker.stop();
    assert_eq!(next()["event"], "unreachable");
    broker.restart();
    assert_eq!(next(), json!({"event": "recovered"}));
    broker.state().world.brokers[0].host = "localhost".into();
    assert_eq!(
        next(),
        json!({"event": "broker_moved", "id": 1, "host": "localhost", "port": broker.address.port(), "rack": null})
    );
}

#[test]
fn librdkafkas_keys_without_a_partitioner_are_warned_of_where_keys_are_placed() {
    let cluster = one_broker();
    let text = format!("metadata.broker.list={}\ncheck.crcs=false", cluster.bootstrap_servers());
    let file = scratch_file("migrated.properties", text.as_bytes());
    let warnings = |args: &[&str]| {
        let output = kmeta(&[args, &["-t", "t", "-F", &file]].concat());
        assert_eq!((output.code, output.stderr.matches("check.crcs").count()), (0, 1), "{}", output.stderr);
        output.stderr.matches("partitioner=consistent_random").count()
    };
    assert_eq!(warnings(&["produce", "-K", "="]), 1);
    assert_eq!(warnings(&["route", "k"]), 1);
    assert_eq!(warnings(&["route", "k", "--partitioner", "murmur2"]), 0);
    assert_eq!(warnings(&["produce", "-K", "=", "-X", "partitioner=murmur2_random"]), 0);
    assert_eq!(warnings(&["consume", "-e"]), 0);
    assert_eq!(warnings(&["describe"]), 0);
}

#[test]
fn settings_come_from_files_and_flags_override_them() {
    let cluster = one_broker();
    let text = format!(
        "bootstrap.servers={}\r\nclient.id=from-file\r\nkey.serializer=x\r\nretry.backof.ms=1\r\n",
        cluster.bootstrap_servers()
    );
    let file = scratch_file("client.properties", text.as_bytes());
    let output = kmeta(&["describe", "-X", "client.id=from-flag", "-F", &file]);
    assert_eq!((output.code, cluster.take_requests()[0].client_id()), (0, "from-flag"));
    assert_eq!(
        output.stderr,
        format!(
            "kmeta: warning: {file}, line 4: unknown setting \"retry.backof.ms\"; did you mean retry.backoff.ms?\n"
        )
    );

    let output = kmeta(&["describe", "-F", &file, "-X", "sasl.password:hunter2"]);
    assert!(output.code == 2 && !output.stderr.contains("hunter2"));
}

#[test]
fn an_unreachable_advertised_address_is_named_and_can_be_rewritten() {
    let ([seed], [advertised]) = (cluster(&world()), cluster(&world()));
    seed.state().world.brokers = vec![advertised.listed_as(1)];
    advertised.stop();
    let args = ["describe", "-b", &seed.seed(), "--from", "1"];
    let output = kmeta(&args);
    assert!(
        output.code == 1
            && output.stderr.contains("the seed answered, but this advertised address is unreachable")
    );
    assert_eq!(
        kmeta(&[&args[..], &["--rewrite", &format!("{}={}", advertised.seed(), seed.seed())]].concat()).code,
        0
    );
}

#[test]
fn the_demo_kills_the_controller_and_shows_the_failover() {
    let output = kmeta(&["demo"]);
    assert_eq!((output.code, &*output.stderr), (0, ""));
    let after = |words| output.stdout.split_once(words).unwrap_or_else(|| panic!("{}", output.stdout)).1;
    let (victim, successor) = (&after("Killing broker ")[..1], &after("\nBroker ")[..1]);
    assert_ne!(victim, successor);
    assert!(!after("A producer sent ").starts_with('0'), "{}", output.stdout);
    for words in [
        &format!("broker {victim} left"),
        &format!(": leader {victim} -> "),
        &format!("Restarting broker {victim}."),
        "million a second",
        "found no leader: 0.",
        "Read back from the logs: 0 lost, 0 doubled.",
    ] {
        assert!(output.stdout.contains(words), "{words} is missing from:\n{}", output.stdout);
    }
}

#[test]
fn bash_completes_commands_and_flags_from_the_printed_script() {
    let script = scratch_file("kmeta.bash", kmeta(&["completions", "bash"]).stdout.as_bytes());
    let complete = |words: &[&str]| {
        let ask = r#"source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
            _kmeta kmeta "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[@]}""#;
        run(Command::new("bash").args(["-c", ask, &script]).args(words), "")
    };
    assert_eq!(complete(&["kmeta", "de"]), "describe demo\n");
    assert_eq!(complete(&["kmeta", "describe", "--pro"]), "--problems\n");
    for shell in ["zsh", "fish", "elvish", "powershell"] {
        assert!(kmeta(&["completions", shell]).stdout.contains("problems"), "{shell}");
    }
    assert_eq!(kmeta(&["completions", "csh"]).code, 2);
}
