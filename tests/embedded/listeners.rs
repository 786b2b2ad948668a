//! Other addresses, and requests that aren't served.

use std::net::{Ipv4Addr, TcpListener};

use crate::requests::*;
use crate::warnings::Warnings;

/// Linux has all of 127.0.0.0/8 on loopback.
#[cfg(target_os = "linux")]
#[test]
fn it_listens_on_one_address_advertises_another_and_warns_of_that() {
    let warnings = Warnings::about("kafka.test");
    let address = Ipv4Addr::new(127, 0, 0, 21);
    let port = TcpListener::bind((address, 0)).unwrap().local_addr().unwrap().port();
    let builder = EmbeddedCluster::builder().brokers(1).listen(address.into()).port(port);
    let cluster = builder.advertised_host("kafka.test").advertised_port(9092).start().unwrap();
    assert_eq!(cluster.bootstrap_servers(), "kafka.test:9092");
    let mut client = RawClient::connect((address, port));
    let broker = &client.call(&metadata("t"), 12).brokers[0];
    assert_eq!((broker.host.as_str(), broker.port), ("kafka.test", 9092));
    assert_eq!(client.config(4, "1", "advertised.listeners").0, "PLAINTEXT://kafka.test:9092");
    assert_eq!(client.config(4, "1", "listeners").0, format!("PLAINTEXT://{address}:{port}"));
    assert!(
        matches!(&warnings.lines()[..], [line] if line.contains("listening on 127.0.0.21 with PLAINTEXT"))
    );
}

#[test]
fn an_address_that_no_client_could_use_is_refused() {
    let builder = EmbeddedCluster::builder;
    for (builder, cause) in [
        (builder().listen(Ipv4Addr::UNSPECIFIED.into()), "name a host to advertise"),
        (builder().advertised_host("0.0.0.0"), "no host"),
        (builder().advertised_host("PLAINTEXT://kafka"), "no host"),
        (builder().advertised_port(9092), "needs a fixed port"),
        (builder().user("bob", ""), "empty name or password"),
        (builder().tls("", ""), "BEGIN CERTIFICATE"),
        (builder().tls_client_ca(""), "needs a certificate"),
    ] {
        let error = builder.start().unwrap_err();
        assert!(error.kind() == ErrorKind::InvalidInput && error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn a_request_that_is_not_served_is_explained_once_for_all_brokers() {
    let quotas = Warnings::about("API key 48 (quotas) is not served");
    let too_new = Warnings::about("DescribeGroups v6 is not served, only v0 to v5");
    let cluster = three();
    for broker in [1, 2, 1] {
        assert!(at(&cluster, broker).try_call(&DescribeClientQuotasRequest::default(), 0).is_err());
        assert!(at(&cluster, broker).try_call(&DescribeGroupsRequest::default(), 6).is_err());
    }
    assert_eq!([quotas.lines().len(), too_new.lines().len()], [1, 1]);
}
