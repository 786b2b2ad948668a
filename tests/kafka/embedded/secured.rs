//! Java, kcat and kmeta on the listeners of `kmeta cluster`, with certificates from openssl.

use std::fs;
use std::process::Command;

use kmeta::Config;
use kmeta::acl::{Acl, Operation, ResourceType};
use kmeta::admin::Admin;
use tempfile::TempDir;

use crate::java::{TOPICS, run_tool};
use crate::support::fake_broker::PATIENCE;
use crate::support::process::{Running, run};

struct Secured {
    _process: Running,
    bootstrap: String,
    folder: TempDir,
}

impl Secured {
    /// With the topics "t" and "hidden", and all denied but to the user root.
    fn start(flags: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let certificates = "issue() {
                name=$1; subject=$2; shift 2
                openssl req -x509 -days 2 -nodes -newkey rsa:2048 -subj $subject -keyout $name.key -out $name.pem \"$@\"
            }
            signed='-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE'
            issue ca /CN=ca
            issue broker /CN=broker $signed -addext subjectAltName=DNS:localhost
            issue root /O=Shop/CN=root $signed
            issue client /O=Shop/CN=client $signed
            cat client.key client.pem >client-both.pem";
        run(Command::new("sh").args(["-ec", certificates]).current_dir(&folder), "");
        let mut command = Command::new(env!("CARGO_BIN_EXE_kmeta"));
        command
            .current_dir(&folder)
            .args("cluster --brokers 2 -t t -t hidden --advertise localhost".split(' '));
        command.args([
            "-X",
            "allow.everyone.if.no.acl.found=false",
            "-X",
            "super.users=User:root;User:CN=root,O=Shop",
        ]);
        let process = Running::start(command.args(flags.split(' ')));
        let bootstrap = process.next_line().strip_prefix("bootstrap.servers=").unwrap().to_owned();
        Self { _process: process, bootstrap, folder }
    }

    /// In `settings`, `@` is the folder of certificates.
    fn file(&self, settings: &str) -> String {
        let path = self.folder.path().join("client.properties");
        let settings = settings.replace('@', &format!("{}/", self.folder.path().display()));
        fs::write(&path, format!("bootstrap.servers={}\n{settings}\n", self.bootstrap)).unwrap();
        path.into_os_string().into_string().unwrap()
    }

    fn admin(&self, settings: &str) -> Admin {
        Admin::connect(Config::default().properties_file(self.file(settings)).unwrap()).unwrap()
    }

    fn allow(&self, as_root: &str, principal: &str) {
        let acls =
            [Operation::Read, Operation::Write].map(|it| Acl::allow(principal, it, ResourceType::Topic, "t"));
        self.admin(as_root).create_acls(acls, PATIENCE).unwrap().into_result().unwrap();
    }

    /// Each sees only "t", and kcat reads back what it has written.
    fn check(&self, java: &str, librdkafka: &str) {
        assert_eq!(
            run_tool(
                TOPICS,
                &["--bootstrap-server", &self.bootstrap, "--command-config", &self.file(java), "--list"]
            ),
            "t"
        );
        assert_eq!(self.admin(java).list_topics(PATIENCE).unwrap(), ["t"]);
        let kcat = |args: &str, stdin| {
            run(Command::new("kcat").args(["-F", &self.file(librdkafka)]).args(args.split(' ')), stdin)
        };
        kcat("-P -t t", "hello");
        assert_eq!(kcat("-C -t t -o -1 -c 1", ""), "hello\n");
    }
}

const JAVA_TRUST: &str = "ssl.truststore.type=PEM\nssl.truststore.location=@ca.pem";
const TRUST: &str = "ssl.ca.location=@ca.pem";

#[test]
#[ignore = "needs Java, kcat and openssl"]
fn clients_log_in_by_each_mechanism_with_and_without_tls() {
    for (protocol, tls) in
        [("SASL_PLAINTEXT", ""), ("SASL_SSL", " --tls-cert broker.pem --tls-key broker.key")]
    {
        let cluster = Secured::start(&format!("--user root:r00t --user car=ol,x:pass:word{tls}"));
        let common = |mechanism| format!("security.protocol={protocol}\nsasl.mechanism={mechanism}");
        cluster.allow(
            &format!("{}\n{TRUST}\nsasl.username=root\nsasl.password=r00t", common("PLAIN")),
            "User:car=ol,x",
        );
        for (mechanism, module) in
            [("PLAIN", "plain.Plain"), ("SCRAM-SHA-256", "scram.Scram"), ("SCRAM-SHA-512", "scram.Scram")]
        {
            let jaas = format!(
                "org.apache.kafka.common.security.{module}LoginModule required username=\"car=ol,x\" password=\"pass:word\";"
            );
            cluster.check(
                &format!("{}\n{JAVA_TRUST}\nsasl.jaas.config={jaas}", common(mechanism)),
                &format!("{}\n{TRUST}\nsasl.username=car=ol,x\nsasl.password=pass:word", common(mechanism)),
            );
        }
    }
}

#[test]
#[ignore = "needs Java, kcat and openssl"]
fn a_clients_certificate_is_required_and_its_subject_is_its_principal() {
    let cluster = Secured::start("--tls-cert broker.pem --tls-key broker.key --tls-client-ca ca.pem");
    let with_certificate = |name| {
        format!(
            "security.protocol=SSL\n{TRUST}\nssl.certificate.location=@{name}.pem\nssl.key.location=@{name}.key"
        )
    };
    cluster.allow(&with_certificate("root"), "User:CN=client,O=Shop");
    let java = format!(
        "security.protocol=SSL\n{JAVA_TRUST}\nssl.keystore.type=PEM\nssl.keystore.location=@client-both.pem"
    );
    cluster.check(&java, &with_certificate("client"));
    let error = cluster.admin(&format!("security.protocol=SSL\n{TRUST}")).list_topics(PATIENCE).unwrap_err();
    assert_eq!(error.kind(), kmeta::ErrorKind::Tls, "{error}");
}
