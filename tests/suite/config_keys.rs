//! Every key of Java's producer and consumer and of librdkafka, and their special values.

use kmeta::{Config, Metadata};

struct Key {
    fate: &'static str,
    clients: &'static str,
    name: &'static str,
    value: &'static str,
}

fn keys() -> impl Iterator<Item = Key> {
    include_str!("../vectors/client_keys.tsv").lines().map(|line| {
        let [fate, clients, name, value] = line.split('\t').collect::<Vec<_>>()[..] else { panic!("{line}") };
        Key { fate, clients, name, value }
    })
}

/// From `key=value` pairs with spaces between them.
pub fn with(settings: &str) -> Config {
    let pairs = settings.split_whitespace().map(|pair| pair.split_once('=').unwrap());
    pairs.fold(Config::default(), |config, (key, value)| config.set(key, value).unwrap())
}

fn shown(config: &Config) -> String {
    format!("{config:?}")
}

#[cfg(feature = "gzip")]
fn fate_of(key: &Key) -> &'static str {
    let config = match Config::default().set(key.name, key.value) {
        Ok(config) => config,
        Err(error) if error.to_string().contains(key.name) => return "refused",
        Err(_) => return "refused without its name",
    };
    let warnings = config.warnings().concat();
    if warnings.contains("unknown") {
        "unknown"
    } else if warnings.starts_with(&format!("{}: ", key.name)) && warnings.contains("kmeta") {
        "warned"
    } else if shown(&config) == shown(&Config::default()) {
        "no-effect"
    } else {
        "honoured"
    }
}

/// Its values name gzip.
#[cfg(feature = "gzip")]
#[test]
fn each_key_is_honoured_warned_of_refused_or_listed_as_without_effect() {
    let wrong: Vec<_> = keys()
        .filter(|key| fate_of(key) != key.fate)
        .map(|key| format!("{}: {}, not {}", key.name, fate_of(&key), key.fate))
        .collect();
    assert_eq!(wrong, [""; 0]);
    assert!(keys().count() > 290);
}

#[test]
fn a_value_that_says_what_kmeta_does_gives_no_warning_and_ends_an_earlier_one() {
    let config = with(
        "check.crcs=false check.crcs=TRUE group.protocol=classic enable.partition.eof=0 group.instance.id= \
         client.dns.lookup=use_all_dns_ips statistics.interval.ms=0 topic.offset.store.method=broker \
         enable.sasl.oauthbearer.unsecure.jwt=false ssl.engine.id=dynamic \
         ssl.protocol=TLSv1.2 ssl.enabled.protocols=TLSv1.2 client.rack=a partitioner.rack.aware=true",
    );
    assert_eq!(config.warnings(), [""; 0]);
}

#[test]
fn special_values_mean_what_they_mean_to_their_client() {
    let never = u64::MAX;
    for (special, plain) in [
        ("delivery.timeout.ms=0", format!("delivery.timeout.ms={never}")),
        ("topic.message.timeout.ms=0", format!("delivery.timeout.ms={never}")),
        ("topic.metadata.refresh.interval.ms=0", format!("metadata.max.age.ms={never}")),
        ("topic.metadata.refresh.interval.ms=-1", format!("metadata.max.age.ms={never}")),
        ("connections.max.idle.ms=-5", "connections.max.idle.ms=0".into()),
        ("send.buffer.bytes=9 send.buffer.bytes=-1 socket.receive.buffer.bytes=0", String::new()),
        ("compression.level=-1 compression.gzip.level=-1", String::new()),
        ("compression.codec=lz4 topic.compression.codec=inherit", "compression.type=lz4".into()),
    ] {
        assert_eq!(shown(&with(special)), shown(&with(&plain)), "{special}");
    }
}

#[test]
fn a_value_that_kmeta_takes_otherwise_than_its_client_is_warned_of() {
    for (settings, key) in [
        ("auto.commit.interval.ms=0", "auto.commit.interval.ms"),
        ("partition.assignment.strategy=sticky,range", "partition.assignment.strategy"),
        ("metadata.recovery.rebootstrap.trigger.ms=0", "metadata.recovery.rebootstrap.trigger.ms"),
        #[cfg(not(feature = "lz4-levels"))]
        ("compression.level=9 compression.codec=lz4", "compression.level"),
        #[cfg(not(feature = "lz4-levels"))]
        ("compression.lz4.level=12 compression.codec=lz4", "compression.lz4.level"),
    ] {
        let warnings = with(settings).warnings();
        assert!(warnings.len() == 1 && warnings[0].starts_with(key), "{settings}: {warnings:?}");
    }
    let refusal = Config::default().set("auto.offset.reset", "by_duration:PT1H").unwrap_err();
    assert!(refusal.to_string().contains("Position::Timestamp"), "{refusal}");
}

#[test]
fn the_topic_prefix_is_kcats_and_leaves_keys_that_start_with_topic_alone() {
    let prefixed = with(
        "topic.partitioner=consistent_random topic.auto.offset.reset=smallest topic.request.required.acks=1 \
         topic.metadata.propagation.max.ms=5",
    );
    let plain = with("partitioner=consistent_random auto.offset.reset=earliest acks=1")
        .topic_metadata_propagation_max(std::time::Duration::from_millis(5));
    assert_eq!(shown(&prefixed), shown(&plain));
    // librdkafka has these only for the whole client.
    for key in ["topic.linger.ms", "topic.topic.acks"] {
        assert!(with(&format!("{key}=1")).warnings()[0].starts_with("unknown setting"));
    }
}

#[test]
fn keys_that_the_first_release_took_with_any_value_still_do() {
    let passed_over = "socket.keepalive.enable socket.nagle.disable send.buffer.bytes receive.buffer.bytes \
        socket.send.buffer.bytes socket.receive.buffer.bytes broker.address.family client.software.name \
        client.software.version compression.level compression.gzip.level compression.zstd.level \
        compression.lz4.level enable.auto.offset.store topic.acks topic.partitioner topic.compression.codec topic.auto.offset.reset \
        topic.message.timeout.ms topic.request.timeout.ms topic.compression.level";
    for key in passed_over.split(' ') {
        let config = with(&format!("{key}=?"));
        let warnings = config.warnings();
        assert!(warnings.len() == 1 && warnings[0].starts_with(&format!("{key}: ")), "{key}: {warnings:?}");
        Metadata::new(config.bootstrap_servers("a:1")).unwrap();
    }
    Metadata::new(with("bootstrap.servers=a:1 topic.request.timeout.ms=0 compression.zstd.level=23"))
        .unwrap();
    for key in keys().filter(|key| key.name.starts_with("sasl.oauthbearer.")) {
        assert_eq!(shown(&with(&format!("{}=", key.name))), shown(&Config::default()), "{}", key.name);
    }
    for key in keys().filter(|key| key.fate == "warned" && key.name != "ssl.protocol") {
        assert!(Config::default().set(key.name, "?").is_ok(), "{}", key.name);
    }
}

#[test]
fn only_librdkafkas_own_keys_without_a_partitioner_give_the_partitioner_warning() {
    for key in keys().filter(|key| key.fate != "refused") {
        let config = Config::default().set(key.name, key.value).unwrap();
        let is_due = key.clients == "librdkafka" && !["partitioner", "topic.partitioner"].contains(&key.name);
        assert_eq!(config.partitioner_warning().is_some(), is_due, "{}", key.name);
    }
    for chosen in ["partitioner=murmur2_random", "partitioner.class=a.B", "partitioner.ignore.keys=true"] {
        assert_eq!(with(&format!("sasl.username=me {chosen}")).partitioner_warning(), None);
    }
    assert_eq!(Config::default().sasl_username("me").partitioner_warning(), None);
}

#[test]
fn an_error_names_the_alias_that_was_written() {
    for (key, value) in [
        ("socket.timeout.ms", "0"),
        ("metadata.broker.list", "a:0"),
        ("metadata.broker.list", ""),
        ("queue.buffering.max.ms", "soon"),
    ] {
        let error = Config::new("a:1").set(key, value).and_then(Metadata::new).unwrap_err();
        assert!(error.to_string().starts_with(&format!("{key}: ")), "{error}");
    }
    let by_method = with("bootstrap.servers=a:1 socket.timeout.ms=5").request_timeout(Default::default());
    assert!(Metadata::new(by_method).unwrap_err().to_string().starts_with("request.timeout.ms: "));
}

#[cfg(all(feature = "sasl", feature = "tls"))]
#[test]
fn a_security_error_names_the_alias_that_was_written() {
    for (settings, start) in [
        ("security.protocol=sasl_plaintext sasl.mechanisms=GSSAPI", "sasl.mechanisms: "),
        ("security.protocol=ssl ssl.ca.location=no/such/file", "ssl.ca.location: "),
        ("security.protocol=ssl ssl.truststore.certificates=none", "ssl.truststore.certificates: "),
    ] {
        let error = kmeta::Client::connect(with(settings).bootstrap_servers("127.0.0.1:1")).unwrap_err();
        assert!(error.to_string().starts_with(start), "{error}");
    }
}

#[test]
fn the_client_software_is_told_to_brokers_in_the_characters_that_they_take() {
    let config = with("bootstrap.servers=a:1 client.software.name=_my_app! client.software.version=1.2+b");
    let metadata = Metadata::new(config).unwrap();
    let request = metadata.handshake(&metadata.snapshot().nodes()[0]).request(1);
    assert!(String::from_utf8_lossy(&request).contains("\x07my-app\x061.2-b"), "{request:?}");
}

#[test]
fn a_setting_is_set_by_any_of_its_keys_or_by_its_method() {
    let is_set =
        |config: Config| ["linger.ms", "queue.buffering.max.ms", "acks"].map(|key| config.is_set(key));
    assert_eq!(is_set(Config::default()), [false; 3]);
    assert_eq!(is_set(Config::default().set("queue.buffering.max.ms", "5").unwrap()), [true, true, false]);
    assert_eq!(is_set(Config::default().acks(kmeta::Acks::All)), [false, false, true]);
}
