//! Stores and certificates of each kind that keytool and openssl make, tried by Java's client and by kmeta.

use std::fs;
use std::path::Path;
use std::process::Command;

use kmeta::{Client, Config};

use super::broker::{STORE_PASSWORD, fresh_folder};
use crate::cluster::LoneBroker;
use crate::java::{Java, java_command};
use crate::support::fake_broker::PATIENCE;
use crate::support::process::run;
use Outcome::{Both, JavaOrAwsLc, Neither, OnlyJava, OnlyKmeta};

const PORTS_ABOVE: u16 = 40;
/// Neither client asks DNS for it.
const HOST: &str = "kafka-1.brokers.test";
const KEY_PASSWORD: &str = "key-hunter2";

/// Who connects. The words are those of kmeta's error.
#[derive(Clone, Copy, Debug)]
enum Outcome {
    Both,
    Neither(&'static str),
    OnlyJava(&'static str),
    /// With ring, kmeta doesn't.
    JavaOrAwsLc(&'static str),
    /// Forms of a file that OpenSSL reads and Java doesn't.
    OnlyKmeta,
}

/// A listener for each, tried with the CAs of `all-cas.pem`.
const BROKERS: &[(&str, Outcome)] = &[
    ("rsa", Both),
    ("rsa-1024", OnlyJava("RSA of 1024 bits")),
    ("rsa-pss", OnlyJava("id-RSASSA-PSS")),
    ("p384", Both),
    ("p521", JavaOrAwsLc("secp521r1")),
    ("ed25519", Both),
    ("ed448", OnlyJava("Ed448")),
    ("md5", Neither("md5WithRSAEncryption")),
    ("sha1", OnlyJava("sha1WithRSAEncryption")),
    ("sha224", OnlyJava("sha224WithRSAEncryption")),
    ("sha512", Both),
    ("ecdsa-sha512", JavaOrAwsLc("ecdsa-with-SHA512")),
    ("pss", Both),
    ("v1", Both),
    ("v1-forged", Neither("unknown CA")),
    ("cn", Both),
    ("cn-wildcard", Both),
    ("cn-other", Neither("another host name")),
    ("cn-address", Neither("another host name")),
    ("cn-beside-name", Neither("another host name")),
    ("cn-first", Neither("another host name")),
    ("cn-last", Both),
    ("cn-permitted", Both),
    ("cn-forbidden", Neither("NameConstraintViolation")),
    ("cn-bmp", Both),
    ("cn-bmp-twin", Neither("another host name")),
    ("part-wildcard", Both),
    ("deep-wildcard", Neither("another host name")),
    ("marked-ca", Both),
    ("any-purpose", Both),
    ("client-purpose", Neither("serverAuth")),
    ("client-type", Neither("Netscape type")),
    ("critical-policy", OnlyJava("certificatePolicies")),
    ("no-signing", Neither("digitalSignature")),
    ("unknown-critical", Neither("1.2.3.4")),
    ("expired", Neither("isn't valid at this time")),
    ("by-v1-ca", Both),
    ("by-small-ca", OnlyJava("RSA of 1024 bits")),
    ("by-no-ca", Neither("isn't marked as a CA")),
    ("by-no-middle", Neither("isn't marked as a CA")),
    ("by-v1-middle", Neither("isn't marked as a CA")),
    ("by-unsigning", Neither("isn't marked as a CA")),
    ("by-policed", Neither("policy constraints")),
    ("by-any-purpose-ca", OnlyJava("extended key usage")),
    ("by-respelled", OnlyJava("spells or encodes its issuer")),
    ("self-signed", Neither("unknown CA")),
    ("self-signed-expired", Neither("isn't valid at this time")),
    ("keytool", Neither("unknown CA")),
];

/// With the listener, and the password: that of the stores, none, or a wrong one.
const TRUST_STORES: &[(&str, &str, &str, Outcome)] = &[
    ("trust.PKCS12", "rsa", STORE_PASSWORD, Both),
    ("trust.PKCS12", "rsa", "", Neither("ssl.truststore.password is wrong or missing")),
    ("trust.JKS", "rsa", STORE_PASSWORD, Both),
    ("trust.JKS", "rsa", "", Both),
    ("trust.JKS", "rsa", "not-hunter2", Neither("ssl.truststore.password is wrong")),
    ("trust.JCEKS", "rsa", STORE_PASSWORD, Both),
    ("trust-secret.JCEKS", "rsa", STORE_PASSWORD, OnlyJava("holds a secret key")),
    ("trust-legacy.p12", "rsa", STORE_PASSWORD, Both),
    ("trust-open.p12", "rsa", "", Both),
    ("trust-open.p12", "rsa", "not-hunter2", Neither("ssl.truststore.password is wrong")),
    ("trust-bare.p12", "rsa", "", Both),
    ("trust-openssl.p12", "rsa", STORE_PASSWORD, OnlyKmeta),
    ("ca-trusted.pem", "rsa", "", Both),
    ("ca-settings.pem", "rsa", "", OnlyJava("trust settings")),
    ("ca.der", "rsa", "", Neither("openssl x509 -inform der")),
    ("ca.p7b", "rsa", "", Neither("openssl pkcs7")),
    ("both-right.JKS", "rsa", STORE_PASSWORD, Both),
    ("both-right.PKCS12", "rsa", STORE_PASSWORD, Both),
    ("both-wrong.JKS", "rsa", STORE_PASSWORD, Neither("unknown CA")),
    ("both-wrong.PKCS12", "rsa", STORE_PASSWORD, Neither("unknown CA")),
    // A CA below the root, or the broker's own certificate.
    ("middle.crt", "cn", "", Both),
    ("critical-policy.crt", "critical-policy", "", Both),
    ("any-purpose-ca.crt", "by-any-purpose-ca", "", Both),
    ("rsa.crt", "rsa", "", Both),
    ("rsa.crt", "p384", "", Neither("unknown CA")),
    ("cn-other.crt", "cn-other", "", Neither("another host name")),
    ("client-purpose.crt", "client-purpose", "", Both),
    ("self-signed.crt", "self-signed", "", Both),
    ("self-signed.crt", "keytool", "", Neither("unknown CA")),
    ("keytool.crt", "keytool", "", Both),
    ("broker-keytool.p12", "keytool", STORE_PASSWORD, Both),
    ("self-signed-expired.crt", "self-signed-expired", "", OnlyJava("isn't valid at this time")),
];

/// With the key's password, for the listener that requires a certificate.
const KEY_STORES: &[(&str, &str, Outcome)] = &[
    ("client-rsa.p12", "", Both),
    ("client-rsa.p12", STORE_PASSWORD, Both),
    ("client-rsa-1024.p12", "", OnlyJava("RSA of 1024 bits")),
    ("client-rsa-3072.p12", "", Both),
    ("client-rsa-pss.p12", "", OnlyJava("id-RSASSA-PSS")),
    ("client-p256.p12", "", Both),
    ("client-ed25519.p12", "", Both),
    ("client-ed448.p12", "", OnlyJava("Ed448")),
    ("stranger.p12", "", Neither("wants a client certificate")),
    ("secp256r1.p12", "", Both),
    ("secp256r1.JKS", "", Both),
    ("secp256r1.pem", "", Both),
    ("secp384r1.p12", "", Both),
    ("secp521r1.p12", "", JavaOrAwsLc("secp521r1")),
    ("keytool-ed25519.p12", "", Both),
    ("several.PKCS12", "", Both),
    ("several.JKS", "", Both),
    ("both-wrong.JKS", "", Both),
    ("legacy.p12", "", Both),
    ("3des.p12", "", Both),
    ("rc2.p12", "", Both),
    ("rc4.p12", "", OnlyJava("its encryption is not supported")),
    ("aes128.p12", "", Both),
    ("unencrypted.p12", "", OnlyKmeta),
    ("empty-password.p12", "", Both),
    ("same.JKS", "", Both),
    ("same.JCEKS", "", Both),
    ("split.JKS", KEY_PASSWORD, Both),
    ("split.JKS", "", Neither("ssl.key.password is wrong or missing")),
    ("split.JCEKS", KEY_PASSWORD, Both),
    ("split.PKCS12", KEY_PASSWORD, Both),
    ("split.PKCS12", "not-hunter2", Neither("ssl.key.password is wrong or missing")),
    ("plain.pem", "", Both),
    ("no-middle-chain.pem", "", Neither("wants a client certificate")),
    ("sha1-3des.pem", KEY_PASSWORD, Both),
    ("sha1-3des.pem", "not-hunter2", Neither("ssl.key.password is wrong")),
    ("sha1-rc2.pem", KEY_PASSWORD, Both),
    ("md5-des.pem", KEY_PASSWORD, Both),
    ("sha1-2des.pem", KEY_PASSWORD, OnlyKmeta),
    ("sha1-des.pem", KEY_PASSWORD, OnlyKmeta),
    ("pbes2-3des.pem", KEY_PASSWORD, OnlyKmeta),
    ("pbes2-aes.pem", KEY_PASSWORD, OnlyKmeta),
    ("traditional-des3.pem", KEY_PASSWORD, OnlyKmeta),
    ("traditional-aes128.pem", KEY_PASSWORD, OnlyKmeta),
    ("traditional-aes256.pem", KEY_PASSWORD, OnlyKmeta),
    ("traditional-aes256.pem", "not-hunter2", Neither("ssl.key.password is wrong")),
];

const ONLY_TLS_12: &str = "ssl.enabled.protocols=TLSv1.2\n";

#[test]
#[ignore = "needs real Kafka, which it starts itself: Java 17, Maven and openssl"]
fn kmeta_connects_where_java_does_or_names_the_cure() {
    let folder = fresh_folder("comparison");
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/kafka/security/make-stores");
    run(Command::new(script).args([HOST, STORE_PASSWORD, KEY_PASSWORD]).current_dir(&folder), "");
    let _broker = LoneBroker::start(PORTS_ABOVE, &broker_properties(&folder));
    fs::write(folder.join("hosts"), format!("127.0.0.1 {HOST} localhost\n")).unwrap();
    let mut java = java_command("security/TryLogins", &[]);
    java.env("JDK_JAVA_OPTIONS", format!("-Djdk.net.hosts.file={}", folder.join("hosts").display()));
    let mut trial = Trial { folder: &folder, java: Java::of(&mut java), surprises: Vec::new() };

    let all_cas = store("truststore", "all-cas.pem", "");
    for (listener, outcome) in BROKERS {
        trial.expect(listener, &all_cas, *outcome);
    }
    for listener in ["rsa", "p384", "ed25519", "v1", "cn-forbidden", "no-signing", "rsa-1024", "sha1"] {
        let (_, outcome) = BROKERS.iter().find(|(name, _)| *name == listener).unwrap();
        trial.expect(listener, &format!("{all_cas}{ONLY_TLS_12}"), *outcome);
    }
    let by_address = |listener| format!("{all_cas}bootstrap.servers=127.0.0.1:{}\n", port(listener));
    trial.expect("cn-address", &by_address("cn-address"), Neither("another host name"));
    let any_name = format!("{all_cas}ssl.endpoint.identification.algorithm=\n");
    trial.expect("cn-other", &any_name, Both);
    trial.expect("v1-forged", &any_name, Neither("unknown CA"));
    trial.expect("cn-forbidden", &any_name, Neither("NameConstraintViolation"));

    for (file, listener, password, outcome) in TRUST_STORES {
        trial.expect(listener, &store("truststore", file, password), *outcome);
    }

    let with_key = |file: &str, key_password: &str| {
        let mut settings = all_cas.clone()
            + &store("keystore", file, if file.ends_with(".pem") { "" } else { STORE_PASSWORD });
        if file == "empty-password.p12" {
            settings += "ssl.keystore.password=\n";
        }
        if !key_password.is_empty() {
            settings += &format!("ssl.key.password={key_password}\n");
        }
        settings
    };
    for (file, key_password, outcome) in KEY_STORES {
        trial.expect("required", &with_key(file, key_password), *outcome);
    }
    for (file, outcome) in [("client-rsa.p12", Both), ("several.JKS", Both), ("dsa.p12", Neither("id-dsa"))] {
        trial.expect("required", &(with_key(file, "") + ONLY_TLS_12), outcome);
    }
    // A certificate that the broker doesn't ask for isn't shown, and a store may have no key.
    for file in ["stranger.p12", "trust.JKS"] {
        trial.expect("requested", &with_key(file, ""), Both);
    }
    assert!(trial.surprises.is_empty(), "{}", trial.surprises.join("\n\n"));
}

/// In the settings, `@` stands for the folder.
fn store(kind: &str, file: &str, password: &str) -> String {
    let format = match file.rsplit('.').next().unwrap() {
        "p12" => "PKCS12",
        format @ ("PKCS12" | "JKS" | "JCEKS") => format,
        _ => "PEM",
    };
    let password =
        if password.is_empty() { String::new() } else { format!("ssl.{kind}.password={password}\n") };
    format!("ssl.{kind}.location=@/{file}\nssl.{kind}.type={format}\n{password}")
}

struct Trial<'a> {
    folder: &'a Path,
    java: Java,
    surprises: Vec<String>,
}

impl Trial<'_> {
    fn expect(&mut self, listener: &str, settings: &str, outcome: Outcome) {
        let file = self.folder.join("client.properties");
        let in_folder = settings.replace('@', self.folder.to_str().unwrap());
        fs::write(
            &file,
            format!("bootstrap.servers={HOST}:{}\nsecurity.protocol=SSL\n{in_folder}", port(listener)),
        )
        .unwrap();
        self.java.tell(file.to_str().unwrap());
        let java = self.java.output.next_line();
        let [ring, aws_lc] = ["ring", "aws-lc-rs"].map(|provider| connect(&file, provider));

        let fails = |result: &Result<(), String>, words| {
            result.as_ref().is_err_and(|it| it.contains(words) && !it.contains("hunter2"))
        };
        let names_cure =
            |words| fails(&ring, words) && (fails(&ring, ": keytool -") || fails(&ring, ": openssl "));
        let is_as_expected = match (outcome, java == "connected") {
            (Both, true) | (OnlyKmeta, false) => ring.is_ok() && aws_lc.is_ok(),
            (Neither(words), false) => fails(&ring, words) && fails(&aws_lc, words),
            (OnlyJava(words), true) => names_cure(words) && fails(&aws_lc, words),
            (JavaOrAwsLc(words), true) => names_cure(words) && aws_lc.is_ok(),
            _ => false,
        };
        let report = format!(
            "{listener} {settings:?}: {outcome:?}\n  Java: {java}\n  ring: {ring:?}\n  aws-lc-rs: {aws_lc:?}"
        );
        println!("{report}");
        if !is_as_expected {
            self.surprises.push(report);
        }
    }
}

fn connect(file: &Path, provider: &str) -> Result<(), String> {
    let connected = || {
        let config = Config::default().properties_file(file)?.set("ssl.provider", provider)?;
        let client = Client::connect(config.rewrite_address(|_, port| Some(("127.0.0.1".into(), port))))?;
        client.metadata().refresh(PATIENCE).map(drop)
    };
    connected().map_err(|error| error.to_string())
}

/// The last two ask for a client certificate.
fn listeners() -> impl Iterator<Item = &'static str> {
    BROKERS.iter().map(|(name, _)| *name).chain(["required", "requested"])
}

fn port(listener: &str) -> u16 {
    LoneBroker::port(PORTS_ABOVE) + 4 + listeners().position(|name| name == listener).unwrap() as u16
}

fn broker_properties(folder: &Path) -> String {
    let plain = LoneBroker::port(PORTS_ABOVE);
    let folder = folder.display();
    let each = |entry: &dyn Fn(&str, u16) -> String| {
        listeners().map(|name| entry(name, port(name))).collect::<String>()
    };
    format!(
        "listeners=PLAINTEXT://127.0.0.1:{plain},CONTROLLER://127.0.0.1:{}{}
        advertised.listeners=PLAINTEXT://127.0.0.1:{plain}{}
        listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT{}
        ssl.keystore.password={STORE_PASSWORD}
        ssl.truststore.type=PEM
        ssl.truststore.location={folder}/ca.crt
        {}",
        plain + 3,
        each(&|_, port| format!(",L{port}://127.0.0.1:{port}")),
        each(&|_, port| format!(",L{port}://{HOST}:{port}")),
        each(&|_, port| format!(",L{port}:SSL")),
        each(&|name, port| {
            let (keys, client_auth) = if name.starts_with("requ") { ("rsa", name) } else { (name, "none") };
            let prefix = format!("listener.name.l{port}.ssl");
            format!(
                "{prefix}.keystore.location={folder}/broker-{keys}.p12\n{prefix}.client.auth={client_auth}\n"
            )
        }),
    )
}
