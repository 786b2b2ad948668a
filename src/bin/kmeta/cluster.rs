//! `kmeta cluster`.

use std::io::Write;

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

    let interrupt = Interrupt::catch()?;
    let cluster = builder.start()?;
    writeln!(out, "bootstrap.servers={}", cluster.bootstrap_servers())?;
    out.flush()?;
    interrupt.wait();
    Ok(())
}
