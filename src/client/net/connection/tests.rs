//! On tokio's paused clock, over an in-memory pipe.

use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex};
use tokio::task::{LocalSet, spawn_local};
use tokio::time::sleep;

use super::*;

const REQUEST: [u8; 5] = [0, 0, 0, 1, 7];

fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

async fn with_pipe(test: impl AsyncFnOnce(Connection, DuplexStream)) {
    let body = async {
        let (ours, theirs) = duplex(64);
        test(Connection::spawn(ours, ([127, 0, 0, 1], 1).into(), &Config::default()), theirs).await;
    };
    LocalSet::new().run_until(body).await;
}

fn send(connection: &Connection) -> tokio::task::JoinHandle<Result<Bytes, Error>> {
    let connection = connection.clone();
    spawn_local(async move { connection.call(REQUEST.into()).await })
}

#[tokio::test(start_paused = true)]
async fn the_timeout_covers_a_write_that_blocks() {
    with_pipe(async |connection, _unread| {
        let start = Instant::now();
        assert_eq!(connection.call(vec![0; 4096]).await.unwrap_err().kind(), ErrorKind::TimedOut);
        assert_eq!(start.elapsed(), secs(30));
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_timeout_fails_everything_in_flight_and_closes() {
    with_pipe(async |connection, _silent| {
        let first = send(&connection);
        sleep(secs(20)).await;
        let (second, start) = (send(&connection), Instant::now());
        sleep(secs(1)).await;
        assert_eq!(connection.in_flight(), 2);
        assert!(first.await.unwrap().is_err() && second.await.unwrap().is_err());
        assert_eq!(start.elapsed(), secs(10));
        assert!(!connection.is_open());
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_mute_holds_requests_back_and_never_shortens() {
    with_pipe(async |connection, mut peer| {
        let start = Instant::now();
        connection.mute(secs(40));
        connection.mute(secs(1));
        let call = send(&connection);
        peer.read_exact(&mut [0; 5]).await.unwrap();
        assert_eq!(start.elapsed(), secs(40));
        peer.write_all(&REQUEST).await.unwrap();
        assert_eq!(call.await.unwrap().unwrap(), [7][..]);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_mute_extends_the_deadlines_in_flight() {
    with_pipe(async |connection, _silent| {
        let (call, start) = (send(&connection), Instant::now());
        sleep(secs(1)).await;
        connection.mute(secs(5));
        assert!(call.await.unwrap().is_err());
        assert_eq!(start.elapsed(), secs(35));
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn an_idle_connection_closes_without_reporting_a_loss() {
    with_pipe(async |connection, mut peer| {
        let (lost, start) = (Rc::new(Cell::new(false)), Instant::now());
        let flag = lost.clone();
        connection.on_end(move |is_lost| flag.set(is_lost));
        assert_eq!(peer.read(&mut [0]).await.unwrap(), 0);
        assert_eq!((start.elapsed(), lost.get()), (secs(540), false));
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_dropped_connection_finishes_what_is_in_flight() {
    with_pipe(async |connection, mut peer| {
        let call = send(&connection);
        drop(connection);
        peer.read_exact(&mut [0; 5]).await.unwrap();
        peer.write_all(&REQUEST).await.unwrap();
        assert!(call.await.unwrap().is_ok());
        assert_eq!(peer.read(&mut [0]).await.unwrap(), 0);
    })
    .await;
}

fn submit(connection: &Connection, mark: u8) -> impl Future<Output = Result<Bytes, Error>> + use<> {
    connection.submit(vec![vec![0, 0, 0, 1, mark].into()], true)
}

/// Sends the next request back as its response, and gives its mark.
async fn echo(peer: &mut DuplexStream) -> u8 {
    let mut request = [0; 5];
    peer.read_exact(&mut request).await.unwrap();
    peer.write_all(&request).await.unwrap();
    request[4]
}

#[tokio::test(start_paused = true)]
async fn requests_go_out_as_submitted_in_whatever_order_they_are_awaited() {
    with_pipe(async |connection, mut peer| {
        let first = submit(&connection, 1);
        let second = spawn_local(submit(&connection, 2));
        assert_eq!([echo(&mut peer).await, echo(&mut peer).await], [1, 2]);
        assert_eq!(second.await.unwrap().unwrap(), [2][..]);
        assert_eq!(first.await.unwrap(), [1][..]);
    })
    .await;
}

#[cfg(feature = "sasl")]
#[tokio::test(start_paused = true)]
async fn authenticating_waits_for_what_is_in_flight_and_holds_back_the_rest_in_order() {
    with_pipe(async |connection, mut peer| {
        let _first = submit(&connection, 1);
        let same = connection.clone();
        spawn_local(async move {
            let exclusive = same.exclusive().await;
            exclusive.call(vec![0, 0, 0, 1, 9]).await.unwrap();
            exclusive.release();
        });
        sleep(secs(1)).await;
        let _later = [submit(&connection, 2), submit(&connection, 3)];
        sleep(secs(1)).await;
        for (mark, in_flight) in [(1, 1), (9, 1), (2, 2), (3, 1)] {
            assert_eq!(connection.in_flight(), in_flight);
            assert_eq!(echo(&mut peer).await, mark);
            sleep(secs(1)).await;
        }
    })
    .await;
}

#[cfg(feature = "sasl")]
#[tokio::test(start_paused = true)]
async fn what_was_held_back_is_never_sent_if_authenticating_fails() {
    with_pipe(async |connection, mut peer| {
        let held_back = {
            let _exclusive = connection.exclusive().await;
            connection.submit(vec![REQUEST.to_vec().into()], false)
        };
        sleep(secs(1)).await;
        connection.fail(Error::new(ErrorKind::Authentication, "refused"));
        assert_eq!(held_back.await.unwrap_err().kind(), ErrorKind::Authentication);
        assert_eq!(submit(&connection, 1).await.unwrap_err().kind(), ErrorKind::Authentication);
        assert_eq!(peer.read(&mut [0]).await.unwrap(), 0);
    })
    .await;
}
