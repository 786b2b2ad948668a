//! One real broker with a listener for each kind of security, and certificates made by openssl and keytool.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use kmeta::Config;

use crate::cluster::LoneBroker;
use crate::java::{CONFIGS, TOPICS, run_tool};
use crate::support::process::run;

const PORTS_ABOVE: u16 = 20;
pub const PASSWORD: &str = "s3cr=t,hunter2";
/// SCRAM escapes both signs.
pub const SCRAM_USER: &str = "car=ol,x";
pub const SCRAM_PASSWORD: &str = "scram-hunter2";
pub const STORE_PASSWORD: &str = "store-hunter2";

#[derive(Clone, Copy)]
pub enum Port {
    Plaintext = 0,
    Tls = 4,
    /// Wants a client certificate.
    MutualTls,
    /// Has all four mechanisms, and sessions of three seconds.
    Sasl,
    /// Has only PLAIN and SCRAM-SHA-512.
    SaslTls,
}

/// It stays after the test, to be looked at.
pub fn fresh_folder(name: &str) -> PathBuf {
    let folder = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(name);
    let _ = fs::remove_dir_all(&folder);
    fs::create_dir_all(&folder).unwrap();
    folder
}

/// Stopped when dropped.
pub struct SecureBroker {
    pub folder: PathBuf,
    first_port: u16,
    process: Option<LoneBroker>,
}

impl SecureBroker {
    pub fn start() -> Self {
        let folder = fresh_folder("security");
        let mut broker = Self { folder, first_port: LoneBroker::port(PORTS_ABOVE), process: None };
        broker.make_certificates();
        // A file that is neither a certificate nor a store.
        fs::write(broker.folder.join("broker.properties"), broker.properties()).unwrap();
        broker.process = Some(LoneBroker::start(PORTS_ABOVE, &broker.properties()));

        for mechanism in ["SCRAM-SHA-256=[iterations=8192,", "SCRAM-SHA-512=["] {
            let mechanism = &format!("{mechanism}password={SCRAM_PASSWORD}]");
            broker.tool(
                CONFIGS,
                &[
                    "--alter",
                    "--entity-type",
                    "users",
                    "--entity-name",
                    SCRAM_USER,
                    "--add-config",
                    mechanism,
                ],
            );
        }
        for topic in ["open", "denied"] {
            broker.tool(TOPICS, &["--create", "--topic", topic]);
        }
        broker.tool(
            "org.apache.kafka.tools.AclCommand",
            &["--add", "--deny-principal", "User:alice", "--operation", "All", "--topic", "denied"],
        );
        broker
    }

    pub fn file(&self, name: &str) -> String {
        self.folder.join(name).into_os_string().into_string().unwrap()
    }

    pub fn port(&self, port: Port) -> u16 {
        self.first_port + port as u16
    }

    /// `settings` are lines of a properties file, in which `@` stands for the folder of certificates.
    pub fn client_properties(&self, port: Port, settings: &str) -> String {
        format!("bootstrap.servers=localhost:{}\n{}", self.port(port), settings.replace('@', &self.file("")))
    }

    pub fn config(&self, port: Port, settings: &str) -> Config {
        Config::default().properties(self.client_properties(port, settings)).unwrap()
    }

    pub fn shell(&self, commands: &str) {
        run(Command::new("sh").args(["-ec", commands]).current_dir(&self.folder), "");
    }

    fn tool(&self, class: &str, args: &[&str]) {
        let seed = format!("127.0.0.1:{}", self.first_port);
        run_tool(class, &[&["--bootstrap-server", &seed], args].concat());
    }

    /// The broker's certificate is for `localhost` only, and the client's comes from an intermediate CA.
    fn make_certificates(&self) {
        self.shell(&format!(
            "issue() {{
                name=$1; key=$2; shift 2
                openssl req -x509 -days 2 -nodes -newkey $key -subj /CN=$name -keyout $name.key -out $name.pem \"$@\"
            }}
            curve='ec -pkeyopt ec_paramgen_curve:P-256' leaf=basicConstraints=CA:FALSE
            issue ca \"$curve\"
            issue other-ca \"$curve\"
            issue middle \"$curve\" -CA ca.pem -CAkey ca.key
            issue broker rsa:2048 -CA ca.pem -CAkey ca.key -addext $leaf -addext subjectAltName=DNS:localhost
            issue client rsa:2048 -CA middle.pem -CAkey middle.key -addext $leaf
            issue stranger \"$curve\" -CA other-ca.pem -CAkey other-ca.key -addext $leaf
            cat middle.pem >>client.pem
            cat client.key client.pem >client-both.pem
            openssl rsa -in client.key -traditional -out client-pkcs1.key
            openssl pkcs8 -topk8 -v2 aes256 -in client.key -out client-encrypted.key -passout pass:{STORE_PASSWORD}
            openssl rsa -in client.key -traditional -des3 -out client-3des.key -passout pass:{STORE_PASSWORD}
            openssl pkcs8 -topk8 -v1 PBE-SHA1-3DES -iter 10000001 -in stranger.key -out costly.key -passout pass:hunter2
            openssl pkcs8 -topk8 -scrypt -scrypt_N 2 -in stranger.key -outform der -out scrypt.der -passout pass:hunter2
            openssl pkcs12 -export -in broker.pem -inkey broker.key -out broker.p12 -passout pass:{STORE_PASSWORD}
            openssl pkcs12 -export -in client.pem -inkey client.key -out client-openssl.p12 -passout pass:{STORE_PASSWORD}
            keytool -importkeystore -srckeystore client-openssl.p12 -srcstorepass {STORE_PASSWORD} \
                -destkeystore client-keytool.p12 -deststorepass {STORE_PASSWORD}
            for type in PKCS12 JKS; do
                keytool -importcert -noprompt -file ca.pem -keystore trust.$type -storetype $type -storepass {STORE_PASSWORD}
                head -c 300 trust.$type >cut.$type
            done
            mkdir roots && cp other-ca.pem ca.pem broker.p12 roots"
        ));
    }

    fn properties(&self) -> String {
        let [plain, tls, mutual, sasl, sasl_tls] =
            [Port::Plaintext, Port::Tls, Port::MutualTls, Port::Sasl, Port::SaslTls]
                .map(|port| self.port(port));
        let listeners = |host| {
            format!(
                "PLAINTEXT://127.0.0.1:{plain},SSL://{host}:{tls},MUTUAL://{host}:{mutual},SASL://{host}:{sasl},BOTH://{host}:{sasl_tls}"
            )
        };
        let (bound, advertised, controller, folder) =
            (listeners("127.0.0.1"), listeners("localhost"), plain + 3, self.file(""));
        let modules = "org.apache.kafka.common.security";
        let logins = ["sasl", "both"].map(|listener| {
            format!(
                "listener.name.{listener}.plain.sasl.jaas.config={modules}.plain.PlainLoginModule required user_alice=\"{PASSWORD}\";
                listener.name.{listener}.scram-sha-256.sasl.jaas.config={modules}.scram.ScramLoginModule required;
                listener.name.{listener}.scram-sha-512.sasl.jaas.config={modules}.scram.ScramLoginModule required;\n"
            )
        });
        format!(
            "listeners={bound},CONTROLLER://127.0.0.1:{controller}
            advertised.listeners={advertised}
            listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,MUTUAL:SSL,SASL:SASL_PLAINTEXT,BOTH:SASL_SSL
            ssl.keystore.location={folder}broker.p12
            ssl.keystore.password={STORE_PASSWORD}
            ssl.truststore.location={folder}trust.PKCS12
            ssl.truststore.password={STORE_PASSWORD}
            listener.name.mutual.ssl.client.auth=required
            listener.name.sasl.sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER
            listener.name.both.sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-512
            listener.name.sasl.oauthbearer.sasl.jaas.config={modules}.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub=\"broker\";
            listener.name.sasl.connections.max.reauth.ms=3000
            authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
            allow.everyone.if.no.acl.found=true
            super.users=User:ANONYMOUS
            {}",
            logins.concat()
        )
    }
}
