//! The metadata log of a real quorum: through a seeded history, it must give what the brokers answer.

use std::process::Command;
use std::thread;
use std::time::Instant;

use kmeta::admin::{Admin, ConfigChanges, ConfigResource, Election, NewTopic};
use kmeta::kraft::{LogPoint, LogReader, Observer};
use kmeta::{Change, Client, Cluster, Config, Query};
use serde_json::Value;

use crate::cluster::{Kafka, LoneBroker, fresh_name};
use crate::support::count;
use crate::support::fake_broker::{PATIENCE, eventually};
use crate::support::process::{kafka_script, run};
use crate::support::sim::ms;

fn controllers() -> String {
    [3, 4, 5].map(|above| format!("127.0.0.1:{}", LoneBroker::port(above))).join(",")
}

fn observe() -> Observer {
    Observer::connect(Config::new(controllers()), None).unwrap()
}

fn log_dir(id: i32) -> String {
    kafka_script(&["log-dir", &id.to_string()], "").trim().to_owned()
}

/// A broker names a controller at random.
fn differences(ours: &Cluster, theirs: &Cluster) -> Vec<String> {
    let changes =
        ours.changes_since(theirs).into_iter().filter(|it| !matches!(it, Change::ControllerChanged { .. }));
    let flags = theirs.internal_topics().count() != ours.internal_topics().count();
    changes.map(|it| format!("{it:?}")).chain(flags.then(|| "internal topics".into())).collect()
}

/// Until the observer, a new one and a node's files all say what every live broker says.
fn await_equality(step: &str, observer: &Observer, client: &Client, live: &[i32]) {
    let compare = || -> Result<Vec<String>, kmeta::Error> {
        let late = observe();
        late.metadata().refresh(PATIENCE)?;
        let mut files = LogReader::open(log_dir(live[0]), None)?;
        files.seek(LogPoint::End)?;
        let sources =
            [observer.metadata(), late.metadata(), files.replay().metadata()].map(|it| it.snapshot());
        let mut found = Vec::new();
        if !sources[0].nodes().iter().map(|node| node.id().get()).eq(live.iter().copied()) {
            found.push(format!("the brokers are {:?}", sources[0].nodes()));
        }
        for broker in sources[0].nodes() {
            let answer = client.query(Query::default().broker(broker.clone()), ms(3000))?;
            found.extend(sources.iter().flat_map(|source| differences(source, answer.cluster())));
        }
        assert_eq!([late.stats().unknown_count(), files.replay().unknown_count()], [0, 0]);
        Ok(found)
    };
    let deadline = Instant::now() + PATIENCE;
    loop {
        match compare() {
            Ok(found) if found.is_empty() => return,
            outcome => assert!(Instant::now() < deadline, "after {step}: {outcome:#?}"),
        }
        thread::sleep(ms(100));
    }
}

#[test]
#[ignore = "needs Kafka"]
fn observers_and_files_equal_the_brokers_after_each_step_of_a_history() {
    let kafka = Kafka::take();
    let client = kafka.client();
    let admin = Admin::connect(Config::new(&kafka.bootstrap)).unwrap();
    let observer = observe();
    let seed = std::env::var("KMETA_SEED").map_or(1, |seed| seed.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(seed);
    let mut topics = Vec::<(String, i32)>::new();
    let check =
        |step: &str, live: &[i32]| await_equality(&format!("{step}, seed {seed}"), &observer, &client, live);
    for round in 0..count(2, 12) {
        let mut steps = ["create", "delete", "grow", "reassign", "reassign", "elect"];
        random.shuffle(&mut steps);
        for step in ["create", "create"].into_iter().chain(steps) {
            let mut replicas = vec![1, 2, 3];
            random.shuffle(&mut replicas);
            replicas.truncate(random.usize(1..=3));
            let chosen = random.usize(..topics.len().max(1));
            match step {
                "create" => {
                    topics.push((fresh_name("kraft"), random.i32(3..9)));
                    let (name, partitions) = topics.last().unwrap();
                    // Each other one has partitions that die with their broker.
                    let topic = NewTopic::new(name)
                        .partitions(*partitions)
                        .replicas(if topics.len().is_multiple_of(2) { 1 } else { 3 });
                    admin.create_topics([topic], PATIENCE).unwrap().into_result().unwrap();
                }
                "delete" => drop(
                    admin.delete_topics([topics.remove(chosen).0], PATIENCE).unwrap().into_result().unwrap(),
                ),
                "grow" => {
                    topics[chosen].1 += 2;
                    admin.grow_topics([topics[chosen].clone()], PATIENCE).unwrap().into_result().unwrap();
                }
                "reassign" => {
                    let key = (&*topics[chosen].0, random.i32(0..topics[chosen].1));
                    admin.reassign_partitions([(key, replicas)], PATIENCE).unwrap().into_result().unwrap();
                    eventually("it is done", || admin.list_reassignments(PATIENCE).unwrap().is_empty());
                }
                _ => {
                    let all = topics
                        .iter()
                        .flat_map(|(name, count)| (0..*count).map(move |number| (&**name, number)));
                    drop(admin.elect_leaders(Election::Preferred, all, PATIENCE).unwrap());
                }
            }
            check(step, &[1, 2, 3]);
        }
        observer.metadata().refresh(PATIENCE).unwrap();
        let victim =
            if round % 4 < 2 { observer.stats().leader_id().unwrap().get() } else { random.i32(1..=3) };
        let ending = if round % 2 == 0 { "kill" } else { "shut-down" };
        kafka_script(&[ending, &victim.to_string()], "");
        let survivors = Vec::from_iter((1..=3).filter(|id| *id != victim));
        check(ending, &survivors);
        assert_commands_agree(&kafka, &survivors);
        kafka.revive();
        check("a revival", &[1, 2, 3]);
    }

    let late = observe();
    let name = &topics[0].0;
    let setting = (ConfigResource::topic(name), ConfigChanges::new().set("retention.ms", "123456"));
    admin.alter_configs([setting], PATIENCE).unwrap().into_result().unwrap();
    late.metadata().refresh(PATIENCE).unwrap();
    assert_eq!(late.topic_config(name).unwrap()["retention.ms"], "123456");
    assert!(late.features().unwrap()["metadata.version"] > 0 && late.stats().snapshots_loaded() > 0);
    admin.delete_topics(topics.into_iter().map(|(name, _)| name), PATIENCE).unwrap().into_result().unwrap();
}

fn assert_commands_agree(kafka: &Kafka, live: &[i32]) {
    let kmeta = |args: &[&str]| {
        let printed =
            run(Command::new(env!("CARGO_BIN_EXE_kmeta")).args(["describe", "--json"]).args(args), "");
        let mut described: Value = serde_json::from_str(&printed).unwrap();
        described.as_object_mut().unwrap().retain(|key, _| !key.starts_with("controller"));
        described
    };
    eventually("the commands print the same", || {
        let answer = kmeta(&["-b", &kafka.bootstrap]);
        answer == kmeta(&["--controllers", &controllers()])
            && answer == kmeta(&["--kraft-log", &log_dir(live[0])])
            && kmeta(&["--controllers", &controllers(), "-b", &kafka.bootstrap, "--compare"])["disagreements"]
                == Value::Array(Vec::new())
    });
}

#[test]
#[ignore = "needs Kafka"]
fn a_brokers_listener_is_named_as_the_mistake() {
    let kafka = Kafka::take();
    let observer = Observer::connect(Config::new(&kafka.bootstrap), None).unwrap();
    let error = observer.metadata().refresh(PATIENCE).unwrap_err();
    assert!(error.to_string().contains("a broker's listener"), "{error}");
}

#[test]
#[ignore = "needs Kafka"]
fn it_logs_in_to_a_controller_and_needs_only_cluster_action() {
    let _kafka = Kafka::take();
    let [broker_port, controller_port] = [30, 33].map(LoneBroker::port);
    let properties =
        "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:SASL_PLAINTEXT
         sasl.mechanism.controller.protocol=PLAIN
         listener.name.controller.sasl.enabled.mechanisms=PLAIN
         listener.name.controller.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required \
           username=\"node\" password=\"a\" user_node=\"a\" user_watcher=\"b\";
         authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
         super.users=User:node;User:ANONYMOUS";
    let broker = LoneBroker::start(30, properties);
    let config = Config::new(format!("127.0.0.1:{controller_port}"))
        .security_protocol(kmeta::SecurityProtocol::SaslPlaintext)
        .sasl_mechanism(kmeta::SaslMechanism::Plain)
        .sasl_username("watcher")
        .sasl_password("b");
    let observer = Observer::connect(config, Some("PLAINTEXT")).unwrap();
    let error = observer.metadata().refresh(PATIENCE).unwrap_err();
    assert!(error.to_string().contains("CLUSTER_ACTION"), "{error}");

    use kmeta::acl::{Acl, Operation, ResourceType};
    let right = Acl::allow("User:watcher", Operation::ClusterAction, ResourceType::Cluster, "kafka-cluster");
    Admin::connect(Config::new(&broker.bootstrap))
        .unwrap()
        .create_acls([right], PATIENCE)
        .unwrap()
        .into_result()
        .unwrap();
    eventually("it follows", || observer.metadata().refresh(PATIENCE).is_ok());
    assert_eq!(observer.metadata().snapshot().nodes()[0].port(), broker_port);
}
