//! On tokio's paused clock, over an in-memory pipe.

use tokio::io::{AsyncWriteExt, DuplexStream, duplex};
use tokio::time::Instant;

use super::*;

fn pipe() -> (Connection, DuplexStream) {
    let (ours, theirs) = duplex(64);
    (Connection::new(ours, ([127, 0, 0, 1], 1).into(), &Config::default()), theirs)
}

fn framed(body: &[u8]) -> Vec<u8> {
    [&(body.len() as u32).to_be_bytes(), body].concat()
}

#[tokio::test(start_paused = true)]
async fn the_timeout_of_a_call_covers_a_write_that_blocks() {
    let (mut connection, _unread) = pipe();
    let start = Instant::now();
    assert_eq!(connection.call(vec![0; 4096]).await.unwrap_err().kind(), ErrorKind::TimedOut);
    assert_eq!(start.elapsed().as_secs(), 30);
}

#[tokio::test(start_paused = true)]
async fn pieces_are_written_whole_and_in_order_before_they_are_confirmed() {
    let (mut connection, mut peer) = pipe();
    let bytes = Vec::from_iter(0..=255);
    connection.enqueue(bytes[..100].chunks(7).map(Bytes::copy_from_slice).collect(), Some(1));
    connection.enqueue(vec![Bytes::new(), Bytes::copy_from_slice(&bytes[100..])], Some(2));
    assert!(timeout(Duration::from_secs(1), connection.progress()).await.is_err(), "the pipe is full");

    let mut read = [0; 256];
    let (progress, _) = tokio::join!(connection.progress(), peer.read_exact(&mut read));
    assert!(matches!(progress, Ok(Progress::Written(2))));
    assert_eq!(read[..], bytes);
}

#[tokio::test(start_paused = true)]
async fn a_login_passes_over_a_late_answer_to_a_request_that_wanted_none() {
    let (mut connection, mut peer) = pipe();
    connection.enqueue(vec![framed(&[1]).into()], Some(1));
    let id = connection.header(0, "").correlation_id.to_be_bytes();
    peer.write_all(&[framed(&1_i32.to_be_bytes()), framed(&id)].concat()).await.unwrap();
    assert_eq!(connection.call(framed(&[2])).await.unwrap(), id[..]);
}

#[tokio::test(start_paused = true)]
async fn what_a_peer_said_before_it_hung_up_is_read_though_writing_fails() {
    let (mut connection, mut peer) = pipe();
    peer.write_all(&framed(b"why")).await.unwrap();
    drop(peer);
    assert_eq!(connection.call(framed(&[1])).await.unwrap(), b"why"[..]);
    assert_eq!(connection.call(framed(&[2])).await.unwrap_err().kind(), ErrorKind::Connection);
}
