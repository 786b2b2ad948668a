//! The examples that take a cluster.

use std::collections::BTreeSet;
use std::io::Write;
use std::process::{Command, Stdio};
use std::{env, fs};

use kmeta::{NodeId, Query};
use serde_json::Value;

use crate::cluster::{Kafka, fresh_name};
use crate::support::fake_broker::{PATIENCE, eventually};
use crate::support::is_long_run;
use crate::support::process::{Running, run};

/// In the long run it has only `features`. That builds the library once more for each set.
pub fn example(name: &str, features: &str) -> Command {
    let mut build = vec!["build", "--message-format=json", "--example", name];
    if is_long_run() {
        build.extend(["--no-default-features", "--features", features]);
    } else {
        build.push("--all-features");
    }
    let mut cargo = Command::new(env!("CARGO"));
    // ring's build script watches what cargo sets for a test, so with those all that uses ring is built again.
    let is_set_for_tests =
        |name: &str| ["CARGO_PKG_", "CARGO_MANIFEST_", "OUT_DIR"].iter().any(|it| name.starts_with(it));
    for (name, _) in env::vars().filter(|(name, _)| is_set_for_tests(name)) {
        cargo.env_remove(name);
    }
    let messages = run(cargo.current_dir(env!("CARGO_MANIFEST_DIR")).args(build), "");
    let mut messages = messages.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    Command::new(messages.find_map(|message| message["executable"].as_str().map(String::from)).unwrap())
}

pub fn secure_service() -> Command {
    example("secure_service", "producer,properties,sasl,tls")
}

#[test]
#[ignore = "needs real Kafka: scripts/kafka/cluster start"]
fn the_examples_survive_a_brokers_death() {
    let (mut own_socket, mut own_producer) = (example("own_socket", ""), example("own_producer", ""));
    let (mut embed, mut service) = (example("embed", "client"), secure_service());
    let (kafka, name, other) = (Kafka::take(), fresh_name("examples"), fresh_name("service"));
    kafka.create(&name, 3);
    kafka.create(&other, 3);
    let settings = format!("{}/service.properties", env!("CARGO_TARGET_TMPDIR"));
    fs::write(&settings, format!("bootstrap.servers={}", kafka.bootstrap)).unwrap();

    let embed = Running::start(embed.args([&kafka.bootstrap, &name, "300"]));
    let own_socket = Running::start(own_socket.args([&kafka.bootstrap, &name, "300"]));
    let service = Running::start(service.args([&settings, &other, "3000"]));
    let mut own_producer = Running::start(own_producer.args([&kafka.bootstrap, &name]).stdin(Stdio::piped()));
    let mut produce = |round: &str| -> Vec<String> {
        (0..30).for_each(|number| writeln!(own_producer.stdin(), "{round}-{number}").unwrap());
        (0..30).map(|_| own_producer.next_line()).collect()
    };
    let mut claimed = produce("before");
    embed.line_where("the start", |line| line.starts_with("routing keys"));
    service.line_where("the start", |line| line.contains("first leader"));
    let connected = own_socket.line_where("a connection", |line| line.starts_with("connecting to broker"));
    let victim: i32 = connected.split(' ').nth(3).unwrap().parse().unwrap();

    let client = kafka.client();
    let view = || client.query(Query::default().topics([&name]), PATIENCE).unwrap();
    let orphan = view().cluster().partitions_on(NodeId::new(victim)).next().unwrap().id();
    kafka.kill(victim);
    let expected =
        format!("partition {orphan} is led by {}", view().cluster().leader(&name, orphan).unwrap());
    for mut example in [embed, own_socket] {
        example.line_where(&expected, |line| line == expected);
        assert!(example.is_alive());
    }
    service.line_where("the move", |line| {
        line.contains("leader changed") && line.contains(&format!("from={victim}"))
    });

    // Twenty orders have each of its keys twice.
    let orders = || -> BTreeSet<usize> {
        // kcat sees the end only in an empty response, and within its usual wait the next order would come.
        let stored = kafka.kcat(&["-C", "-e", "-t", &other, "-X", "fetch.wait.max.ms=10"], "");
        stored.lines().map(|line| line.strip_prefix("order ").unwrap().parse().unwrap()).collect()
    };
    let wanted = orders().last().unwrap() + 20;
    eventually("the service goes on, and has lost nothing", || orders().range(..wanted).count() == wanted);

    claimed.extend(produce("after"));
    assert!(claimed[30..].iter().any(|line| line.contains(&format!("partition {orphan}"))));
    let stored = kafka.kcat(&["-C", "-e", "-t", &name, "-f", "%k is in partition %p at offset %o\n"], "");
    assert!(claimed.iter().all(|claim| stored.lines().any(|line| line == claim)), "{claimed:?}\n{stored}");
}

#[test]
#[ignore = "needs real Kafka: scripts/kafka/cluster start"]
fn kcat_lists_the_same_through_the_metadata_proxy_but_for_the_addresses() {
    let mut proxy = example("metadata_proxy", "client");
    let kafka = Kafka::take();
    let name = fresh_name("proxied");
    kafka.create(&name, 5);
    let proxy = Running::start(proxy.args([&kafka.bootstrap, "127.0.0.1:0"]));
    let address = proxy.next_line().strip_prefix("listening on ").unwrap().to_owned();
    let list = |servers: &str, topic: &[&str]| -> Value {
        serde_json::from_str(&run(Command::new("kcat").args(["-L", "-J", "-b", servers]).args(topic), ""))
            .unwrap()
    };

    let direct = list(&kafka.bootstrap, &["-t", &name]);
    let proxied = list(&address, &["-t", &name]);
    assert_eq!(proxied["topics"][0]["topic"], name.as_str());
    let partitions = |list: &Value| {
        BTreeSet::from_iter(list["topics"][0]["partitions"].as_array().unwrap().iter().map(Value::to_string))
    };
    assert_eq!(partitions(&proxied), partitions(&direct));
    assert_eq!(partitions(&proxied).len(), 5);
    let brokers = proxied["brokers"].as_array().unwrap();
    assert!(
        brokers.len() == 3 && brokers.iter().all(|broker| broker["name"] == address.as_str()),
        "{proxied}"
    );
    assert!(list(&address, &[])["topics"].as_array().unwrap().contains(&proxied["topics"][0]));
}
