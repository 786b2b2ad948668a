//! Names with several addresses, against listeners on loopback.

use std::cell::RefCell;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio::task::{LocalSet, spawn_local};

use super::*;
use crate::{Config, NodeId};

impl Resolve for RefCell<Vec<SocketAddr>> {
    async fn resolve(&self, _: &str, _: u16) -> io::Result<Vec<SocketAddr>> {
        Ok(self.borrow().clone())
    }
}

async fn listen() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

/// Answers the first request of each connection with an empty list of versions.
async fn answering() -> SocketAddr {
    let (listener, address) = listen().await;
    spawn_local(async move {
        loop {
            let (mut stream, _) = listener.accept().await.unwrap();
            let mut request = vec![0; stream.read_u32().await.unwrap() as usize];
            stream.read_exact(&mut request).await.unwrap();
            let response = [&[0, 0, 0, 12], &request[4..8], &[0, 0, 1, 0, 0, 0, 0, 0]].concat();
            stream.write_all(&response).await.unwrap();
            spawn_local(async move { stream.read_u8().await });
        }
    });
    address
}

type LastTried = Cell<Option<SocketAddr>>;

async fn reach(last_tried: &LastTried, names: &RefCell<Vec<SocketAddr>>) -> Result<SocketAddr, Error> {
    let broker = Node::new(NodeId::new(1), "broker.test", 9092, None);
    let connector = Connector::new(&Config::default())?;
    let opened =
        dial(last_tried, &broker, names, &connector, Duration::from_secs(1), || Handshake::new("", None));
    Ok(opened.await?.connection.peer)
}

#[tokio::test]
async fn after_a_disconnect_the_name_is_resolved_again_and_the_dead_address_comes_last() {
    let test = async {
        let [a, b, c] = [answering().await, answering().await, answering().await];
        let last_tried = LastTried::default();
        let names = RefCell::new(vec![a, b]);
        assert_eq!(reach(&last_tried, &names).await.unwrap(), a);
        assert_eq!(reach(&last_tried, &names).await.unwrap(), b);
        names.replace(vec![c]);
        assert_eq!(reach(&last_tried, &names).await.unwrap(), c);
    };
    LocalSet::new().run_until(test).await;
}

#[tokio::test]
async fn refusing_and_silent_addresses_are_passed_over() {
    let test = async {
        let ((_never_accepts, silent), good) = (listen().await, answering().await);
        let refusing = listen().await.1;
        let names = RefCell::new(vec![refusing, silent, good]);
        assert_eq!(reach(&Cell::default(), &names).await.unwrap(), good);

        names.replace(vec![silent, refusing]);
        assert_eq!(reach(&Cell::default(), &names).await.unwrap_err().kind(), ErrorKind::TimedOut);
        names.replace(vec![]);
        assert!(reach(&Cell::default(), &names).await.unwrap_err().to_string().contains("no address"));
    };
    LocalSet::new().run_until(test).await;
}

#[tokio::test]
async fn only_addresses_of_the_chosen_family_are_dialled() {
    let test = async {
        let broker = Node::new(NodeId::new(1), "broker.test", 9092, None);
        let names = RefCell::new(vec![answering().await]);
        for (family, is_reached) in [("any", true), ("v4", true), ("v6", false)] {
            let config = Config::default().set("broker.address.family", family).unwrap();
            let connector = Connector::new(&config).unwrap();
            let dialled = dial(&Cell::default(), &broker, &names, &connector, Duration::from_secs(5), || {
                Handshake::new("", None)
            })
            .await;
            let complaint = dialled.err().map(|error| error.to_string());
            assert_eq!(complaint.is_none(), is_reached, "{family}");
            assert!(complaint.is_none_or(|message| message.contains("broker.address.family")));
        }
    };
    LocalSet::new().run_until(test).await;
}
