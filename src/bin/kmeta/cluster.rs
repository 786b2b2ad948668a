//! `kmeta cluster`.

use std::fs;
use std::io::Write;
use std::path::Path;

use kmeta::embedded::EmbeddedCluster;

use crate::args::RunCluster;
use crate::failure::Failure;
use crate::interrupt::Interrupt;
use crate::values::setting;

pub fn run(args: RunCluster, out: &mut impl Write) -> Result<(), Failure> {
    let mut builder = EmbeddedCluster::builder()
        .brokers(args.brokers)
        .port(args.port)
        .racks(args.racks)
        .transaction_version(args.transaction_version);
    for text in &args.settings {
        let (key, value) = setting(text)?;
        builder = builder.set(key.trim(), value);
    }
    builder = args
        .topics
        .into_iter()
        .fold(builder, |builder, (name, partitions, replicas)| builder.topic(name, partitions, replicas));
    builder = args.data_dir.into_iter().fold(builder, |builder, folder| builder.data_dir(folder));

    if let Some(address) = args.listen {
        builder = builder.listen(address);
    }
    if let Some((host, port)) = args.advertise {
        builder = builder.advertised_host(host).advertised_port(port);
    }
    for text in &args.users {
        // The message doesn't repeat it, as it may be a password.
        let (name, password) =
            text.split_once(':').ok_or_else(|| Failure::Usage("--user takes NAME:PASSWORD".into()))?;
        builder = builder.user(name, password);
    }
    if let Some((certificates, key)) = args.tls_cert.zip(args.tls_key) {
        builder = builder.tls(read_pem(&certificates)?, read_pem(&key)?);
    }
    if let Some(path) = args.tls_client_ca {
        builder = builder.tls_client_ca(read_pem(&path)?);
    }

    let interrupt = Interrupt::catch()?;
    let cluster = builder.start()?;
    writeln!(out, "bootstrap.servers={}", cluster.bootstrap_servers())?;
    out.flush()?;
    interrupt.wait();
    Ok(())
}

fn read_pem(path: &Path) -> Result<String, Failure> {
    fs::read_to_string(path)
        .map_err(|error| Failure::Usage(format!("{} can't be read as PEM: {error}", path.display())))
}
