//! `${env:NAME}`, `${file:path:key}` and `${directory:path:file}`.

use std::fs;

use kmeta::{Config, Error, Metadata};
use tempfile::TempDir;

use crate::config_keys::with;

const CLASSES: &str = "org.apache.kafka.common.config.provider";
/// Cargo sets it for the tests, to `kmeta`.
const VARIABLE: &str = "CARGO_PKG_NAME";

fn secrets() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("all.properties"), "user=old\nuser = zo\\u00eb\ntimeout=1234\npw=hunter2")
        .unwrap();
    fs::write(folder.path().join("user"), "me\n").unwrap();
    fs::write(folder.path().join("nested"), "${env:CARGO_PKG_NAME}").unwrap();
    fs::write(folder.path().join("large"), vec![b'x'; (4 << 20) + 1]).unwrap();
    fs::create_dir(folder.path().join("inner")).unwrap();
    folder
}

fn by_set(lines: &[&str]) -> Result<Config, Error> {
    let mut pairs = lines.iter().map(|line| line.split_once('=').unwrap());
    let config = pairs.try_fold(Config::new("a:1"), |config, (key, value)| config.set(key, value))?;
    Metadata::new(config.clone()).map(|_| config)
}

fn by_file(lines: &[&str]) -> Result<Config, Error> {
    let config = Config::new("a:1").properties(lines.join("\n"))?;
    Metadata::new(config.clone()).map(|_| config)
}

/// What the lines give from each rotation of them, forwards and backwards, by `set` and as a file.
fn in_any_order(lines: &[&str]) -> Vec<Result<Config, Error>> {
    let mut lines = lines.to_vec();
    let mut outcomes = Vec::new();
    for _ in 0..2 {
        for _ in 0..lines.len() {
            lines.rotate_left(1);
            outcomes.extend([by_set(&lines), by_file(&lines)]);
        }
        lines.reverse();
    }
    outcomes
}

#[track_caller]
fn assert_shows(config: &Config, words: &str) {
    assert!(format!("{config:?}").contains(words), "{words} is not in {config:?}");
}

#[test]
fn declared_providers_are_expanded_in_whatever_order_the_lines_come() {
    let folder = secrets();
    let path = folder.path().display();
    for config in in_any_order(&[
        "config.providers=e, file,secrets",
        &format!("config.providers.e.class={CLASSES}.EnvVarConfigProvider"),
        "config.providers.e.param.allowlist.pattern=CARGO_.*",
        &format!("client.id=${{e:{VARIABLE}}}-${{secrets:{path}:user}}-${{x}}"),
        &format!("config.providers.file.class={CLASSES}.FileConfigProvider"),
        &format!("socket.timeout.ms=${{file:{path}/all.properties:timeout}}"),
        &format!("config.providers.secrets.class={CLASSES}.DirectoryConfigProvider"),
        &format!("config.providers.secrets.param.allowed.paths=/no/such/folder,{path}"),
        "security.protocol=SASL_SSL",
        &format!(
            r#"sasl.jaas.config=PlainLoginModule required username="${{file:{path}/all.properties:user}}";"#
        ),
    ]) {
        let config = config.unwrap();
        assert_eq!(config.warnings(), [""; 0]);
        assert_shows(&config, r#"client_id: "kmeta-me-${x}""#);
        assert_shows(&config, "request_timeout: 1.234s");
        assert_shows(&config, r#"username: Some("zoë")"#);
    }
}

#[test]
fn an_expanded_value_is_not_expanded_again() {
    let folder = secrets();
    let reference = format!("client.id=${{directory:{}:nested}}", folder.path().display());
    for config in in_any_order(&["config.providers=env,directory", &reference, "config.providers.x.class=y"])
    {
        assert_shows(&config.unwrap(), r#"client_id: "${env:CARGO_PKG_NAME}""#);
    }
}

#[test]
fn a_later_value_replaces_a_reference() {
    let by_key = with("metadata.broker.list=${env:KMETA_UNSET} bootstrap.servers=b:2");
    let by_method = with("metadata.broker.list=${env:KMETA_UNSET}").bootstrap_servers("b:2");
    for config in [by_key, by_method] {
        let metadata = Metadata::new(config.set("config.providers", "env").unwrap()).unwrap();
        assert_eq!(metadata.snapshot().nodes()[0].host(), "b");
    }
}

#[test]
fn an_undeclared_reference_stays_as_it_is_with_a_warning_that_does_not_show_it() {
    let unsupported = ["config.providers=hunter2", "config.providers.hunter2.class=com.example.Vault"];
    for declarations in [&[][..], &["config.providers=env"], &unsupported] {
        for config in in_any_order(&[declarations, &["client.id=${hunter2:hunter2}"]].concat()) {
            let config = config.unwrap();
            let warnings = config.warnings().concat();
            assert!(warnings.contains("client.id: ") && warnings.contains("config.providers"), "{warnings}");
            assert!(!warnings.contains("hunter2"), "{warnings}");
            assert_shows(&config, r#"client_id: "${hunter2:hunter2}""#);
        }
    }
    assert_eq!(with("client.id=${a}${:}${b:c").warnings(), [""; 0]);
    for outcome in in_any_order(&["linger.ms=${env:LINGER}"]) {
        let message = outcome.unwrap_err().to_string();
        assert!(message.contains("linger.ms: ") && message.contains("config.providers"), "{message}");
    }
}

#[test]
fn what_cannot_be_expanded_is_an_error_that_shows_no_secret() {
    let folder = secrets();
    let path = folder.path().display();
    let inner_only = format!("config.providers.file.param.allowed.paths={path}/inner");
    let usual = "client.id=a";
    for (value, other_line, words) in [
        ("${env:KMETA_UNSET}".into(), usual, r#"the environment variable "KMETA_UNSET" is not set"#),
        (format!("${{env:a:{VARIABLE}}}"), usual, "takes no path"),
        (format!("${{env:{VARIABLE}}}"), "config.providers.env.param.allowlist.pattern=CARGO", "allowlist"),
        (format!("${{env:{VARIABLE}}}"), "config.providers.env.param.allowlist.pattern=(", "allowlist"),
        (format!("${{env:{VARIABLE}}}").repeat(65), usual, "64 references"),
        ("${file:pw}".into(), usual, "needs a path"),
        (format!("${{file:{path}/missing:pw}}"), usual, "missing"),
        (format!("${{file:{path}/all.properties:other}}"), usual, r#"has no key "other""#),
        (format!("${{file:{path}/inner/../all.properties:pw}}"), &inner_only, "allowed.paths"),
        (format!("${{file:{path}/inner:pw}}"), usual, "not a regular file"),
        (format!("${{directory:{path}:large}}"), usual, "4 MiB"),
        (format!("${{directory:{path}/inner:../user}}"), usual, "not a file's name"),
    ] {
        let line = format!("sasl.password=hunter2{value}");
        for outcome in in_any_order(&["config.providers=env,file,directory", other_line, &line]) {
            let message = outcome.unwrap_err().to_string();
            assert!(message.contains("sasl.password: ") && message.contains(words), "{message}");
            assert!(!message.contains("hunter2"), "{message}");
        }
    }
    for key in ["linger.ms", "sasl.mechanisms", "enable.ssl.certificate.verification"] {
        let line = format!("{key}=${{file:{path}/all.properties:pw}}");
        let message = by_file(&["config.providers=file", &line]).unwrap_err().to_string();
        assert!(
            message.starts_with(&format!("line 2: {key}: ")) && !message.contains("hunter2"),
            "{message}"
        );
    }
}

#[test]
fn a_reference_in_a_key_that_kmeta_does_not_use_is_left_alone() {
    let config = Config::default().properties(include_str!("../properties/providers.properties")).unwrap();
    assert_eq!(config.warnings(), [""; 0]);
    assert_shows(&config, r#"client_id: "kmeta-1""#);
}
