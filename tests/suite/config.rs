//! Settings as strings.

use kmeta::{Config, ErrorKind, Metadata, RecoveryStrategy};

use crate::support::sim::{config, ms};

#[test]
fn keys_set_what_the_builder_sets() {
    let settings = [
        ("metadata.broker.list", "a:1"),
        ("metadata.max.age.ms", " 5 "),
        ("allow.auto.create.topics", "FALSE"),
        ("metadata.recovery.strategy", "None"),
        ("receive.message.max.bytes", "9"),
    ];
    let by_key =
        settings.iter().fold(Config::default(), |config, (key, value)| config.set(key, value).unwrap());
    let built = Config::new("a:1")
        .metadata_max_age(ms(5))
        .allow_auto_create_topics(false)
        .recovery_strategy(RecoveryStrategy::None)
        .max_frame_bytes(9);
    assert_eq!(format!("{by_key:?}"), format!("{built:?}"));
}

#[test]
fn a_bad_setting_names_its_key() {
    let bad = [
        ("retry.backoff.ms", "-1"),
        ("retry.backoff.ms", "1s"),
        ("metadata.all.topics", "yes"),
        ("request.timeout.ms", "0"),
        ("bootstrap.servers", ""),
    ];
    for (key, value) in bad {
        let error = config().set(key, value).and_then(Metadata::new).unwrap_err();
        assert!(error.kind() == ErrorKind::InvalidInput && error.to_string().contains(key), "{error}");
    }
}
