//! Three embedded brokers, a sink for the floor, and TLS in front of the brokers. They have a process of their
//! own, so that their CPU time isn't counted.

use std::io::{self, BufRead, BufReader, Read};
use std::net::TcpListener;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::{env, thread};

use kmeta::Config;
use kmeta::embedded::EmbeddedCluster;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tempfile::TempDir;

/// The first argument by which the benchmark starts itself as the servers.
pub const COMMAND: &str = "servers";

pub struct Servers {
    child: Child,
    folder: TempDir,
    bootstrap: String,
    pub sink: String,
    /// Each broker's port, and its TLS front's.
    fronts: Vec<(u16, u16)>,
    pub topics: Vec<String>,
}

fn topic_names(count: usize) -> Vec<String> {
    (0..count).map(|number| format!("topic-{number}")).collect()
}

fn port(address: &str) -> u16 {
    address.rsplit(':').next().unwrap().parse().unwrap()
}

impl Servers {
    pub fn start(topics: usize, partitions: usize, has_tls: bool) -> Self {
        Self::with_transaction_version(topics, partitions, has_tls, 2)
    }

    pub fn with_transaction_version(topics: usize, partitions: usize, has_tls: bool, level: i16) -> Self {
        let folder = tempfile::tempdir_in("/dev/shm").unwrap();
        if has_tls {
            let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem \
                -subj /CN=broker -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
            let made =
                Command::new("openssl").args(request.split(' ')).current_dir(&folder).output().unwrap();
            assert!(made.status.success(), "{made:?}");
        }
        let mut child = Command::new(env::current_exe().unwrap())
            .args([COMMAND, &topics.to_string(), &partitions.to_string(), &level.to_string()])
            .current_dir(&folder)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let line = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let mut words = line.split(' ').map(String::from);
        let bootstrap = words.next().unwrap();
        let sink = words.next().unwrap();
        let fronts =
            bootstrap.split(',').zip(words).map(|(broker, front)| (port(broker), port(&front))).collect();
        Self { child, folder, bootstrap, sink, fronts, topics: topic_names(topics) }
    }

    pub fn config(&self) -> Config {
        let config = Config::new(&self.bootstrap);
        let fronts = self.fronts.clone();
        if fronts.is_empty() {
            return config;
        }
        let authority = self.folder.path().join("cert.pem");
        let config = config
            .set("security.protocol", "SSL")
            .unwrap()
            .set("ssl.ca.location", authority.to_str().unwrap());
        let front = move |port| fronts.iter().find(|(broker, _)| *broker == port).map(|(_, front)| *front);
        config.unwrap().rewrite_address(move |host, port| Some((host.into(), front(port)?)))
    }
}

impl Drop for Servers {
    /// Waiting closes its input, which ends it.
    fn drop(&mut self) {
        self.child.wait().unwrap();
    }
}

pub fn serve(topics: usize, partitions: usize, transaction_version: i16) {
    // Small enough to bound the logs, and large enough that the brokers don't spend their time rolling.
    let segment_bytes = ((256 << 20) / (topics * partitions)).max(1 << 20);
    let builder = EmbeddedCluster::builder()
        .brokers(3)
        .transaction_version(transaction_version)
        .data_dir("data")
        .set("log.segment.bytes", segment_bytes.to_string())
        .set("log.retention.bytes", "1")
        .set("log.retention.check.interval.ms", "500");
    let names = topic_names(topics);
    let builder = names.iter().fold(builder, |builder, name| builder.topic(name, partitions as i32, 1));
    let cluster = builder.topic("other", 1, 1).start().unwrap();
    let bootstrap = cluster.bootstrap_servers();
    let mut words = vec![bootstrap.clone(), listen(discard)];
    if Path::new("cert.pem").exists() {
        words
            .extend(bootstrap.split(',').map(String::from).map(|broker| listen(|it| unwrap_tls(it, broker))));
    }
    println!("{}", words.join(" "));
    io::copy(&mut io::stdin(), &mut io::sink()).unwrap();
}

fn listen(serve: impl FnOnce(TcpListener) + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    thread::spawn(move || serve(listener));
    address
}

fn discard(listener: TcpListener) {
    let mut space = vec![0; 1 << 20];
    for mut stream in listener.incoming().map(Result::unwrap) {
        while stream.read(&mut space).unwrap() > 0 {}
    }
}

#[tokio::main(flavor = "current_thread")]
async fn unwrap_tls(listener: TcpListener, broker: String) {
    let chain = vec![CertificateDer::from_pem_file("cert.pem").unwrap()];
    let key = PrivateKeyDer::from_pem_file("key.pem").unwrap();
    #[allow(deprecated, reason = "it is the client's provider")]
    let builder =
        rustls::ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let config = builder
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(chain, key);
    let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(config.unwrap()));
    listener.set_nonblocking(true).unwrap();
    let listener = tokio::net::TcpListener::from_std(listener).unwrap();
    loop {
        let client = listener.accept().await.unwrap().0;
        let mut upstream = tokio::net::TcpStream::connect(&broker).await.unwrap();
        [&client, &upstream].iter().for_each(|stream| stream.set_nodelay(true).unwrap());
        let accepting = acceptor.accept(client);
        tokio::spawn(async move {
            tokio::io::copy_bidirectional_with_sizes(&mut accepting.await?, &mut upstream, 1 << 16, 1 << 16)
                .await
        });
    }
}
