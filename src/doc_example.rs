//! What lets the core's examples run: `#[doc = example!()]` opens one.

/// In the example, `metadata` follows `cluster`, whose three brokers have the six partitions of "orders".
#[cfg(all(feature = "client", feature = "embedded"))]
macro_rules! example {
    () => {
        r#"```
# let cluster = kmeta::embedded::EmbeddedCluster::builder().brokers(3).topic("orders", 6, 3).start()?;
# let client = kmeta::Client::connect(kmeta::Config::new(cluster.bootstrap_servers()))?;
# let (metadata, timeout) = (client.metadata(), std::time::Duration::from_secs(30));"#
    };
}

#[cfg(not(all(feature = "client", feature = "embedded")))]
macro_rules! example {
    () => {
        "```ignore"
    };
}
